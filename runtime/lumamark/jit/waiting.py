"""Telling someone at a terminal why a first run is slow."""

from __future__ import annotations

import sys
from functools import cache

_NOTICE = "lumamark: compiling for this processor. That happens once; `lumamark warm` does it all now.\n"


@cache
def announce() -> None:
    """Say it once, and in a pool of workers only in the first."""
    import multiprocessing

    is_first = multiprocessing.parent_process() is None or multiprocessing.current_process().name.endswith(
        "-1"
    )
    if is_first and sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty():
        sys.stderr.write(_NOTICE)
        sys.stderr.flush()

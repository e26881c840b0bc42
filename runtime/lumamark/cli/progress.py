"""What `embed` and `verify` share: standard input, and the progress of a run over many files."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from lumamark.cli.output import EXIT_ERROR, warn
from lumamark.errors import InputError, LimitError
from lumamark.storage import read_stream

if TYPE_CHECKING:
    from lumamark.folders import Outcome

STREAM = "-"


def read_standard_input() -> bytes:
    """Return the picture that is piped in."""
    from lumamark.files.formats import MAX_FILE_BYTES

    if sys.stdin.isatty():
        raise InputError("'-' reads a picture from standard input, and that is a terminal")
    data = read_stream(sys.stdin.buffer, MAX_FILE_BYTES)
    if data is None:
        raise LimitError(f"standard input: larger than the {MAX_FILE_BYTES:,} bytes allowed for a picture")
    return data


def follow(
    outcomes: Iterable[Outcome], show: Callable[[Outcome], str], count: Callable[[], int] | None
) -> Counter[str]:
    """Show each outcome, and tally the words that `show` returns. With `count`, a terminal gets a bar."""
    bar = None
    if count and sys.stderr.isatty():
        from tqdm import tqdm

        bar = tqdm(total=count(), unit="file", leave=False, dynamic_ncols=True)
    tally: Counter[str] = Counter()
    try:
        for outcome in outcomes:
            if outcome.status == "skipped":
                tally["skipped (not pictures)"] += 1
                continue
            with nullcontext() if bar is None else bar.external_write_mode():
                tally[show(outcome)] += 1
            if bar is not None:
                bar.update()
    except KeyboardInterrupt:
        warn("interrupted")
        sys.exit(EXIT_ERROR)  # click's own status for this is 1, which here means "not found"
    finally:
        if bar is not None:
            bar.close()
    if count:
        warn(", ".join(f"{number} {word}" for word, number in tally.items()))
    return tally

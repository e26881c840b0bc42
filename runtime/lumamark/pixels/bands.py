"""Sharing the rows of one kernel call between threads."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from lumamark.cores import usable_cores

_LEAST_SAMPLES = 1_500_000  # for each thread: fewer take less time than waking it does


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), "lumamark")


os.register_at_fork(after_in_child=_helpers.cache_clear)


def in_bands(work: Callable[[tuple[int, int]], object], rows: int, samples: int, threads: int) -> None:
    """Call `work` on (first row, end) of bands that cover `rows`, which hold so many `samples` in all."""
    count = max(1, min(threads, rows, samples // _LEAST_SAMPLES))
    own, *others = ((rows * band // count, rows * (band + 1) // count) for band in range(count))
    futures = [_helpers().submit(work, band) for band in others]
    work(own)
    for band, future in zip(others, futures, strict=True):
        if future.cancel():  # other callers keep the helpers busy
            work(band)
        else:
            future.result()

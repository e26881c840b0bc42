"""How many cores there are to use, and running a search's next steps on them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MAX_DEFAULT_THREADS = 4  # one picture's work is too small to gain from more
_CODEC_THREADS = "OPENCV_FOR_THREADS_NUM"  # OpenCV's own setting, which the other codecs follow too


def usable_cores() -> int:
    """Return the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    """Return the threads of one call, where the caller has named no limit."""
    return min(usable_cores(), _MAX_DEFAULT_THREADS)


def limit_codec_threads(threads: int) -> None:
    """For a worker process of our own, before it imports OpenCV."""
    os.environ[_CODEC_THREADS] = str(threads)


def codec_threads() -> int:
    """Return the threads that a picture's codec may use."""
    limit = os.environ.get(_CODEC_THREADS, "")
    return max(1, int(limit)) if limit.isdecimal() else usable_cores()


def map_ahead(
    function: Callable[[Item], Answer], items: Iterable[Item], threads: int
) -> Generator[Answer, None, None]:
    """Like `map`, but work on the next few items meanwhile. Closing it early does not wait for those."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, "lumamark")
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            # Steps differ in length, so a short queue would leave threads idle.
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
            while pending and pending[0].done():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

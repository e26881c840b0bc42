"""How many cores there are to use, and running a search's next steps on them."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypeVar

from lumamark.errors import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MAX_DEFAULT_THREADS = 4  # one picture's work is too small to gain from more
_CORES = Path("/sys/devices/system/cpu")
_CODEC_THREADS = "OPENCV_FOR_THREADS_NUM"  # OpenCV's own setting, which the other codecs follow too


def usable_cores() -> int:
    """Return the cores that this process may run on, or as many as a container's CPU quota pays for."""
    return min([_allowed_cores(), *_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def offline_cores() -> str:
    """Return the cores that are switched off, such as "4-7", or ""."""
    present, online, offline = (_text(_CORES / name).strip() for name in ("present", "online", "offline"))
    return "" if present == online else offline  # which also lists a virtual machine's empty sockets


def describe_cores() -> str:
    """Say how many cores are used, and why not more."""
    usable, allowed, offline = usable_cores(), _allowed_cores(), offline_cores()
    quota = f", as the control group's CPU quota pays for no more of {allowed}" if usable < allowed else ""
    return f"{usable} usable{quota}{offline and f'; cores {offline} are offline'}"


@cache
def _quotas(membership: Path, root: Path) -> list[int]:
    """Return the CPU quota, in whole cores, of each control group that has one, from ours up to the root."""
    quotas = []
    for line in _text(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        for each in (PurePosixPath(group), *PurePosixPath(group).parents):
            folder = root / controllers / str(each).lstrip("/")
            names = (
                ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            )  # version 1 or 2
            figures = " ".join(_text(folder / name) for name in names).split()
            if len(figures) == 2 and figures[0].isdecimal():
                quotas.append(math.ceil(int(figures[0]) / int(figures[1])))
    return quotas


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def default_threads() -> int:
    """Return the threads of one call, where the caller has named no limit."""
    return min(usable_cores(), _MAX_DEFAULT_THREADS)


def check_threads(threads: object) -> int:
    """Return a caller's limit on threads, or the default for None."""
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise InputError(f"threads must be a whole number from 1 up, or None, not {threads!r}")
    return threads or default_threads()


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

"""Running one function over many files. Workers get bytes and return values; they never touch a file."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from lumamark.cores import usable_cores
from lumamark.keys import Key, as_keys
from lumamark.marking.recipe import Recipe, shared_marker
from lumamark.pipeline.pool import Pool, attempt
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker

T = TypeVar("T")

_JOBS_PER_WORKER = 4
_BYTES_PER_WORKER = 64_000_000


@dataclass
class Job(Generic[T]):
    """One file. Without `data` the workers have nothing to do, and the job only keeps its place in the order."""

    ticket: T
    data: bytes | None = None
    options: dict[str, Any] | None = None

    def call(self, function: Callable[..., Any]) -> Callable[[Any], Any]:
        return partial(function, data=self.data, **(self.options or {}))


@dataclass(frozen=True)
class Workers:
    """Who does the work: `jobs` local processes (by default one for each core), or a Dask `cluster`.

    The other fields are `Marker`'s.
    """

    key: Key | Sequence[Key]
    model: StrPath = "lattice"
    strength: float = 1.0
    backend: str = "auto"
    jobs: int | None = None
    cluster: str | None = None

    @property
    def recipe(self) -> Recipe:
        return Recipe(as_keys(self.key), os.fspath(self.model), self.strength, self.backend)

    def run(self, function: Callable[..., Any], jobs: Iterable[Job[T]]) -> Iterator[tuple[Job[T], Any]]:
        """Yield each job with `function(marker, data, **options)` or its LumamarkError, in order."""
        jobs, size = iter(jobs), self.jobs or usable_cores()
        head: list[Job[T]] = []
        for job in jobs:  # start no more processes than there are files that need work, and none for one
            if job.data is None and not head:
                yield job, None
                continue
            head.append(job)
            if len(head) == _JOBS_PER_WORKER * size or _count(head) == size:
                break
        else:
            size = _count(head)
        jobs, one_thread = itertools.chain(head, jobs), replace(self.recipe, threads=1)
        if self.cluster and head:
            from lumamark.folders.cluster import ClusterPool

            yield from _in_order(ClusterPool(self.cluster, one_thread), function, jobs)
        elif size > 1:
            yield from _in_order(Pool(one_thread.build, size), function, jobs)
        else:
            for job in jobs:
                yield job, None if job.data is None else attempt(job.call(function), self.marker())

    def marker(self) -> Marker:
        """Return the calling process's own."""
        return shared_marker(replace(self.recipe, threads=self.jobs))


def _count(jobs: list[Job[T]]) -> int:
    return sum(job.data is not None for job in jobs)


def _in_order(
    pool: Any, function: Callable[..., Any], jobs: Iterable[Job[T]]
) -> Iterator[tuple[Job[T], Any]]:
    """Keep a pool fed, with a bounded number of files and bytes under way."""
    window: deque[tuple[Job[T], Any]] = deque()

    def is_full() -> bool:
        held_bytes = sum(len(job.data or b"") for job, _ in window)
        heavy = len(window) > pool.size and held_bytes > _BYTES_PER_WORKER * pool.size
        return heavy or len(window) >= _JOBS_PER_WORKER * pool.size

    def oldest() -> tuple[Job[T], Any]:
        job, future = window.popleft()
        return job, None if future is None else future.result()

    with closing(pool):
        for job in jobs:
            window.append((job, None if job.data is None else pool.submit(job.call(function))))
            while is_full():
                yield oldest()
        while window:
            yield oldest()

"""Running one function over many files. Workers get bytes and return values; they never touch a file."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from lumamark.cores import usable_cores
from lumamark.errors import FileError, KeyFileError, LumamarkError, ModelError
from lumamark.keys import Key, as_keys, keys_in_environment
from lumamark.marking.recipe import Recipe
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker

T = TypeVar("T")

_JOBS_PER_WORKER = 4
_BYTES_PER_WORKER = 64_000_000


@dataclass(frozen=True)
class KeylessRecipe(Recipe):
    """For a worker that keys cannot safely be sent to. It loads its own, which must be the `named` ones."""

    named: tuple[tuple[str, int | None], ...] = ()

    @classmethod
    def of(cls, recipe: Recipe) -> KeylessRecipe:
        return cls(**{**vars(recipe), "keys": ()}, named=tuple((key.id, key.device) for key in recipe.keys))

    def build(self) -> Marker:
        held = {(key.id, key.device): key for key in keys_in_environment()}
        for name in self.named:
            if name not in held:
                raise KeyFileError(
                    f"a worker lacks key {name[0]}, and keys are not sent over plain TCP: "
                    "name the key file in each worker's LUMAMARK_KEY, or use a tls:// cluster"
                )
        return Recipe.build(replace(self, keys=tuple(held[name] for name in self.named)))


@lru_cache(maxsize=1)
def _marker(recipe: Recipe) -> Marker:
    return recipe.build()


def work(recipe: Recipe, function: Callable[..., Any], data: bytes, options: dict[str, Any]) -> Any:
    """Do one file, wherever that is. Its own failure is returned; one that no file would escape is raised."""
    marker = _marker(recipe)
    try:
        return function(marker, data, **options)
    except ModelError:
        raise
    except LumamarkError as error:
        return error
    except Exception as error:  # out of memory, or a codec's fault: the other files must still be done
        return FileError(f"failed unexpectedly: {error!r}")


@dataclass
class Job(Generic[T]):
    """One file. Without `data` there is nothing to compute, and the job only keeps its place in the order."""

    ticket: T
    data: bytes | None = None
    options: dict[str, Any] = field(default_factory=dict)


class Pool(Protocol):
    """Somewhere to call `work`."""

    size: int

    def submit(self, function: Callable[..., Any], job: Job[Any]) -> Future[Any]: ...

    def result(self, future: Future[Any], function: Callable[..., Any], job: Job[Any]) -> Any: ...

    def close(self) -> None: ...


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
        """The marker that the calling process would use. Each of many workers gets one thread."""
        return Recipe(as_keys(self.key), os.fspath(self.model), self.strength, self.backend)

    def run(self, function: Callable[..., Any], jobs: Iterable[Job[T]]) -> Iterator[tuple[Job[T], Any]]:
        """Yield each job with `function(marker, data, **options)` or its LumamarkError, in order."""
        one_thread = replace(self.recipe, threads=1)
        jobs = iter(jobs)
        head: list[Job[T]] = []
        for job in jobs:  # start no process for files that need no work, nor for a single one
            if job.data is None and not head:
                yield job, None
                continue
            head.append(job)
            if len(head) == 2:
                break
        jobs, size = itertools.chain(head, jobs), self.jobs or usable_cores()
        if self.cluster and head:
            from lumamark.folders.cluster import ClusterPool

            yield from _in_order(ClusterPool(self.cluster, one_thread), function, jobs)
        elif size > 1 and len(head) > 1:
            from lumamark.folders.processes import ProcessPool

            yield from _in_order(ProcessPool(size, one_thread), function, jobs)
        else:
            recipe = self.recipe if self.jobs is None else one_thread
            for job in jobs:
                yield job, None if job.data is None else work(recipe, function, job.data, job.options)


def _in_order(
    pool: Pool, function: Callable[..., Any], jobs: Iterable[Job[T]]
) -> Iterator[tuple[Job[T], Any]]:
    """Keep the pool fed, with a bounded number of files and bytes under way."""
    window: deque[tuple[Job[T], Future[Any] | None]] = deque()

    def is_full() -> bool:
        held_bytes = sum(len(job.data or b"") for job, _ in window)
        heavy = len(window) > pool.size and held_bytes > _BYTES_PER_WORKER * pool.size
        return heavy or len(window) >= _JOBS_PER_WORKER * pool.size

    def oldest() -> tuple[Job[T], Any]:
        job, future = window.popleft()
        return job, None if future is None else pool.result(future, function, job)

    with closing(pool):
        for job in jobs:
            window.append((job, None if job.data is None else pool.submit(function, job)))
            while is_full():
                yield oldest()
        while window:
            yield oldest()

"""Running one function over many files. Workers get bytes and return values; they never touch a file."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from lumamark.cores import usable_cores
from lumamark.errors import FileError, InputError, KeyFileError, LumamarkError, ModelError
from lumamark.keys import Key
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker

T = TypeVar("T")

_JOBS_PER_WORKER = 4
_BYTES_PER_WORKER = 64_000_000


@dataclass(frozen=True)
class Recipe:
    """How a worker builds its marker. Without `keys` it loads its own, which must be the `named` ones."""

    keys: tuple[Key, ...]
    model: str
    strength: float
    backend: str
    threads: int | None = 1
    named: tuple[tuple[str, int | None], ...] = ()


@lru_cache(maxsize=1)
def _marker(recipe: Recipe) -> Marker:
    from lumamark.marking.marker import Marker

    keys = recipe.keys or _own_keys(recipe.named)
    return Marker(keys, recipe.model, recipe.strength, recipe.backend, recipe.threads)


def _own_keys(named: Sequence[tuple[str, int | None]]) -> tuple[Key, ...]:
    paths = filter(None, os.environ.get("LUMAMARK_KEY", "").split(os.pathsep))
    held = {(key.id, key.device): key for key in map(Key.load, paths)}
    for name in named:
        if name not in held:
            raise KeyFileError(
                f"a worker lacks key {name[0]}, and keys are not sent over plain TCP: "
                "name the key file in each worker's LUMAMARK_KEY, or use a tls:// cluster"
            )
    return tuple(held[name] for name in named)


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
    def keys(self) -> tuple[Key, ...]:
        """All keys; the first stamps."""
        keys = tuple(self.key) if isinstance(self.key, list | tuple) else (self.key,)
        if not keys or not all(isinstance(key, Key) for key in keys):
            raise InputError("Workers needs a Key or a list of them, from Key.generate() or Key.load(path)")
        return keys

    def run(self, function: Callable[..., Any], jobs: Iterable[Job[T]]) -> Iterator[tuple[Job[T], Any]]:
        """Yield each job with `function(marker, data, **options)` or its LumamarkError, in order."""
        recipe = Recipe(self.keys, os.fspath(self.model), self.strength, self.backend)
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

            yield from _in_order(ClusterPool(self.cluster, recipe), function, jobs)
        elif size > 1 and len(head) > 1:
            from lumamark.folders.processes import ProcessPool

            yield from _in_order(ProcessPool(size, recipe), function, jobs)
        else:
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

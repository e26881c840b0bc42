"""The one rule by which every interface opens its records."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lumamark.errors import InputError
from lumamark.keys import Key
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.records.lookup import Store


def check_opened(records: object) -> None:
    """Refuse a path where a `Manifest` or a `Registry` is wanted."""
    if isinstance(records, str | os.PathLike):
        raise InputError(
            f"{records}: open these records first, with lumamark.records.Manifest(path) or Registry(path)"
        )


@contextmanager
def open_store(
    keys: Sequence[Key],
    manifests: Sequence[StrPath] = (),
    registry: StrPath | None = None,
    *,
    write: bool = False,
    on_problem: Callable[[str], None] | None = None,
    timestamp_roots: str | None = None,
) -> Iterator[Store | None]:
    """Yield the registry or the manifests, or None if there are none. With `write`, a missing one is made."""
    if manifests and registry is not None:
        raise InputError("give manifests or a registry, not both; `lumamark registry add` adds a manifest")
    if registry is not None:
        from lumamark.records.registry import Registry

        for key in keys:
            key.checked_authority()
        with Registry(
            registry, create=write, on_problem=on_problem, timestamp_roots=timestamp_roots
        ) as store:
            yield store
    elif manifests:
        from lumamark.records.manifest import Manifest

        with Manifest(manifests, write=write, on_problem=on_problem) as files:
            yield files
    else:
        for key in keys:
            key.check_reads_alone()
        yield None

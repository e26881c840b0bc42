"""The records of the stamps of one original."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lumamark.errors import InputError, LimitError
from lumamark.keys import Key
from lumamark.pixels.luma import Luma
from lumamark.records.fingerprint import cells_of
from lumamark.records.listing import Entry, Listing
from lumamark.records.lookup import Store, hash_prefix
from lumamark.records.shortlist import cells_in

# Of one original. With many more, even a perfect fit of a 40-bit tag would prove too little.
MAX_RECORDS = 100_000
MAX_SOURCES = 10_000  # among which a photo that was saved again is looked for

_SAME_PHOTO = 0.8  # a cosine of cells; version 1 lines round theirs, and reach about 0.9


def records_of(
    store: Store, keys: Sequence[Key], sha256: str, luma: Luma
) -> tuple[dict[Key, list[Entry]], bool]:
    """Return each key's records of a file. Failing that, return those of its picture in other files, and True."""

    def gather(sources: Sequence[bytes]) -> dict[Key, list[Entry]]:
        found = {
            key: [entry for source in sources for entry in store.of_source(key, source, MAX_RECORDS + 1)]
            for key in keys
        }
        if sum(map(len, found.values())) > MAX_RECORDS:
            raise LimitError(f"this was stamped more than the {MAX_RECORDS:,} times that can be traced")
        return {key: entries for key, entries in found.items() if entries}

    if found := gather([hash_prefix(sha256)]):
        return found, False
    sources, cells = store.sources(MAX_SOURCES + 1), cells_of(luma)
    if len(sources) > MAX_SOURCES:
        return {}, False
    found = gather([each for each in sources if any(_shows(store, key, each, luma, cells) for key in keys)])
    return found, bool(found)


def _shows(store: Store, key: Key, source: bytes, luma: Luma, cells: np.ndarray) -> bool:
    """The size must be the same too, since it decides where the mark lies."""
    for entry in store.of_source(key, source, 1):
        try:
            thumbnail = entry.record.thumbnail(key)
            if thumbnail is None or thumbnail.picture_size != luma.shape[::-1]:
                return False
            theirs = cells_in(thumbnail)
            return bool(np.vdot(theirs, cells) > _SAME_PHOTO * np.linalg.norm(theirs) * np.linalg.norm(cells))
        except (InputError, ValueError):  # a damaged thumbnail shows nothing
            pass
    return False


def listings_of(store: Store, key: Key, entries: Sequence[Entry], payload: bytes) -> tuple[Listing, ...]:
    """Return what the records say of one ID."""
    distrust = store.distrust(key, payload)
    own = {entry.record.digest: entry for entry in entries if entry.record.payload == payload}
    return tuple(
        entry.listing("revoked" if entry.is_revoked(distrust) else "listed") for entry in own.values()
    )

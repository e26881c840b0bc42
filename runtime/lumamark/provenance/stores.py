"""The bytes of a C2PA manifest store: JUMBF boxes (ISO 19566-5), and where they lie in a file."""

from __future__ import annotations

import mmap
import zlib
from collections.abc import Iterator

from lumamark.records.kept_manifest import KeptManifest

HEADER_BYTES = 8  # of a box: its length and its type
_LABEL_OFFSET = 33  # in a superbox: two headers, a UUID and a flag
_JPEG_LEAD_BYTES = 12  # of an APP11 segment, before the store's header, which each one repeats


def children(superbox: bytes) -> Iterator[bytes]:
    """Yield the boxes in one that the library has just written. The first describes it."""
    start = HEADER_BYTES
    while start < len(superbox):
        end = start + int.from_bytes(superbox[start : start + 4], "big")
        yield superbox[start:end]
        start = end


def child(superbox: bytes, label: str) -> bytes:
    return next(box for box in list(children(superbox))[1:] if _label_of(box) == label)


def last_child(superbox: bytes) -> bytes:
    """Return a store's active manifest, or the content of an assertion, a claim or a signature."""
    return list(children(superbox))[-1]


def kept(store: bytes) -> KeptManifest:
    description, *parents, active = children(store)
    alone = (
        (HEADER_BYTES + len(description) + len(active)).to_bytes(4, "big") + b"jumb" + description + active
    )
    return KeptManifest(_label_of(active), alone, store if parents else None)


def jpeg_start(data: bytes | bytearray | mmap.mmap, store: bytes) -> int:
    """Return where a store's first segment starts."""
    return data.find(store[:128]) - _JPEG_LEAD_BYTES


def swap(data: bytearray | mmap.mmap, format: str, old: bytes, new: bytes) -> None:
    """Put a store in the place of a file's own, which has the same length."""
    if format == "jpeg":
        segment, done = jpeg_start(data, old), HEADER_BYTES
        while done < len(new):
            start = segment + _JPEG_LEAD_BYTES + HEADER_BYTES
            segment += 2 + int.from_bytes(data[segment + 2 : segment + 4], "big")
            data[start:segment] = new[done : done + segment - start]
            done += segment - start
        return
    if format == "png":
        new += zlib.crc32(b"caBX" + new).to_bytes(4, "big")
    start = data.find(old)
    data[start : start + len(new)] = new


def _label_of(superbox: bytes) -> str:
    return superbox[_LABEL_OFFSET : superbox.index(b"\0", _LABEL_OFFSET)].decode()

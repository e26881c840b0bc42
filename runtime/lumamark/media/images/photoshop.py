"""Photoshop's resource blocks, in which JPEG files keep IPTC."""

from __future__ import annotations

import struct
from collections.abc import Iterator

PART = "its Photoshop resources"
_IPTC, _IPTC_DIGEST = 0x0404, 0x0425


def _resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each resource's number, value and whole bytes."""
    start = 0
    while block[start : start + 4] == b"8BIM" and start + 12 <= len(block):
        value = start + 12 + block[start + 6] // 2 * 2
        size = int.from_bytes(block[value - 4 : value], "big")
        end = value + size + size % 2
        yield (
            int.from_bytes(block[start + 4 : start + 6], "big"),
            block[value : value + size],
            block[start:end],
        )
        start = end


def iptc(block: bytes) -> bytes | None:
    return next((value for number, value, _ in _resources(block) if number == _IPTC), None)


def has_more_than_iptc(block: bytes) -> bool:
    return any(number not in (_IPTC, _IPTC_DIGEST) for number, _, _ in _resources(block))


def with_iptc(block: bytes, records: bytes | None) -> bytes:
    others = b"".join(whole for number, _, whole in _resources(block) if number not in (_IPTC, _IPTC_DIGEST))
    if not records:
        return others
    return b"8BIM" + struct.pack(">HHI", _IPTC, 0, len(records)) + records + bytes(len(records) % 2) + others

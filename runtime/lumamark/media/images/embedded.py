"""Finding pictures inside other data. A large one would be an unmarked copy, so it is never written again."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_THUMBNAIL_SIDE = 160  # the size of EXIF's, which is always kept
_PREVIEW_SIDE = 640
_MAX_STARTS = 1000
_START = re.compile(
    rb"\xff\xd8\xff[\xc0-\xfe]|\x89PNG\r\n\x1a\n|RIFF....WEBPVP8|\0\0\0.ftyp(?:avif|hei[cx]|mif1)|\0\0\0\x0cJXL \r\n",
    re.DOTALL,
)
_START_AT_HEAD = re.compile(
    rb"\0*(II[*+]\0|MM\0[*+]|GIF8[79]a|BM....\0\0\0\0|%PDF-)", re.DOTALL
)  # too short to search for
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
SCAN, END = 0xDA, 0xD9
FRAMES = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}


class Found(NamedTuple):
    start: int
    end: int
    side: int | None  # the longer one, in pixels, if it is known

    def is_large(self, side: int) -> bool:
        """Whether it could stand in for a picture with this longer side."""
        return self.side is None or self.side > min(_PREVIEW_SIDE, max(_THUMBNAIL_SIDE, side // 2))


def jpeg_markers(data: bytes, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment of the JPEG that begins at `start`, up to its end."""
    end = start + 2
    while found := _JPEG_MARKER.search(data, end):
        marker, end = data[found.start() + 1], found.end()
        if marker == 0xD8:
            return
        if marker != END:
            length = int.from_bytes(data[end : end + 2], "big")
            if length < 2:
                continue  # decoders pass over it too
            end += length
            if end > len(data):
                return
        yield marker, found.start(), end
        if marker == END:
            return


def _jpeg(data: bytes, start: int) -> Found | None:
    side, place, scanning = 0, start + 2, False
    for marker, begin, end in jpeg_markers(data, start):
        if not scanning and data[place:begin].strip(b"\xff"):
            break  # chance bytes, or a picture that was cut into segments
        if marker in FRAMES:
            side = max(struct.unpack(">HH", data[begin + 5 : begin + 9].ljust(4, b"\0")))
        scanning, place = scanning or marker == SCAN, end
        if marker == END and scanning:
            return Found(start, end, side)
    return Found(start, len(data), side) if side and scanning else None


def pictures_in(data: bytes, whole_files: bool = False) -> Iterator[Found]:
    """Yield the pictures in some bytes. With `whole_files`, they may also be a TIFF, GIF, BMP or PDF."""
    place = 0
    for _ in range(_MAX_STARTS):
        match = _START.search(data, place)
        if whole_files and _START_AT_HEAD.match(data, place, place + 4096):
            break
        if not match:
            return
        start, place = match.span()
        found: Found | None = Found(start, len(data), None)
        if match[0].startswith(b"\xff"):
            found = _jpeg(data, start)
        elif match[0].startswith(b"\x89"):
            side = max(struct.unpack(">II", data[start + 16 : start + 24].ljust(8, b"\0")))
            found = Found(start, data.find(b"IEND", start) % len(data) + 8, side)
        if found:
            place = found.end
            yield found
    yield Found(place, len(data), None)


def holds_copy(data: bytes | None, side: int) -> bool:
    """Whether some bytes hold a picture that could stand in for one with this longer side."""
    return any(found.is_large(side) for found in pictures_in(data or b""))

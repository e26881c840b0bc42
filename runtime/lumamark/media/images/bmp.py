"""BMP, which is only read."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator

from PIL.BmpImagePlugin import BmpImageFile

from lumamark.media.images import animation
from lumamark.media.images.limits import check_size
from lumamark.media.images.picture import Picture

_FILE_HEADER_BYTES = 14
_BYTES_PER_PIXEL = 12  # Pillow's image, and two copies on the way to an array


def decode(data: bytes, max_pixels: int) -> Picture:
    image = BmpImageFile(io.BytesIO(data))
    check_size(*image.size, max_pixels, _BYTES_PER_PIXEL)
    dpi, icc = image.info.get("dpi"), None
    if data[_FILE_HEADER_BYTES] == 124 and data[70:74] == b"DEBM":  # version 5, with a profile
        start, size = struct.unpack_from("<II", data, 126)
        icc = data[_FILE_HEADER_BYTES + start : _FILE_HEADER_BYTES + start + size] or None
    return Picture(animation.pixels_of(image), "bmp", icc=icc, dpi=dpi if dpi and min(dpi) > 0 else None)


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    yield None, decode(data, max_pixels)

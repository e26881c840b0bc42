"""GIF, which is only read: its 256 colours would round much of a new mark away."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from lumamark.errors import LimitError
from lumamark.media.images import animation
from lumamark.media.images.limits import check_single, check_size
from lumamark.media.images.picture import Picture

_PARTS = {b"\x0bXMP DataXMP": "its XMP", b"\x0bICCRGBG1012": "its ICC profile"}


@contextmanager
def _opened(data: bytes, max_pixels: int) -> Iterator[GifImageFile]:
    width, height = struct.unpack_from("<HH", data, 6)
    check_size(width, height, max_pixels, animation.BYTES_PER_PIXEL)
    try:
        image = GifImageFile(io.BytesIO(data))
        check_size(*image.size, max_pixels, animation.BYTES_PER_PIXEL)
        yield image
    except Image.DecompressionBombError as error:
        raise LimitError("a frame is past the limit on pixels") from error


def decode(data: bytes, max_pixels: int) -> Picture:
    with _opened(data, max_pixels) as image:
        check_single(image.n_frames)
        left_out = tuple(part for name, part in _PARTS.items() if name in data)
        return Picture(
            animation.pixels_of(image), "gif", comment=image.info.get("comment"), left_out=left_out
        )


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    with _opened(data, max_pixels) as image:
        yield from animation.sample(image, max_pixels)

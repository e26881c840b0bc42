"""The small picture in a record, against which a copy is judged."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, WebPImagePlugin

from lumamark.errors import InputError
from lumamark.pixels.luma import Luma

PIXELS = 192 * 144
MAX_PIXELS = 1 << 20
MAX_DETAIL = 4

_BYTES_PER_PIXEL = 0.14  # so that a record stays under 6 kB. A busy picture hides the coarser coding best
_QUALITY = 75
_WEBP = WebPImagePlugin.WebPImageFile.format  # by way of its plugin, or Pillow would load them all
_EFFORT = 2  # WebP's `method`: half the time of the default 4, for 4% more bytes


def pixels_for(detail: int) -> int:
    """Return the area of a thumbnail that is `detail` times as fine as usual, along each side."""
    if type(detail) is not int or not 1 <= detail <= MAX_DETAIL:
        raise InputError(f"a thumbnail's detail is a whole number from 1 to {MAX_DETAIL}, not {detail!r}")
    return PIXELS * detail**2


@dataclass(frozen=True)
class Thumbnail:
    """Luma of an upright picture, before it was marked."""

    picture_size: tuple[int, int]  # (width, height)
    size: tuple[int, int]
    format: str  # "webp"; or "fingerprint", for the cells of a version 1 line, which are no picture
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, luma: Luma, pixels: int = PIXELS) -> Thumbnail:
        """Shrink a picture to about this area, unless it is smaller."""
        height, width = luma.shape
        shrink = max(1.0, math.sqrt(height * width / pixels))
        size = round(width / shrink), round(height / shrink)
        image = Image.fromarray((luma.grid(size[::-1]) + 0.5).clip(0, 255).astype(np.uint8)).convert("RGB")
        budget, quality = _BYTES_PER_PIXEL * pixels, _QUALITY
        while True:
            image.save(file := io.BytesIO(), _WEBP, quality=quality, method=_EFFORT)
            if file.tell() <= budget or not quality:
                return cls((width, height), size, "webp", file.getvalue())
            # The size goes nearly as quality + 45, so the second try seldom misses.
            quality = max(0, int((quality + 45) * budget / file.tell()) - 47)

    def luma(self) -> np.ndarray:
        """Return the picture of a "webp" thumbnail, as uint8 [height, width]."""
        try:
            with Image.open(io.BytesIO(self.data), formats=[_WEBP]) as image:
                if image.size != self.size:  # which was checked against MAX_PIXELS
                    raise ValueError("not the stated size")
                return np.asarray(image.convert("L"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError("the thumbnail is damaged") from error

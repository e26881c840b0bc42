"""A bounded sample of an animation's frames, through Pillow, which composes them as a viewer does."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from PIL import Image

from lumamark.media.images import exif
from lumamark.media.images.limits import check_size
from lumamark.media.images.picture import Picture

SAMPLED_FRAMES = 16
BYTES_PER_PIXEL = 32  # the decoder's canvases, Pillow's, and the frame that is handed on
_DECODED_LIMITS = 8  # a frame needs all before it, so the sample ends after this many times the pixel limit
_MOST_FRAMES = 10_000


def pixels_of(image: Image.Image) -> np.ndarray:
    """Return grey, RGB or RGBA."""
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def sample(image: Image.Image, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    """Yield evenly spaced frames, with their numbers."""
    check_size(*image.size, max_pixels, BYTES_PER_PIXEL)
    count = getattr(image, "n_frames", 1)
    reach = min(count, _MOST_FRAMES, _DECODED_LIMITS * max_pixels // (image.width * image.height))
    wanted = set(np.linspace(0, reach - 1, SAMPLED_FRAMES).round().astype(int))
    orientation = exif.orientation(image.info.get("exif", b"").removeprefix(exif.PREFIX))
    for index in range(reach):
        image.seek(index)
        check_size(*image.size, max_pixels, BYTES_PER_PIXEL)  # a GIF's frame may enlarge the canvas
        if index in wanted:
            yield index + 1 if count > 1 else None, Picture(pixels_of(image), orientation=orientation)

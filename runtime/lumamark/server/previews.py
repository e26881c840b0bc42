"""A small JPEG of an upload, since a browser cannot show HEIC, TIFF, PDF or most video."""

from __future__ import annotations

import base64
import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

from lumamark.media.images import formats
from lumamark.media.images.picture import to_8_bits
from lumamark.pipeline.pool import stop_if_unwanted
from lumamark.pipeline.sources import is_video

_LONG_SIDE = 1600
_QUALITY = 85


def preview(data: bytes, place: dict[str, float], max_pixels: int) -> dict[str, Any]:
    """Show the page or the moment at a mark's `place`. `width` and `height` are those in which outlines lie."""
    if video := is_video(data):
        pixels, scale = _frame(data, place.get("start_s", 0)), 1.0
    else:
        for view in formats.views(data, _LONG_SIDE**2, max_pixels=max_pixels, colour=True):
            if (view.page or 1) >= place.get("page", 1):
                break
        pixels, scale = view.pixels, view.reduction
    height, width = pixels.shape[:2]
    if (shrink := max(height, width) / _LONG_SIDE) > 1:
        size = max(1, round(width / shrink)), max(1, round(height / shrink))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    image = Image.fromarray(to_8_bits(pixels)).convert("RGBA")
    shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    shown.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return {
        "jpeg": base64.b64encode(file.getvalue()).decode(),
        "width": round(width * scale),
        "height": round(height * scale),
        "video": video,
    }


def _frame(data: bytes, time_s: float) -> np.ndarray:
    from lumamark.media.video.source import open_source

    with open_source(data) as video:
        for frame in video.frames(tolerant=True):
            stop_if_unwanted()
            if video.time_s(frame) >= time_s:
                break
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))

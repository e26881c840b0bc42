"""Pictures to binary logos, and back. In a logo, True is white."""

from __future__ import annotations

import cv2
import numpy as np

from lumamark.errors import InputError
from lumamark.storage import StrPath

_FLAT = 1e-6  # a range of greys below this is rounding, less than one 16-bit level


def to_logo(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretch a picture to `height` x `width` and split its greys in two; returns a bool array.

    `picture` is HxW or HxWxC (grey, grey + alpha, RGB or RGBA), as bool, uint8 or uint16.
    """
    grey = cv2.resize(_grey(np.asarray(picture)), (width, height), interpolation=cv2.INTER_AREA)
    darkest, span = grey.min(), np.ptp(grey)
    if span < _FLAT:
        return grey > 0.5
    levels = np.rint((grey - darkest) * (255 / span)).astype(np.uint8)
    threshold, _ = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    return levels > threshold


def read_logo(path: StrPath, height: int, width: int) -> np.ndarray:
    """Reduce a picture file to a logo, turned the way a viewer shows it."""
    from lumamark.media.images.formats import read_image
    from lumamark.media.images.picture import turned

    picture = read_image(path)
    pixels = picture.colour() if picture.cmyk else picture.pixels
    return to_logo(turned(pixels, picture.orientation), height, width)


def to_picture(logo: np.ndarray) -> np.ndarray:
    """Return a binary logo as an HxW uint8 picture of 0 and 255."""
    return np.where(logo, np.uint8(255), np.uint8(0))


def _grey(picture: np.ndarray) -> np.ndarray:
    """Return HxW float32 from 0 to 1. Transparent parts turn black or white, whichever shows the ink."""
    planes = picture[..., None] if picture.ndim == 2 else picture
    if planes.ndim != 3 or not 1 <= planes.shape[2] <= 4 or planes.size == 0:
        raise InputError(f"a logo's picture is HxW, or HxWxC with 1 to 4 channels, not {picture.shape}")
    if planes.dtype not in (np.bool_, np.uint8, np.uint16):
        raise InputError(f"a logo's picture is bool, uint8 or uint16, not {planes.dtype}")
    values = planes.astype(np.float32, order="C")
    values /= 1 if planes.dtype == np.bool_ else np.iinfo(planes.dtype).max
    channels = planes.shape[2]
    grey = cv2.cvtColor(values, cv2.COLOR_RGBA2GRAY) if channels >= 3 else values[..., 0]
    if channels in (1, 3):
        return grey
    alpha = values[..., -1]
    ink_is_light = (grey * alpha).sum() > 0.5 * alpha.sum()
    return grey * alpha if ink_is_light else grey * alpha + (1 - alpha)

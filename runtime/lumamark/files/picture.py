"""A decoded image file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lumamark.errors import FileError, LimitError

MAX_PIXELS = 250_000_000
MAX_JPEG_GROWTH = 1.25
C2PA_PART = "its C2PA manifest"  # never written again: it signs the old pixels
EXIF_PREFIX = b"Exif\0\0"
ORIENTATION_TAG = 0x0112
_BAND_ROWS = 32


@dataclass(frozen=True, eq=False)
class Picture:
    """Pixels, and what a file must keep beside them. `Picture(array)` is a picture with no metadata.

    `pixels` are as stored, before the orientation is applied: HxW (grey), HxWx2 (grey and alpha), HxWx3
    (RGB) or HxWx4 (RGBA, or ink amounts if `cmyk`); uint8, or uint16 over the full 16-bit range.
    They may be read-only.
    """

    pixels: np.ndarray
    format: str | None = None  # of the file that it came from: jpeg, png, tiff, webp, avif or heic
    cmyk: bool = False
    orientation: int = 1  # the EXIF value, 1 to 8, that a viewer applies to `pixels`
    icc: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)  # from its TIFF header on
    xmp: bytes | None = field(default=None, repr=False)
    dpi: tuple[float, float] | None = None
    encoding: Any = field(default=None, repr=False)  # how `format` stored it; private to that codec
    left_out: tuple[str, ...] = ()  # parts of the file that are not written again

    @property
    def channels(self) -> int:
        """The samples in a pixel, alpha included."""
        return 1 if self.pixels.ndim == 2 else self.pixels.shape[2]

    @property
    def has_alpha(self) -> bool:
        """Whether the last channel is opacity."""
        return self.channels in (2, 4) and not self.cmyk

    def with_pixels(self, pixels: np.ndarray) -> Picture:
        """Return the same file with other pixels."""
        return replace(self, pixels=pixels)

    def colour(self) -> np.ndarray:
        """Return HxW grey or HxWx3 RGB: without alpha, and CMYK as plain RGB."""
        if self.cmyk:
            return _by_bands(_print, 3, self.pixels)
        if self.has_alpha:
            return np.ascontiguousarray(self.pixels[..., 0] if self.channels == 2 else self.pixels[..., :3])
        return self.pixels

    def markable(self) -> np.ndarray:
        """Return what a marker takes. That is `colour()`, but RGBA needs no copy."""
        return self.pixels if self.has_alpha and self.channels == 4 else self.colour()

    def upright(self) -> np.ndarray:
        """Return `markable()` as a viewer shows it. Marks go on that way, as most copies are."""
        return turned(self.markable(), self.orientation)

    def with_upright(self, pixels: np.ndarray) -> Picture:
        """Put back a slightly changed `upright()`."""
        return self.with_colour(turned(pixels, self.orientation, back=True))

    def with_colour(self, colour: np.ndarray) -> Picture:
        """Put back a slightly changed `colour()` or `markable()`, keeping alpha and the black ink."""
        if self.cmyk:
            return self.with_pixels(_by_bands(_separate, 4, colour, self.pixels))
        if self.has_alpha and colour.shape != self.pixels.shape:
            return self.with_pixels(np.dstack([colour, self.pixels[..., -1]]))
        return self.with_pixels(colour)


def _by_bands(convert: Callable[..., np.ndarray], channels: int, *images: np.ndarray) -> np.ndarray:
    """Convert a few rows at a time, since the arithmetic needs several times a picture's memory."""
    out = np.empty((*images[0].shape[:2], channels), images[0].dtype)
    for top in range(0, len(out), _BAND_ROWS):
        out[top : top + _BAND_ROWS] = convert(*(image[top : top + _BAND_ROWS] for image in images))
    return out


def _print(inks: np.ndarray) -> np.ndarray:
    """Return the RGB that ideal inks show."""
    white = np.iinfo(inks.dtype).max
    light = (white - inks).astype(np.uint32)
    return (light[..., :3] * light[..., 3:] + white // 2) // white


def _separate(rgb: np.ndarray, inks: np.ndarray) -> np.ndarray:
    """Return the inks that show `rgb`, with the black of `inks` wherever that is light enough."""
    white = np.iinfo(inks.dtype).max
    brightest = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    paper = np.maximum(white - inks[..., 3], brightest)  # the light that black lets through
    separated = inks.copy()
    separated[..., 3] = white - paper
    gain = np.float32(white) / np.maximum(paper, 1)
    for channel in range(3):
        ink = white - np.rint(rgb[..., channel] * gain)
        np.copyto(separated[..., channel], ink, casting="unsafe", where=paper > 0)
    return separated


def turned(pixels: np.ndarray, orientation: int, *, back: bool = False) -> np.ndarray:
    """Return stored pixels as a viewer shows them or, with `back`, the other way round."""
    if orientation == 1:
        return pixels
    import cv2

    if back:
        orientation = {6: 8, 8: 6}.get(orientation, orientation)
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def check_size(width: int, height: int) -> None:
    """Refuse a picture from its header's figures."""
    if width * height > MAX_PIXELS:
        raise LimitError(f"{width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels")


def check_single(frames: int) -> None:
    """Refuse a file that would otherwise be cut to its first frame."""
    if frames > 1:
        raise FileError(f"holds {frames} frames or pages, and only a single picture can be handled")


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Round 16-bit samples for a format that has no more than 8."""
    return pixels if pixels.dtype == np.uint8 else ((pixels + np.uint32(128)) // 257).astype(np.uint8)

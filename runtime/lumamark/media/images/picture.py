"""A decoded image file."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lumamark.media.images.limits import MAX_PIXELS

__all__ = ["MAX_PIXELS", "ColourSpace", "ExtraChannels", "Picture"]

MAX_JPEG_GROWTH = 1.25
C2PA_PART = "its C2PA manifest"  # never written again: it signs the old pixels
GAIN_PART, DEPTH_PART, VIDEO_PART = "its HDR gain map", "its depth map or masks", "its motion video"
TRAILER_PART = "the data after its end"
_BAND_ROWS = 32
_MOST_UNSCALED_BITS = 14  # a sensor's data; a picture that reaches a quarter of white is taken as it is
_FLAGGED_SHARE = 1e-3  # of samples that may be 65535, for "dead" or "no data", in such data


@dataclass(frozen=True)
class ColourSpace:
    """What samples stand for, where a file names that with tags and not with an ICC profile."""

    primaries: int | tuple[float, ...]  # an ITU-T H.273 code, or x and y of white, red, green and blue
    transfer: int | float  # an H.273 code or, as a float, the gamma that turns samples into light
    limited_range: bool = False  # black and white are 16 and 235 of 255


@dataclass(frozen=True, eq=False)
class ExtraChannels:
    """A TIFF's channels that `Picture.pixels` has no place for, such as infrared or a spot colour."""

    samples: np.ndarray  # HxWxN
    kinds: tuple[int, ...]  # TIFF's ExtraSamples: 0 for data, 1 and 2 for alpha


@dataclass(frozen=True, eq=False)
class Picture:
    """Pixels, and what a file must keep beside them. `Picture(array)` is a picture with no metadata.

    `pixels` are as stored, before the orientation is applied: HxW (grey), HxWx2 (grey and alpha), HxWx3
    (RGB) or HxWx4 (RGBA, or ink amounts if `cmyk`); uint8, or uint16 over the full 16-bit range.
    Alpha is never premultiplied. They may be read-only.
    """

    pixels: np.ndarray
    format: str | None = None  # of the file that it came from, as `sniff` names it
    cmyk: bool = False
    orientation: int = 1  # the EXIF value, 1 to 8, that a viewer applies to `pixels`
    icc: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)  # from its TIFF header on
    xmp: bytes | None = field(default=None, repr=False)
    dpi: tuple[float, float] | None = None  # unequal where pixels are not square
    colour_space: ColourSpace | None = None  # overrides `icc`; None with no `icc` is sRGB
    light_levels: Mapping[bytes, bytes] = field(default_factory=dict, repr=False)  # HEIF's clli and mdcv
    iptc: bytes | None = field(default=None, repr=False)
    comment: bytes | None = field(default=None, repr=False)
    extra: ExtraChannels | None = field(default=None, repr=False)
    bit_depth: int | None = None  # of the file's samples, where they were stretched to fill 16 bits
    applied_orientation: int = 1  # by the decoder, and undone again in `format`
    encoding: Any = field(default=None, repr=False)  # how `format` stored it; private to that codec
    own_parts: tuple[str, ...] = ()  # parts of the file that are written again only in `format`
    unmarked_parts: tuple[str, ...] = ()  # those of them that may show the scene
    left_out: tuple[str, ...] = ()  # parts of the file that are not written again
    changes: tuple[str, ...] = ()  # what else differs from the file, as notes

    @property
    def channels(self) -> int:
        """The samples in a pixel, alpha included."""
        return 1 if self.pixels.ndim == 2 else self.pixels.shape[2]

    @property
    def has_alpha(self) -> bool:
        """Whether the last channel is opacity."""
        return self.channels in (2, 4) and not self.cmyk

    @cached_property
    def spare_bits(self) -> int:
        """The top bits that 16-bit samples leave unused, such as 4 for a 12-bit sensor's raw values."""
        if self.pixels.dtype != np.uint16 or self.cmyk or self.bit_depth:
            return 0
        samples = self.pixels[..., :-1] if self.has_alpha else self.pixels
        brightest = flagged = 0
        for top in range(0, len(samples), _BAND_ROWS):
            band = samples[top : top + _BAND_ROWS] + np.uint16(1)  # which takes 65535 to 0
            brightest = max(brightest, int(band.max()) - 1)
            flagged += band.size - int(np.count_nonzero(band))
            if brightest >> _MOST_UNSCALED_BITS or flagged > _FLAGGED_SHARE * samples.size:
                return 0
        return 16 - max(8, brightest.bit_length()) if brightest else 0

    def look(self) -> dict[str, str]:
        """Return all but the samples that decides what a viewer shows, the same way for every format.

        A bare array has no entries. Seals sign these names and values, so they must never change.
        """
        look = {}
        if self.cmyk:
            look["inks"] = "CMYK"
        if self.orientation != 1:
            look["orientation"] = str(self.orientation)
        if self.icc:
            look["profile"] = hashlib.sha256(self.icc).hexdigest()
        if space := self.colour_space:
            span = "limited" if space.limited_range else "full"
            look["colour space"] = f"{space.primaries} {space.transfer} {span}"
        if self.extra:
            samples = np.ascontiguousarray(self.extra.samples, self.extra.samples.dtype.newbyteorder("<"))
            look["extra channels"] = f"{self.extra.kinds} {hashlib.sha256(samples.data).hexdigest()}"
        return look

    def metadata(self) -> dict[str, Any]:
        """Return the fields that move between formats. A codec rewrites those that differ from its file's."""
        names = ("dpi", "exif", "xmp", "icc", "colour_space", "light_levels", "iptc", "comment")
        return {name: getattr(self, name) or None for name in names}

    def with_pixels(self, pixels: np.ndarray) -> Picture:
        """Return the same file with other pixels."""
        return replace(self, pixels=pixels)

    def colour(self) -> np.ndarray:
        """Return HxW grey or HxWx3 RGB: without alpha, and CMYK as plain RGB."""
        if self.cmyk:
            return by_bands(_print, 3, self.pixels)
        if self.has_alpha:
            return np.ascontiguousarray(self.pixels[..., 0] if self.channels == 2 else self.pixels[..., :3])
        return self.pixels

    def markable(self) -> np.ndarray:
        """Return what a marker takes: `colour()`, stretched over any spare bits. RGBA needs no copy."""
        if self.spare_bits:
            stretched = np.minimum(self.colour(), 0xFFFF >> self.spare_bits)
            stretched <<= self.spare_bits
            return stretched
        return self.pixels if self.has_alpha and self.channels == 4 else self.colour()

    def upright(self) -> np.ndarray:
        """Return `markable()` as a viewer shows it. Marks go on that way, as most copies are."""
        return turned(self.markable(), self.orientation)

    def with_upright(self, pixels: np.ndarray) -> Picture:
        """Put back a slightly changed `upright()`."""
        pixels = turned(pixels, self.orientation, back=True)
        if self.spare_bits:
            pixels = np.minimum(pixels, 0x10000 - (1 << self.spare_bits))
            pixels += 1 << self.spare_bits - 1
            pixels >>= self.spare_bits
            pixels[self.colour() == 0xFFFF] = 0xFFFF
        return self.with_colour(pixels)

    def with_colour(self, colour: np.ndarray) -> Picture:
        """Put back a slightly changed `colour()`, keeping alpha and the black ink."""
        if self.cmyk:
            return self.with_pixels(by_bands(_separate, 4, colour, self.pixels))
        if self.has_alpha and colour.shape != self.pixels.shape:
            return self.with_pixels(np.dstack([colour, self.pixels[..., -1]]))
        return self.with_pixels(colour)


def by_bands(
    convert: Callable[..., np.ndarray], channels: int | None, *images: np.ndarray, dtype: type | None = None
) -> np.ndarray:
    """Convert a few rows at a time, since the arithmetic needs several times a picture's memory.

    The result has the first image's channels and type, unless others are given.
    """
    first = images[0]
    out = np.empty((*first.shape[:2], channels) if channels else first.shape, dtype or first.dtype)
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
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    copy = cv2.transpose(pixels) if orientation >= 5 else None
    return cv2.flip(pixels if copy is None else copy, flip, copy) if flip is not None else np.asarray(copy)


def rescaled(pixels: np.ndarray, bits: int, new_bits: int) -> np.ndarray:
    """Return samples of `bits` bits as samples of `new_bits`, so that white stays white."""
    if bits == new_bits:
        return pixels
    white, new_white = (1 << bits) - 1, (1 << new_bits) - 1
    dtype = np.uint8 if new_bits <= 8 else np.uint16
    return by_bands(
        lambda band: (band.astype(np.uint32) * new_white + white // 2) // white, None, pixels, dtype=dtype
    )


def packed(pixels: np.ndarray) -> np.ndarray:
    """Return samples with the strides that a C library expects, even along an axis of length 1."""
    return pixels.ravel().reshape(pixels.shape)


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Round 16-bit samples for a format that has no more than 8."""
    return rescaled(pixels, 8 * pixels.itemsize, 8)


def unpremultiplied(pixels: np.ndarray) -> np.ndarray:
    """Divide colour by the alpha in the last channel."""
    white = np.iinfo(pixels.dtype).max

    def divide(band: np.ndarray) -> np.ndarray:
        alpha = band[..., -1:].astype(np.uint32)
        colour = (band[..., :-1].astype(np.uint32) * white + alpha // 2) // np.maximum(alpha, 1)
        return np.dstack([np.minimum(colour, white), alpha])

    return by_bands(divide, None, pixels)

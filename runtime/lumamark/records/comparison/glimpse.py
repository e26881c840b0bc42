"""What is kept of a copy, so that another process can compare it with a record."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from lumamark.pixels import plane
from lumamark.pixels.luma import Luma, Shape

_PIXELS = 1_400_000  # a whole factor shrinks fastest, and leaves at least a quarter of this


@dataclass(frozen=True, eq=False)
class Glimpse:
    """As much of a copy as a comparison needs."""

    pixels: np.ndarray = field(repr=False)  # uint8, grey or RGB
    shape: Shape  # of the copy itself
    from_copy: np.ndarray = field(repr=False)  # the 3x3 map from the copy's pixels to these

    @classmethod
    def of(cls, image: np.ndarray, reduction: float = 1.0) -> Glimpse:
        """Take an upright grey or RGB picture, which was decoded `reduction` times smaller than the copy is."""
        height, width = Luma.of_image(image).shape
        factor = min(math.ceil(math.sqrt(height * width / _PIXELS)), height, width)
        rows, columns = height // factor, width // factor
        pixels = cv2.resize(
            image[: rows * factor, : columns * factor], (columns, rows), interpolation=cv2.INTER_AREA
        )
        if pixels.dtype != np.uint8:
            pixels = cv2.convertScaleAbs(pixels, alpha=1 / 257)
        if pixels.shape[2:] == (4,):
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
        zoom = 1 / (factor * reduction)
        shape = round(height * reduction), round(width * reduction)
        return cls(pixels, shape, plane.affine(zoom * np.eye(2), ((zoom - 1) / 2,) * 2))

    def shrunk(self, zoom: float) -> Glimpse:
        """Return it with about `zoom` of the copy's pixels to the side of each of its own, unless it has more."""
        factor, before = zoom * self.from_copy[0, 0], (self.pixels.shape[0], self.pixels.shape[1])
        if not factor > 1.3:
            return self
        rows, columns = (max(round(side / factor), 1) for side in before)
        pixels = cv2.resize(self.pixels, (columns, rows), interpolation=cv2.INTER_AREA)
        return Glimpse(pixels, self.shape, plane.resize_matrix(before, (rows, columns)) @ self.from_copy)

    @property
    def luma(self) -> np.ndarray:
        return luma_of(self.pixels).astype(np.float32)


def luma_of(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels

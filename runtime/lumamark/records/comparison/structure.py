"""A picture's coarse structure, which no change of tone moves much. Sizes are in cells, of which it has 4,096."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.pixels.luma import Shape

CELLS = 4096
FINE = 2  # samples along a cell's side

_DETAIL_SIGMA, _BACKGROUND_SIGMA, _CONTRAST_SIGMA = 0.6, 1.5, 2.0
_NOISE_LEVELS = 0.7  # in grey levels; fainter structure, the mark's own included, counts as flat


def cell_side(shape: Shape) -> float:
    return math.sqrt(shape[0] * shape[1] / CELLS)


def blur(image: np.ndarray, sigma: float, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    side = 2 * math.ceil(3 * sigma) + 1
    return cv2.GaussianBlur(image, (side, side), sigma, borderType=border)


class Window:
    """Gaussian averages that count only the samples that `inside` keeps."""

    def __init__(self, inside: np.ndarray) -> None:
        self.inside = inside.astype(np.float32)
        self._scales: dict[float, np.ndarray] = {}

    def mean(self, image: np.ndarray, sigma: float) -> np.ndarray:
        if sigma not in self._scales:
            self._scales[sigma] = 1 / np.maximum(blur(self.inside, sigma, cv2.BORDER_CONSTANT), 1e-6)
        return blur(image * self.inside, sigma, cv2.BORDER_CONSTANT) * self._scales[sigma]

    def structure(self, luma: np.ndarray, cell: float = FINE) -> np.ndarray:
        """Return band-passed luma over its local contrast."""
        band = self.mean(luma, _DETAIL_SIGMA * cell) - self.mean(luma, _BACKGROUND_SIGMA * cell)
        return self.inside * band / np.sqrt(self.mean(band * band, _CONTRAST_SIGMA * cell) + _NOISE_LEVELS**2)

    def agreement(
        self, ours: np.ndarray, theirs: np.ndarray, cell: float = FINE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two structures' local correlation, in which flat agrees with flat, and their mean energy."""
        product, energy = (
            self.mean(each, _CONTRAST_SIGMA * cell) for each in (ours * theirs, (ours**2 + theirs**2) / 2)
        )
        return (product + 0.1) / (energy + 0.1), energy

"""The attacks of the Lee and DARI-Mark papers, by the names and strengths of their tables.

A picture is HxW uint8. The linear attacks also take float32, which is how training sends gradients back.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark_calibration import attacks

STENCILS = {
    5: np.array([(0, -1, 0), (-1, 5, -1), (0, -1, 0)], np.float32),
    9: np.array([(-1, -1, -1), (-1, 9, -1), (-1, -1, -1)], np.float32),
}


def salt_and_pepper(image: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Turn this share of the pixels black or white, half each."""
    draws = rng.random(image.shape, dtype=np.float32)
    return np.where(draws < share, np.where(draws < share / 2, np.uint8(0), np.uint8(255)), image)


def rotate_and_back(image: np.ndarray, degrees: float) -> np.ndarray:
    """Turn within the frame and back again, which blurs the picture and blacks out its corners."""
    return attacks.rotate(attacks.rotate(image, degrees), -degrees)


def rescale_and_back(image: np.ndarray, factor: float) -> np.ndarray:
    """Scale by `factor`, then to the original size."""
    return attacks.resize_to(attacks.resize(image, factor), image.shape[1], image.shape[0])


def window(shape: tuple[int, ...], area: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask that is True on a rectangle of this share of the area, at a random place."""
    mask = np.zeros(shape, bool)
    attacks.crop(mask, area, rng)[...] = True
    return mask


# Each takes the marked picture, its unmarked host, the strength and a generator.
_KINDS: dict[str, Callable[[np.ndarray, np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "none": lambda image, host, level, rng: image,
    "Gaussian filter": lambda image, host, side, rng: cv2.GaussianBlur(image, (int(side), int(side)), 0),
    "average filter": lambda image, host, side, rng: cv2.blur(image, (int(side), int(side))),
    "median filter": lambda image, host, side, rng: cv2.medianBlur(image, int(side)),
    "salt and pepper": lambda image, host, share, rng: salt_and_pepper(image, share, rng),
    "Gaussian noise": lambda image, host, sigma, rng: attacks.noise(image, 255 * sigma, rng),
    "sharpening stencil": lambda image, host, points, rng: cv2.filter2D(image, -1, STENCILS[int(points)]),
    "sharpening radius": lambda image, host, sigma, rng: attacks.sharpen(image, sigma),
    "JPEG": lambda image, host, quality, rng: attacks.jpeg(image, int(quality)),
    "scaling": lambda image, host, factor, rng: rescale_and_back(image, factor),
    "rotation": lambda image, host, degrees, rng: rotate_and_back(image, degrees),
    "crop": lambda image, host, kept, rng: image * window(image.shape, kept, rng),
    "cropout": lambda image, host, lost, rng: image * ~window(image.shape, lost, rng),
    "dropout": lambda image, host, kept, rng: np.where(rng.random(image.shape) < kept, image, host),
}


@dataclass(frozen=True)
class Attack:
    """One row of a paper's table."""

    kind: str
    level: float = 0

    def __call__(self, marked: np.ndarray, host: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _KINDS[self.kind](marked, host, self.level, rng)

    def __str__(self) -> str:
        return f"{self.kind} {self.level:g}" if self.level else self.kind

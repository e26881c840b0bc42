"""Local changes to an RGB uint8 picture. Each takes the picture, another photo and a generator."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from lumamark_calibration import attacks

Forgery = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def _place(image: np.ndarray, area: float, rng: np.random.Generator, at_rim: bool = False) -> np.ndarray:
    """Return the mask of a rectangle or an ellipse with this share of the area, anywhere in the picture."""
    rows, columns = image.shape[:2]
    is_round = area < 0.1 and rng.random() < 0.5
    side, stretch = (
        math.sqrt(area * rows * columns * (4 / math.pi if is_round else 1)),
        rng.uniform(0.8, 1.25),
    )
    height, width = min(round(side * stretch), rows), min(round(side / stretch), columns)
    top, left = rng.integers(rows - height + 1), 0 if at_rim else rng.integers(columns - width + 1)
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    mask = np.zeros((rows, columns), bool)
    mask[top : top + height, left : left + width] = x * x + y * y <= (1 if is_round else 2)
    return mask


def paste(
    image: np.ndarray, other: np.ndarray, rng: np.random.Generator, area: float, at_rim: bool = False
) -> np.ndarray:
    """Cover a patch with part of another photo."""
    other = attacks.resize_to(other, image.shape[1], image.shape[0])
    return np.where(_place(image, area, rng, at_rim)[..., None], other, image)


def clone(image: np.ndarray, other: np.ndarray, rng: np.random.Generator, area: float) -> np.ndarray:
    """Cover a patch with the picture's own pixels, from one to three patches' widths away."""
    mask = _place(image, area, rng)
    distance, angle = rng.uniform(1, 3) * math.sqrt(mask.sum()), rng.uniform(0, 2 * math.pi)
    shift = np.array([[1, 0, round(distance * math.cos(angle))], [0, 1, round(distance * math.sin(angle))]])
    moved = cv2.warpAffine(image, shift.astype(float), mask.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    return np.where(mask[..., None], moved, image)


def inpaint(image: np.ndarray, other: np.ndarray, rng: np.random.Generator, area: float) -> np.ndarray:
    """Fill a patch from its surroundings, by Telea's method."""
    return cv2.inpaint(image, _place(image, area, rng).astype(np.uint8), 3, cv2.INPAINT_TELEA)


def caption(image: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Write two lines of meme text, white on a black edge."""
    rows, columns = image.shape[:2]
    written, size = image.copy(), columns / 330
    for text, height in (("WHEN THE MARK", 0.16), ("STILL READS FINE", 0.94)):
        for shade, weight in ((0, 6), (255, 3)):
            origin, thickness = (columns // 14, round(height * rows)), round(weight * size)
            cv2.putText(written, text, origin, cv2.FONT_HERSHEY_DUPLEX, size, (shade,) * 3, thickness)
    return written


FORGERIES: dict[str, Forgery] = {
    "pasted, 0.5%": partial(paste, area=0.005),
    "cloned, 0.5%": partial(clone, area=0.005),
    "inpainted, 1%": partial(inpaint, area=0.01),
    "pasted at the rim, 0.5%": partial(paste, area=0.005, at_rim=True),
    "pasted, 0.1%": partial(paste, area=0.001),
    "pasted, 40%": partial(paste, area=0.4),
    "meme text": caption,
}

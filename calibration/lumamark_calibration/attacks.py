"""The edits and damage that a mark must survive, for training and for measuring.

A picture is HxW or HxWx3 (RGB), uint8. Edits that involve chance take a NumPy generator.
"""

from __future__ import annotations

import math

import cv2
import numpy as np


def jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """Compress with libjpeg, chroma at 4:2:0."""
    return _recode(image, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, quality])


def webp(image: np.ndarray, quality: int) -> np.ndarray:
    """Compress with lossy WebP."""
    return _recode(image, ".webp", [cv2.IMWRITE_WEBP_QUALITY, quality])


def _recode(image: np.ndarray, extension: str, options: list[int]) -> np.ndarray:
    colour = image.ndim == 3
    data = cv2.imencode(extension, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if colour else image, options)[1]
    decoded = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE))
    return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB) if colour else decoded


def resize_to(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resample by area when shrinking, and bicubically when enlarging."""
    shrinking = width * height < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def resize(image: np.ndarray, factor: float, aspect: float = 1.0) -> np.ndarray:
    """Scale by `factor`, and the width by `aspect` on top of that."""
    height, width = image.shape[:2]
    return resize_to(image, round(width * factor * aspect), round(height * factor))


def long_side(image: np.ndarray, pixels: int) -> np.ndarray:
    """Scale so that the longer side has this length."""
    return resize(image, pixels / max(image.shape[:2]))


def crop(image: np.ndarray, area: float, rng: np.random.Generator) -> np.ndarray:
    """Keep this share of the area, at a random place."""
    height, width = (round(side * math.sqrt(area)) for side in image.shape[:2])
    top = rng.integers(image.shape[0] - height + 1)
    left = rng.integers(image.shape[1] - width + 1)
    return image[top : top + height, left : left + width]


def rotate(image: np.ndarray, degrees: float) -> np.ndarray:
    """Turn counter-clockwise within the same frame: corners are cut off, and the gaps are black."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1.0)
    return cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_LINEAR)


def mirror(image: np.ndarray) -> np.ndarray:
    """Swap left and right."""
    return cv2.flip(image, 1)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur, `sigma` in pixels."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def sharpen(image: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """Unsharp mask of amount 1, `sigma` in pixels."""
    return cv2.addWeighted(image, 2, blur(image, sigma), -1, 0)


def noise(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise to each channel, `sigma` in grey levels."""
    return to_uint8(image + np.float32(sigma) * rng.standard_normal(image.shape, dtype=np.float32))


def tone(image: np.ndarray, brightness: float = 1.0, contrast: float = 1.0, gamma: float = 1.0) -> np.ndarray:
    """Multiply the values, stretch them about mid-grey, and raise them to a power."""
    levels = np.clip((np.arange(256) / 255 * brightness - 0.5) * contrast + 0.5, 0, 1)
    return cv2.LUT(image, to_uint8(255 * levels**gamma))


def greyscale(image: np.ndarray) -> np.ndarray:
    """Keep BT.601 luma alone."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def to_uint8(values: np.ndarray) -> np.ndarray:
    """Round and clip grey levels."""
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)

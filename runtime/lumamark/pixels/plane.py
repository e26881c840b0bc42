"""Maps of the plane, as 3x3 matrices on (x, y, 1). A pixel's centre has whole coordinates."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from lumamark.pixels.luma import Shape

_MASK_SIDE = 256


def affine(linear: np.ndarray, offset: np.ndarray | tuple[float, float] = (0.0, 0.0)) -> np.ndarray:
    """Return the map p -> linear @ p + offset."""
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, offset
    return matrix


def translation(offset: np.ndarray | tuple[float, float]) -> np.ndarray:
    return affine(np.eye(2), offset)


def resize_matrix(source: Shape, target: Shape) -> np.ndarray:
    """Return the map from a picture's pixels to those of its resized copy."""
    factors = np.array(target[::-1]) / source[::-1]
    return affine(np.diag(factors), (factors - 1) / 2)


def corners_of(shape: Shape) -> np.ndarray:
    """Return a picture's outer corners, clockwise from the top left, [4, 2]."""
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * shape[::-1] - 0.5


def between(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the map that takes four points to four others."""
    return cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32))


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points, [..., 2]."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def stretch_of(matrix: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return a map's 2x2 derivative at a point."""
    depth = matrix[2, :2] @ point + matrix[2, 2]
    return (matrix[:2, :2] - np.outer(apply(matrix, point), matrix[2, :2])) / depth


def uncovered_share(outlines: Iterable[ArrayLike], shape: tuple[int, ...]) -> float:
    """Return the share of a picture that lies outside all of these polygons of (x, y) points."""
    free = np.ones((_MASK_SIDE, _MASK_SIDE), np.uint8)
    for outline in outlines:
        points = np.multiply(outline, (_MASK_SIDE / shape[1], _MASK_SIDE / shape[0])) - 0.5
        cv2.fillPoly(free, [np.rint(points).astype(np.int32)], (0,))
    return float(free.mean())

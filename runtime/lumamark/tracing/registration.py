"""Laying an original over a copy: refining a rough map, and saying how alike the two then are.

Every map here takes the copy's pixels to the original's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark.marking.format.grid import scaled
from lumamark.pixels import plane
from lumamark.pixels.luma import Shape

_FLAT_LEVELS = 0.2  # in grey levels; fainter detail counts as none
_FIRST_PIXELS = 2500
_LAST_PIXELS = 160_000
_LEAST_PIXELS = 400
_SETTLED_PX = 0.03
_MAX_STEPS = 8
_HOPELESS = 0.5  # of the best likeness so far: a map that falls below this at a finer size is given up


class Pyramid:
    """A float32 picture, of luma or of colours, at any smaller size."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.shape: Shape = pixels.shape[:2]
        self._levels = {self.shape: pixels}

    def at(self, shape: Shape) -> np.ndarray:
        if shape not in self._levels:
            # Averaging areas aliases unless it starts from the picture itself, or from twice the size.
            ample = [each for each in self._levels if each[0] >= 2 * shape[0] and each[1] >= 2 * shape[1]]
            source = self._levels[min(ample, default=self.shape)]
            self._levels[shape] = cv2.resize(source, shape[::-1], interpolation=cv2.INTER_AREA)
        return self._levels[shape]

    def shrunk(self, factor: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the picture so many times smaller, and the map from its pixels to the full size's."""
        height, width = scaled(self.shape, max(factor, 1.0))
        shape = max(height, 1), max(width, 1)
        return self.at(shape), plane.resize_matrix(shape, self.shape)

    def seen(self, matrix: np.ndarray, shape: Shape, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Draw the picture on a grid of this shape, which `matrix` takes to the picture's pixels."""
        factor = 2 ** (math.floor(2 * math.log2(zoom_of(matrix, shape)) + 0.5) / 2)
        pixels, to_full = self.shrunk(factor)
        flags = interpolation | cv2.WARP_INVERSE_MAP
        warp = np.linalg.inv(to_full) @ matrix
        return cv2.warpPerspective(pixels, warp, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def zoom_of(matrix: np.ndarray, shape: Shape) -> float:
    """Return how much a map enlarges the middle of a grid."""
    return math.sqrt(abs(np.linalg.det(plane.stretch_of(matrix, np.array(shape[::-1]) / 2))))


def coverage(matrix: np.ndarray, shape: Shape, original: Shape) -> np.ndarray:
    """Return 1 where a grid's pixel lies on the original, and 0 elsewhere, as float32."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(np.ones(original, np.uint8), matrix, shape[::-1], flags=flags).astype(
        np.float32
    )


def local_mean(values: np.ndarray, side: int) -> np.ndarray:
    """Average over a tent, at a cost that does not grow with its width. `side` is odd."""
    return cv2.blur(cv2.blur(values, (side, side)), (side, side))


def detail(luma: np.ndarray) -> np.ndarray:
    """Return band-passed luma over its local contrast, which a change of tone hardly moves."""
    band = cv2.GaussianBlur(luma, (5, 5), 0.7) - cv2.GaussianBlur(luma, (9, 9), 1.8)
    return band / np.sqrt(np.abs(cv2.blur(band * band, (7, 7))) + np.float32(_FLAT_LEVELS**2))


@dataclass(frozen=True, eq=False)
class Window:
    """The part of a copy that shows the original, at some size."""

    pixels: np.ndarray
    to_copy: np.ndarray

    @classmethod
    def of(cls, copy: Pyramid, original: Shape, matrix: np.ndarray, factor: float, block: int = 1) -> Window:
        """Shrink the copy by `factor`, and cut the part out in whole blocks of this side."""
        pixels, to_copy = copy.shrunk(factor)
        low, high = _extent(matrix @ to_copy, pixels.shape[:2], original)
        low, high = low - low % block, high - high % block
        return cls(pixels[low[1] : high[1], low[0] : high[0]], to_copy @ plane.translation(low))


def outline(matrix: np.ndarray, copy: Shape, original: Shape) -> np.ndarray:
    """Return the corners, [N, 2] in the copy's pixels, of what the two share. A senseless map has none."""
    corners, back = plane.corners_of(original), np.linalg.pinv(np.nan_to_num(matrix, posinf=0, neginf=0))
    depths = corners @ back[2, :2] + back[2, 2]
    if depths.min() * depths.max() <= 0 or np.abs(depths).max() > 8 * np.abs(depths).min():
        return np.empty((0, 2))
    area, shared = cv2.intersectConvexConvex(
        plane.apply(back, corners).astype(np.float32), plane.corners_of(copy).astype(np.float32)
    )
    if area <= 0 or np.linalg.cond(plane.stretch_of(matrix, shared.mean((0, 1)))) > 6:
        return np.empty((0, 2))
    return shared.reshape(-1, 2).astype(float)


def _extent(matrix: np.ndarray, copy: Shape, original: Shape) -> tuple[np.ndarray, np.ndarray]:
    corners = outline(matrix, copy, original) + 0.5
    if not len(corners):
        return np.zeros(2, int), np.zeros(2, int)
    return np.rint(corners.min(0)).astype(int).clip(0), np.rint(corners.max(0)).astype(int)


def _factors(copy: Shape, original: Shape, matrix: np.ndarray) -> list[float]:
    """Return how far to shrink the copy for each round, from coarse to fine."""
    low, high = _extent(matrix, copy, original)
    area = float(np.prod(high - low))
    if area < _LEAST_PIXELS:
        return []
    middle = plane.translation((low + high) / 2)
    factors = [max(1.0, 1 / zoom_of(matrix @ middle, (0, 0)), math.sqrt(area / _LAST_PIXELS))]
    while area / (2 * factors[0]) ** 2 >= _FIRST_PIXELS / 2:
        factors.insert(0, 2 * factors[0])
    return factors


def refine(copy: Pyramid, original: Pyramid, matrix: np.ndarray, wanted: float) -> tuple[np.ndarray, float]:
    """Fit a homography from coarse to fine, and return it with its likeness. Give up on one far from `wanted`."""
    best = (matrix, 0.0)
    for level, factor in enumerate(_factors(copy.shape, original.shape, matrix)):
        window = Window.of(copy, original.shape, matrix, factor)
        if min(window.pixels.shape) < 8:
            continue
        theirs, placed = detail(window.pixels), matrix @ window.to_copy
        for _ in range(max(2, _MAX_STEPS - 2 * level)):
            inside = coverage(placed, theirs.shape, original.shape)
            ours = detail(original.seen(placed, theirs.shape))
            step, moved_px = _step(theirs, ours, inside, perspective=theirs.size > 2 * _FIRST_PIXELS)
            placed = placed @ step
            if not len(outline(placed, theirs.shape, original.shape)):
                return best
            if moved_px < _SETTLED_PX:
                break
        matrix, score = placed @ np.linalg.inv(window.to_copy), _likeness(theirs, ours, inside)
        if score < _HOPELESS * best[1]:
            break
        best = (matrix, max(score, best[1]))
        if level and best[1] < _HOPELESS * wanted:
            break
    return best


def likeness(copy: Pyramid, original: Pyramid, matrix: np.ndarray) -> float:
    """Return how surely the copy shows the original where the map says, at the size that shows it best."""
    scores = [0.0]
    for factor in _factors(copy.shape, original.shape, matrix):
        window = Window.of(copy, original.shape, matrix, factor)
        if min(shape := window.pixels.shape) >= 8:
            placed = matrix @ window.to_copy
            ours = detail(original.seen(placed, shape))
            scores.append(_likeness(detail(window.pixels), ours, coverage(placed, shape, original.shape)))
    return max(scores)


def _likeness(theirs: np.ndarray, ours: np.ndarray, inside: np.ndarray) -> float:
    """Return Fisher's z of the two details' correlation, counting only independent samples.

    Stripes and horizons correlate well by chance, since their spectra are narrow. The overlap of the two power
    spectra gives the variance of a chance correlation (Bartlett's formula).
    """
    size = [cv2.getOptimalDFTSize(side) for side in inside.shape]
    first, second = (np.abs(np.fft.rfft2(each * inside, size)) ** 2 for each in (theirs, ours))
    energy = math.sqrt(float(np.sum(theirs**2 * inside)) * float(np.sum(ours**2 * inside)))
    if energy < 1:
        return 0.0
    samples = 2 * float(first.sum()) * float(second.sum()) / (float(np.vdot(first, second)) + 1e-9)
    correlation = float(np.sum(theirs * ours * inside)) / energy
    return math.atanh(min(max(correlation, 0.0), 0.99)) * math.sqrt(samples * inside.sum() / np.prod(size))


def _step(
    theirs: np.ndarray, ours: np.ndarray, inside: np.ndarray, perspective: bool
) -> tuple[np.ndarray, float]:
    """Return one Gauss-Newton step, and about how far it moves a corner. Places that disagree count for little."""
    height, width = theirs.shape
    half = max(height, width) / 2
    to_unit = plane.affine(np.eye(2) / half, ((1 - width) / 2 / half, (1 - height) / 2 / half))
    x = ((np.arange(width) - (width - 1) / 2) / half).astype(np.float32)
    y = ((np.arange(height) - (height - 1) / 2) / half).astype(np.float32)[:, None]
    error = theirs - ours
    weight = cv2.erode(inside, np.ones((5, 5))) / (np.abs(local_mean(error * error, 7)) + np.float32(0.03))
    (their_dx, their_dy), (dx, dy) = (
        [cv2.Sobel(each, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))]
        for each in (theirs, ours)
    )

    def slopes(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        rows = [dx * x, dx * y, dx, dy * x, dy * y, dy]
        if perspective:
            outwards = -(rows[0] + rows[4])
            rows += [outwards * x, outwards * y]
        return np.reshape(rows, (len(rows), -1))

    # The product of both pictures' slopes is the true curvature. One's own square would count its noise too,
    # and shorten each step; a share of it keeps the matrix positive.
    weighted = slopes(dx * weight, dy * weight)
    curvature = (weighted @ slopes(0.3 * dx + 0.7 * their_dx, 0.3 * dy + 0.7 * their_dy).T).astype(float)
    damping = (1e-4 * abs(np.trace(curvature)) + 1e-6) * np.eye(len(curvature))
    change = np.linalg.solve((curvature + curvature.T) / 2 + damping, weighted @ error.ravel())
    moved_px = float(np.abs(change).sum()) / 2
    step = np.eye(3)
    step.flat[: len(change)] += change / half / max(1.0, moved_px / 2)
    return np.linalg.inv(to_unit) @ step @ to_unit, moved_px

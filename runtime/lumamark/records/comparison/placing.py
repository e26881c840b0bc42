"""Where in a copy each place of the recorded picture lies.

The reader's map leaves only a shift by whole tiles open. So the copy is straightened and cut into tiles, and each is
correlated with each of the record's. A cubic warp then takes up what a lens or a curl of the paper added.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander

from lumamark.marking.format.grid import working_shape
from lumamark.marking.format.tile import TILE
from lumamark.marking.result import Result
from lumamark.pixels import plane
from lumamark.pixels.luma import Shape
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.comparison.structure import FINE, Window, blur, cell_side

_FLAT_ENERGY = 0.02  # lets a blank picture agree with a blank picture
_LEAST_OVERLAP = 0.5  # of the most that any shift gives
_WARP_DEGREE = 3
_WARP_STIFFNESS = 10.0  # holds the reader's map where the picture has nothing to go by
_WARP_STEPS = 6
_WARP_POINTS = 3500


def degrees(total: int) -> tuple[np.ndarray, ...]:
    """Return the degrees in x and in y of each term of a polynomial, the constant first."""
    return np.nonzero(np.add.outer(np.arange(total + 1), np.arange(total + 1)) <= total)


def polynomials(points: np.ndarray, degree: int) -> np.ndarray:
    """Return the products of Legendre polynomials up to this degree at points from -1 to 1, [..., terms]."""
    x, y = (legvander(points[..., axis], degree).astype(np.float32) for axis in (0, 1))
    i, j = degrees(degree)
    return x[..., i] * y[..., j]


@dataclass(frozen=True, eq=False)
class Placement:
    """A map from the recorded picture, whose edges are at -1 and 1, to a copy's pixels."""

    result: Result
    to_working: np.ndarray
    warp: np.ndarray | None = None  # [terms, 2]

    @property
    def homography(self) -> np.ndarray:
        assert self.result.homography is not None
        return self.result.homography

    @property
    def region(self) -> np.ndarray:
        return np.array(self.result.region) - 0.5

    def to_copy(self, points: np.ndarray) -> np.ndarray:
        if self.warp is not None:
            points = points + polynomials(points, _WARP_DEGREE) @ self.warp
        return self.result.locate(plane.apply(self.to_working, points))

    def bend(self) -> float:
        """Return how far the warp moves the picture, as a share of the picture's half side."""
        return 0.0 if self.warp is None else float(np.abs(self.warp).max())

    def zoom(self, shape: Shape) -> float:
        """Return the copy's pixels along the side of one sample, in a picture of this shape."""
        to_copy = self.homography @ self.to_working @ to_unit(shape)
        middle = plane.apply(np.linalg.inv(to_copy), self.region.mean(0))
        return math.sqrt(abs(np.linalg.det(plane.stretch_of(to_copy, middle))))

    def sample(self, glimpse: Glimpse, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return the copy as a picture of this shape, and which of its samples the copy has."""
        # The map is smooth, so it is found at every eighth sample, from one step beyond each edge.
        y, x = (np.arange(-1, side // 8 + 2) * 8 + 3.5 for side in shape)
        knots = self.to_copy(plane.apply(to_unit(shape), np.stack(np.meshgrid(x, y), -1)))
        knots = np.nan_to_num(plane.apply(glimpse.from_copy, knots)).clip(-1e4, 3e4).astype(np.float32)
        places = cv2.resize(knots, None, fx=8, fy=8)[8 : 8 + shape[0], 8 : 8 + shape[1]]
        height, width = glimpse.pixels.shape[:2]
        inside = cv2.inRange(places, (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0
        return cv2.remap(
            glimpse.pixels, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        ), inside


def to_unit(shape: Shape) -> np.ndarray:
    """Return the map from a picture's pixels to places from -1 to 1."""
    size = np.array(shape[::-1])
    return plane.affine(np.diag(2 / size), 1 / size - 1)


def place(structure: np.ndarray, picture: Shape, glimpse: Glimpse, result: Result) -> Placement:
    """Find the shift at which a copy agrees best with the structure of a picture of this shape."""
    working = working_shape(picture)
    unshifted = Placement(result, np.linalg.inv(to_unit(working)))
    region = np.vstack([unshifted.region, unshifted.region.mean(0)])
    corners, (middle,) = np.split(plane.apply(np.linalg.inv(unshifted.homography), region), [4])
    if result.whole:
        return Placement(result, plane.affine(np.diag(np.ptp(corners, axis=0) / 2), corners.mean(0)))
    side = max(round(FINE * TILE / cell_side(working)), 2)  # samples along a tile
    zoom, counts = TILE / side, -(-np.array(working[::-1]) // TILE)
    to_working = plane.affine(zoom * np.eye(2), ((zoom - 1) / 2,) * 2)
    shape = (structure.shape[0], structure.shape[1])
    to_ours = plane.resize_matrix(working, shape) @ to_working
    ours, our_area = _warped(structure, to_ours, counts * side)

    corners, middle = corners / TILE, middle / TILE
    first = np.floor(np.maximum(corners.min(0), middle - 2 * counts).clip(max=middle)).astype(int)
    last = np.floor(np.minimum(corners.max(0), middle + 2 * counts).clip(min=middle)).astype(int)
    small = glimpse.shrunk(unshifted.zoom(working) * zoom / 1.2)
    to_theirs = small.from_copy @ unshifted.homography @ plane.translation(first * TILE) @ to_working
    luma, their_area = _warped(small.luma, to_theirs, (last + 1 - first) * side)
    theirs = Window(their_area).structure(luma)

    def tiles(image: np.ndarray) -> np.ndarray:
        return image.reshape(-1, side, image.shape[1] // side, side).swapaxes(1, 2).reshape(-1, side * side)

    # Each pair of tiles votes for the shift between them.
    our_places, their_places = (
        np.indices(each[::-1])[::-1].reshape(2, -1) for each in (counts, last + 1 - first)
    )
    shifts = (their_places[:, None] - our_places[:, :, None]).reshape(2, -1) + counts[:, None] - 1
    names = np.ravel_multi_index(shifts, bounds := tuple(shifts.max(1) + 1))
    ours *= our_area
    product, our_energy, their_energy, overlap = (
        np.bincount(names, (tiles(a) @ tiles(b).T).ravel())
        for a, b in ((ours, theirs), (ours**2, their_area), (our_area, theirs**2), (our_area, their_area))
    )
    flat = _FLAT_ENERGY * overlap + 1e-6
    scores = (product + flat) / np.sqrt((our_energy + flat) * (their_energy + flat)) * np.sqrt(overlap)
    scores[overlap < _LEAST_OVERLAP * overlap.max()] = -np.inf
    shift = np.array(np.unravel_index(scores.argmax(), bounds)) + 1 - counts + first
    return Placement(result, plane.translation(shift * TILE) @ unshifted.to_working)


def _warped(image: np.ndarray, to_image: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a resampled image, and 1 where it has samples."""
    inverse, shape = cv2.WARP_INVERSE_MAP, size.tolist()
    return (
        cv2.warpPerspective(
            image, to_image, shape, flags=inverse | cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        ),
        cv2.warpPerspective(np.ones_like(image), to_image, shape, flags=inverse | cv2.INTER_NEAREST),
    )


def refine(
    placement: Placement, ours: np.ndarray, theirs: np.ndarray, window: Window, cell: float
) -> tuple[Placement, float]:
    """Bend a placement until two structures agree, by Gauss-Newton steps that heed only where they are alike.

    Also return how far that moved it, in samples.
    """
    shape = (ours.shape[0], ours.shape[1])
    step = math.ceil(math.sqrt(ours.size / _WARP_POINTS))
    some = np.s_[step // 2 :: step, step // 2 :: step]
    places = np.stack(np.meshgrid(*(np.arange(side, dtype=np.float32)[some[0]] for side in shape[::-1])), -1)
    terms = polynomials(plane.apply(to_unit(shape), places), _WARP_DEGREE)
    slopes = np.stack([cv2.Scharr(ours, -1, *axis, scale=1 / 32)[some] for axis in ((1, 0), (0, 1))], -1)
    jacobian = (terms[..., None] * slopes[..., None, :]).reshape(-1, 2 * terms.shape[-1])
    inner = (blur(window.inside, cell, cv2.BORDER_CONSTANT)[some] > 0.9).astype(np.float32)
    stiffness = (
        _WARP_STIFFNESS
        / cell**2
        * np.diag(np.repeat(np.maximum(np.add(*degrees(_WARP_DEGREE)), 1) ** 2 / 4, 2))
    )
    warp = np.zeros((terms.shape[-1], 2), np.float32)  # in samples
    for _ in range(_WARP_STEPS):
        moved = cv2.remap(
            theirs, places + terms @ warp, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        errors = (ours[some] - moved) * inner
        misfit, energy = (
            blur(each, 2 * cell / step) for each in (errors**2, (ours[some] ** 2 + moved**2) * inner)
        )
        weights = inner * np.maximum(1 - (misfit + 0.1) / (energy + 0.1), 0) ** 3
        weighted = jacobian.T * weights.ravel()
        change = np.linalg.solve(
            weighted @ jacobian + stiffness, weighted @ errors.ravel() - stiffness @ warp.ravel()
        )
        warp += change.reshape(-1, 2)
        if np.abs(change).max() < 0.01 * cell:
            break
    heeded = weights > 0.2
    distance = float(np.abs(terms @ warp)[heeded].max(initial=0))
    warp = warp * 2 / shape[::-1]
    return replace(placement, warp=warp if placement.warp is None else placement.warp + warp), distance

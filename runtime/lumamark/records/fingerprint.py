"""A picture's coarse structure, which survives the edits that its mark does. docs/folders.md has the format.

The mark tells how a copy was turned, scaled and stretched, but not where a crop was taken. So the copy is
straightened, and slid over the fingerprint to where the two agree best.
"""

from __future__ import annotations

import base64
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.marking.format.grid import nominal_zoom
from lumamark.marking.result import Geometry, Result
from lumamark.pixels import plane
from lumamark.pixels.luma import Luma, Shape

MIN_SIMILARITY = 0.6
_CELLS = 4096
_MAX_SIDE = 1 << 31
_FINE = 2  # samples along a cell's side while filtering and matching
_DETAIL_SIGMA, _BACKGROUND_SIGMA, _CONTRAST_SIGMA = 0.6, 1.5, 2.0  # in cells
_NOISE_LEVELS = 0.7  # in grey levels; fainter structure, the mark's own included, counts as flat
_DEAD_ZONE = 0.35
_PLACE_VALUES = 3 ** np.arange(5)
_GLIMPSE_PIXELS = 400 * 400
_MIN_OVERLAP = 0.5  # of the smaller of the copy and the original
_MIN_OVERLAP_CELLS = 200
_BORDER_CELLS = 1
_FLAT_ENERGY = 0.02  # lets a blank picture agree with a blank picture


@dataclass(frozen=True, eq=False)
class Glimpse:
    """As much of a copy as a comparison needs."""

    luma: np.ndarray  # float16, shrunk
    shape: Shape  # of the copy itself

    @classmethod
    def of(cls, image: np.ndarray, reduction: float = 1.0) -> Glimpse:
        """Take an upright picture, which was decoded `reduction` times smaller than the copy is."""
        luma = Luma.of_image(image)
        height, width = luma.shape
        shrink = max(1.0, math.sqrt(height * width / _GLIMPSE_PIXELS))
        grid = luma.grid((round(height / shrink), round(width / shrink)))
        return cls(grid.astype(np.float16), (round(height * reduction), round(width * reduction)))


def _blur(image: np.ndarray, sigma_cells: float, weights: np.ndarray) -> np.ndarray:
    """Average over a Gaussian window, counting only the samples that `weights` keeps."""
    total, weight = (
        cv2.GaussianBlur(each, (0, 0), sigma_cells * _FINE, borderType=cv2.BORDER_CONSTANT)
        for each in (image * weights, weights)
    )
    return total / np.maximum(weight, 1e-6)


def _structure(luma: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return band-passed luma over its local contrast, which no change of tone moves much."""
    band = _blur(luma, _DETAIL_SIGMA, inside) - _blur(luma, _BACKGROUND_SIGMA, inside)
    return inside * band / np.sqrt(_blur(band * band, _CONTRAST_SIGMA, inside) + _NOISE_LEVELS**2)


@one_blas_thread
def cells_of(luma: Luma) -> np.ndarray:
    """Return an upright picture's structure in about 64x64 cells, each from about -2 to 2."""
    height, width = luma.shape
    cell = math.sqrt(height * width / _CELLS)
    rows, columns = round(height / cell), round(width / cell)
    if not min(rows, columns):
        raise ValueError("impossible sizes")
    fine = luma.grid((rows * _FINE, columns * _FINE))
    return cv2.resize(_structure(fine, np.ones_like(fine)), (columns, rows), interpolation=cv2.INTER_AREA)


def steps_of(cells: np.ndarray) -> np.ndarray:
    """Round cells to -1, 0 and 1, as a version 1 line holds them."""
    return (np.digitize(cells, (-_DEAD_ZONE, _DEAD_ZONE)) - 1).astype(np.float32)


def take_fingerprint(luma: Luma) -> dict[str, object]:
    """Describe an upright picture in about 1,100 characters of JSON."""
    steps = steps_of(cells_of(luma))
    packed = np.pad(steps.ravel() + 1, (0, -steps.size % 5)).reshape(-1, 5) @ _PLACE_VALUES
    return {
        "size": list(luma.shape[::-1]),
        "grid": list(steps.shape[::-1]),
        "cells": base64.b64encode(packed.astype(np.uint8).tobytes()).decode(),
    }


def unpack_cells(packed: bytes, grid: tuple[int, int]) -> np.ndarray:
    """Return the steps of a version 1 line, from its bytes and its (columns, rows)."""
    columns, rows = grid
    if columns * rows > 2 * _CELLS:
        raise ValueError("impossible sizes")
    digits = (np.frombuffer(packed, np.uint8)[:, None] // _PLACE_VALUES % 3).ravel()[: rows * columns]
    return (digits - 1).astype(np.float32).reshape(rows, columns)


def similarity(fingerprint: dict[str, Any], glimpse: Glimpse, result: Result) -> float:
    if not all(1 <= side <= _MAX_SIDE for side in (*fingerprint["grid"], *fingerprint["size"])):
        raise ValueError("impossible sizes")
    steps = unpack_cells(base64.b64decode(fingerprint["cells"], validate=True), fingerprint["grid"])
    return similarity_to(steps, fingerprint["size"], glimpse, result)


@one_blas_thread
def similarity_to(steps: np.ndarray, size: tuple[int, int], glimpse: Glimpse, result: Result) -> float:
    """Return how well the marked area of a copy agrees with a picture of this (width, height), from about 0 to 1."""
    stored = cv2.resize(steps, None, fx=_FINE, fy=_FINE, interpolation=cv2.INTER_LINEAR)
    region, as_part, as_whole = _maps(size, stored.shape, glimpse, result)
    is_uncropped = result.geometry is None or result.geometry.scale == 1
    score = 0.0
    for each in (as_whole, as_part) if is_uncropped else (as_part, as_whole):
        if each is not None and score < MIN_SIMILARITY:
            score = max(score, _agreement(stored, *_straightened(glimpse, region, each, stored.shape)))
    return score


def cells_of_copy(
    size: tuple[int, int], grid: Shape, glimpse: Glimpse, result: Result, whole: bool
) -> np.ndarray | None:
    """Return a copy's cells, upright and at the scale of a picture's. If `whole`, they fill its grid, or are None."""
    fine = (grid[0] * _FINE, grid[1] * _FINE)
    region, as_part, as_whole = _maps(size, fine, glimpse, result)
    if (straighten := as_whole if whole else as_part) is None:
        return None
    copy, _ = _straightened(glimpse, region, straighten, fine)
    rows, columns = grid if whole else (-(-side // _FINE) for side in copy.shape)
    return cv2.resize(copy, (columns, rows), interpolation=cv2.INTER_AREA)


def _maps(
    size: tuple[int, int], fine: Shape, glimpse: Glimpse, result: Result
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the marked region's corners, and two maps from the copy to a picture's fine samples.

    The first holds up to a shift. The second takes the region to be the whole picture, perhaps in perspective.
    """
    original = size[1], size[0]
    region = np.array(result.region) - 0.5 if result.region else plane.corners_of(glimpse.shape)
    linear = _linear_map(result.geometry or Geometry(), original, glimpse.shape)
    as_part = plane.resize_matrix(original, fine) @ plane.affine(np.linalg.inv(linear))
    seen, corners = plane.apply(as_part, region), plane.corners_of(fine)
    offsets = (seen - seen.mean(0))[:, None] - (corners - corners.mean(0))
    nearest = np.linalg.norm(offsets, axis=2).argmin(1)
    return region, as_part, plane.between(region, corners[nearest]) if len(set(nearest)) == 4 else None


def _linear_map(geometry: Geometry, original: Shape, copy: Shape) -> np.ndarray:
    """Return the 2x2 map from the original's pixels to the copy's."""
    zoom = geometry.scale * nominal_zoom(copy) / max(nominal_zoom(original), 1.0)
    stretch, angle = math.sqrt(geometry.aspect), math.radians(geometry.rotation_deg)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    return zoom * turn @ np.diag([-stretch if geometry.mirrored else stretch, 1 / stretch])


def _straightened(
    glimpse: Glimpse, region: np.ndarray, straighten: np.ndarray, fine: Shape
) -> tuple[np.ndarray, np.ndarray]:
    """Return the structure of a copy's region in fine samples, and which of them are inside it."""
    corners = plane.apply(straighten, region)
    reach = 2 * max(fine)  # a page around a picture may be far larger than the picture
    low = np.maximum(corners.min(0), corners.mean(0) - reach)
    size = (
        np.ceil(np.minimum(corners.max(0), corners.mean(0) + reach) - low - 0.01).astype(int).clip(1).tolist()
    )
    warp = plane.translation(-low - 0.5) @ straighten @ plane.resize_matrix(glimpse.luma.shape, glimpse.shape)
    shrink = 1 / math.sqrt(abs(np.linalg.det(plane.stretch_of(warp, np.array(glimpse.luma.shape[::-1]) / 2))))
    smooth = cv2.GaussianBlur(glimpse.luma.astype(np.float32), (0, 0), 0.3 * shrink)
    copy = cv2.warpPerspective(smooth, warp, size, borderMode=cv2.BORDER_REPLICATE)
    inside = np.zeros_like(copy)
    cv2.fillConvexPoly(inside, np.rint(corners - low - 0.5).astype(np.int32), 1.0)
    return _structure(copy, inside), inside


def _agreement(stored: np.ndarray, copy: np.ndarray, inside: np.ndarray) -> float:
    """Return the best normalised correlation over all shifts, counted where the two overlap."""
    copy = np.sign(copy) * np.clip(2 * np.abs(copy) - _DEAD_ZONE, 0, 1)  # the fingerprint's steps, softened
    trusted = np.zeros_like(stored)  # not the rim, which a copy may show against black or a page
    rim = _BORDER_CELLS * _FINE
    trusted[rim:-rim, rim:-rim] = 1
    stored = stored * trusted

    shape = [cv2.getOptimalDFTSize(a + b) for a, b in zip(stored.shape, copy.shape, strict=True)]
    ours, our_energy, our_area, theirs, their_energy, their_area = (
        cv2.dft(np.pad(each, [(0, full - side) for full, side in zip(shape, each.shape, strict=True)]))
        for each in (stored, stored * stored, trusted, copy, copy * copy, inside)
    )
    product, energy_here, energy_there, overlap = (
        cv2.idft(cv2.mulSpectrums(a, b, 0, conjB=True), flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
        for a, b in (
            (ours, theirs),
            (our_energy, their_area),
            (our_area, their_energy),
            (our_area, their_area),
        )
    )
    allowed = overlap >= max(_MIN_OVERLAP * min(trusted.sum(), inside.sum()), _MIN_OVERLAP_CELLS * _FINE**2)
    flat = _FLAT_ENERGY * overlap[allowed]
    scores = (product[allowed] + flat) / np.sqrt(
        (energy_here[allowed] + flat) * (energy_there[allowed] + flat)
    )
    return float(scores.max(initial=0.0))

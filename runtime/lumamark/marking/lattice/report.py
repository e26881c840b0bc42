"""What a reading says about the picture: the geometry that was undone, and where the mark lies."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.jit import fast_kernel
from lumamark.keys import Key
from lumamark.marking import payload
from lumamark.marking.lattice.decoding import Reading
from lumamark.marking.lattice.grid_size import nominal_zoom
from lumamark.marking.lattice.views import View
from lumamark.marking.luma import Shape
from lumamark.marking.payload import Decoded
from lumamark.marking.plane import apply, corners_of, stretch_of
from lumamark.marking.result import Geometry, Result, region_of

_CELL = 8


def to_result(reading: Reading, corners: np.ndarray, picture_shape: Shape) -> Result:
    """Describe a reading of the tile, whose marked area has these corners in the picture."""
    to_picture = reading.view.to_picture @ reading.to_view
    places = apply(np.linalg.inv(to_picture), np.vstack([corners, corners.mean(0)]))
    *at_corners, linear = (stretch_of(to_picture, place) for place in places)
    sizes = [math.sqrt(abs(np.linalg.det(stretch))) for stretch in at_corners]
    geometry = _geometry(linear / nominal_zoom(picture_shape), max(sizes) / min(sizes) - 1)
    return _result(reading.decoded, reading.carrier.key, geometry, corners, picture_shape)


def whole_picture_result(decoded: Decoded, key: Key, pose: np.ndarray, picture_shape: Shape) -> Result:
    """Describe a reading of the coarse layer, which was turned or mirrored by the 2x2 `pose`."""
    return _result(decoded, key, _geometry(pose, 0.0), corners_of(picture_shape), picture_shape)


def _result(decoded: Decoded, key: Key, geometry: Geometry, corners: np.ndarray, shape: Shape) -> Result:
    region = region_of((corners + 0.5).clip(0, shape[::-1]))
    return Result(decoded.payload, decoded.margin_db, key.id, geometry, region)


def _geometry(linear: np.ndarray, perspective: float) -> Geometry:
    determinant = float(np.linalg.det(linear))
    if determinant < 0:
        linear = linear * (-1, 1)
    turn = math.atan2(linear[0, 1] - linear[1, 0], linear[0, 0] + linear[1, 1])
    return Geometry(
        rotation_deg=round(math.degrees(turn), 2) + 0.0,  # the sum turns -0.0 into 0.0
        scale=round(math.sqrt(abs(determinant)), 3),
        aspect=round(math.hypot(*linear[:, 0]) / math.hypot(*linear[:, 1]), 3),
        mirrored=determinant < 0,
        perspective=round(perspective, 3),
    )


def marked_corners(reading: Reading, view: View) -> np.ndarray:
    """Return the picture's (x, y) corners of the rectangle of `view` in which the decoded tile is present."""
    key = reading.carrier.key
    tile = np.fft.irfft2(reading.carrier.spectrum(payload.encode(reading.decoded.payload, key))).astype(
        np.float32
    )
    to_tile = np.linalg.inv(reading.view.to_picture @ reading.to_view) @ view.to_picture
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    expected = cv2.warpPerspective(tile, to_tile, view.shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
    cells = (max(view.shape[0] // _CELL, 1), max(view.shape[1] // _CELL, 1))
    agreement, power = (
        cv2.resize(view.estimate * other, cells[::-1], interpolation=cv2.INTER_AREA)
        for other in (expected, view.estimate)
    )
    # Where the mark is, agreement follows the filter's power; elsewhere it is zero. Cut halfway between.
    inside = (slice(None), slice(None))
    for _ in range(3):
        ratio = max(float(agreement[inside].sum()), 0.0) / (float(power[inside].sum()) + 1e-20)
        floor = 0.02 * power[inside].mean()
        top, bottom, left, right = _best_rectangle(agreement - np.float32(0.4 * ratio) * (power + floor))
        inside = (slice(top, bottom), slice(left, right))
    corners = corners_of((bottom - top, right - left)) + 0.5 + (left, top)
    return apply(view.to_picture, corners * np.divide(view.shape, cells)[::-1] - 0.5)


@fast_kernel
def _best_rectangle(gains: np.ndarray) -> tuple[int, int, int, int]:
    """Return (top, bottom, left, right) of the rectangle with the largest sum, by Kadane's method."""
    rows, columns = gains.shape
    best, best_sum = (0, rows, 0, columns), 0.0
    sums = np.empty(columns, np.float32)
    for top in range(rows):
        sums[:] = 0
        for bottom in range(top, rows):
            running, left = 0.0, 0
            for right in range(columns):
                sums[right] += gains[bottom, right]
                if running < 0:
                    running, left = 0.0, right
                running += sums[right]
                if running > best_sum:
                    best, best_sum = (top, bottom + 1, left, right + 1), running
    return best

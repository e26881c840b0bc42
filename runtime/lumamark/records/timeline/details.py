"""A map of a frame's fine detail, which a blur takes away though it keeps each cell's mean."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lumamark.jit import fast_kernel

DETAIL_SAMPLES = 4  # along a cell's side

_SCALE, _FLOOR_LEVELS = 16.0, 0.25


class Details(NamedTuple):
    frames: np.ndarray  # [maps], rising: which frame each is of
    maps: np.ndarray  # [maps, rows, columns], as `detail_of` gives them


def detail_of(samples: np.ndarray) -> np.ndarray:
    """Return the mean size of a band-pass filter's output around each cell, on a log scale from 0 to about 80."""
    smooth = _smoothed(samples, 2.0)  # the very finest detail does not survive a codec
    sizes = np.abs(smooth - _smoothed(smooth, 1.0))
    rows = sizes[0::4] + sizes[1::4] + sizes[2::4] + sizes[3::4]
    sums = rows[:, 0::4] + rows[:, 1::4] + rows[:, 2::4] + rows[:, 3::4]
    return _smoothed(_SCALE * np.log1p(sums / (DETAIL_SAMPLES**2 * _FLOOR_LEVELS)), 2.0, edge=0)


def detail_levels(maps: np.ndarray) -> np.ndarray:
    """Return detail in grey levels."""
    return _FLOOR_LEVELS * np.expm1(maps.clip(0, 8 * _SCALE) / np.float32(_SCALE))


def _smoothed(values: np.ndarray, middle: float, edge: int = 1) -> np.ndarray:
    out = np.empty(values.shape, np.float32)
    _smooth(np.ascontiguousarray(values), middle, edge, np.empty(values.shape[1] + 2, np.float32), out)
    return out


@fast_kernel
def _smooth(values: np.ndarray, middle: float, edge: int, row: np.ndarray, out: np.ndarray) -> None:
    """Filter both ways by (1, middle, 1), scaled to a mean. Past an edge lies the value so far inside it."""
    height, width = values.shape
    weight, gain = np.float32(middle), np.float32(1 / (middle + 2) ** 2)
    for y in range(height):
        above, own, below = (
            values[y - 1 if y else edge],
            values[y],
            values[y + 1 if y < height - 1 else y - edge],
        )
        for x in range(width):
            row[x + 1] = above[x] + weight * own[x] + below[x]
        row[0], row[width + 1] = row[1 + edge], row[width - edge]
        for x in range(width):
            out[y, x] = gain * (row[x] + weight * row[x + 1] + row[x + 2])

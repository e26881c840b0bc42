"""Quantising a code word into the coarse layer.

Its cosines are so smooth that a cubic spline holds them to two parts in a thousand. So the grid's rows are first
gathered onto the spline's knots, and the products with the cosines are about a quarter of their size.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.format.coarse import OUTER_INDEX, STEPS, CoarseLayout, box_response, cosines, log_aspect

MEAN_SQUARE = 0.084  # of the layer at unit strength, in grey levels squared

_BEST_PULL = 0.6  # the share of the way to the quantiser's point that makes the most of the distortion
_CLIPPED_SHARE = 0.1
_MID_GREY = 127.5
_LEAST_SPANS = 112  # between knots, from top to bottom
_KNOT_SAMPLES = (
    86_000  # a narrower grid has less to average errors over, and gets more knots for the same time
)


def coarse_residual(
    layout: CoarseLayout, grid: np.ndarray, signs: np.ndarray, strength: float, onto: np.ndarray | None = None
) -> np.ndarray:
    """Return what must be added to an HxW float32 luma grid for it to carry the code word.

    `onto` is a residual that the grid gets too. It is added to, and returned.
    """
    residual = np.zeros_like(grid) if onto is None else onto
    firsts, shares, down = _spline(*grid.shape)
    across = cosines(grid.shape[1])
    scale = grid.size * box_response(grid.shape)[layout.v, layout.u]

    def measure(reach: float) -> tuple[np.ndarray, float]:
        """Return the coefficients once luma is clipped so far from mid-grey, and the share of pure black and white."""
        knots = np.zeros((down.shape[1], grid.shape[1]), np.float32)
        pure = _gather(grid, residual, reach, firsts, shares, knots)
        return (down @ knots @ across.T)[layout.v, layout.u] / scale, pure / grid.size

    def draw(values: np.ndarray) -> None:
        table = np.zeros((OUTER_INDEX + 1,) * 2, np.float32)
        table[layout.v, layout.u] = values
        _spread(down.T @ table @ across, firsts, shares, residual)

    distortion = strength * math.sqrt(12 * MEAN_SQUARE / len(layout.offsets))
    step = STEPS[np.abs(np.log(STEPS * _BEST_PULL / distortion)).argmin()]
    targets = layout.offsets + np.append((signs < 0) / 2, layout.aspect_rates * log_aspect(grid))
    present, pure_share = measure(math.inf)
    if clips := pure_share > _CLIPPED_SHARE:
        present = measure(_MID_GREY)[0]
    turns = targets - present / step
    change = min(distortion, step) * (turns - np.rint(turns))
    draw(change)
    # Pure white and black swallow half of any change, so there the shortfall is measured and made up.
    for _ in range(2 if clips else 0):
        draw(1.3 * (present + change - measure(_MID_GREY)[0]))
    return residual


@lru_cache(maxsize=32)
def _spline(height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's first knot, its shares of four knots, and the cosines as values at the knots."""
    spans = min(height, max(_LEAST_SPANS, _KNOT_SAMPLES // width))
    firsts, past = np.divmod((np.arange(height) + 0.5) * spans / height, 1)
    away = np.abs(past[:, None] + 1 - np.arange(4))
    shares = (np.maximum(2 - away, 0) ** 3 - 4 * np.maximum(1 - away, 0) ** 3) / 6
    basis = np.zeros((height, spans + 3))
    np.put_along_axis(basis, firsts.astype(int)[:, None] + np.arange(4), shares, 1)
    down = np.linalg.solve(basis.T @ basis + 1e-9 * np.eye(spans + 3), (cosines(height) @ basis).T).T
    return firsts.astype(np.int64), shares.astype(np.float32), np.ascontiguousarray(down, np.float32)


@fast_kernel
def _gather(
    grid: np.ndarray,
    residual: np.ndarray,
    reach: float,
    firsts: np.ndarray,
    shares: np.ndarray,
    knots: np.ndarray,
) -> int:
    limit, pure = np.float32(reach), 0
    for y in range(len(grid)):
        at, a, b, c, d = firsts[y], shares[y, 0], shares[y, 1], shares[y, 2], shares[y, 3]
        one, two, three, four = knots[at], knots[at + 1], knots[at + 2], knots[at + 3]
        in_row = np.int32(0)
        for x in range(grid.shape[1]):
            level = grid[y, x] + residual[y, x] - np.float32(_MID_GREY)  # centred, so that sums round less
            in_row = np.int32(in_row + (abs(level) > np.float32(127)))
            level = min(max(level, -limit), limit)
            one[x] += a * level
            two[x] += b * level
            three[x] += c * level
            four[x] += d * level
        pure += int(in_row)
    return pure


@fast_kernel
def _spread(knots: np.ndarray, firsts: np.ndarray, shares: np.ndarray, residual: np.ndarray) -> None:
    for y in range(len(residual)):
        at, a, b, c, d = firsts[y], shares[y, 0], shares[y, 1], shares[y, 2], shares[y, 3]
        for x in range(residual.shape[1]):
            residual[y, x] += (
                a * knots[at, x] + b * knots[at + 1, x] + c * knots[at + 2, x] + d * knots[at + 3, x]
            )

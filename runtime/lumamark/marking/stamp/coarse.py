"""Quantising a code word into the coarse layer."""

from __future__ import annotations

import math

import numpy as np

from lumamark.marking.format.coarse import OUTER_INDEX, STEPS, CoarseLayout, coefficients, cosines, log_aspect

MEAN_SQUARE = 0.084  # of the layer at unit strength, in grey levels squared

_BEST_PULL = 0.6  # the share of the way to the quantiser's point that makes the most of the distortion
_CLIPPED_SHARE = 0.1


def coarse_residual(layout: CoarseLayout, grid: np.ndarray, signs: np.ndarray, strength: float) -> np.ndarray:
    """Return what must be added to an HxW luma grid for it to carry the code word."""

    def measure(picture: np.ndarray) -> np.ndarray:
        return coefficients(picture)[0, layout.v, layout.u]

    def draw(values: np.ndarray) -> np.ndarray:
        table = np.zeros((OUTER_INDEX + 1,) * 2, np.float32)
        table[layout.v, layout.u] = values
        return cosines(grid.shape[0]).T @ table @ cosines(grid.shape[1])

    distortion = strength * math.sqrt(12 * MEAN_SQUARE / len(layout.offsets))
    step = STEPS[np.abs(np.log(STEPS * _BEST_PULL / distortion)).argmin()]
    targets = layout.offsets + np.append((signs < 0) / 2, layout.aspect_rates * log_aspect(grid))
    clips = np.mean(np.abs(grid[::4, ::4] - 127.5) > 127) > _CLIPPED_SHARE
    present = measure(grid.clip(0, 255) if clips else grid)
    change = min(distortion, step) * ((targets - present / step + 0.5) % 1 - 0.5)
    residual = draw(change)
    # Pure white and black swallow half of any change, so there the shortfall is measured and made up.
    for _ in range(2 if clips else 0):
        residual += draw(1.3 * (present + change - measure((grid + residual).clip(0, 255))))
    return residual

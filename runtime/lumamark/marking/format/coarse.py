"""The coarse layer: the code word again, quantised into the whole picture's lowest DCT coefficients.

In a thumbnail the picture drowns the tile. Quantisation does not suffer from the picture at all, and reads
without a network, but it needs the whole frame with its tones unchanged.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from lumamark.keys import Key
from lumamark.marking.format.polar import CODE_BITS

INNER_INDEX = 4
OUTER_INDEX = 39
PILOTS = 128
STEPS = 0.052 * 2.0 ** (np.arange(-2, 7) / 2)  # the quantiser steps that a stamp may use, in grey levels

_ASPECT_TURNS = 8  # each pilot's offset turns up to this often as the aspect ratio grows by e


class CoarseLayout:
    """One key's choice of coefficient (u, v) and quantiser offset for each coded bit, and then each pilot."""

    def __init__(self, key: Key) -> None:
        count = CODE_BITS + PILOTS
        v, u = np.mgrid[: OUTER_INDEX + 1, : OUTER_INDEX + 1].reshape(2, -1)
        squared = u * u + v * v
        lowest = np.argsort(squared, kind="stable")[np.count_nonzero(squared < INNER_INDEX**2) :][:count]
        chosen = lowest[np.argsort(key.numbers("coarse-order", count), kind="stable")]
        self.u, self.v = u[chosen], v[chosen]
        self.offsets = key.numbers("coarse-offsets", count) / 2**32
        self.aspect_rates = _ASPECT_TURNS * (key.numbers("coarse-aspect", PILOTS) / 2**31 - 1)


def log_aspect(grid: np.ndarray) -> float:
    return math.log(grid.shape[1] / grid.shape[0])


def coefficients(grid: np.ndarray, box_blurs: tuple[int, ...] = (1,)) -> np.ndarray:
    """Return the lowest DCT coefficients, [blurs, v, u], as they were before so many box filters of a pixel."""
    height, width = grid.shape
    box = box_response(grid.shape)
    plain = cosines(height) @ grid @ cosines(width).T / grid.size
    return np.stack([plain / box**count for count in box_blurs])


@lru_cache(maxsize=32)
def box_response(shape: tuple[int, ...]) -> np.ndarray:
    """Return what a box filter of one pixel leaves of each coefficient, [v, u]."""
    down, across = (np.sinc(np.arange(OUTER_INDEX + 1) / (2 * side)) for side in shape)
    return np.outer(down, across)


@lru_cache(maxsize=32)
def cosines(length: int) -> np.ndarray:
    """Return the lowest DCT functions, each with a mean square of 1, [OUTER_INDEX + 1, length]."""
    index = np.arange(OUTER_INDEX + 1)[:, None]
    waves = np.cos(np.pi * index * (np.arange(length) + 0.5) / length)
    return (waves * np.where(index, math.sqrt(2), 1.0)).astype(np.float32)

"""The tile's lattice, from a view's autocorrelation. It takes no key, but needs a stronger mark than the pilots do."""

from __future__ import annotations

import itertools

import cv2
import numpy as np

from lumamark.marking.format.tile import TILE
from lumamark.marking.read.scoring import best_peaks, summit
from lumamark.marking.read.thresholds import REPEAT_SIZES

_SHIFTS = 7  # the autocorrelation's highest peaks, that are paired
_PAIRS = 6


def lattices(peaks: np.ndarray) -> np.ndarray:
    """Return pairs of (x, y) shifts that may be the tile's sides, as the columns of [N, 2, 2]."""
    rows, columns = peaks.shape
    packed = np.zeros((rows, 2 * columns), np.float32)  # OpenCV's layout, with no imaginary parts
    packed[:, 1:-1:2] = np.fft.ifftshift(peaks[:, 1:], 0)
    packed[:, 1:-1:2] -= peaks.mean(dtype=np.float32)
    least, most = (size * TILE for size in REPEAT_SIZES)
    height, width = (int(min(most, side / 2 - 1)) for side in packed.shape)
    likeness = cv2.idft(packed)[np.ix_(range(-1, height), range(-width, width + 1))]

    lengths = np.hypot(*np.ogrid[-1:height, -width : width + 1], dtype=np.float32)
    plausible = likeness * ((lengths > least) & (lengths < most))
    plausible[[0, -1]] = plausible[:, [0, -1]] = 0
    levels = (plausible * (3e4 / (np.abs(plausible).max() + 1e-20))).astype(np.int16)
    shifts = [
        (x - width + summit(*likeness[y, x - 1 : x + 2]), y - 1 + summit(*likeness[y - 1 : y + 2, x]))
        for _, y, x in best_peaks(levels[None], _SHIFTS)
    ]
    pairs = np.array(list(itertools.combinations(shifts, 2))).reshape(-1, 2, 2).transpose(0, 2, 1)
    is_square_enough = np.square(pairs).sum((1, 2)) < 2.5 * np.abs(
        np.linalg.det(pairs)
    )  # stretched under 2 to 1
    return pairs[is_square_enough][:_PAIRS]

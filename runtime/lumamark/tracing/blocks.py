"""JPEG's 8x8 DCT, and the quantiser that a picture's pixels still show."""

from __future__ import annotations

import cv2
import numpy as np

SIDE = 8

_WAVES = cv2.dct(np.eye(SIDE, dtype=np.float32), flags=cv2.DCT_ROWS).T
_BASIS = np.kron(_WAVES, _WAVES)  # [frequency, pixel]

_STEPS = np.arange(2, 100, dtype=np.float32)
_ROUNDING = 0.45  # how far rounded pixels move a coefficient, as a standard deviation
_CLIPPED_SHARE = 0.1  # of the coefficients, which may lie anywhere
_SAMPLES = 100  # of each frequency
_CONVINCING_NATS = 40


def to_blocks(pixels: np.ndarray) -> np.ndarray:
    """Cut HxW, both multiples of 8, into [H/8, W/8, 64]."""
    rows, columns = pixels.shape[0] // SIDE, pixels.shape[1] // SIDE
    return pixels.reshape(rows, SIDE, columns, SIDE).swapaxes(1, 2).reshape(rows, columns, -1)


def transform(blocks: np.ndarray) -> np.ndarray:
    """Return the coefficients of [..., 64] pixels."""
    return (blocks.reshape(-1, SIDE**2) @ _BASIS.T).reshape(blocks.shape)


def to_pixels(coefficients: np.ndarray) -> np.ndarray:
    """Undo `transform` and `to_blocks`."""
    rows, columns = coefficients.shape[:2]
    blocks = (coefficients.reshape(-1, SIDE**2) @ _BASIS).reshape(rows, columns, SIDE, SIDE)
    return blocks.swapaxes(1, 2).reshape(rows * SIDE, columns * SIDE)


def quantiser(coefficients: np.ndarray) -> np.ndarray:
    """Return the step of each frequency in [N, 64] coefficients of luma less 128, or ones if there are no steps."""
    steps, evidence = np.zeros(SIDE**2, np.float32), 0.0
    for frequency, values in enumerate(coefficients.T):
        values = values[np.abs(values) > 5 * _ROUNDING]
        values = values[:: len(values) // _SAMPLES + 1, None]
        misses = (values - _STEPS * np.rint(values / _STEPS)) / _ROUNDING
        odds = _STEPS / (_ROUNDING * np.sqrt(2 * np.pi)) * np.exp(-np.minimum(misses**2, 80) / 2)
        nats = np.log(_CLIPPED_SHARE + (1 - _CLIPPED_SHARE) * odds).sum(0)
        if nats.max() > 5:
            steps[frequency] = _STEPS[nats.argmax()]
            evidence += nats.max() - 5
    if evidence < _CONVINCING_NATS:
        return np.ones_like(steps)
    # A frequency that is zero throughout shows no step. Tables rise with frequency.
    table = steps.reshape(SIDE, SIDE)
    lower = np.maximum.accumulate(np.maximum.accumulate(table, 0), 1)
    return np.maximum(np.where(table > 0, table, lower), 1).ravel()

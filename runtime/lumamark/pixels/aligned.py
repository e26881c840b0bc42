"""Working room for kernels that load whole vectors."""

from __future__ import annotations

import math

import numpy as np

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line, since a vector that straddles two costs twice as much."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)

"""From the tile's spectrum to its layers: a radix-2 inverse FFT down the columns, twice.

NumPy's takes a tenth of a whole stamp, and OpenCV, whose FFT is as quick as this one, is not on a camera.
"""

from __future__ import annotations

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.format.tile import TILE
from lumamark.pixels.lanes import load, store

_HALF, _LANES = TILE // 2, 16
_REVERSED = np.array([int(f"{index:07b}"[::-1], 2) for index in range(TILE)], np.uint32)
_TWIDDLES = np.exp(2j * np.pi * np.arange(_HALF) / TILE).astype(np.complex64)


def synthesise(spectrum: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Return `irfft2(spectrum * filters)` as float32, for a tile's spectrum and [layers, v, u] radial filters.

    The Nyquist bins, which no tile uses, count as zero.
    """
    layers = np.zeros((2, len(filters), TILE, TILE), np.float32)
    _synthesise(np.ascontiguousarray(spectrum, np.complex64), filters, layers[0], layers[1])
    return layers[1]


@fast_kernel
def _synthesise(spectrum: np.ndarray, filters: np.ndarray, halfway: np.ndarray, layers: np.ndarray) -> None:
    for layer in range(len(layers)):
        across, down = halfway[layer], layers[layer]  # [x, v], and [y, x]
        for v in range(_HALF):
            for u in range(_HALF):
                weight, ahead, behind = (
                    filters[layer, v, u] / np.float32(TILE * TILE),
                    _REVERSED[u],
                    _REVERSED[-u],
                )
                opposite, own = spectrum[-v, u], spectrum[v, u]
                across[behind, v], across[behind, _HALF + v] = weight * opposite.real, -weight * opposite.imag
                across[ahead, v], across[ahead, _HALF + v] = weight * own.real, weight * own.imag
        _transform(across)
        # The tile is real, so its right half can ride as the imaginary part of its left.
        for v in range(_HALF):
            ahead, behind = _REVERSED[v], _REVERSED[-v]
            for x in range(_HALF):
                a, b = across[x, v], across[x, _HALF + v]
                c, d = across[_HALF + x, v], across[_HALF + x, _HALF + v]
                down[behind, x], down[behind, _HALF + x] = a + d, c - b
                down[ahead, x], down[ahead, _HALF + x] = a - d, c + b
        _transform(down)


@fast_kernel
def _transform(rows: np.ndarray) -> None:
    """Transform columns in place. Rows come in bit-reversed order, each as its real and then its imaginary parts."""
    span = 1
    while span < TILE:
        for offset in range(span):
            twiddle = _TWIDDLES[offset * (_HALF // span)]
            for row in range(offset, TILE, 2 * span):
                for top in range(row * TILE, row * TILE + _HALF, _LANES):
                    bottom = top + span * TILE
                    a, b = load(rows, top, _LANES), load(rows, top + _HALF, _LANES)
                    c, d = load(rows, bottom, _LANES), load(rows, bottom + _HALF, _LANES)
                    real, imaginary = c * twiddle.real - d * twiddle.imag, c * twiddle.imag + d * twiddle.real
                    store(rows, top, a + real)
                    store(rows, top + _HALF, b + imaginary)
                    store(rows, bottom, a - real)
                    store(rows, bottom + _HALF, b - imaginary)
        span *= 2

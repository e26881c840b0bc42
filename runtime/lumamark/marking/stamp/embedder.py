"""The mark as a residual on the working grid: gain maps times layers of the repeated tile."""

from __future__ import annotations

from typing import Any

import numpy as np

from lumamark.backends import open_network
from lumamark.backends.card import Card
from lumamark.blas import one_blas_thread
from lumamark.errors import ModelError
from lumamark.jit import fast_kernel
from lumamark.keys import Key
from lumamark.marking.format.grid import working_shape
from lumamark.marking.format.polar import CODE_BITS
from lumamark.marking.format.tile import INNER_RADIUS, OUTER_RADIUS, TILE, carrier_of
from lumamark.marking.stamp.coarse import coarse_residual
from lumamark.marking.stamp.synthesis import synthesise
from lumamark.pixels.lanes import doubled, full, load, store
from lumamark.pixels.luma import Luma, Shape, pad_to_multiple

_LAYERS = 3
_GAIN_CELL = 4
_LANES = 16
# Each pixel's share of the cell before its own, of its own, and of the next.
_SHARES = np.tile(np.array([(3, 1, 0, 0), (5, 7, 7, 5), (0, 0, 1, 3)], np.float32) / 8, _LANES // _GAIN_CELL)
_MAX_ZOOM = 3.0  # a larger picture is budgeted as it looks on a screen about 2,000 px wide


class Embedder:
    """Shapes a key's tile to a picture."""

    def __init__(self, card: Card, key: Key, backend: str, threads: int | None) -> None:
        # Freeing one large block raises glibc's threshold for handing memory back to the system. Below it, each
        # frame's scratch grids would be mapped afresh, and their page faults cost a seventh of a stamp.
        np.empty(4 << 20, np.uint8)
        self._network = open_network(card, "gain", backend, threads)
        self._carrier = carrier = carrier_of(key)
        self.backend = self._network.backend
        radius = np.hypot(np.fft.fftfreq(TILE, 1 / TILE)[:, None], np.arange(TILE // 2 + 1))
        index = np.clip(np.rint(radius), INNER_RADIUS, OUTER_RADIUS).astype(int) - INNER_RADIUS
        try:
            amplitudes = np.array(card.setting("layer_amplitudes"), np.float32).reshape(
                _LAYERS, index.max() + 1
            )
        except (ValueError, TypeError) as error:
            raise ModelError(f"{card.path}: the card is damaged: its layer amplitudes do not fit") from error
        white = np.fft.irfft2(carrier.spectrum(np.ones(CODE_BITS, np.float32)))
        self._filters = np.ascontiguousarray(amplitudes[:, index] / np.float32(white.std()))
        # The budget counts on bilinear enlarging to soften each layer, which a small picture does not get.
        radii = np.arange(INNER_RADIUS, OUTER_RADIUS + 1)
        kept = [np.average(np.sinc(radii / TILE) ** 4, weights=layer**2 * radii) for layer in amplitudes]
        self._enlarging_loss = np.sqrt(kept).astype(np.float32)[:, None, None]

    def gains(self, luma: Luma) -> np.ndarray:
        """Return how much of each layer the picture can hide, [3, H/4, W/4] of its padded working grid."""
        return self._gains(luma.grid(working_shape(luma.shape)), luma.shape)

    def _gains(self, grid: np.ndarray, picture_shape: Shape) -> np.ndarray:
        zoom = np.full((1, 1, 1, 1), min(picture_shape[1] / grid.shape[1], _MAX_ZOOM), np.float32)
        gains = self._network(pad_to_multiple(grid, 16), zoom)[0]
        return gains * self._enlarging_loss if grid.shape == picture_shape else gains

    def layers(self, code_signs: np.ndarray) -> np.ndarray:
        """Return a code word's tile in its three colourings, [3, TILE, TILE], each of about unit variance."""
        return self.colourings(self._carrier.spectrum(code_signs))

    def colourings(self, spectrum: np.ndarray) -> np.ndarray:
        """Return the three layers of the tile that has this spectrum."""
        return synthesise(spectrum, self._filters)

    @one_blas_thread
    def residual(self, luma: Luma, code_signs: np.ndarray, strength: float) -> np.ndarray:
        """Return the whole mark, tile and coarse layer, on the working grid, in grey levels."""
        shape = working_shape(luma.shape)
        grid = luma.grid(shape)
        residual = weave(
            self._gains(grid, luma.shape),
            self.colourings(self._carrier.spectrum(code_signs) * np.float32(strength)),
            shape,
        )
        return coarse_residual(self._carrier.coarse, grid, code_signs, strength, onto=residual)


def weave(gains: np.ndarray, layers: np.ndarray, shape: Shape) -> np.ndarray:
    """Repeat the layers over a grid of this shape, each under its bilinearly enlarged gain map, and sum them."""
    residual = np.empty(shape, np.float32)
    scratch = np.zeros((_LAYERS + 1, _GAIN_CELL * gains.shape[2] + _LANES), np.float32)
    _weave(np.ascontiguousarray(gains), np.ascontiguousarray(layers), scratch, residual)
    return residual


@fast_kernel
def _cells(blended: np.ndarray, at: int) -> Any:
    return doubled(doubled(load(blended, at, _GAIN_CELL)))


@fast_kernel
def _weave(gains: np.ndarray, layers: np.ndarray, scratch: np.ndarray, residual: np.ndarray) -> None:
    """`scratch` has a row for each layer's gains, with their ends repeated, and one for the sum."""
    rows, columns = gains.shape[1:]
    before, own, after = (
        load(_SHARES, 0, _LANES),
        load(_SHARES, _LANES, _LANES),
        load(_SHARES, 2 * _LANES, _LANES),
    )
    for y in range(len(residual)):
        place = min(max((y + 0.5) / _GAIN_CELL - 0.5, 0.0), rows - 1.0)
        above = int(place)
        below, fraction = min(above + 1, rows - 1), np.float32(place - above)
        for layer in range(_LAYERS):
            for x in range(columns):
                upper = gains[layer, above, x]
                scratch[layer, x + 1] = upper + fraction * (gains[layer, below, x] - upper)
            scratch[layer, 0], scratch[layer, columns + 1] = scratch[layer, 1], scratch[layer, columns]
        for x in range(0, residual.shape[1], _LANES):
            total = full(_LANES, np.float32(0))
            for layer in range(_LAYERS):
                at = layer * scratch.shape[1] + x // _GAIN_CELL
                gain = (
                    _cells(scratch, at) * before
                    + _cells(scratch, at + 1) * own
                    + _cells(scratch, at + 2) * after
                )
                total = total + gain * load(layers, (layer * TILE + y % TILE) * TILE + x % TILE, _LANES)
            store(scratch, _LAYERS * scratch.shape[1] + x, total)
        for x in range(residual.shape[1]):
            residual[y, x] = scratch[_LAYERS, x]

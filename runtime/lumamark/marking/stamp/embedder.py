"""The mark as a residual on the working grid: gain maps times layers of the repeated tile."""

from __future__ import annotations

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
from lumamark.pixels.luma import Luma, Shape, pad_to_multiple

_LAYERS = 3
_GAIN_CELL = 4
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
        self._filters = amplitudes[:, index] / np.float32(white.std())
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
        columns = np.fft.ifft((spectrum * self._filters)[..., : OUTER_RADIUS + 1], axis=-2)  # the rest are 0
        return np.fft.irfft(columns, TILE).astype(np.float32, copy=False)

    @one_blas_thread
    def residual(self, luma: Luma, code_signs: np.ndarray, strength: float) -> np.ndarray:
        """Return the whole mark, tile and coarse layer, on the working grid, in grey levels."""
        shape = working_shape(luma.shape)
        grid = luma.grid(shape)
        residual = weave(self._gains(grid, luma.shape), self.layers(code_signs) * np.float32(strength), shape)
        return coarse_residual(self._carrier.coarse, grid, code_signs, strength, onto=residual)


def weave(gains: np.ndarray, layers: np.ndarray, shape: Shape) -> np.ndarray:
    """Repeat the layers over a grid of this shape, each under its enlarged gain map, and sum them."""
    residual, wide = (
        np.empty(shape, np.float32),
        np.empty((*gains.shape[:2], _GAIN_CELL * gains.shape[2]), np.float32),
    )
    _widen(np.ascontiguousarray(gains), wide)
    _weave(wide, np.ascontiguousarray(layers), residual)
    return residual


@fast_kernel
def _widen(gains: np.ndarray, wide: np.ndarray) -> None:
    """Enlarge [LAYERS, H, W] maps bilinearly to four times their width."""
    columns = gains.shape[2]
    for layer in range(_LAYERS):
        for y in range(gains.shape[1]):
            row, out = gains[layer, y], wide[layer, y]
            out[0] = out[1] = row[0]
            out[-2] = out[-1] = row[-1]
            for x in range(columns - 1):
                rise = row[x + 1] - row[x]
                for place in range(_GAIN_CELL):
                    out[_GAIN_CELL * x + 2 + place] = row[x] + rise * np.float32((place + 0.5) / _GAIN_CELL)


@fast_kernel
def _weave(gains: np.ndarray, layers: np.ndarray, residual: np.ndarray) -> None:
    for y in range(residual.shape[0]):
        place = min(max((y + 0.5) / _GAIN_CELL - 0.5, 0.0), gains.shape[1] - 1.0)
        above = int(place)
        below = min(above + 1, gains.shape[1] - 1)
        fraction, row = np.float32(place - above), y % TILE
        for start in range(0, residual.shape[1], TILE):
            for x in range(min(TILE, residual.shape[1] - start)):
                column, total = np.uint64(start + x), np.float32(0)
                for layer in range(_LAYERS):
                    upper = gains[layer, above, column]
                    gain = upper + fraction * (gains[layer, below, column] - upper)
                    total += gain * layers[layer, row, x]
                residual[y, column] = total

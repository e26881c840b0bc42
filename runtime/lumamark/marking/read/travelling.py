"""Reading a stream's mark, which travels with the scene, and so lies at another shift in each frame."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.marking.format.payload import code_signs
from lumamark.marking.format.tile import TILE, Carrier, shift_phases
from lumamark.marking.read.alignment import fold_aligned
from lumamark.marking.read.bands import soft_bits
from lumamark.marking.read.checks import Checks, agreement
from lumamark.marking.read.decoding import Reading, read_aligned
from lumamark.marking.read.thresholds import MEMORY_FRAMES, SHIFTED_SCORE
from lumamark.marking.read.views import View
from lumamark.pixels.plane import translation

_AT_HOME = 0.3  # of the tile's pixels; a smaller shift is noise
_DETAIL = 15  # pixels; wider features place a scene poorly


def find_shift(spectrum: np.ndarray, model: np.ndarray) -> tuple[float, float] | None:
    """Return how far down and to the right a model lies in a folded tile, if it clearly has moved. Both are spectra."""
    scores = _scores(spectrum, model)
    return _best_shift(scores) if scores.max() > SHIFTED_SCORE else None


def _scores(spectrum: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return the correlation at each shift, in standard deviations."""
    correlation = np.fft.irfft2(spectrum * model.conj())
    return correlation / (correlation.std() + 1e-30)


def _best_shift(scores: np.ndarray) -> tuple[float, float] | None:
    y, x = divmod(int(scores.argmax()), TILE)
    down, right = _peak(scores[:, x], y), _peak(scores[y], x)
    return (down, right) if max(abs(down), abs(right)) > _AT_HOME else None


def _peak(scores: np.ndarray, place: int) -> float:
    before, top, after = scores[place - 1], scores[place], scores[(place + 1) % TILE]
    fraction = (after - before) / (2 * (2 * top - before - after) + 1e-30)
    return float(place + fraction + TILE / 2) % TILE - TILE / 2


def shifted_agreement(spectrum: np.ndarray, carrier: Carrier, payload: bytes, tag: bytes) -> float:
    """Return a folded tile's agreement with a message, where it lies or at any shift, less what choosing one gains."""
    in_place = agreement(soft_bits(spectrum, carrier), payload, tag)
    if not (shift := find_shift(spectrum, carrier.spectrum(code_signs(payload, tag)))):
        return in_place
    best = max(agreement(soft_bits(spectrum * shift_phases(*shift).conj(), carrier), payload, tag), 0.0)
    return max(in_place, math.sqrt(max(best**2 - 2 * math.log(TILE**2), 0.0)))


def read_shifted(view: View, carrier: Carrier, checks: Checks) -> Reading | None:
    """Read a view whose pixels are those of the working grid, where the pilots show the tile to be shifted."""
    spectrum = fold_aligned(view.estimate)
    values, noise = carrier.pilot_values(spectrum)
    # A loud pilot is turned down, so that it cannot make a peak by itself.
    model = np.zeros_like(spectrum)
    model[carrier.pilot_bins[:, 1], carrier.pilot_bins[:, 0]] = carrier.pilots / (
        np.abs(values) + np.sqrt(noise) + 1e-20
    )
    if not (shift := find_shift(spectrum, model)):
        return None
    home = View.of(np.fft.irfft2(spectrum * shift_phases(*shift).conj()).astype(np.float32), np.eye(3))
    reading = read_aligned(home, carrier, checks)
    return reading and reading._replace(view=view, to_view=translation(shift[::-1]))


class TravellingPool:
    """A fading sum of uncropped frames' folded tiles, each shift undone. The sum lies as the latest frame does."""

    def __init__(self) -> None:
        self.has_moved = False
        self._totals = np.zeros((2, TILE, TILE // 2 + 1), np.complex64)  # of the mark, and of the scene

    def add(self, estimate: np.ndarray, grid: np.ndarray) -> None:
        """Take a frame's working grid, filtered and not. The scene shows the shift where the mark is too faint to."""
        detail = grid - cv2.blur(grid, (_DETAIL, _DETAIL))
        spectra = np.array([fold_aligned(estimate), fold_aligned(detail)], np.complex64)
        if shift := _best_shift(np.add(*map(_scores, spectra, self._totals))):
            self._totals, self.has_moved = self._totals * shift_phases(*shift), True
        self._totals = self._totals * np.float32(1 - 1 / MEMORY_FRAMES) + spectra

    def estimate(self, shape: tuple[int, int]) -> np.ndarray:
        """Return an estimate of this shape that folds to the sum."""
        tile = np.fft.irfft2(self._totals[0]).astype(np.float32)
        return np.pad(tile, [(0, max(side - TILE, 0)) for side in shape])[: shape[0], : shape[1]]

"""One window of a clip, analysed at any pitch.

A clip is analysed at half the certificate's hop, and times are counted in these ticks of 16 ms. A pitch is
a whole number of steps of 0.5%.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.audio.basis import FEATURES, LAG, Basis, changes
from lumamark.audio.spectrum import HOP, power_spectra
from lumamark.jit import fast_kernel

TICK = HOP // 2
PITCH_STEP = 1.005
# The first guesses, which reach past two semitones. The bits bear the error of 1% that is left.
PITCHES = range(-24, 25, 4)
SYMBOLS = 2 * FEATURES  # a symbol is twice a feature, plus 1 if its change is positive
_LEVEL_TICKS = 125
_TINY = np.float32(1e-30)


class Peaks(NamedTuple):
    """Where the size of a change peaks in time, as a recording's does at its cells. In order of time."""

    ticks: np.ndarray
    symbols: np.ndarray
    strengths: np.ndarray  # float32: the size over the mean size in the surrounding 2 s, as cells are chosen
    contrasts: (
        np.ndarray
    )  # float32: the size over the mean size at its tick, so that no louder sound hides it


class View:
    """A window with one change of pitch undone."""

    def __init__(self, change: np.ndarray) -> None:
        self.change = change  # (FEATURES, ticks)

    @cached_property
    def softened(self) -> np.ndarray:
        """The changes under a root, so that no loud moment decides an alignment."""
        return np.copysign(np.sqrt(np.abs(self.change)), self.change)

    @cached_property
    def peaks(self) -> Peaks:
        means = np.abs(self.change).mean(axis=0)
        levels = cv2.blur(means[None], (_LEVEL_TICKS, 1), borderType=cv2.BORDER_REFLECT)[0]
        ticks, features = np.divmod(np.flatnonzero(_is_peak(cv2.transpose(self.change), means)), FEATURES)
        values = self.change[features, ticks]
        sizes = np.abs(values)
        return Peaks(
            ticks,
            2 * features + (values > 0),
            sizes / (levels[ticks] + _TINY),
            sizes / (means[ticks] + _TINY),
        )


class Window:
    """Some seconds of a clip. Each pitch's view is made when it is first needed."""

    def __init__(self, start: int, samples: np.ndarray, basis: Basis) -> None:
        self._basis = basis
        self._powers = power_spectra(samples, TICK)
        self._views: dict[int, View] = {}
        self.ticks = self._powers.shape[1] - LAG // TICK
        self.middle = start // TICK + self.ticks // 2  # counted from the clip's start

    def view(self, pitch: int) -> View:
        if pitch not in self._views:
            self._views[pitch] = View(changes(self._basis.activations(self._powers, PITCH_STEP**pitch), TICK))
        return self._views[pitch]


@fast_kernel
def _is_peak(change: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Mark the (ticks, FEATURES) changes that are larger than their tick's mean, and than any within a frame."""
    is_peak = np.zeros(change.shape, np.bool_)
    for tick in range(2, len(change) - 2):
        for feature in range(FEATURES):
            size = abs(change[tick, feature])
            before = max(abs(change[tick - 2, feature]), abs(change[tick - 1, feature]), means[tick])
            after = max(abs(change[tick + 1, feature]), abs(change[tick + 2, feature]))
            is_peak[tick, feature] = (size > before) & (size >= after)
    return is_peak

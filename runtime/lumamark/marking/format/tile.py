"""The keyed tile that carries the coded bits, defined in its DFT. Part of the format: see docs/formats/mark.md."""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np

from lumamark.keys import Key
from lumamark.marking.format.coarse import CoarseLayout
from lumamark.marking.format.polar import CODE_BITS

TILE = 128
INNER_RADIUS = 4  # cycles a tile
OUTER_RADIUS = 48
PILOTS = 32
FIRST_PILOT_RADIUS = 7  # each ring of one pilot ends at 9/8 of its start's squared radius

_PILOT_AXIS_GAP = 2  # pictures are loudest along the axes of their spectrum

# Pilots thin out with the radius as data bins multiply. This gives them a fifth of the power in every octave.
_PILOT_AMPLITUDE_PER_RADIUS = 0.215


@cache
def _ring() -> np.ndarray:
    """Return one of each pair of opposite bins as (u, v) rows, ordered by radius, then v, then u."""
    v, u = np.mgrid[-OUTER_RADIUS : OUTER_RADIUS + 1, 0 : OUTER_RADIUS + 1].reshape(2, -1)
    squared = u * u + v * v
    kept = ((u > 0) | (v > 0)) & (squared >= INNER_RADIUS**2) & (squared <= OUTER_RADIUS**2)
    return np.stack([u, v], 1)[kept][np.argsort(squared[kept], kind="stable")]


def _choose_pilots(key: Key) -> list[int]:
    bins = _ring()
    squared = (bins * bins).sum(1)
    off_axis = np.abs(bins).min(1) >= _PILOT_AXIS_GAP
    chosen, start = [], FIRST_PILOT_RADIUS**2
    for number in key.numbers("pilot-bins", PILOTS):
        end = start * 9 // 8
        choices = np.flatnonzero(off_axis & (squared >= start) & (squared < end))
        chosen.append(choices[number % len(choices)])
        start = end
    return chosen


class Carrier:
    """One key's layout of pilots and coded bits. Spectra are [TILE, TILE/2 + 1], indexed by (v, u)."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.coarse = CoarseLayout(key)
        chosen = _choose_pilots(key)
        self.pilot_bins = _ring()[chosen]  # (u, v) rows
        self.pilot_radii = np.hypot(*self.pilot_bins.T)
        phases = np.exp(2j * np.pi * key.numbers("pilot-phases", PILOTS) / 2**32)
        self.pilots = (_PILOT_AMPLITUDE_PER_RADIUS * self.pilot_radii * phases).astype(np.complex64)

        # A data bin has two slots, its real and imaginary parts. Each run of 1,024 slots holds the whole
        # code word, so that any octave that survives can be read alone.
        self.data_bins = np.delete(_ring(), chosen, 0)
        slots = 2 * len(self.data_bins)
        ranks = key.numbers("bit-order", slots + -slots % CODE_BITS).reshape(-1, CODE_BITS)
        self._slot_bits = np.argsort(ranks, 1, kind="stable").ravel()[:slots]
        self._slot_signs = (1 - 2 * (key.numbers("bit-signs", slots) & 1)).astype(np.float32)
        self._data_index = (self.data_bins[:, 1], self.data_bins[:, 0])
        self._pilot_index = (self.pilot_bins[:, 1], self.pilot_bins[:, 0])
        self._data_radii = np.hypot(*self.data_bins.T)
        self._pilot_surroundings = np.abs(np.log(self._data_radii / self.pilot_radii[:, None])) < 0.15

    def spectrum(self, code_signs: np.ndarray) -> np.ndarray:
        """Return the tile's spectrum for a code word of +1 and -1. Data bins have unit magnitude."""
        spectrum = np.zeros((TILE, TILE // 2 + 1), np.complex64)
        slots = code_signs[self._slot_bits] * self._slot_signs * np.float32(0.5**0.5)
        spectrum[self._data_index] = slots.view(np.complex64)
        spectrum[self._pilot_index] = self.pilots
        spectrum[: TILE // 2 : -1, 0] = spectrum[1 : TILE // 2, 0].conj()
        return spectrum

    def soft_bits(self, spectrum: np.ndarray) -> np.ndarray:
        """Sum each coded bit's slots in the spectrum of an aligned, folded tile."""
        slots = spectrum[self._data_index].astype(np.complex64).view(np.float32)
        return np.bincount(self._slot_bits, slots * self._slot_signs, CODE_BITS)

    def pilot_values(self, spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an aligned spectrum at the pilots' bins, and the mean power around each."""
        power = np.abs(spectrum[self._data_index]) ** 2
        noise = (self._pilot_surroundings * power).sum(1) / self._pilot_surroundings.sum(1)
        return spectrum[self._pilot_index], noise


@lru_cache(maxsize=64)
def carrier_of(key: Key) -> Carrier:
    """Return the key's carrier, which takes a millisecond to lay out."""
    return Carrier(key)

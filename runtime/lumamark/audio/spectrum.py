"""Band magnitudes of 8 kHz audio. The constants are part of the certificate format."""

from __future__ import annotations

import functools

import cv2
import numpy as np

from lumamark.audio.nmf import multiply
from lumamark.audio.stream import RATE
from lumamark.jit import fast_kernel

FRAME = 1024
HOP = 256
BANDS = 128
_LOW_HZ, _HIGH_HZ = 100, 3200
_KNEE_HZ = 500  # bands are about evenly spaced below this, and logarithmically above
_BINS = 464  # to 3,625 Hz, which leaves room for a pitch raised by two semitones
_TAPER = (np.sin(np.pi * np.arange(FRAME) / FRAME) ** 2).astype(np.float32)


def power_spectra(samples: np.ndarray, hop: int) -> np.ndarray:
    """Return (bins, frames) powers of at least FRAME float32 samples."""
    frames = _tapered_frames(samples, _TAPER, hop)
    return cv2.transpose(_powers(cv2.dft(frames, frames, flags=cv2.DFT_ROWS)))


def band_magnitudes(powers: np.ndarray, pitch: float = 1.0) -> np.ndarray:
    """Return (BANDS, frames) magnitudes, undoing a multiplication of all frequencies by `pitch`."""
    bands = multiply(_filter_bank(pitch), powers)
    return np.sqrt(bands, out=bands)


@functools.cache
def _filter_bank(pitch: float) -> np.ndarray:
    edges = pitch * (np.geomspace(_LOW_HZ + _KNEE_HZ, _HIGH_HZ + _KNEE_HZ, BANDS + 2) - _KNEE_HZ)
    hertz = np.arange(_BINS) * RATE / FRAME
    return np.array(
        [np.interp(hertz, edges[band : band + 3], (0, 1, 0)) for band in range(BANDS)], np.float32
    )


@fast_kernel
def _tapered_frames(samples: np.ndarray, taper: np.ndarray, hop: int) -> np.ndarray:
    frames = np.empty(((len(samples) - FRAME) // hop + 1, FRAME), np.float32)
    for frame in range(len(frames)):
        source = samples[frame * hop :]
        for i in range(FRAME):
            frames[frame, i] = source[i] * taper[i]
    return frames


@fast_kernel
def _powers(packed: np.ndarray) -> np.ndarray:
    """Square OpenCV's packed real spectra, whose rows run Re0, Re1, Im1, Re2, Im2 and so on."""
    powers = np.empty((len(packed), _BINS), np.float32)
    for frame in range(len(packed)):
        powers[frame, 0] = packed[frame, 0] * packed[frame, 0]
        for i in range(_BINS - 1):
            real, imaginary = packed[frame, 2 * i + 1], packed[frame, 2 * i + 2]
            powers[frame, i + 1] = real * real + imaginary * imaginary
    return powers

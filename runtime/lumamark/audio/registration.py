"""Choosing a recording's cells: the places where its NMF activations change most."""

from __future__ import annotations

import cv2
import numpy as np

from lumamark.audio.basis import FEATURES, LAG, Basis, changes, shipped_basis
from lumamark.audio.certificate import LOGO_SIDE, Cells, Certificate, Mark, checked_mark
from lumamark.audio.spectrum import FRAME, HOP, power_spectra
from lumamark.audio.stream import RATE, Chunks, windows
from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.signing import SigningKey

MIN_DURATION_S = 3
_SEGMENT_FRAMES = 256
_CELLS_PER_FRAME = 4  # so a segment holds one logo
_CELLS_PER_LANDMARK = 4
_LEVEL_FRAMES = 63
_MIN_CELLS = 256
_MIN_BUSY_FRAMES = 32
_MIN_CHANGE = 0.005  # what white noise at about -80 dBFS reaches; dither stays below it
_MIN_RELATIVE_CHANGE = 0.005  # of the strongest activation nearby; a steady tone's ripple stays below it


def register_chunks(chunks: Chunks, mark: Mark, signer: SigningKey, basis: Basis | None) -> Certificate:
    """Make the certificate of a stream of 8 kHz chunks."""
    mark = checked_mark(mark)
    if not isinstance(signer, SigningKey):
        raise InputError(f"a certificate is signed by a SigningKey, not by {type(signer).__name__}")
    basis = basis or shipped_basis()
    return Certificate.sign(*choose_cells(chunks, basis), mark, basis.sha256, signer)


@one_blas_thread
def choose_cells(chunks: Chunks, basis: Basis) -> tuple[Cells, int]:
    """Return a recording's cells, and its length in samples."""
    hop = _SEGMENT_FRAMES * HOP
    # Frame 0 has no earlier neighbour to be a peak against, so it holds no cell.
    counts, codes, is_landmark = [np.zeros(1, np.uint8)], [], []
    loudest = 0.0
    for start, samples in windows(chunks, hop + HOP + FRAME + LAG, hop):
        length = start + len(samples)
        if length < MIN_DURATION_S * RATE:
            raise InputError(
                f"too short to register: {length * 100 // RATE / 100:.2f} s, and it takes {MIN_DURATION_S} s "
                "to tell one recording from another"
            )
        activations = basis.activations(power_spectra(samples, HOP))
        loudest = max(loudest, float(activations.max()))
        change = changes(activations, HOP)
        strength = _peak_strengths(change, activations)
        wanted = max(_CELLS_PER_FRAME * len(strength), LOGO_SIDE**2 if start == 0 else 0)
        places = strongest(strength.ravel(), wanted)
        frames, features = np.divmod(places, FEATURES)
        flags = np.zeros(len(places), bool)
        flags[strongest(strength.ravel()[places], wanted // _CELLS_PER_LANDMARK)] = True
        counts.append(np.bincount(frames, minlength=len(strength)).astype(np.uint8))
        codes.append(np.stack((features, np.sign(change[features, frames + 1]))).astype(np.int8))
        is_landmark.append(flags)
    per_frame = np.concatenate(counts)
    _refuse_featureless(per_frame, loudest)
    features, signs = np.concatenate(codes, axis=1)
    starts = np.concatenate(([0], np.cumsum(per_frame, dtype=np.int32)), dtype=np.int32)
    return Cells(starts, features.view(np.uint8), signs, np.concatenate(is_landmark)), length


def _peak_strengths(change: np.ndarray, activations: np.ndarray) -> np.ndarray:
    """Return (frames - 2, FEATURES): zero, but where a change's size peaks in time, that size over the level.

    Dividing by the level of the surrounding 2 s gives quiet passages their share of cells, but not pauses.
    """
    size = cv2.transpose(np.abs(change))
    level = cv2.blur(size.mean(axis=1, keepdims=True), (1, _LEVEL_FRAMES), borderType=cv2.BORDER_REFLECT)
    top = activations.max(axis=0)[:, None]
    lag = LAG // HOP
    floor = np.maximum(_MIN_RELATIVE_CHANGE * np.maximum(top[lag:], top[:-lag]), _MIN_CHANGE)
    inner = size[1:-1]
    is_peak = (inner > size[:-2]) & (inner >= size[2:]) & (inner > floor[1:-1])
    return inner * is_peak / np.maximum(level[1:-1], 1e-12)


def strongest(strength: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of up to `count` of the greatest positive values, in rising order of index."""
    places = np.flatnonzero(strength > 0)
    if len(places) > count:
        places = np.sort(places[np.argpartition(strength[places], -count)[-count:]])
    return places


def _refuse_featureless(per_frame: np.ndarray, loudest: float) -> None:
    if per_frame.sum() >= _MIN_CELLS and np.count_nonzero(per_frame) >= _MIN_BUSY_FRAMES:
        return
    if loudest < 10 * _MIN_CHANGE:
        raise InputError("cannot register silence: mixed to mono, this has no sound from 100 to 3,200 Hz")
    raise InputError(
        "too little sound to register: this is mostly silence or a steady tone, like many other recordings"
    )

"""The default scheme and its two references, behind one interface."""

from __future__ import annotations

import ctypes
import ctypes.util
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from lumamark.audio import Certificate, nmf, register
from lumamark.audio.evidence import THRESHOLD
from lumamark.audio.matching import match_chunks
from lumamark.audio.stream import from_samples
from lumamark.signing import SigningKey
from lumamark_calibration.bench.audio.attacks import Sound

MARK = b"lumamark benchmark"


class Reading(NamedTuple):
    score: float  # for the references, (agreeing bits - disagreeing bits) / sqrt(bits)
    ber: float
    offset_s: float | None = None


class Scheme(Protocol):
    name: str
    threshold: float | None  # None: the benchmark grants the lowest that accepts none of its unrelated pairs

    def register(self, sound: Sound) -> Any: ...

    def compare(self, sound: Sound, records: Sequence[Any]) -> list[Reading]: ...

    def accepts(self, reading: Reading) -> bool: ...


class Default:
    """lumamark's own scheme."""

    name = "lumamark"
    threshold: float | None = THRESHOLD

    def __init__(self) -> None:
        self.signer = SigningKey.generate()

    def register(self, sound: Sound) -> Certificate:
        return register(*sound, MARK, self.signer)

    def compare(self, sound: Sound, records: Sequence[Certificate]) -> list[Reading]:
        matches = match_chunks(from_samples(*sound), records, self.signer.public_key, None)
        # A miss has no overlap to measure, so it counts as coin flips.
        return [Reading(m.score, 0.5 if m.ber is None else m.ber, m.offset_s) for m in matches]

    def accepts(self, reading: Reading) -> bool:
        return reading.offset_s is not None


class _Reference:
    threshold: float | None = None

    def accepts(self, reading: Reading) -> bool:
        assert self.threshold is not None
        return reading.score > self.threshold


class Paper(_Reference):
    """Guo, Huang and Xu (2022) as written: a reference, not for use. It has no search for an offset.

    The sound is cut into 1,024 equal frames, and a frame's bit says whether its largest NMF activation is
    above the mean of those. The key is these bits XOR the logo, so the logo's errors are the bits' errors.
    """

    name = "paper as written"
    _FRAMES, _BINS, _RANK, _STEPS = 1024, 256, 36, 30

    def __init__(self, training: Sequence[Sound]) -> None:
        data = np.concatenate([self._spectra(sound)[:, ::4] for sound in training], axis=1)
        start = np.random.default_rng(0).random((self._RANK, self._BINS), np.float32)
        self._components = nmf.factorise(np.ascontiguousarray(data), start, 100)
        self._gram = self._components @ self._components.T

    def _spectra(self, sound: Sound) -> np.ndarray:
        frames = sound.samples[: len(sound.samples) // self._FRAMES * self._FRAMES].reshape(self._FRAMES, -1)
        magnitudes = np.abs(np.fft.rfft(frames)).astype(np.float32)
        return cv2.transpose(cv2.resize(magnitudes, (self._BINS, self._FRAMES), interpolation=cv2.INTER_AREA))

    def register(self, sound: Sound) -> np.ndarray:
        largest = nmf.solve(self._components, self._gram, self._spectra(sound), self._STEPS).max(axis=0)
        return largest > largest.mean()

    def compare(self, sound: Sound, records: Sequence[np.ndarray]) -> list[Reading]:
        bits = self.register(sound)
        rates = [float(np.mean(bits != record)) for record in records]
        return [Reading((1 - 2 * ber) * math.sqrt(self._FRAMES), ber) for ber in rates]


class Chromaprint(_Reference):
    """libchromaprint's default fingerprint, compared at every offset."""

    name = "Chromaprint"
    _DEFAULT_ALGORITHM = 1
    _ITEM_S = 1365 / 11025

    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)
        self._library.chromaprint_new.restype = ctypes.c_void_p

    @classmethod
    def if_installed(cls) -> Chromaprint | None:
        library = ctypes.util.find_library("chromaprint")
        return cls(library) if library else None

    def fingerprint(self, pcm: np.ndarray, rate: int) -> np.ndarray:
        """Return the uint32 items of contiguous int16 samples, (time,) or (time, channels)."""
        library = self._library
        context = ctypes.c_void_p(library.chromaprint_new(self._DEFAULT_ALGORITHM))
        items, count = ctypes.POINTER(ctypes.c_uint32)(), ctypes.c_int()
        try:
            if not (
                library.chromaprint_start(context, rate, pcm.size // len(pcm))
                and library.chromaprint_feed(context, pcm.ctypes.data_as(ctypes.c_void_p), pcm.size)
                and library.chromaprint_finish(context)
                and library.chromaprint_get_raw_fingerprint(context, ctypes.byref(items), ctypes.byref(count))
            ):
                raise RuntimeError("libchromaprint refused the samples")
            return np.array(items[: count.value], np.uint32)
        finally:
            library.chromaprint_dealloc(items)
            library.chromaprint_free(context)

    def register(self, sound: Sound) -> np.ndarray:
        """Return the fingerprint's bits as (items, 32) of +1 and -1."""
        items = self.fingerprint(to_pcm(sound.samples), sound.rate)
        return np.unpackbits(items.view(np.uint8)).reshape(-1, 32).astype(np.float32) * 2 - 1

    def compare(self, sound: Sound, records: Sequence[np.ndarray]) -> list[Reading]:
        clip = self.register(sound)
        return [self._best_offset(clip, record) for record in records]

    def _best_offset(self, clip: np.ndarray, record: np.ndarray) -> Reading:
        if not len(clip) or not len(record):
            return Reading(0.0, 0.5)
        offsets = (np.arange(len(record))[:, None] - np.arange(len(clip)) + len(clip) - 1).ravel()
        leads, bits = np.bincount(offsets, (record @ clip.T).ravel()), 32 * np.bincount(offsets)
        best = int((leads / np.sqrt(bits)).argmax())
        lead, count = float(leads[best]), int(bits[best])
        return Reading(
            lead / math.sqrt(count), 0.5 - 0.5 * lead / count, (best - len(clip) + 1) * self._ITEM_S
        )


def to_pcm(samples: np.ndarray) -> np.ndarray:
    """Round to 16 bits."""
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)

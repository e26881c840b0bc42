"""The NMF basis: its file, its training, and the changes in activation that a certificate is made from."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lumamark.audio import nmf
from lumamark.audio.spectrum import BANDS, FRAME, HOP, band_magnitudes, power_spectra
from lumamark.audio.stream import RATE, Chunks, windows
from lumamark.errors import InputError, ModelError, naming
from lumamark.storage import StrPath, read_file, write_file

RANK = 65
FEATURES = RANK - 1
LAG = 2 * HOP  # samples between the two frames of a change
_SOLVE_STEPS = 4
_HEADER = b"LMAB\x01"
_FILE_BYTES = len(_HEADER) + 4 * RANK * BANDS
_SHIPPED = Path(__file__).parent / "bases" / "default-1.lmbasis"

_TRAINING_STEPS = 60
_TRAINING_FRAMES = 20_000
_MIN_TRAINING_S = 30
_TRAINING_WINDOW = 8 * RATE
_AUDIBLE_MAGNITUDE = 0.01  # a frame's mean band magnitude, as for white noise at about -70 dBFS


class Basis:
    """Spectral shapes whose activations describe a recording. A certificate names its basis by `sha256`."""

    def __init__(self, data: bytes) -> None:
        if len(data) != _FILE_BYTES or not data.startswith(_HEADER):
            raise ModelError("not a version 1 audio basis; `lumamark audio train` writes one")
        components = np.frombuffer(data, "<f4", offset=len(_HEADER)).reshape(RANK, BANDS).astype(np.float32)
        in_range = ((components >= 0) & (components <= 1)).all()
        if not in_range or not np.allclose(np.linalg.norm(components, axis=1), 1, atol=1e-3):
            raise ModelError("the audio basis is damaged: its rows are not non-negative and of unit length")
        self._data = data
        self.sha256 = hashlib.sha256(data).hexdigest()
        self.components = components
        self._gram = components @ components.T

    @classmethod
    def load(cls, path: StrPath) -> Basis:
        """Read a file that `save` wrote."""
        data = read_file(path, _FILE_BYTES, "audio basis")
        with naming(path):
            return cls(data)

    def save(self, path: StrPath, *, sources: Iterable[StrPath] = ()) -> None:
        """Write the basis. An existing file is never overwritten: its certificates depend on it."""
        write_file(path, self._data, sources=sources)

    def __bytes__(self) -> bytes:
        return self._data

    def activations(self, powers: np.ndarray, pitch: float = 1.0) -> np.ndarray:
        """Return (RANK, frames) activations for (bins, frames) power spectra."""
        return nmf.solve(self.components, self._gram, band_magnitudes(powers, pitch), _SOLVE_STEPS)


def changes(activations: np.ndarray, hop: int) -> np.ndarray:
    """Difference (RANK, frames) activations over LAG and between neighbours: (FEATURES, fewer frames)."""
    lag = LAG // hop
    rise = activations[:, lag:] - activations[:, :-lag]
    return rise[1:] - rise[:-1]


@functools.cache
def shipped_basis() -> Basis:
    """Return the basis that comes with lumamark, checked against its card."""
    basis = Basis.load(_SHIPPED)
    if (1, basis.sha256) != ((card := shipped_card())["version"], card["sha256"]):
        raise ModelError(
            f"{_SHIPPED}: does not match the version and checksum on its card; reinstall lumamark"
        )
    return basis


def shipped_card() -> dict[str, Any]:
    """Return the shipped basis's description: its checksum, and what it was fitted to."""
    return json.loads(read_file(card_path(_SHIPPED), 1 << 20, "basis card"))


def card_path(basis_path: StrPath) -> Path:
    """Return where the description of a basis file lies."""
    return Path(f"{basis_path}.json")


def train(recordings: Iterable[Chunks]) -> tuple[Basis, dict[str, object]]:
    """Fit a basis to any amount of audio, in bounded memory. Returns it with its card."""
    frames, audible_s = _sample_frames(recordings)
    if audible_s < _MIN_TRAINING_S:
        raise InputError(f"training needs {_MIN_TRAINING_S} s of sound or more, and got {audible_s:.1f} s")
    # Starting from bumps in order of frequency keeps neighbouring components alike, and needs no seed.
    distance = (np.arange(BANDS) - np.linspace(0, BANDS - 1, RANK)[:, None]) * RANK / BANDS
    start = (np.exp(-0.5 * distance**2) + 0.01).astype(np.float32)
    components = nmf.factorise(np.ascontiguousarray(frames.T), start, _TRAINING_STEPS)
    components = components[np.argsort(components.argmax(axis=1), kind="stable")]
    components[components < 1e-3] = 0  # too faint to matter, and the solver skips zeros
    basis = Basis(_HEADER + components.astype("<f4").tobytes())
    return basis, {
        "format": "lumamark-audio-basis",
        "version": 1,
        "sha256": basis.sha256,
        "rank": RANK,
        "bands": BANDS,
        "training_steps": _TRAINING_STEPS,
        "training_s": round(audible_s),
    }


def _sample_frames(recordings: Iterable[Chunks]) -> tuple[np.ndarray, float]:
    """Return an even sample of the audible frames, (frames, BANDS), and the seconds that it stands for."""
    kept = np.zeros((0, BANDS), np.float32)
    stride, seen = 1, 0
    for chunks in recordings:
        for _, samples in windows(chunks, _TRAINING_WINDOW, _TRAINING_WINDOW):
            if len(samples) < FRAME:
                continue
            bands = band_magnitudes(power_spectra(samples, FRAME // 2)).T
            bands = bands[bands.mean(axis=1) > _AUDIBLE_MAGNITUDE]
            if len(bands):
                # Each window gets one level, so that loud recordings do not decide the basis alone.
                kept = np.concatenate((kept, bands[-seen % stride :: stride] / bands.mean()))
                seen += len(bands)
            if len(kept) > _TRAINING_FRAMES:
                kept, stride = kept[::2], 2 * stride
    return kept, seen * (FRAME // 2) / RATE

"""Made-up certificates, to fill a catalogue at a tenth of the cost of registering sound.

An index is only as fast as its keys are rare, so their cells come from real recordings. These are registered
at many speeds, and each certificate is a new splice of short runs, each moved in frequency and stretched.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lumamark import audio
from lumamark.audio.basis import FEATURES, shipped_basis
from lumamark.audio.certificate import Cells, Certificate
from lumamark.audio.spectrum import HOP
from lumamark.audio.stream import RATE
from lumamark.signing import SigningKey
from lumamark_calibration.bench.audio.attacks import Sound

TRACK_S = 180
_SPEEDS = np.geomspace(0.75, 1.33, 16)
_RUN_FRAMES = 45
_MAX_SHIFT = 3  # features
_STRETCH = (1.0, 1.3)  # never under 1, which could put two cells in one place


def certificates(source: Sound, count: int, signer: SigningKey) -> Iterator[Certificate]:
    """Yield `count` certificates of three minutes, all different. The mark of each is its number."""
    pool = [audio.register(source.samples, source.rate * speed, b"pool", signer).cells for speed in _SPEEDS]
    counts = np.concatenate([np.diff(cells.starts) for cells in pool])
    starts, frames = np.append(0, counts.cumsum()), np.repeat(np.arange(len(counts)), counts)
    features, signs, is_landmark = map(np.concatenate, zip(*(_columns(cells) for cells in pool), strict=True))
    length = TRACK_S * RATE // HOP
    runs = length // _RUN_FRAMES
    rng = np.random.default_rng(0)
    for number in range(count):
        first, stretch = rng.integers(0, len(counts) - _RUN_FRAMES, runs), rng.uniform(*_STRETCH, runs)
        sizes = starts[first + (_RUN_FRAMES / stretch).astype(int)] - starts[first]
        run = np.repeat(np.arange(runs), sizes)
        taken = np.arange(len(run)) + (starts[first] - sizes.cumsum() + sizes)[run]
        frame = _RUN_FRAMES * run + ((frames[taken] - first[run]) * stretch[run]).astype(int)
        feature = (features[taken] + rng.integers(-_MAX_SHIFT, _MAX_SHIFT + 1, runs)[run]) % FEATURES
        cell_starts = np.append(0, np.bincount(frame, minlength=length).cumsum()).astype(np.int32)
        cells = Cells(cell_starts, feature.astype(np.uint8), signs[taken], is_landmark[taken])
        yield Certificate.sign(cells, TRACK_S * RATE, b"%d" % number, shipped_basis().sha256, signer)


def _columns(cells: Cells) -> Sequence[np.ndarray]:
    return cells.features, cells.signs, cells.is_landmark

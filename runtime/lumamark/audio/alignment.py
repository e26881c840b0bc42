"""Finding where, and at what speed, one window of a clip lies in a certificate's recording.

A clip is analysed at half the certificate's hop, and times are counted in these ticks of 16 ms. An alignment
is a `place` and a `speed`: the window's middle tick falls on the original's tick `place`, and one tick of
the clip covers `speed` ticks of the original.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lumamark.audio import correlation
from lumamark.audio.basis import FEATURES, LAG, Basis, changes
from lumamark.audio.certificate import Cells
from lumamark.audio.registration import strongest
from lumamark.audio.spectrum import FRAME, HOP, power_spectra
from lumamark.audio.stream import RATE

TICK = HOP // 2
THRESHOLD = 11.0
# Cells of one note or syllable agree together, so a frame counts for no more than this many.
_EVIDENCE_PER_FRAME = 2.75
MIN_WINDOW = math.ceil(THRESHOLD**2 / _EVIDENCE_PER_FRAME) * HOP + FRAME + LAG
_MIN_OVERLAP_FRAMES = 84  # 2.7 s, unless the clip is shorter: the ends of two strangers meet too easily
# Short of these, some shared notes or samples could explain a match, so it must hold the other way too.
_SURE_SCORE, _SURE_BER = 17.0, 0.25
_MIN_EXPLAINED = 0.85

# Guesses of (speed, pitch). The bits bear a 1% error of pitch, so few pitches serve all speeds.
Guess = tuple[float, float]
_UNCHANGED: tuple[Guess, ...] = ((1.0, 1.0),)
_CHANGED: tuple[Guess, ...] = (
    *((speed, 1.0) for speed in (0.96, 0.97, 0.98, 0.99, 1.01, 1.02, 1.03, 1.04)),
    *((0.96, 0.965), (0.97, 0.965), (0.98, 0.98), (1.02, 1.02), (1.03, 1.035), (1.04, 1.035)),
)
_SPEED_STEPS = 0.0025 * np.array([0, -1, 1, -2, 2, -3, 3])
_SETTLED_BER = 0.03  # no other speed could do much better
_MAX_CANDIDATES = 16
_CHANCE_SCORE = 6.0  # about the best coarse score of an unrelated recording
_LONG_FRAMES = 8 * RATE // HOP


@dataclass(frozen=True)
class Alignment:
    """One way to lay a window on a recording, and how the bits then compare."""

    middle: int  # the clip's tick in the middle of the window
    place: int
    speed: float
    pitch: float
    frames: range  # the original's frames that the window covers
    votes: np.ndarray  # int8, one for each cell in those frames: +1 agrees, -1 disagrees, 0 is silent
    ber: float
    score: float
    found: bool

    def rank(self) -> tuple[bool, float]:
        """Order alignments. Among the repeats of a tune the closest wins, not the one with the most cells."""
        if not self.found:
            return False, self.score
        return True, (0.5 - self.ber) * len(self.frames) ** 0.25


class Window:
    """Some seconds of a clip, with the features for each guess made when first needed."""

    def __init__(self, start: int, samples: np.ndarray, basis: Basis) -> None:
        self._basis = basis
        self._powers = power_spectra(samples, TICK)
        self._ticks = self._powers.shape[1] - LAG // TICK
        self._middle = start // TICK + self._ticks // 2
        self._changes: dict[float, np.ndarray] = {}
        self._tables: dict[tuple[Guess, ...], np.ndarray] = {}

    def align(self, cells: Cells, previous: Alignment | None = None) -> Alignment:
        """Return the best alignment. `previous` is one that was found for an earlier window of the clip."""
        best = None
        for stage in self._stages(cells, previous):
            best = max(stage if best is None else (best, *stage), key=Alignment.rank)
            if best.found and best.ber <= _SETTLED_BER:
                break
        assert best is not None
        return best

    def _stages(self, cells: Cells, previous: Alignment | None) -> Iterator[list[Alignment]]:
        if previous is not None:
            place = previous.place + round(previous.speed * (self._middle - previous.middle))
            yield [self._refine(cells, place, (round(previous.speed, 2), previous.pitch))]
        yield self._search(cells, _UNCHANGED)
        yield self._search(cells, _CHANGED)

    def _search(self, cells: Cells, guesses: tuple[Guess, ...]) -> list[Alignment]:
        table = self._table(guesses)
        span = table.shape[1] // len(guesses)
        # Many guesses cost the most. With a long window and recording, half the landmarks are plenty.
        step = 2 if len(guesses) > 1 and min(span, len(cells.starts)) >= _LONG_FRAMES else 1
        landmarks, frames = cells.landmarks[::step], cells.landmark_frames[::step].copy()
        sums = np.zeros((len(cells.starts) + span, len(guesses)), np.int16)
        features, signs = cells.features.take(landmarks), cells.signs.take(landmarks)
        correlation.correlate(frames, features, signs, table, len(guesses), sums.reshape(-1))
        scores = correlation.coarse_scores(sums, frames, span)
        top = scores.max()
        candidates: list[Alignment] = []
        while len(candidates) < _MAX_CANDIDATES:
            index = int(scores.argmax())
            if candidates and scores[index] < max(0.8 * top, _CHANCE_SCORE):
                break
            candidates.append(self._refine(cells, 2 * (index - span // 2), guesses[sums[index].argmax()]))
            scores[max(0, index - 2) : index + 3] = -np.inf
        return candidates

    def _refine(self, cells: Cells, place: int, guess: Guess) -> Alignment:
        speed, pitch = guess
        change = self._change(pitch)
        recording = (cells.starts, cells.features, cells.signs)
        strengths = correlation.fine_strengths(*recording, change, place, speed + _SPEED_STEPS)
        strengths[0] *= 1.01  # a short clip cannot tell speeds this close apart, so keep the round one
        step, shift = divmod(int(strengths.argmax()), 2 * correlation.REACH + 1)
        place, speed = place + correlation.REACH - shift, speed + float(_SPEED_STEPS[step])
        return self._judge(cells, place, speed, pitch)

    def _judge(self, cells: Cells, place: int, speed: float, pitch: float) -> Alignment:
        change = self._change(pitch)
        first, stop, votes = correlation.vote(cells.starts, cells.features, cells.signs, change, place, speed)
        frames = range(first, stop)
        agreement = int(votes.sum()) / max(len(votes), 1)
        ber = (1 - agreement) / 2
        score = agreement * math.sqrt(min(len(votes), _EVIDENCE_PER_FRAME * len(frames)))
        found = score >= THRESHOLD and len(frames) >= min(_MIN_OVERLAP_FRAMES, 0.9 * self._ticks / 2)
        if found and (score < _SURE_SCORE or ber > _SURE_BER):
            ticks = np.rint(self._ticks // 2 + (2 * np.array(frames) - place) / speed).astype(int)
            found = _explained(cells, frames, change.take(ticks, axis=1, mode="clip")) >= _MIN_EXPLAINED
        return Alignment(self._middle, place, speed, pitch, frames, votes, ber, score, found)

    def _change(self, pitch: float) -> np.ndarray:
        """Return (FEATURES, ticks) changes, under a root so that no loud moment decides the alignment."""
        if pitch not in self._changes:
            change = changes(self._basis.activations(self._powers, pitch), TICK)
            self._changes[pitch] = np.copysign(np.sqrt(np.abs(change)), change)
        return self._changes[pitch]

    def _table(self, guesses: tuple[Guess, ...]) -> np.ndarray:
        """Return the signs as int8 (FEATURES, frames * guesses): last frame first, zero outside the clip."""
        if guesses not in self._tables:
            half = int(self._ticks * max(speed for speed, _ in guesses) / 4)
            table = np.zeros((FEATURES, 2 * half + 1, len(guesses)), np.int8)
            for lane, (speed, pitch) in enumerate(guesses):
                ticks = self._ticks // 2 + np.rint(np.arange(half, -half - 1, -1) * 2 / speed).astype(int)
                inside = np.flatnonzero((ticks >= 0) & (ticks < self._ticks))
                rows = slice(inside[0], inside[-1] + 1)
                table[:, rows, lane] = np.sign(self._change(pitch).take(ticks[inside], axis=1))
            self._tables[guesses] = table.reshape(FEATURES, -1)
        return self._tables[guesses]


def _explained(cells: Cells, frames: range, change: np.ndarray) -> float:
    """Return the share of a clip's strongest peaks, in (FEATURES, frames) changes, that lie beside a cell.

    Noise hides a recording's weak cells and leaves its strong peaks, while a stranger has peaks of its own.
    """
    starts = cells.starts[frames.start : frames.stop + 1]
    inside = slice(starts[0], starts[-1])
    registered = np.zeros(change.shape, np.int8)
    frame_of_cell = np.repeat(np.arange(len(frames)), np.diff(starts))
    registered[cells.features[inside], frame_of_cell] = cells.signs[inside]
    size = np.abs(change)
    peaks = size[:, 1:-1] * ((size[:, 1:-1] > size[:, :-2]) & (size[:, 1:-1] >= size[:, 2:]))
    features, before = np.divmod(strongest(peaks.ravel(), len(frames) // 2), peaks.shape[1])
    nearby = registered[features[:, None], before[:, None] + np.arange(3)]
    is_cell = (nearby == np.sign(change[features, before + 1])[:, None]).any(axis=1)
    return int(is_cell.sum()) / max(len(is_cell), 1)

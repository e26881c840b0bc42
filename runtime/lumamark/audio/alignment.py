"""Finding where, at what speed and at what pitch one window of a clip lies in a certificate's recording.

The window's middle tick falls on the original's tick `place`, and one tick of the clip covers `speed` ticks
of the original. A coarse sweep of the window's strongest peaks proposes these, all the cells refine them, and
`evidence` judges the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lumamark.audio import correlation, evidence
from lumamark.audio.certificate import Cells
from lumamark.audio.correlation import BLOCK_PEAKS, BLOCKS, REACH, SPEEDS
from lumamark.audio.window import PITCHES, SYMBOLS, Peaks, Window

_SPEED_STEP = 0.0025
_SPEED_STEPS = np.arange(-5, 6)
_MAX_PITCH = PITCHES[-1] + 2
_PREFERENCE = 1.01  # for an unchanged speed or pitch, where the clip can hardly tell it from the next
_SETTLED_BER = 0.03  # no other alignment could do much better
_EXACT_BER = 0.003  # nor could any other pitch
_MAX_CANDIDATES = 16
_CHANCE_SUM = 75  # about the best coarse sum of an unrelated recording
PROMISING_SCORE = 7.0  # a stranger seldom has more, and a copy has more even before its pitch is refined


@dataclass(frozen=True)
class Alignment:
    """One way to lay a window on a recording, and how the bits then compare."""

    middle: int  # the clip's tick in the middle of the window
    place: int
    speed: float
    pitch: int
    frames: range  # the original's frames that the window covers
    votes: np.ndarray  # int8, one for each cell in those frames: +1 agrees, -1 disagrees, 0 is silent
    ber: float
    score: float
    doubt: str | None  # the further check that failed, if the score is above the threshold

    @property
    def found(self) -> bool:
        return self.score >= evidence.THRESHOLD and self.doubt is None

    def rank(self) -> tuple[bool, float]:
        """Order alignments. Among the repeats of a tune the closest wins, not the one with the most cells."""
        if not self.found:
            return False, self.score
        return True, (0.5 - self.ber) * len(self.frames) ** 0.25


class Aligner:
    """Lays one window on any number of recordings."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._half = window.ticks // 4 + 1  # in frames
        self._chosen: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def align(self, cells: Cells, previous: Alignment | None = None, near: range | None = None) -> Alignment:
        """Return the best alignment. `previous` is one that was found for an earlier window of the clip.

        With `near`, only those frames of the original are tried for the window's middle.
        """
        best = None
        for stage in self._stages(cells, previous, near):
            best = max(stage if best is None else (best, *stage), key=Alignment.rank)
            if best.found and best.ber <= _SETTLED_BER:
                break
        assert best is not None
        return best

    def _stages(
        self, cells: Cells, previous: Alignment | None, near: range | None
    ) -> Iterator[list[Alignment]]:
        if previous is not None:
            place = previous.place + round(previous.speed * (self.window.middle - previous.middle))
            yield [self._refine(cells, place, previous.speed, previous.pitch)]
        yield self.search(cells, (0,), near)
        yield self.search(cells, tuple(filter(None, PITCHES)), near)

    def search(self, cells: Cells, pitches: tuple[int, ...], near: range | None) -> list[Alignment]:
        """Return the likeliest alignments at about these pitches and any speed."""
        half, length = self._half, len(cells.starts) - 1
        places = range(-half, length + half)
        if near is not None:
            places = range(max(places.start, near.start), min(places.stop, near.stop)) or places
        recording = (cells.starts, cells.symbols, cells.is_landmark)
        sums, lanes = correlation.sweep(*recording, *self._peaks(pitches), half, places.start, len(places))
        middles = np.arange(places.start, places.stop, dtype=np.float32)
        overlap = np.minimum(middles + half, length) - np.maximum(middles - half, 0)
        scores = sums * np.sqrt(2 * half / np.maximum(overlap, min(evidence.MIN_OVERLAP_FRAMES, 2 * half)))
        top = scores.max()
        candidates: list[Alignment] = []
        while len(candidates) < _MAX_CANDIDATES:
            index = int(scores.argmax())
            if candidates and scores[index] < max(0.8 * top, _CHANCE_SUM):
                break
            view, step = divmod(int(lanes[index]), len(SPEEDS))
            candidates.append(self._refine(cells, 2 * places[index], float(SPEEDS[step]), pitches[view]))
            scores[max(0, index - 4) : index + 5] = -np.inf
        return candidates

    def _peaks(self, pitches: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        if pitches not in self._chosen:
            chosen = [_clearest_by_block(self.window.view(p).peaks, self.window.ticks) for p in pitches]
            symbols, frames = zip(*chosen, strict=True)
            self._chosen[pitches] = np.stack(symbols), np.stack(frames)
        return self._chosen[pitches]

    def _refine(self, cells: Cells, place: int, speed: float, pitch: int) -> Alignment:
        best = self._fit(cells, place, speed, pitch)
        for step in (2, 2, 1):
            if best.score < PROMISING_SCORE or (best.pitch == 0 and best.ber <= _EXACT_BER):
                break
            nearby = [p for p in (best.pitch - step, best.pitch + step) if abs(p) <= _MAX_PITCH]
            fits = [best, *(self._fit(cells, best.place, best.speed, p) for p in nearby)]
            best = max(fits, key=lambda fit: (fit.found, fit.score * (1 if fit.pitch else _PREFERENCE)))
        return best

    def _fit(self, cells: Cells, place: int, speed: float, pitch: int) -> Alignment:
        view = self.window.view(pitch)
        recording = (cells.starts, cells.features, cells.signs)
        speeds = 1 + _SPEED_STEP * (round((speed - 1) / _SPEED_STEP) + _SPEED_STEPS)
        strengths = correlation.fine_strengths(*recording, view.softened, place, speeds)
        strengths[speeds == 1] *= _PREFERENCE
        step, shift = divmod(int(strengths.argmax()), 2 * REACH + 1)
        place, speed = place + REACH - shift, float(speeds[step])
        first, stop, votes = correlation.vote(*recording, view.change, place, speed)
        frames = range(first, stop)
        ber, score = evidence.weigh(votes, frames)
        doubt = evidence.doubt(cells, view, place, speed, frames, votes)
        return Alignment(self.window.middle, place, speed, pitch, frames, votes, ber, score, doubt)


def _clearest_by_block(peaks: Peaks, ticks: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (BLOCKS, BLOCK_PEAKS) symbols, SYMBOLS where there is no peak, and frames from the middle."""
    symbols = np.full((BLOCKS, BLOCK_PEAKS), SYMBOLS, np.uint8)
    frames = np.zeros(symbols.shape, np.float32)
    edges = np.searchsorted(peaks.ticks, np.linspace(0, ticks, BLOCKS + 1))
    for block in range(BLOCKS):
        chosen = edges[block] + np.argsort(peaks.contrasts[edges[block] : edges[block + 1]])[-BLOCK_PEAKS:]
        symbols[block, : len(chosen)] = peaks.symbols[chosen]
        frames[block, : len(chosen)] = (peaks.ticks[chosen] - ticks // 2) / 2
    return symbols, frames

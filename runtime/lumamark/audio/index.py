"""The keys by which a catalogue is indexed, and the votes that turn a clip's keys into likely places.

A key is a hash of three landmarks that lie close in time: their symbols, and their distances in time. Only some
sets of symbols make keys, by a fixed rule that a clip can apply too, so that most of its strongest peaks' keys are
in the index if its recording is. A clip makes keys for each guess of speed and pitch; the index has one set.

    certificate ─ landmarks ─ keys ─┐
                                    ├─ positions of equal keys ─ votes for (guess, offset) ─ candidates
    window ─ peaks & guesses ─ keys ┘

`cell_keys` is stored format, which docs/formats/audio.md specifies.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lumamark.audio.certificate import Cells
from lumamark.audio.registration import strongest
from lumamark.audio.window import SYMBOLS, Window
from lumamark.jit import exact_kernel

KEY_BITS = 24
FRAMES_PER_POSITION = 2
_SPAN_FRAMES = 24
_STEP_FRAMES = 3  # a room or a change of tempo moves a peak by a frame or so
_APART_FEATURES = 6  # nearer landmarks of one moment are often of one partial, and say little
_PAIRED_OF_256 = 56  # which gives about 70 keys a second
_MAX_PARTNERS = 24
_MULTIPLIER = 0x9E3779B97F4A7C15
_MAX_KEYS_PER_LANDMARK = _MAX_PARTNERS * (_MAX_PARTNERS - 1) // 2

_SLOTS = 32  # the parts of a window that vote, since the keys of one chord all hit together
_SPREAD = 0.25  # holds back a slot's further keys, or one loud chord could make them all
_SLACK_FRAMES = 10  # how far the offsets of one copy's votes may differ
_LEAD_FRAMES = 1024  # keeps offsets positive
_PLACES_PER_GUESS = 64


class Guess(NamedTuple):
    """One way to make keys of a window, and how many. `by_contrast` ranks peaks as under a louder sound."""

    pitch: int
    speed: float
    keys: int
    by_contrast: bool = False


class Postings(NamedTuple):
    """Where some keys occur: for key i, `positions[starts[i] : starts[i + 1]]`."""

    starts: np.ndarray
    positions: np.ndarray  # uint32


class Candidate(NamedTuple):
    frame: int  # of the catalogue, on which the window's middle may fall
    pitch: int


def cell_keys(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Return a recording's keys, and the frame of each one's first landmark."""
    frames = np.repeat(np.arange(len(cells.starts) - 1), np.diff(cells.starts))[cells.is_landmark]
    keys, members = _keys(frames.astype(np.float64), cells.symbols[cells.is_landmark].astype(np.int64))
    return keys, frames[members[:, 0]]


class Probes:
    """A window's likeliest keys under some guesses. `keys` has each of them once, in order."""

    def __init__(self, window: Window, guesses: Iterable[Guess]) -> None:
        self._guesses = list(guesses)
        self._ticks = window.ticks
        self._made = [_likeliest_keys(window, guess) for guess in self._guesses]
        self.keys = np.unique(np.concatenate([keys for keys, _ in self._made]))

    def candidates(self, postings: Postings, catalogue_frames: int) -> Iterator[Candidate]:
        """Return the places on which several moments of the window agree, best first."""
        counts = np.maximum(np.diff(postings.starts), 1)
        # In bits: how unlikely the key is to hit a given place by chance.
        weights = np.log2(2 + catalogue_frames / (_SLACK_FRAMES * counts)).astype(np.int64)
        found = []
        for guess, (keys, ticks) in zip(self._guesses, self._made, strict=True):
            numbers = np.searchsorted(self.keys, keys)
            shifts = np.rint(_LEAD_FRAMES + (self._ticks // 2 - ticks) / 2 * guess.speed).astype(np.int64)
            marks = shifts << 16 | (ticks * _SLOTS // self._ticks) << 8 | weights[numbers]
            votes = _votes(postings.starts, postings.positions, numbers, marks)
            votes.sort()
            totals, frames = _clusters(votes)
            best = strongest(totals, _PLACES_PER_GUESS)
            found.append(np.stack((totals[best], frames[best], np.full(len(best), guess.pitch))))
        table = np.concatenate(found, axis=1)
        return (Candidate(int(frame), int(pitch)) for _, frame, pitch in table.T[np.argsort(-table[0])])


def _likeliest_keys(window: Window, guess: Guess) -> tuple[np.ndarray, np.ndarray]:
    """Return keys of strong peaks from all over the window, and each one's first tick."""
    peaks = window.view(guess.pitch).peaks
    ranks = peaks.contrasts if guess.by_contrast else peaks.strengths
    # Keys grow with the cube of the density of peaks. This many give several times what is wanted.
    count = int(0.75 * (guess.keys * window.ticks**2) ** (1 / 3))
    chosen = strongest(ranks, count)
    ticks = peaks.ticks[chosen]
    keys, members = _keys(ticks * (guess.speed / 2), peaks.symbols[chosen])
    first_ticks, weakest = ticks[members[:, 0]], ranks[chosen][members.T].min(axis=0)
    slots = first_ticks * _SLOTS // window.ticks  # in order already, so they sort the same
    stronger = np.empty(len(keys))  # how many of the same slot are
    stronger[np.lexsort((-weakest, slots))] = np.arange(len(keys)) - np.searchsorted(slots, slots)
    best = strongest(weakest / (1 + stronger) ** _SPREAD, guess.keys)
    return keys[best], first_ticks[best]


def _keys(frames: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of landmarks that are in order of time, and (keys, 3) indices of their landmarks."""
    room = 4 * len(frames) + _MAX_KEYS_PER_LANDMARK
    while True:
        keys, members = np.empty(room, np.int64), np.empty((room, 3), np.int32)
        if (count := _fill_keys(frames, symbols, _pairs(), keys, members)) >= 0:
            return keys[:count], members[:count]
        room *= 4


@functools.cache
def _pairs() -> np.ndarray:
    """Return which two symbols may be in one key: (SYMBOLS, SYMBOLS) bool."""
    drawn = np.frombuffer(hashlib.shake_128(b"lumamark audio index 1").digest(SYMBOLS**2), np.uint8)
    features = np.arange(SYMBOLS) // 2
    upper = (drawn.reshape(SYMBOLS, SYMBOLS) < _PAIRED_OF_256) & (features[:, None] < features)
    return upper | upper.T


@exact_kernel
def _pair_up(frames: np.ndarray, symbols: np.ndarray, pairs: np.ndarray, early: int, late: int) -> bool:
    apart = abs(symbols[early] // 2 - symbols[late] // 2) >= _APART_FEATURES
    return pairs[symbols[early], symbols[late]] and (
        apart or frames[late] - frames[early] > _STEP_FRAMES - 0.5
    )


@exact_kernel
def _fill_keys(
    frames: np.ndarray, symbols: np.ndarray, pairs: np.ndarray, keys: np.ndarray, members: np.ndarray
) -> int:
    """Return how many keys there are, or -1 if they may not fit."""
    partners = np.empty(_MAX_PARTNERS, np.int64)
    count = 0
    for first in range(len(frames)):
        if count + _MAX_KEYS_PER_LANDMARK > len(keys):
            return -1
        paired = 0
        for later in range(first + 1, len(frames)):
            if frames[later] - frames[first] > _SPAN_FRAMES + 0.5 or paired == _MAX_PARTNERS:
                break
            if _pair_up(frames, symbols, pairs, first, later):
                partners[paired] = later
                paired += 1
        for second in range(paired):
            for third in range(second + 1, paired):
                low, middle, high = first, partners[second], partners[third]
                if not _pair_up(frames, symbols, pairs, middle, high):
                    continue
                members[count, 0], members[count, 1], members[count, 2] = low, middle, high
                # In order of symbol, since a copy may swap two that are close in time.
                if symbols[low] > symbols[middle]:
                    low, middle = middle, low
                if symbols[middle] > symbols[high]:
                    middle, high = high, middle
                if symbols[low] > symbols[middle]:
                    low, middle = middle, low
                word = symbols[middle]
                for other in (low, high):
                    steps = int((frames[other] - frames[middle]) / _STEP_FRAMES + 16.5)
                    word = word << 12 | symbols[other] << 5 | steps
                keys[count] = np.uint64(word) * np.uint64(_MULTIPLIER) >> np.uint64(64 - KEY_BITS)
                count += 1
    return count


@exact_kernel
def _votes(starts: np.ndarray, positions: np.ndarray, numbers: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return a word for each position of each probe: the frame that it votes for, its slot and its weight."""
    count = 0
    for number in numbers:
        count += starts[number + 1] - starts[number]
    votes = np.empty(count, np.int64)
    count = 0
    for probe in range(len(numbers)):
        hits = positions[starts[numbers[probe]] : starts[numbers[probe] + 1]]
        out = votes[count:]
        for i in range(len(hits)):
            out[i] = marks[probe] + (np.int64(hits[i]) * FRAMES_PER_POSITION << 16)
        count += len(hits)
    return votes


@exact_kernel
def _clusters(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and frames of the runs of sorted votes that agree: three or more, from several slots.

    Each slot adds its heaviest vote, and an eighth of the others. Of runs that overlap, the heaviest is kept.
    """
    totals, frames = np.empty(len(votes), np.int64), np.empty(len(votes), np.int64)
    heaviest = np.zeros(_SLOTS, np.int64)
    count = stop = 0
    for first in range(len(votes) - 2):
        if (votes[first + 2] >> 16) - (votes[first] >> 16) > _SLACK_FRAMES:
            continue
        before, stop = stop, max(stop, first)
        while stop < len(votes) and (votes[stop] >> 16) - (votes[first] >> 16) <= _SLACK_FRAMES:
            stop += 1
        if stop == before:
            continue
        slots = leading = everything = 0
        for i in range(first, stop):
            slot, weight = votes[i] >> 8 & 0xFF, votes[i] & 0xFF
            slots += heaviest[slot] == 0
            leading += max(weight - heaviest[slot], 0)
            heaviest[slot] = max(weight, heaviest[slot])
            everything += weight
        for i in range(first, stop):
            heaviest[votes[i] >> 8 & 0xFF] = 0
        total = leading + min((everything - leading) // 8, leading // 2)
        frame = (votes[(first + stop) // 2] >> 16) - _LEAD_FRAMES
        overlaps = count > 0 and frame - frames[count - 1] <= _SLACK_FRAMES
        if slots > 1 and not (overlaps and total <= totals[count - 1]):
            count += not overlaps
            totals[count - 1], frames[count - 1] = total, frame
    return totals[:count], frames[:count]

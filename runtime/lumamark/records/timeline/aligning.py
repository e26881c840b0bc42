"""Which recorded frame each frame of a copy shows.

Within an unbroken stretch the two clocks differ by one offset. `searching` proposes offsets, and a Viterbi path
chooses among them, "foreign" being one more. A frame costs nothing at an offset that fits about as well as its best,
so a still scene never causes a jump, and the frames that cost nothing on either side of a jump are its doubt.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.placing import Placed
from lumamark.records.timeline.searching import Search, nearest
from lumamark.records.timeline.summaries import block_of

# A misfit is the mean square of the differences between two summaries, in grey levels.
_CAP = 12  # on each difference, so that a painted region weighs little
_FINE_LEVELS = (
    3.0  # a summary's error at which its cells count for a half, and its blocks' means for the rest
)
FOREIGN_MISFIT = 80.0
_AS_GOOD = (0.3, 0.1)  # above the best misfit: by this share of what the codec added, and by this much
# A starved codec holds a slowly changing scene, so that an earlier frame fits better than the right one. Allow this
# many times what it added beyond this, up to this.
_LAG = (2.0, 0.4, 3.0)
_CODEC_LEVELS = 1.5
ROUGHEST = 4.0  # times a perfect copy's usual misfit, where the timeline's error is even across each block
# A cost is seconds times the log of a ratio of misfits.
_JUMP = 0.05
_MAX_RATIO = 3.0
_UNKNOWN = 0.005  # each second that an offset spends where pieces are missing
_OTHER_CLOCK = 1.5 * _JUMP
_LASTING_OFFSETS = 16  # that are tried throughout the copy; the rest, only near where they were seen
_NEAR_S = 2.0
_BLOCK = 2048  # frames
_HELD_LEVELS, _HELD_S = 1.5, 0.35


@dataclass(frozen=True)
class Part:
    """The copy's frames from `first` to before `stop`."""

    first: int
    stop: int
    offset_s: float | None  # from the copy's clock to `Clock.starts_s`; None for foreign frames

    @property
    def frames(self) -> np.ndarray:
        return np.arange(self.first, self.stop)


@dataclass(frozen=True)
class Clock:
    """One way to lay the recorded frames along the copy's time."""

    placed: Placed
    starts_s: np.ndarray
    ends_s: np.ndarray
    held_s: np.ndarray  # for each of the copy's frames, how long it has repeated the one before

    @cached_property
    def period_s(self) -> float:
        return float(np.median(self.ends_s - self.starts_s))

    @cached_property
    def copy_period_s(self) -> float:
        fresh = self.placed.times_s[np.append(self.held_s == 0, True)]
        return max(float(np.median(np.diff(fresh))), 1e-3)

    @cached_property
    def weights(self) -> np.ndarray:
        """The seconds for which each of the copy's frames counts."""
        return np.diff(self.placed.times_s).clip(1e-3, 0.25)

    @cached_property
    def _shrinks(self) -> np.ndarray:
        """[recorded frames, 2]: what the squared differences of its cells, and of its blocks, are multiplied by."""
        cells, blocks = (1 / (1 + np.square(each / _FINE_LEVELS)) for each in self._noises)
        return np.stack([cells, (1 - cells) * blocks], 1).astype(np.float32)

    @property
    def _noises(self) -> tuple[np.ndarray, np.ndarray]:
        return self.placed.recorded.noise, self.placed.blocks.noise

    @cached_property
    def own_misfits(self) -> np.ndarray:
        """For each recorded frame, the misfit of a perfect copy."""
        return (np.square(self._noises).T * self._shrinks).sum(1)

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Times on this clock, and the same by the camera's."""
        recorded = self.placed.recorded
        ours, theirs = (np.stack([each.starts_s, each.ends_s], 1).ravel() for each in (self, recorded))
        return np.maximum.accumulate(ours), np.maximum.accumulate(theirs)

    def recorded_s(self, time_s: float) -> float:
        """Return the camera's time of a time on this clock."""
        return float(np.interp(time_s, *self._edges))

    @cached_property
    def gaps(self) -> list[tuple[float, float]]:
        ours, theirs = self._edges

        def converted(time_s: float) -> float:
            return (
                float(np.interp(time_s, theirs, ours))
                + time_s
                - float(np.clip(time_s, theirs[0], theirs[-1]))
            )

        gaps = self.placed.recorded.gaps
        return [tuple(each if np.isinf(each) else converted(each) for each in gap) for gap in gaps]  # type: ignore[misc]

    def is_unknown(self, frames: np.ndarray, offset_s: float | None) -> np.ndarray:
        """Say which frames would lie where pieces are missing."""
        unknown = np.zeros(len(frames), bool)
        if offset_s is None:
            return unknown
        times_s = self.placed.times_s[frames] + offset_s
        for start_s, end_s in self.gaps:  # with a frame to spare, which a change of rate may show early
            unknown |= (times_s > start_s - 1.5 * self.period_s) & (times_s < end_s + self.period_s)
        return unknown

    def _least(
        self, frames: np.ndarray, offset_s: float, play: int, shrinks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        placed, times_s = self.placed, self.placed.times_s[frames] + offset_s
        play_s = play * max(self.period_s, 0.03)
        lows = np.minimum(
            nearest(self.starts_s, times_s - self.held_s[frames] - play_s),
            np.searchsorted(self.ends_s, times_s),  # a frame is shown until the next
        )
        highs = nearest(self.starts_s, times_s + play_s)
        sums, bests = np.empty(len(frames), np.float32), np.empty(len(frames), np.int64)
        ours, theirs = (each.reshape(len(each), -1) for each in (placed.cells, placed.recorded.cells))
        counts = np.array([placed.shown.sum(), placed.blocks.ours.shape[1]], np.float32)
        least_misfits(
            (ours, placed.blocks.ours),
            (theirs, placed.blocks.theirs),
            shrinks,
            counts,
            (frames, lows, highs),
            sums,
            bests,
        )
        spare_s = play_s + self.copy_period_s
        outside = (times_s < self.starts_s[0] - spare_s) | (times_s > self.ends_s[-1] + spare_s)
        return np.where(outside, _CAP**2, sums / UNIT**2), bests

    def matches(self, frames: np.ndarray, offset_s: float) -> np.ndarray:
        """Return each frame's likest recorded frame near this offset, with no favour to those that are rough."""
        even = np.full_like(self._shrinks, 0.25)
        (near_misfits, near), (far_misfits, far) = (
            self._least(frames, offset_s, play, even) for play in (1, 3)
        )
        return np.where(far_misfits < near_misfits / 2, far, near)

    def misfits(self, frames: np.ndarray, offset_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's least misfit within a recorded frame of this offset, and that frame."""
        return self._least(frames, offset_s, 1, self._shrinks)

    def excess(self, frames: np.ndarray, misfits: np.ndarray, bests: np.ndarray) -> np.ndarray:
        """Return, for [offsets, frames], the log of how much worse each is than one as good as the frame's best."""
        owns, best = self.own_misfits[bests], misfits.min(0)
        own = np.minimum(np.take_along_axis(owns, misfits.argmin(0)[None], 0), best)
        lag = (_LAG[0] * (best - own - _LAG[1])).clip(0, _LAG[2])
        as_good = np.repeat(best + _AS_GOOD[0] * (best - 0.7 * own) + _AS_GOOD[1] + lag, len(misfits), 0)
        # A rough frame may fit worse than a fine one of the same still scene, though it is the right one.
        rougher = np.minimum(as_good + ROUGHEST * (owns - own), FOREIGN_MISFIT / 2)
        rows, columns = np.nonzero((misfits > as_good) & (rougher > as_good) & (misfits < 2 * rougher))
        excused = self.unexplained(frames[columns], bests[rows, columns]) < _AS_GOOD[1] + best[columns] / 20
        as_good[rows[excused], columns[excused]] = rougher[rows[excused], columns[excused]]
        return np.log(1 + ((misfits - as_good) / (best - own / 2 + _AS_GOOD[1])).clip(0, _MAX_RATIO))

    def unexplained(self, frames: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the misfit of each pair of frames, less all that the timeline says may be its own error."""
        placed, misfits = self.placed, np.empty(len(frames))
        rows, columns = map(block_of, placed.shown.shape)
        for at in range(0, len(frames), _BLOCK):
            ours, theirs = frames[at : at + _BLOCK], others[at : at + _BLOCK]
            differences = np.abs(placed.cells[ours] - placed.recorded.cells[theirs]) / np.float32(UNIT)
            beyond = differences - (placed.recorded.peaks[theirs] + _CODEC_LEVELS)[:, rows][:, :, columns]
            misfits[at : at + _BLOCK] = np.square(beyond.clip(0, _CAP)).sum((1, 2)) / placed.shown.sum()
        blocks = placed.blocks
        beyond = np.abs(blocks.ours[frames] - blocks.theirs[others]) / UNIT - 4 * blocks.noise[others, None]
        return misfits + np.square((beyond - _CODEC_LEVELS).clip(0, _CAP)).mean(1)

    def costs(self, frames: np.ndarray, offsets_s: list[float | None]) -> tuple[np.ndarray, np.ndarray]:
        """Return the costs and the misfits of [offsets, frames]."""
        misfits = np.full((len(offsets_s), len(frames)), FOREIGN_MISFIT)
        bests, unknown = np.zeros(misfits.shape, np.int64), np.zeros(misfits.shape, bool)
        for row, offset_s in enumerate(offsets_s):
            if offset_s is not None:
                misfits[row], bests[row] = self.misfits(frames, offset_s)
                unknown[row] = self.is_unknown(frames, offset_s)
        return np.where(unknown, _UNKNOWN, self.excess(frames, misfits, bests)) * self.weights[
            frames
        ], misfits


@dataclass(frozen=True)
class Path:
    clock: Clock
    parts: list[Part]
    cost: float  # with the misfits themselves, so that paths on two clocks can be compared


def align(placed: Placed) -> Path:
    """Try the camera's own clock. Unless that fits throughout, try another speed, and frames at an even pace."""
    recorded, search = placed.recorded, Search(placed)
    own = Clock(placed, recorded.starts_s, recorded.ends_s, _held_s(placed))
    paths = [_best_path(own, search)]
    lengths_s = recorded.ends_s - recorded.starts_s
    usual_s = max(float(lengths_s.mean()), 1e-4)
    skipped_s = np.append(0, recorded.starts_s[1:] - recorded.ends_s[:-1]).cumsum()
    even_s = recorded.starts_s[0] + usual_s * np.arange(len(lengths_s)) + skipped_s
    rulers = [(recorded.starts_s, recorded.ends_s)]
    if np.abs(even_s - recorded.starts_s).max() > usual_s or lengths_s.min() == 0:
        rulers.append((even_s, even_s + usual_s))
    elif len(paths[0].parts) == 1 and paths[0].parts[0].offset_s is not None:
        return paths[0]
    for starts_s, ends_s in rulers:
        speed = search.speed(starts_s)
        speeds = [] if speed is None else [speed]
        if starts_s is even_s:  # frame for frame, as raw frames that were piped to an encoder
            one_for_one = usual_s / float(np.diff(placed.times_s).mean())
            speeds = [one_for_one, *(each for each in speeds if abs(each / one_for_one - 1) > 0.01)]
        for speed in speeds:
            if starts_s is even_s or abs(speed - 1) > 0.01:
                path = _best_path(replace(own, starts_s=starts_s / speed, ends_s=ends_s / speed), search)
                paths.append(replace(path, cost=path.cost + _OTHER_CLOCK))
    return min(paths, key=lambda path: path.cost)


def _held_s(placed: Placed) -> np.ndarray:
    """Find the frames that a change of rate doubled: a short run of equal ones, between two steps."""
    cells, times_s = placed.cells.reshape(len(placed.cells), -1), placed.times_s
    blocks = (cells[max(at - 1, 0) : at + _BLOCK] for at in range(0, len(cells), _BLOCK))
    steps = np.concatenate(
        [[np.inf], *(np.abs(np.diff(each, axis=0)).max(1) / UNIT for each in blocks), [np.inf]]
    )
    fresh, held_s = np.flatnonzero(steps > _HELD_LEVELS), np.zeros(len(cells))
    for first, stop in itertools.pairwise(fresh):
        if stop - first > 1 and times_s[stop] - times_s[first] < _HELD_S and steps[stop] > 3 * _HELD_LEVELS:
            held_s[first:stop] = times_s[first:stop] - times_s[first]
    return held_s


def _best_path(clock: Clock, search: Search) -> Path:
    times_s, seen = clock.placed.times_s, search.offsets(clock.starts_s)
    lengths_s: dict[float, float] = {}
    for offset_s, start_s, end_s in seen:
        lengths_s[offset_s] = lengths_s.get(offset_s, 0.0) + end_s - start_s
    lasting = sorted(lengths_s, key=lengths_s.__getitem__)[-_LASTING_OFFSETS:]
    # As in the search: each state's total and its last jump, and for each frame the best state and its last jump.
    states: dict[float | None, tuple[float, int]] = {}
    bests: list[tuple[float | None, int]] = []
    lowest, floor = -_JUMP, 0.0
    block = max(round(4 * _NEAR_S / float(np.diff(times_s).mean())), 16)
    for first in range(0, len(times_s) - 1, block):
        frames = np.arange(first, min(first + block, len(times_s) - 1))
        early_s, late_s = times_s[first] - _NEAR_S, times_s[frames[-1]] + _NEAR_S
        near = [offset_s for offset_s, start_s, end_s in seen if end_s >= early_s and start_s <= late_s]
        alive = sorted(states, key=states.__getitem__)[:4]
        offsets_s = list(dict.fromkeys([*alive, *lasting[::-1], *near, None]))
        costs, misfits = clock.costs(frames, offsets_s)
        floor += float(np.log(misfits.min(0) + _AS_GOOD[1]) @ clock.weights[frames])
        totals, since = (
            np.array([states.get(each, (np.inf, 0))[part] for each in offsets_s]) for part in (0, 1)
        )
        unknowns = np.array([clock.is_unknown(frames, each) for each in offsets_s])
        for frame, cost, unknown in zip(frames, costs.T, unknowns.T, strict=True):
            # Nothing speaks for a jump to where pieces are missing, but a copy may start there.
            entry = lowest + _JUMP + np.where(unknown, np.inf if frame else _JUMP / 2, 0.0)
            jumps = totals > entry
            totals, since = np.where(jumps, entry, totals) + cost, np.where(jumps, frame, since)
            best = int(totals.argmin())
            lowest = float(totals[best])
            bests.append((offsets_s[best], int(since[best])))
        states = dict(zip(offsets_s, zip(totals, since, strict=True), strict=True))
    parts, stop = [], len(bests)
    while stop:
        offset, first = bests[stop - 1]
        parts.append(_centred(clock, Part(first, stop, offset)))
        stop = first
    return Path(clock, parts[::-1], lowest + floor)


def _centred(clock: Clock, part: Part) -> Part:
    """An offset may be a frame off and still cost nothing, so take the one that most frames fit best."""
    if part.offset_s is None:
        return part
    frames = part.frames[:: len(part.frames) // 200 + 1]
    errors_s = (
        clock.starts_s[clock.misfits(frames, part.offset_s)[1]] - clock.placed.times_s[frames] - part.offset_s
    )
    error_s = float(np.median(errors_s + clock.held_s[frames]))
    return replace(part, offset_s=part.offset_s + error_s) if abs(error_s) < 1.5 * clock.period_s else part


@fast_kernel
def least_misfits(
    ours: tuple[np.ndarray, np.ndarray],
    theirs: tuple[np.ndarray, np.ndarray],
    shrinks: np.ndarray,
    counts: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray],
    misfits: np.ndarray,
    bests: np.ndarray,
) -> None:
    """For each (frame, low, high), find which of `theirs[low : high + 1]` is likest `ours[frame]`.

    Both are (cells, blocks), of which `counts` are shown. A misfit is the sum of the two means of capped squares.
    """
    frames, lows, highs = pairs
    cap = np.float32((_CAP * UNIT) ** 2)
    for index in range(len(frames)):
        misfits[index] = np.inf
        for other in range(lows[index], highs[index] + 1):
            misfit = np.float32(0)
            for part in range(2):
                frame, recorded = ours[part][frames[index]], theirs[part][other]
                shrink, total = shrinks[other, part], np.float32(0)
                for place in range(len(frame)):
                    difference = np.float32(frame[place]) - np.float32(recorded[place])
                    total += min(shrink * difference * difference, cap)
                misfit += total / counts[part]
            if misfit < misfits[index]:
                misfits[index], bests[index] = misfit, other

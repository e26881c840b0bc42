"""From a path's parts to a copy's unbroken stretches, and the doubt that a still scene leaves about them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from lumamark.records.timeline.aligning import FOREIGN_MISFIT, ROUGHEST, Clock, Part, Path
from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.regions import runs_of
from lumamark.records.timeline.verdict import Interval

_SLIP_S = 0.2  # a change of frame rate moves frames by less than this, or by less than 1.5 frames
_SLIP_MEMORY_S = 3.0  # over which small slips add up, as they do in a frozen picture
_STRANGER = (4.0, 6.0)  # a misfit above this many times the usual one, plus this, is only a lookalike's
_POOR_MISFIT = 12.0
_OPPOSED = 0.17  # the share of cells; half are in an unrelated frame
_DOUBT_COST = 0.01
_DOUBT_S = 0.4  # a narrower doubt is within what is promised
_PROBE_S = 0.5
_STILL_S = 1.0
_DOUBT_OFFSETS, _DOUBT_FRAMES = 400, 32


@dataclass
class Unbroken:
    """Parts that follow each other with no more than slips. Foreign frames are one with no offset."""

    parts: list[Part]
    doubt_s: Interval | None = None  # of its start, in the copy
    span_s: Interval = field(default=(0.0, 0.0))  # on the path's clock

    @property
    def first(self) -> int:
        return self.parts[0].first

    @property
    def stop(self) -> int:
        return self.parts[-1].stop

    @property
    def is_foreign(self) -> bool:
        return self.parts[0].offset_s is None


def slip_s(clock: Clock) -> float:
    """Return the largest jump that is not reported."""
    return max(_SLIP_S, 1.5 * clock.period_s, 1.5 * min(clock.copy_period_s, 1.0))


def stretches_of(path: Path) -> list[Unbroken]:
    clock, times_s = path.clock, path.clock.placed.times_s
    parts = _without_lookalikes(clock, list(_trimmed(clock, path.parts)))
    stretches, drift_s = [Unbroken([parts[0]])], 0.0
    for before, part in itertools.pairwise(parts):
        if before.offset_s is not None and part.offset_s is not None:
            fading = math.exp((times_s[before.first] - times_s[before.stop]) / _SLIP_MEMORY_S)
            drift_s = fading * drift_s + part.offset_s - before.offset_s
            goes_on = abs(drift_s) <= slip_s(clock) and not _skips(clock, before, part.first)
        else:
            goes_on = before.offset_s is part.offset_s
        if goes_on:
            stretches[-1].parts.append(part)
        else:
            stretches.append(Unbroken([part]))
            drift_s = 0.0
    for earlier, later in itertools.pairwise(stretches):
        if not (earlier.is_foreign or later.is_foreign):
            _settle_break(clock, earlier, later)
    stretches = [piece for each in stretches for piece in _split_at_skips(clock, each)]
    for each, following in itertools.zip_longest(stretches, stretches[1:]):
        first, last = each.parts[0].offset_s, each.parts[-1].offset_s
        if first is not None and last is not None:
            end_s = times_s[each.stop]
            if following and _skips(clock, each.parts[-1], each.stop):
                end_s = times_s[each.stop - 1] + clock.copy_period_s
            each.span_s = (times_s[each.first] + first, end_s + last)
    return stretches


def _trimmed(clock: Clock, parts: list[Part]) -> Iterator[Part]:
    """Frames that fit poorly are foreign if they lie at a jump, though elsewhere they would count as painted over."""
    for index, part in enumerate(parts):
        if part.offset_s is None:
            yield part
            continue
        misfits, bests = clock.misfits(part.frames, part.offset_s)
        poor = (
            misfits - 2 * clock.own_misfits[bests] > _STRANGER[0] * np.quantile(misfits, 0.2) + _POOR_MISFIT
        )
        poor |= _are_unlike(clock, part.frames, misfits, bests)
        poor &= ~clock.is_unknown(part.frames, part.offset_s)
        earlier, later = (
            any(
                each.offset_s is None or abs(each.offset_s - part.offset_s) > slip_s(clock)
                for each in neighbours
            )
            for neighbours in (parts[max(index - 1, 0) : index], parts[index + 1 : index + 2])
        )
        first, stop = part.first + earlier * int(poor.argmin()), part.stop - later * int(poor[::-1].argmin())
        pieces = Part(part.first, first, None), Part(first, stop, part.offset_s), Part(stop, part.stop, None)
        yield from (each for each in pieces if each.stop > each.first)


def _without_lookalikes(clock: Clock, parts: list[Part]) -> list[Part]:
    """A part that fits poorly is foreign, unless it carries on from a good one: then it is that, painted over."""
    misfits = [_misfits(clock, part) for part in parts]
    known = np.concatenate(misfits)
    usual = min(float(np.quantile(known, 0.05)), 10.0) if len(known) else 0.0
    is_good = [not len(each) or np.median(each) < _STRANGER[0] * usual + _STRANGER[1] for each in misfits]
    good = np.array(
        [
            part.offset_s
            for part, fits in zip(parts, is_good, strict=True)
            if fits and part.offset_s is not None
        ]
    )
    return [
        part
        if fits or part.offset_s is None or (np.abs(good - part.offset_s) <= slip_s(clock)).any()
        else replace(part, offset_s=None)
        for part, fits in zip(parts, is_good, strict=True)
    ]


def _misfits(clock: Clock, part: Part) -> np.ndarray:
    """Return those of the frames that have a summary, less what the timeline's own error adds."""
    if part.offset_s is None:
        return np.full(part.stop - part.first, FOREIGN_MISFIT)
    frames = part.frames[~clock.is_unknown(part.frames, part.offset_s)]
    misfits, bests = clock.misfits(frames, part.offset_s)
    plain = np.maximum(misfits - ROUGHEST * clock.own_misfits[bests], 0)
    return np.where(_are_unlike(clock, frames, misfits, bests), FOREIGN_MISFIT, plain)


def _are_unlike(clock: Clock, frames: np.ndarray, misfits: np.ndarray, bests: np.ndarray) -> np.ndarray:
    """Any two dark frames differ little, so ask whether their lighter and darker halves lie in the same places."""
    placed, unlike, doubtful = (
        clock.placed,
        np.zeros(len(frames), bool),
        np.flatnonzero(misfits > _STRANGER[1]),
    )
    for some in np.array_split(doubtful, len(doubtful) // 1024 + 1) if len(doubtful) else ():
        ours, theirs = (
            each[:, placed.shown] for each in (placed.cells[frames[some]], placed.recorded.cells[bests[some]])
        )
        ours, theirs = (
            each - np.median(each, axis=1, keepdims=True).astype(np.int16) for each in (ours, theirs)
        )
        clear = np.abs(ours) > UNIT * (2 + 1.5 * placed.recorded.noise[bests[some], None])
        opposed = (clear & ((ours > 0) != (theirs > 0))).sum(1)
        unlike[some] = opposed > _OPPOSED * np.maximum(clear.sum(1), 0.3 * ours.shape[1])
    return unlike


def _skips(clock: Clock, part: Part, frame: int) -> bool:
    """Say whether the copy's times leap to this frame, over recorded frames that show something else."""
    start_s, end_s = clock.placed.times_s[frame - 1 : frame + 1]
    if part.offset_s is None or end_s - start_s <= clock.copy_period_s + slip_s(clock):
        return False
    held = np.array([frame - 1])
    offsets_s = part.offset_s + np.linspace(0, end_s - start_s - clock.copy_period_s, 9)
    misfits = [clock.misfits(held, each)[0][0] for each in offsets_s if not clock.is_unknown(held, each)[0]]
    return bool(misfits) and max(misfits) > 2 * misfits[0] + 0.5


def _split_at_skips(clock: Clock, stretch: Unbroken) -> list[Unbroken]:
    pieces = [Unbroken([], stretch.doubt_s)]
    for part in stretch.parts:
        long = np.diff(clock.placed.times_s[part.first : part.stop]) > clock.copy_period_s + slip_s(clock)
        for frame in (part.first + 1 + np.flatnonzero(long)).tolist():
            if _skips(clock, part, frame):
                pieces[-1].parts.append(replace(part, stop=frame))
                pieces.append(Unbroken([]))
                part = replace(part, first=frame)
        pieces[-1].parts.append(part)
    return pieces


def _settle_break(clock: Clock, earlier: Unbroken, later: Unbroken) -> None:
    """Put a jump at its likeliest frame, among those where it costs about the same."""
    before, after = earlier.parts[-1], later.parts[0]
    frames, times_s = np.arange(before.first, after.stop), clock.placed.times_s
    costs, misfits = clock.costs(frames, [before.offset_s, after.offset_s])
    totals, fine = (np.cumsum(each[0] - each[1])[:-1] for each in (costs, np.log(misfits + 0.05)))
    possible = np.flatnonzero(totals <= totals.min() + _DOUBT_COST)
    frame = int(frames[possible[fine[possible].argmin()]]) + 1
    earlier.parts[-1], later.parts[0] = replace(before, stop=frame), replace(after, first=frame)
    early_s, late_s = times_s[frames[possible[[0, -1]]] + 1]
    if max(late_s - times_s[frame], times_s[frame] - early_s) > _DOUBT_S / 2:
        later.doubt_s = (float(early_s), float(late_s))


def still_frames(clock: Clock, stretches: list[Unbroken]) -> np.ndarray:
    """Say which frames fit as well half a second earlier or later, in runs of at least a second."""
    times_s = clock.placed.times_s
    still = np.zeros(len(times_s) - 1, bool)
    for part in (part for each in stretches for part in each.parts):
        if part.offset_s is not None:
            probe_s = _PROBE_S + clock.period_s
            costs = clock.costs(part.frames, [part.offset_s + each for each in (0, -probe_s, probe_s)])[0]
            still[part.first : part.stop] = costs[1:].min(0) < 0.05 * clock.weights[part.frames]
            still[part.first : part.stop] &= ~clock.is_unknown(part.frames, part.offset_s)
    for first, stop in runs_of(still):
        still[first:stop] = times_s[stop] - times_s[first] >= min(_STILL_S, times_s[-1] - times_s[0])
    return still


def other_starts_s(clock: Clock, stretch: Unbroken) -> Interval | None:
    """Return the earliest and latest start, on the clock, at which a stretch fits as well, if they lie apart."""
    part, times_s = max(stretch.parts, key=lambda each: each.stop - each.first), clock.placed.times_s
    frames = np.unique(np.linspace(part.first, part.stop - 1, _DOUBT_FRAMES).astype(int))
    room_s = clock.starts_s[0] - times_s[part.first], clock.ends_s[-1] - times_s[part.stop]
    count = int(np.clip((room_s[1] - room_s[0]) / 0.1, 2, _DOUBT_OFFSETS))
    offsets_s = np.append(part.offset_s or 0.0, np.linspace(*room_s, count))
    costs = clock.costs(frames, list(offsets_s))[0].sum(1) / clock.weights[frames].sum()
    fitting = offsets_s[costs <= costs[0] + 0.02] - offsets_s[0] + stretch.span_s[0]
    return (float(fitting.min()), float(fitting.max())) if np.ptp(fitting) > 2 * _DOUBT_S else None

"""Which stretch of a recording is this copy, and what was done to it? `judge` is the one entry point.

An accusation needs evidence, and so does `copy`. Whatever lacks it is `unsure`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.marking.result import Result
from lumamark.pixels.plane import apply
from lumamark.records.timeline.aligning import Clock, align
from lumamark.records.timeline.chain import Recorded
from lumamark.records.timeline.details import Details
from lumamark.records.timeline.footage import Footage
from lumamark.records.timeline.placing import place
from lumamark.records.timeline.regions import edited_regions, runs_of
from lumamark.records.timeline.stretches import Unbroken, other_starts_s, slip_s, still_frames, stretches_of
from lumamark.records.timeline.verdict import Change, Course, Interval, Judgement, Stretch

MAX_CHANGES = 500

_ROUGH_MISFIT = 25.0  # beyond the timeline's own error, in its best frames: such a copy is too poor to judge
_BREAK_S = 0.08  # on each side of a break, where a frame may have been given to the wrong stretch
_UNCHECKED_S = 0.25  # less is the margin of a gap


@one_blas_thread
def judge(footage: Footage, recorded: Recorded, result: Result, start_ms: int | None) -> Judgement:
    """Lay a copy along a timeline. `start_ms` is the Unix time of a live recording's first frame."""
    placed = place(footage, recorded, result)
    path = align(placed)
    clock, times_s, stretches = path.clock, placed.times_s, stretches_of(path)
    matches, misfits, unchecked = _matches(clock, stretches)
    matched, is_complete = matches >= 0, not recorded.gaps
    bare = Course(
        _s(times_s[-1]),
        (_s(recorded.starts_s[0]), _s(recorded.ends_s[-1])),
        gaps=tuple((_s(start), _s(end)) for start, end in recorded.gaps if math.isfinite(end - start)),
        closed=not recorded.gaps or math.isfinite(recorded.gaps[-1][1]),
        is_all=footage.is_all,
    )
    if not matched.any():
        return Judgement("moved" if is_complete and placed.is_certain else "unsure", 0.0, timeline=bare)
    share = round(float(np.diff(times_s) @ matched / (times_s[-1] - times_s[0])), 3)
    rough = np.quantile(misfits[matched] - 2 * clock.own_misfits[matches[matched]], 0.2) > _ROUGH_MISFIT
    if rough or (not placed.is_certain and (matched | unchecked).mean() < 0.5):  # as when a screen is filmed
        return Judgement("unsure", share, timeline=bare)

    known, still = [each for each in stretches if not each.is_foreign], still_frames(clock, stretches)
    course = replace(
        _course(bare, clock, known, start_ms),
        still=_intervals(times_s, still, 0.0),
        unchecked=_intervals(times_s, unchecked, _UNCHECKED_S),
    )
    if len(known) == 1 and (doubt_s := other_starts_s(clock, known[0])):
        course = replace(
            course, start_doubt_s=(_s(clock.recorded_s(doubt_s[0])), _s(clock.recorded_s(doubt_s[1])))
        )
    changes = sorted(
        [*_changes_of_order(clock, stretches), *_edits(clock, stretches, matches, footage)],
        key=lambda each: each.start_s,
    )
    if changes and not is_complete and not _is_pinned(clock, misfits, matches, still):
        return Judgement("unsure", share, timeline=bare)  # it may be of the time that has no pieces
    status = "edited" if changes else "unsure" if course.unchecked or not footage.is_all else "copy"
    return Judgement(status, share, tuple(changes[:MAX_CHANGES]), course)


def warm() -> None:
    """Judge a made-up copy, which loads the kernels."""
    samples, times_s = np.random.default_rng(0).integers(0, 255, (3, 12, 12), np.uint8), np.arange(4.0)
    cells, peaks = samples[:, ::2, ::2].astype(np.int16), np.ones((3, 1, 1), np.float32)
    recorded = Recorded(
        (256, 256),
        times_s[:-1],
        times_s[1:],
        cells,
        peaks,
        np.ones((3, 2)),
        Details(np.arange(3), cells),
        [],
        [(0.0, "")],
    )
    judge(
        Footage((256, 256), times_s, samples, samples[:, ::2, ::2]),
        recorded,
        Result(homography=np.eye(3)),
        None,
    )


def _matches(clock: Clock, stretches: list[Unbroken]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each frame's recorded frame or -1, its misfit, and whether it lies where pieces are missing."""
    count = len(clock.placed.cells)
    matches, misfits, unchecked = np.full(count, -1), np.zeros(count), np.zeros(count, bool)
    for part in (part for each in stretches for part in each.parts):
        if part.offset_s is not None:
            misfits[part.frames] = clock.misfits(part.frames, part.offset_s)[0]
            matches[part.frames] = clock.matches(part.frames, part.offset_s)
            unchecked[part.frames] = clock.is_unknown(part.frames, part.offset_s)
    return np.where(unchecked, -1, matches), misfits, unchecked


def _is_pinned(clock: Clock, misfits: np.ndarray, matches: np.ndarray, still: np.ndarray) -> bool:
    """Say whether a quarter of a second of movement fits closely, which a fixed camera's other hours do not."""
    frames = np.flatnonzero((matches >= 0) & ~still)
    close = clock.unexplained(frames, matches[frames]) < 0.1 + misfits[frames] / 20
    return float(clock.weights[frames] @ close) >= 0.25


def _course(bare: Course, clock: Clock, known: list[Unbroken], start_ms: int | None) -> Course:
    placed, times_s = clock.placed, clock.placed.times_s
    stretches = [
        Stretch(_s(times_s[each.first]), _s(times_s[each.stop]), *_recorded(clock, each.span_s))
        for each in known
    ]
    start_s, end_s = (
        min(each.recorded_start_s for each in stretches),
        max(each.recorded_end_s for each in stretches),
    )
    recorded_s = sum(each.recorded_end_s - each.recorded_start_s for each in stretches)
    played_s = sum(each.end_s - each.start_s for each in stretches)
    is_as_recorded = clock.starts_s is placed.recorded.starts_s and all(
        len(each.parts) == 1 for each in known
    )
    is_as_recorded |= abs(recorded_s - played_s) < max(slip_s(clock), 0.01 * played_s)
    ids = placed.recorded.ids
    ends_s = [*(each[0] for each in ids[1:]), math.inf]
    return replace(
        bare,
        recorded_start_s=start_s,
        recorded_end_s=end_s,
        start_time=_utc(start_ms, start_s),
        end_time=_utc(start_ms, end_s),
        speed=1.0 if is_as_recorded else round(recorded_s / played_s, 3),
        shown=1.0 if placed.is_whole else _shown_share(placed.shown),
        stretches=tuple(stretches[:MAX_CHANGES]),
        ids=tuple(
            name
            for (from_s, name), to_s in zip(ids, ends_s, strict=True)
            if any(
                min(each.recorded_end_s, to_s) - max(each.recorded_start_s, from_s) > 0.1
                for each in stretches
            )
        ),
    )


def _shown_share(shown: np.ndarray) -> float:
    """The grid's rim is never compared in a resampled copy."""
    return round(float(shown[1:-1, 1:-1].mean()), 2)


def _changes_of_order(clock: Clock, stretches: list[Unbroken]) -> Iterator[Change]:
    """The longest run of stretches that goes forwards is taken as the copy's own order."""
    times_s, least_s = clock.placed.times_s, slip_s(clock)
    known = [each for each in stretches if not each.is_foreign]
    forwards, covered = _forwards(known, least_s), list[Interval]()

    def change(kind: str, stretch: Unbroken, span_s: Interval) -> Change:
        start_s, end_s = (
            min(times_s[stretch.first] + each - stretch.span_s[0], times_s[stretch.stop]) for each in span_s
        )
        return Change(kind, _s(start_s), _s(end_s), *_recorded(clock, span_s), _rounded(stretch.doubt_s))

    in_order = {id(each) for each in forwards}
    for stretch in sorted(known, key=lambda each: id(each) not in in_order):
        fresh = _without(stretch.span_s, covered)
        again = _without(stretch.span_s, fresh)
        found = [change("repeated", stretch, each) for each in again if each[1] - each[0] > least_s / 2]
        if id(stretch) not in in_order:
            found += [change("reordered", stretch, each) for each in fresh if each[1] - each[0] > least_s]
            found = found or [change("reordered" if fresh else "repeated", stretch, stretch.span_s)]
        yield from found
        covered = sorted([*covered, *fresh])
    whole_s = min(each.span_s[0] for each in known), max(each.span_s[1] for each in known)
    for hole_s in _without(whole_s, covered):
        if hole_s[1] - hole_s[0] > least_s / 2:
            earlier = min(known, key=lambda each: abs(each.span_s[1] - hole_s[0]))
            following = next((each for each in stretches if each.first == earlier.stop), None)
            doubt_s = _rounded(following.doubt_s if following else None)
            start_s = _s(min(times_s[earlier.stop], times_s[earlier.stop - 1] + clock.copy_period_s))
            end_s = _s(times_s[following.stop if following and following.is_foreign else earlier.stop])
            yield Change("missing", start_s, end_s, *_recorded(clock, hole_s), doubt_s)
    yield from (
        Change("foreign", _s(times_s[each.first]), _s(times_s[each.stop]))
        for each in stretches
        if each.is_foreign
    )


def _forwards(known: list[Unbroken], least_s: float) -> list[Unbroken]:
    """Return the rising run of stretches that covers most of the recording."""
    starts_s, ends_s = np.array([each.span_s for each in known]).T
    totals, before = ends_s - starts_s, np.full(len(known), -1)
    for index in range(1, len(known)):
        gains = totals[:index] + ends_s[index] - np.maximum(starts_s[index], ends_s[:index])
        gains[(starts_s[:index] > starts_s[index] + least_s) | (ends_s[:index] >= ends_s[index])] = 0
        if gains.max() > totals[index] - least_s / 2 and gains.max() > 0:
            totals[index], before[index] = gains.max(), gains.argmax()
    run, index = [], int(totals.argmax())
    while index >= 0:
        run.append(known[index])
        index = before[index]
    return run[::-1]


def _without(span_s: Interval, ascending: list[Interval]) -> list[Interval]:
    rest, start_s = [], span_s[0]
    for low_s, high_s in ascending:
        if high_s > start_s and low_s < span_s[1]:
            rest += [(start_s, low_s)] * bool(low_s > start_s)
            start_s = high_s
    return rest + [(start_s, span_s[1])] * bool(start_s < span_s[1])


def _edits(
    clock: Clock, stretches: list[Unbroken], matches: np.ndarray, footage: Footage
) -> Iterator[Change]:
    placed, recorded, matches = clock.placed, clock.placed.recorded, matches.copy()
    spare = math.ceil(_BREAK_S / clock.copy_period_s)
    for each in stretches[1:]:
        matches[max(each.first - spare, 0) : each.first + spare] = -1
    for first, stop, (left, top, right, bottom) in edited_regions(placed, matches):
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5
        corners = (apply(placed.to_copy, corners) + 0.5).clip(0, footage.shape[::-1])
        yield Change(
            "edited",
            _s(placed.times_s[first]),
            _s(placed.times_s[stop]),
            _s(recorded.starts_s[matches[first]]),
            _s(recorded.ends_s[matches[stop - 1]]),
            outline=tuple((round(float(x), 1), round(float(y), 1)) for x, y in corners),
        )


def _intervals(times_s: np.ndarray, flags: np.ndarray, least_s: float) -> tuple[Interval, ...]:
    spans_s = [(_s(times_s[first]), _s(times_s[stop])) for first, stop in runs_of(flags)]
    return tuple(each for each in spans_s if each[1] - each[0] > least_s)[:MAX_CHANGES]


def _recorded(clock: Clock, span_s: Interval) -> Interval:
    return _s(clock.recorded_s(span_s[0])), _s(clock.recorded_s(span_s[1]))


def _rounded(span_s: Interval | None) -> Interval | None:
    return span_s and (_s(span_s[0]), _s(span_s[1]))


def _s(seconds: float) -> float:
    return round(float(seconds), 3) + 0.0


def _utc(start_ms: int | None, time_s: float) -> str | None:
    if start_ms is None:
        return None
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=start_ms + round(1000 * time_s))
    return f"{moment.isoformat(timespec='milliseconds')}Z"

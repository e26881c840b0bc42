"""Changing a clip in known ways, and scoring what `verify` says of it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lumamark.pipeline.timelines import footage_of
from lumamark.records import Listing
from lumamark.records.timeline.verdict import Change
from lumamark_calibration.bench.timeline.copies import FOREIGN, Clip

SPLICES = {"cut": "missing", "swap": "reordered", "repeat": "repeated", "insertion": "foreign"}
PAINTS = ("solid", "cloned", "filled", "blurred")
SPLICE_S, PAINT_S, PAINT_SHARE, WITHIN_S = 0.5, 1.0, 0.02, 0.25

_AROUND_S = 1.5  # of the clip on each side, in a splice that is encoded
_MOVING_LEVELS, _MOVING_SHARE = 8, 0.005  # of a summary's samples, between frames half a second apart
_PAINTS_AT_ONCE, _PAINTED_S = 3, 14


@dataclass
class Score:
    passed: Counter[str] = field(default_factory=Counter)
    tried: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def add(self, name: str, passed: bool, story: object) -> None:
        self.passed[name] += bool(passed)
        self.tried[name] += 1
        self.failures += [f"{name}: {story}"] * (not passed)


def honest(clip: Clip, score: Score, rng: np.random.Generator, excerpts: int) -> None:
    """An honest copy passes as a `copy` whose start and end are right, or are said to be in doubt."""
    count, rate = len(clip.footage.samples), float(clip.rate)

    def add(listing: Listing, first: int, stop: int) -> None:
        passed = False
        if listing and (course := listing.timeline):
            errors_s = (
                np.array([course.recorded_start_s, course.recorded_end_s]) - np.array([first, stop]) / rate
            )
            passed = np.abs(errors_s).max() <= WITHIN_S or _holds(course.start_doubt_s, first / rate)
        score.add("honest", passed, (first, stop, listing.status, listing.edits, listing.timeline))

    add(_verdict(clip, score, clip.encoded("whole", None)), 0, count)
    for new_rate in (10, 30):
        first = int(rng.integers(max(int(count - 4 * rate), 1)))
        stop = min(first + round(4 * rate), count)
        order = np.arange(first, stop, rate / new_rate).astype(int).tolist()
        add(
            _verdict(clip, score, clip.encoded(f"from-{first}-at-{new_rate}", order, Fraction(new_rate))),
            first,
            stop,
        )
    for _ in range(excerpts):
        first = int(rng.integers(int(count - rate)))
        stop = int(rng.integers(int(first + rate), min(int(first + 10 * rate), count) + 1))
        add(clip.spliced_verdict(range(first, stop), clip), first, stop)


def splices(clip: Clip, other: Clip, score: Score, rng: np.random.Generator, counts: tuple[int, int]) -> None:
    """Make so many splices of each kind: before encoding, and in the honest copy's summaries."""
    count, rate = len(clip.footage.samples), float(clip.rate)
    length, around, moving = math.ceil(SPLICE_S * rate - 0.1), round(_AROUND_S * rate), _moving(clip)
    for splice, kind in SPLICES.items():
        for trial in range(sum(counts)):
            at, is_encoded = (
                int(rng.integers(round(rate), count - round(rate) - 2 * length)),
                trial < counts[0],
            )
            first, stop = (
                (max(at - around, 0), min(at + 2 * length + around, count)) if is_encoded else (0, count)
            )
            one, two = list(range(at, at + length)), list(range(at + length, at + 2 * length))
            middle = {
                "cut": two,
                "swap": two + one,
                "repeat": one + one + two,
                "insertion": [FOREIGN] * length + one + two,
            }
            order = [*range(first, at), *middle[splice], *range(at + 2 * length, stop)]
            if is_encoded:
                listing = _verdict(clip, score, clip.encoded(f"{splice}-{at}", order, other=other))
            else:
                listing = clip.spliced_verdict(order, other)
            time_s, length_s = (at - first) / rate, length / rate
            starts_s = [time_s, time_s + length_s] if splice in ("swap", "repeat") else [time_s]
            changes = _changes(listing)
            placed = (
                len(changes) == 1
                and changes[0].kind == kind
                and any(_is_at(changes[0], each, each + length_s * (splice != "cut")) for each in starts_s)
            )
            if (
                splice == "insertion"
                or moving[at - length // 2 : at + length * (1 + (splice == "swap"))].all()
            ):
                score.add(splice, placed, (at / rate, is_encoded, changes))
            else:
                course = listing.timeline
                doubts = [*(each.doubt_s for each in changes), *(course.still if course else ())]
                said = any(_holds(doubt_s, each) for doubt_s in doubts for each in starts_s)
                score.add("still", placed or said, (splice, at / rate, is_encoded, listing))


def paints(clip: Clip, score: Score, rng: np.random.Generator, rounds: int) -> None:
    """Paint squares that stay put, a few at a time. Of those that are found, "timed" have both their ends right."""
    count, rate = len(clip.footage.samples), float(clip.rate)
    for _ in range(rounds):
        first = int(rng.integers(max(int(count - _PAINTED_S * rate), 1)))
        order = range(first, min(first + round(_PAINTED_S * rate), count))
        squares = list(_squares(clip, len(order), rng))
        name = f"painted-{first}-{rng.integers(10**6)}"
        changes = _changes(_verdict(clip, score, clip.encoded(name, order, paint=partial(_paint, squares))))
        size = np.array(clip.footage.shape[::-1])
        for each in squares:
            hits = [change for change in changes if each.meets(change, size, rate)]
            score.add(each.kind, bool(hits), (name, each))
            if hits:
                whole = Change("edited", min(hit.start_s for hit in hits), max(hit.end_s for hit in hits))
                score.add("timed", _is_at(whole, each.first / rate, each.stop / rate), (name, each, hits))
        strays = [change for change in changes if not any(each.meets(change, size, rate) for each in squares)]
        score.add("only paint", not strays, (name, strays))


@dataclass(frozen=True)
class _Square:
    kind: str
    first: int
    stop: int
    corner: np.ndarray  # (x, y), as shares of the frame's sides
    side: np.ndarray
    level: int

    def meets(self, change: Change, size: np.ndarray, rate: float) -> bool:
        """Say whether a finding overlaps this square in time, with its middle at most half a side outside it."""
        if not change.outline or change.end_s <= self.first / rate or change.start_s >= self.stop / rate:
            return False
        return bool(
            (np.abs(np.mean(change.outline, 0) / size - self.corner - self.side / 2) < self.side).all()
        )


def _squares(clip: Clip, count: int, rng: np.random.Generator) -> Iterator[_Square]:
    (height, width), length = clip.footage.shape, math.ceil(PAINT_S * clip.rate)
    side = math.sqrt(PAINT_SHARE * width * height) / np.array([width, height])
    for first in range(length // 3, count - length, round(1.8 * length)):
        for lane in range(_PAINTS_AT_ONCE):
            left = (lane + rng.uniform(0, 0.8 - _PAINTS_AT_ONCE * side[0])) / _PAINTS_AT_ONCE
            corner = np.array([left, rng.uniform(0, 1 - side[1])])
            yield _Square(
                PAINTS[rng.integers(len(PAINTS))],
                first,
                first + length,
                corner,
                side,
                int(rng.integers(16, 236)),
            )


def _paint(squares: list[_Square], number: int, luma: np.ndarray) -> None:
    size = np.array(luma.shape[::-1])
    for each in (each for each in squares if each.first <= number < each.stop):
        (x, y), (width, height) = (each.corner * size).astype(int), np.rint(each.side * size).astype(int)
        region = luma[y : y + height, x : x + width]
        if each.kind == "cloned":
            region[:] = np.roll(luma, (len(luma) // 2, width), (0, 1))[y : y + height, x : x + width]
        elif each.kind == "blurred":
            region[:] = cv2.GaussianBlur(region, (0, 0), width / 8)
        else:
            region[:] = each.level if each.kind == "solid" else region.mean()


def _verdict(clip: Clip, score: Score, path: Path) -> Listing:
    """A copy whose mark does not read is counted, and then laid along the timeline all the same."""
    listing = clip.verdict(path)
    score.add("mark read", listing is not None, path.name)
    if listing is None:
        return clip.manifest.check(clip.marker.keys, clip.honest.result, footage_of(path, 1))
    return listing


def _moving(clip: Clip) -> np.ndarray:
    samples, apart = clip.footage.samples.astype(np.int16), round(SPLICE_S * clip.rate)
    return (np.abs(samples[apart:] - samples[:-apart]) >= _MOVING_LEVELS).mean((1, 2)) >= _MOVING_SHARE


def _changes(listing: Listing) -> list[Change]:
    return [each for each in listing.edits or () if isinstance(each, Change)]


def _is_at(change: Change, start_s: float, end_s: float) -> bool:
    return max(abs(change.start_s - start_s), abs(change.end_s - end_s)) <= WITHIN_S


def _holds(span_s: tuple[float, float] | None, time_s: float) -> bool:
    return span_s is not None and span_s[0] - WITHIN_S <= time_s <= span_s[1] + WITHIN_S

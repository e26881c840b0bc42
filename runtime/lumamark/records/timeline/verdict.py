"""What laying a copy along a timeline says. Times are in seconds: the copy's own, unless they are `recorded_`."""

from __future__ import annotations

from dataclasses import dataclass

Interval = tuple[float, float]
Outline = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Change:
    """Something that was done to the recording."""

    kind: str  # "missing", "reordered", "repeated", "foreign" or "edited"
    start_s: float
    end_s: float  # what is missing has no length in the copy, unless other footage took its place
    recorded_start_s: float | None = None  # None for foreign footage
    recorded_end_s: float | None = None
    doubt_s: Interval | None = None  # between which times it may begin, if a still scene hides that
    outline: Outline | None = None  # of an edited region: (x, y) in the copy's pixels


@dataclass(frozen=True)
class Stretch:
    """An unbroken part of the recording, within the copy."""

    start_s: float
    end_s: float
    recorded_start_s: float
    recorded_end_s: float


@dataclass(frozen=True)
class Course:
    """How a copy runs along its recording. Recorded times count from the first frame that got the mark's ID."""

    duration_s: float  # of the copy
    recorded_s: (
        Interval  # all that was compared with. Before 0 lies the recording that rolled over into this one
    )
    recorded_start_s: float | None = None  # of the earliest recorded frame that the copy shows
    recorded_end_s: float | None = None
    start_time: str | None = None  # the same two by a live camera's clock, in UTC
    end_time: str | None = None
    start_doubt_s: Interval | None = None  # where else `recorded_start_s` may lie, if the whole copy is still
    speed: float = 1.0  # recorded seconds in each of the copy's
    shown: float = 1.0  # the share of the frame that a cropped copy keeps
    stretches: tuple[Stretch, ...] = ()
    still: tuple[Interval, ...] = ()  # where so little moves that a cut might not show
    unchecked: tuple[Interval, ...] = ()  # where there is no timeline to compare with
    gaps: tuple[Interval, ...] = ()  # recorded times whose pieces are missing
    closed: bool = True  # False if the timeline stops with no last piece, as after a power cut
    is_all: bool = True  # False if the file has damage, or more frames than are compared
    ids: tuple[str, ...] = ()  # of the recordings that the copy shows, in their order


@dataclass(frozen=True)
class Judgement:
    """Each member goes into the `Listing` member of its name."""

    status: str  # "copy", "edited", "moved" or "unsure"
    similarity: float | None = None  # the share of the copy's length that is the recording's
    edits: tuple[Change, ...] | None = None  # in the copy's order. None: they were not looked for
    timeline: Course | None = None

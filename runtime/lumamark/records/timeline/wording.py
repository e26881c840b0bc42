"""A video's findings in words, for the command line and the report alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lumamark.records.timeline.verdict import Change, Course, Interval

_NAMED_SPANS = 6


def describe_change(change: Change) -> str:
    """Say what was done, but not when in the copy."""
    recorded = change.recorded_start_s or 0.0, change.recorded_end_s or 0.0
    if change.outline:
        (left, *_, right), (top, *_, bottom) = (sorted(each) for each in zip(*change.outline, strict=True))
        return f"the picture differs within x={left:.0f} to {right:.0f}, y={top:.0f} to {bottom:.0f}"
    words = {
        "missing": f"{recorded[1] - recorded[0]:.1f} s are left out, {_span(recorded)} of the recording",
        "reordered": f"{_span(recorded)} of the recording is out of its place",
        "repeated": f"{_span(recorded)} of the recording is shown again",
        "foreign": "this footage is not from the recording",
    }[change.kind]
    if change.doubt_s:
        return f"{words}; the scene is still, so the break may lie anywhere from {_span(change.doubt_s)} of the copy"
    return words


def describe_time(change: Change) -> str:
    return _span((change.start_s, change.end_s)) if change.end_s > change.start_s else _time(change.start_s)


def describe_course(course: Course) -> Iterator[str]:
    """Say which stretch of the recording a copy is, and then all that limits that finding."""
    if course.recorded_start_s is not None and course.recorded_end_s is not None:
        clock = f", which is {course.start_time} to {course.end_time} by the camera's clock"
        span = _span((course.recorded_start_s, course.recorded_end_s))
        yield f"it runs from {span} of the recording{clock if course.start_time else ''}"
    if course.start_doubt_s:
        yield f"other moments look the same, so it may start anywhere from {_span(course.start_doubt_s)}"
    if len(course.ids) > 1:
        yield f"the camera rolled over within it, through the IDs {', '.join(course.ids)}"
    if course.speed != 1:
        yield f"it plays at {course.speed:.3g} times the speed of the recording's clock"
    if course.shown < 0.97:
        yield f"it shows about {course.shown:.0%} of each frame"
    if course.still:
        yield f"so little moves at {_spans(course.still)} of the copy that a cut there might not show"
    if course.unchecked:
        yield f"{_spans(course.unchecked)} of the copy could not be checked, for want of a timeline"
    if course.gaps:
        yield f"the timeline's pieces for {_spans(course.gaps)} of the recording are missing"
    if not course.closed:
        yield f"the timeline stops at {_time(course.recorded_s[1])} with no last piece, as after a power cut"
    if not course.is_all:
        yield "the file also has damage, or a length that was not compared"


def _spans(spans: Iterable[Interval]) -> str:
    words = [_span(each) for each in spans]
    return " and ".join(
        words[:_NAMED_SPANS] + [f"{len(words) - _NAMED_SPANS} more"] * (len(words) > _NAMED_SPANS)
    )


def _span(span: Interval) -> str:
    return f"{_time(span[0])} to {_time(span[1])}"


def _time(seconds: float) -> str:
    return f"{round(seconds, 1) + 0.0:.1f} s"

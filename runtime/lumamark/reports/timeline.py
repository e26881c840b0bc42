"""The drawing of a video along its recording: a bar for each, and a ribbon for each stretch that they share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lumamark.records.timeline.verdict import Change, Course, Interval
from lumamark.records.timeline.wording import describe_change, describe_course, describe_time

_LEFT, _RIGHT = 90, 975  # of a drawing 1,000 wide
_LEAST_WIDTH = 3
_TICK_STEPS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def drawing_of(course: Course, changes: Sequence[Change]) -> dict[str, Any]:
    """Return the values of `timeline.html`. Both bars have one scale, and a long recording shows only its near part."""
    start_s, end_s = course.recorded_s
    if course.recorded_start_s is not None and course.recorded_end_s is not None:
        margin_s = course.duration_s / 2
        start_s, end_s = (
            max(start_s, course.recorded_start_s - margin_s),
            min(end_s, course.recorded_end_s + margin_s),
        )
    length_s = max(end_s - start_s, course.duration_s, 0.1)
    per_s = (_RIGHT - _LEFT) / length_s
    lead_s = min(max((course.recorded_start_s or 0.0) - start_s, 0.0), length_s - course.duration_s)
    step_s = next((each for each in _TICK_STEPS_S if length_s / each <= 10), length_s / 10)

    def bar(zero_s: float, shown_s: Interval, spans: list[tuple[str, Interval]]) -> dict[str, Any]:
        def x(time_s: float) -> float:
            return round(_LEFT + (min(max(time_s, shown_s[0]), shown_s[1]) - zero_s) * per_s, 1)

        ticks = range(math.ceil(shown_s[0] / step_s - 1e-6), math.floor(shown_s[1] / step_s + 1e-6) + 1)
        return {
            "x": x,
            "ticks": [(x(each * step_s), f"{each * step_s:g} s") for each in ticks],
            "boxes": [
                (kind, x(first), max(x(last) - x(first), _LEAST_WIDTH))
                for kind, (first, last) in [("rest", shown_s), *spans]
                if first <= shown_s[1] and last >= shown_s[0]
            ],
        }

    recording = [("same", (each.recorded_start_s, each.recorded_end_s)) for each in course.stretches]
    recording += [("unchecked", each) for each in course.gaps]
    recording += [
        (each.kind, (each.recorded_start_s or 0.0, each.recorded_end_s or 0.0))
        for each in changes
        if each.kind == "missing"
    ]
    copy = [("same", (each.start_s, each.end_s)) for each in course.stretches]
    copy += [("still", each) for each in (*course.still, *filter(None, (each.doubt_s for each in changes)))]
    copy += [("unchecked", each) for each in course.unchecked]
    copy += [
        (each.kind, (each.start_s, each.end_s))
        for each in sorted(changes, key=lambda each: each.kind == "foreign")
    ]
    return {
        "recording": bar(start_s, (start_s, end_s), recording),
        "file": bar(-lead_s, (0.0, course.duration_s), copy),
        "stretches": course.stretches,
        "kinds": {kind for kind, _ in recording + copy},
        "changes": [(each, describe_time(each), describe_change(each)) for each in changes],
        "notes": list(describe_course(course)),
    }

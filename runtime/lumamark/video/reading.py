"""Reading the mark of a video file: the first that checks, or all of them by time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lumamark.errors import InputError, naming
from lumamark.marking.marker import Marker
from lumamark.marking.result import Result
from lumamark.storage import StrPath
from lumamark.video.planes import grey
from lumamark.video.source import open_source
from lumamark.video.spans import Span, find_spans
from lumamark.video.timeline import SAMPLES_PER_S, Sample, first_mark

Progress = Callable[[float, float | None], None]


def verify_file(
    marker: Marker, path: StrPath, *, search: str = "full", progress: Progress | None = None
) -> Result:
    """Return the first mark in a video, as soon as its tag checks.

    Damage is passed over, and is an error only if no mark is found.
    """
    with open_source(path) as video:
        frames = ((video.time_s(frame), frame) for frame in video.frames(tolerant=True))
        with naming(path, InputError):
            result = first_mark(marker, sample(frames, progress, video.duration_s), search)
        if not result and video.damage:
            raise video.damage
        return result


def list_spans(
    marker: Marker, path: StrPath, *, search: str = "full", progress: Progress | None = None
) -> list[Span]:
    """Return each stretch of a video that carries a mark, in order. A damaged file is an error."""
    with open_source(path) as video:
        frames = ((video.time_s(frame), frame) for frame in video.frames())
        with naming(path, InputError):
            return list(find_spans(marker, sample(frames, progress, video.duration_s), search))


def sample(
    frames: Iterable[tuple[float, Any]], progress: Progress | None = None, duration_s: float | None = None
) -> Iterator[Sample]:
    """Keep a few of each second's (time, PyAV frame). A sample lasts until the next."""
    kept, kept_s, end_s = None, -1.0, 0.0
    for time_s, frame in frames:
        end_s = time_s + float((frame.duration or 0) * frame.time_base)
        if math.floor(time_s * SAMPLES_PER_S) > math.floor(kept_s * SAMPLES_PER_S):
            if kept is not None:
                yield Sample(kept_s, time_s, grey(kept))
            kept, kept_s = frame, time_s
            if progress:
                progress(time_s, duration_s)
    if kept is not None:
        yield Sample(kept_s, end_s, grey(kept))

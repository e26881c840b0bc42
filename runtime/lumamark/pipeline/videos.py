"""A video file's round trip, and the search of its tracks."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from lumamark.marking.marker import Marker
from lumamark.marking.read.frames import SAMPLES_PER_S, SCREENED_PER_S, Sample, StreamReader
from lumamark.marking.read.spans import find_spans, first_span
from lumamark.marking.result import Result, Trace
from lumamark.marking.rule import RoundTrip, refuse_marked, stamp_checked
from lumamark.marking.stamp import StreamWriter
from lumamark.media.video import containers
from lumamark.media.video.encoding import Encoding
from lumamark.media.video.planes import bit_depth_of, grey, is_limited_range, luma_plane
from lumamark.media.video.source import Progress, open_source
from lumamark.media.video.transcoding import transcode
from lumamark.pipeline.results import Mark, Stamped
from lumamark.pipeline.sources import Source
from lumamark.pipeline.timelines import Watcher, footage_of


def stamp_video(
    marker: Marker,
    source: Source,
    payload: bytes,
    container: str,
    encoding: Encoding | None,
    into: Path | None,
    progress: Progress | None,
    timelines: bool,
) -> Stamped:
    """Mark every frame, into a file or else into memory, and read the result back."""

    def write(boost: float, quality: int | None) -> tuple[Source, list[str], Watcher]:
        memory, watcher = io.BytesIO(), Watcher()
        stamps = partial(_track_stamp, marker, payload, boost, screened=boost == 1)
        watch = watcher.watch if timelines else None
        notes = transcode(source, into or memory, container, encoding or Encoding(), stamps, progress, watch)
        return into or memory.getvalue(), notes, watcher

    def read_tile(output: tuple[Source, list[str], Watcher]) -> Result:
        return next(video_marks(marker, output[0], "none"), Mark(Result())).result

    # The search for an earlier mark goes with the first write, so that the frames are decoded only once.
    best = stamp_checked(RoundTrip(Result(), write, read_tile, remedy="a lower CRF"), payload)
    output, notes, watcher = best.output
    data, media_type = output if isinstance(output, bytes) else b"", containers.MEDIA_TYPES[container]
    said = (*notes, *best.notes())
    return Stamped(
        data, container, media_type, payload, marker.key.id, best.margin_db, said, None, watcher.finished()
    )


def _track_stamp(marker: Marker, payload: bytes, boost: float, screened: bool) -> Callable[[Any], None]:
    writer: StreamWriter | None = None
    reader, screened_slot = StreamReader(marker, search="none", trace=Trace()), None

    def stamp(frame: Any) -> None:
        nonlocal writer, screened_slot
        if screened and (slot := math.floor(frame.time * SCREENED_PER_S)) != screened_slot:
            screened_slot = slot
            refuse_marked(reader.screen(reader.views(grey(frame))))
        writer = writer or StreamWriter(
            marker,
            payload,
            limited_range=is_limited_range(frame),
            bit_depth=bit_depth_of(frame.format),
            boost=boost,
        )
        frame.make_writable()  # the decoder still predicts later frames from this one
        writer.stamp(luma_plane(frame))

    return stamp


def video_marks(
    marker: Marker,
    source: Source,
    search: str,
    find_all: bool = False,
    progress: Progress | None = None,
    glimpse: bool = False,
    **checking: Any,
) -> Iterator[Mark]:
    """Yield the first mark, with the stretch that gave it, or all of them by time.

    The search for a first mark passes over damage, which is an error only if it finds none. With `glimpse`, each
    track's first comes with the summaries of that whole track. If every one of several tracks is searched, one with
    no mark gives a result that is not found.
    """
    is_found = False
    with open_source(source) as video:
        for number, frames in enumerate(video.tracks(tolerant=not find_all, sparse=not find_all), 1):
            track: dict[str, float] = {"track": number} if len(video.footage) > 1 else {}
            reader = StreamReader(marker, search=search, **checking)
            taken = samples(reader, video, frames, progress)
            if find_all:
                brief = {**checking, "search": "none" if search == "none" else "quick", "trace": None}
                spans = list(find_spans(reader, StreamReader(marker, **brief), taken))
            else:
                spans = list(filter(None, [first_span(reader, taken)]))
            footage = cache(partial(footage_of, source, number, progress))
            for span in spans:
                times = {
                    "start_s": round(span.start_s, 3),
                    "end_s": round(span.end_s, 3),
                    "followed": find_all,
                }
                yield Mark(span.result, track | times, footage() if glimpse else None)
            is_found |= bool(spans)
            if not (glimpse or find_all):
                if is_found:
                    return
            elif track and not spans:
                yield Mark(Result(), track)
        if video.damage and not is_found:
            raise video.damage


def samples(
    reader: StreamReader,
    video: Any,
    frames: Iterable[Any],
    progress: Progress | None,
) -> Iterator[Sample]:
    """Keep a few of each second's frames, and key frames rather than others. A sample lasts until the next."""
    kept, kept_s, end_s, kept_is_key, was_key = None, -1.0, 0.0, False, False
    for frame in frames:
        time_s, is_key, was_key = video.time_s(frame), frame.key_frame and not was_key, frame.key_frame
        end_s = time_s + float((frame.duration or 0) * frame.time_base)
        if math.floor(time_s * SAMPLES_PER_S) > math.floor(kept_s * SAMPLES_PER_S):
            if kept is not None:
                yield Sample(kept_s, time_s, reader.views(grey(kept)), kept_is_key)
            kept, kept_s, kept_is_key = frame, time_s, is_key
            if progress:
                progress(time_s, video.duration_s)
        elif is_key:
            kept, kept_is_key = frame, True
    if kept is not None:
        yield Sample(kept_s, end_s, reader.views(grey(kept)), kept_is_key)

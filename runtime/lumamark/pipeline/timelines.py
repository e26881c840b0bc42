"""Summaries of a video file's frames: for its record as it is stamped, and of a copy that is examined."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from lumamark.media.video.planes import bit_depth_of, grey, has_luma_plane, is_limited_range, luma_plane
from lumamark.media.video.source import Progress, open_source
from lumamark.pipeline.sources import Source
from lumamark.pixels.luma import Luma
from lumamark.records.timeline.footage import Footage
from lumamark.records.timeline.pieces import Cutter, Timeline


class Watcher:
    """Makes a timeline of each track that `transcode` writes."""

    def __init__(self) -> None:
        self._tracks: dict[int, tuple[Timeline, float]] = {}  # with the time of its first frame

    def watch(self, track: int, frame: Any) -> None:
        luma = _luma(frame)
        if (
            track not in self._tracks or frame.time <= self._tracks[track][1]
        ):  # the file is being written again
            self._tracks[track] = Timeline(Cutter(luma.shape)), frame.time
        timeline, first_s = self._tracks[track]
        timeline.add(luma, frame.time - first_s)

    def finished(self) -> tuple[Timeline, ...]:
        return tuple(timeline.finished() for timeline, _ in self._tracks.values())


def footage_of(source: Source, track: int, progress: Progress | None = None) -> Footage:
    """Summarise every frame of a track, counted from 1, as far as it can be decoded."""
    with open_source(source) as video:

        def timed(frame: Any) -> tuple[float, Luma]:
            if progress:
                progress(video.time_s(frame), video.duration_s)
            return video.time_s(frame), _luma(frame)

        footage = Footage.of(map(timed, next(itertools.islice(video.tracks(tolerant=True), track - 1, None))))
        return replace(footage, is_all=footage.is_all and not video.damage)


def _luma(frame: Any) -> Luma:
    if has_luma_plane(frame.format):
        return Luma.of_plane(luma_plane(frame), is_limited_range(frame), bit_depth_of(frame.format))
    return Luma.of_plane(grey(frame))

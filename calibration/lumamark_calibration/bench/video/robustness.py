"""Stamp a clip, damage it with a real H.264 encoder, and read every three seconds of it."""

from __future__ import annotations

import itertools
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av.filter
import numpy as np

from lumamark.marking.marker import Marker
from lumamark.marking.read.frames import Sample, StreamReader
from lumamark.marking.stamp.stream import StreamWriter
from lumamark.media.video.planes import is_limited_range, luma_plane
from lumamark.media.video.source import open_source
from lumamark.pipeline.videos import samples
from lumamark_calibration.metrics import ssimulacra2

WINDOW_S = 3


@dataclass(frozen=True)
class Attack:
    crf: int
    kept_area: float = 1.0
    resize: float = 1.0


ATTACKS = {
    "CRF 28": Attack(28),
    "CRF 32": Attack(32),
    "crop 50%, resize 0.75, CRF 23": Attack(23, 0.5, 0.75),
}


@dataclass(frozen=True)
class Outcome:
    scores: list[float]  # SSIMULACRA2 of some stamped frames, before encoding
    windows: dict[str, list[bool]]  # for each attack, whether each window gave the exact payload


class _Encoder:
    """An attack that writes its result to a file, with x264's default preset."""

    def __init__(self, output: Any, source: Any, attack: Attack, rng: np.random.Generator) -> None:
        self._output = output
        sides = np.array([source.codec_context.width, source.codec_context.height])
        width, height = (sides * attack.kept_area**0.5).astype(int) // 2 * 2
        left, top = rng.integers(sides - (width, height) + 1) // 2 * 2
        size = [int(side * attack.resize) // 2 * 2 for side in (width, height)]
        self._graph = av.filter.Graph()
        self._graph.link_nodes(
            self._graph.add_buffer(template=source),
            self._graph.add("crop", f"{width}:{height}:{left}:{top}"),
            self._graph.add("scale", f"{size[0]}:{size[1]}"),
            self._graph.add("buffersink"),
        ).configure()
        self._track = output.add_stream(
            "libx264", source.guessed_rate, {"crf": str(attack.crf)}, width=size[0], height=size[1]
        )
        self._track.codec_context.thread_count = 1  # threads change the result a little

    def add(self, frame: Any) -> None:
        self._graph.push(frame)
        self._output.mux(self._track.encode(self._graph.pull()))

    def finish(self) -> None:
        self._output.mux(self._track.encode(None))


def measure(
    marker: Marker, clip: Path, rng: np.random.Generator, scored_frames: int, seconds: float | None = None
) -> Outcome:
    """Run every attack on an 8-bit clip, or on its first `seconds`."""
    payload, scores = rng.bytes(8), []
    with tempfile.TemporaryDirectory() as folder:
        copies = {name: Path(folder, f"{index}.mp4") for index, name in enumerate(ATTACKS)}
        with open_source(clip) as video, ExitStack() as stack:
            encoders = [
                _Encoder(stack.enter_context(av.open(copies[name], "w")), video.stream, attack, rng)
                for name, attack in ATTACKS.items()
            ]
            length_s = min(video.duration_s or np.inf, seconds or np.inf)
            score_at_s = deque((np.arange(scored_frames) + 0.5) / scored_frames * length_s)
            writer = None
            for frame in itertools.takewhile(lambda frame: video.time_s(frame) < length_s, video.frames()):
                writer = writer or StreamWriter(marker, payload, limited_range=is_limited_range(frame))
                is_scored = score_at_s and video.time_s(frame) >= score_at_s[0]
                before = frame.to_ndarray(format="rgb24") if is_scored else None
                frame.make_writable()
                writer.stamp(luma_plane(frame))
                if before is not None:
                    score_at_s.popleft()
                    scores.append(ssimulacra2(before, frame.to_ndarray(format="rgb24")))
                frame.pict_type = av.video.frame.PictureType.NONE
                for encoder in encoders:
                    encoder.add(frame)
            for encoder in encoders:
                encoder.finish()
        windows = {name: windows_read(marker, copy, payload) for name, copy in copies.items()}
    return Outcome(scores, windows)


def windows_read(marker: Marker, copy: Path | bytes, payload: bytes) -> list[bool]:
    """Say of every three seconds of a video whether they alone give the exact payload."""
    return [StreamReader(marker).first_mark(window).payload == payload for window in _windows(marker, copy)]


def _windows(marker: Marker, copy: Path | bytes) -> Iterator[list[Sample]]:
    """Yield the samples of three seconds from each whole second on, and those of the last three."""
    recent: deque[Sample] = deque()
    with open_source(copy) as video:
        end_s = WINDOW_S
        for each in samples(StreamReader(marker), video, video.frames(sparse=True), None):
            if each.start_s >= end_s:
                yield [kept for kept in recent if kept.start_s >= end_s - WINDOW_S]
                end_s += 1
            recent.append(each)
            while recent[0].start_s < each.start_s - WINDOW_S - 1:
                recent.popleft()
    yield [kept for kept in recent if kept.start_s >= recent[-1].end_s - WINDOW_S]

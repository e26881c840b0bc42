"""The time to stamp live frames beside a copy of them, and a file beside a plain transcode."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lumamark.marking.marker import Marker
from lumamark.marking.stamp.stream import StreamWriter
from lumamark.media.video.encoding import Encoding
from lumamark.media.video.planes import luma_plane
from lumamark.media.video.source import open_source
from lumamark.media.video.transcoding import transcode
from lumamark.pixels.frames import FrameFormat
from lumamark.video import embed_file, verify_file
from lumamark_calibration.bench.report import median_ms

_BUFFERS = 8
_PAYLOAD = b"lumamark"


def stream_ms(marker: Marker, clip: Path, frame_format: FrameFormat, frames: int) -> dict[str, np.ndarray]:
    """Return the thread's CPU time for each frame of enlarged footage, in a ring of buffers larger than a cache."""
    ring, copies = ([np.ones(frame_format.frame_bytes, np.uint8) for _ in range(_BUFFERS)] for _ in range(2))
    writer = StreamWriter(marker, _PAYLOAD, frame_format, limited_range=True)
    times: dict[str, list[float]] = {"copy": [], "stream": []}
    footage = _enlarged(clip, frame_format)
    for batch in range(1 + frames // _BUFFERS):  # the first warms up
        for buffer, plane in zip(ring, footage, strict=False):
            frame_format.luma(buffer)[:] = plane
        for name, measured in times.items():
            for buffer, copy in zip(ring, copies, strict=True):
                source, target = frame_format.luma(buffer), frame_format.luma(copy)
                start = time.thread_time()
                if name == "copy":
                    np.copyto(target, source)
                else:
                    writer.stamp(buffer)
                if batch:
                    measured.append(1000 * (time.thread_time() - start))
    return {name: np.array(measured) for name, measured in times.items()}


def _enlarged(clip: Path, frame_format: FrameFormat) -> Iterator[np.ndarray]:
    for _ in itertools.count():
        with open_source(clip) as video:
            for frame in video.frames():
                plane = cv2.resize(luma_plane(frame), (frame_format.width, frame_format.height))
                yield plane.astype(np.uint16) << 8 if frame_format.msb_aligned else plane


def file_seconds(marker: Marker, clip: Path) -> np.ndarray:
    """Time a plain transcode, and stamping with its read-back, on one encoder: [plain or stamped, wall or CPU]."""
    encoding, clocks = Encoding("h264"), [_clocks()]
    with tempfile.TemporaryDirectory() as folder:
        transcode(clip, Path(folder, "plain.mkv"), "matroska", encoding, lambda: lambda frame: None)
        clocks.append(_clocks())
        embed_file(marker, clip, Path(folder, "stamped.mkv"), _PAYLOAD, encoding=encoding)
        clocks.append(_clocks())
    return np.diff(clocks, axis=0)


def read_seconds(marker: Marker, clip: Path) -> list[float]:
    """Return a clip's length, and the time to decode it, to verify a stamped copy, and twice to verify the clip."""

    def decode() -> float:
        with open_source(clip) as video:
            return max(map(video.time_s, video.frames()))

    with tempfile.TemporaryDirectory() as folder:
        embed_file(
            marker, clip, copy := Path(folder, "copy.mkv"), encoding=Encoding("h264", preset="veryfast")
        )
        reads = ((copy, "full"), (clip, "full"), (clip, "none"))
        calls: list[Callable[[], object]] = [
            decode,
            *(partial(verify_file, marker, path, search=search) for path, search in reads),
        ]
        return [decode(), *(median_ms(call, 1) / 1000 for call in calls)]


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()

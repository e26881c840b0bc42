"""What a timeline costs: its bytes, the time to make it beside stamping alone, and to check it beside decoding."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from lumamark.marking.stamp import StreamWriter
from lumamark.media.video.encoding import Encoding
from lumamark.media.video.planes import luma_plane
from lumamark.media.video.source import open_source
from lumamark.pipeline.stamping import embed_file
from lumamark.recording import Recording
from lumamark.records import Manifest
from lumamark_calibration.bench.timeline.copies import Clip

HEADER = ("bytes a second", "live: ms a frame", "with a timeline", "more", "file: more", "check / decode")

_LIVE_FRAMES = 200


def measure(clip: Clip, repeats: int) -> list[str]:
    """All times are the process's CPU time, the least of `repeats` runs that take turns."""
    seconds, copy = clip.footage.times_s[-1], clip.encoded("whole", None)
    with open_source(clip.source) as video:
        planes = [luma_plane(frame).copy() for frame in itertools.islice(video.frames(), _LIVE_FRAMES)]
    with tempfile.TemporaryDirectory() as name:
        manifest, payload = Path(name, "manifest.jsonl"), clip.marker.key.random_payload()

        def live(recorded: bool) -> float:
            frames = [each.copy() for each in planes]
            writer = StreamWriter(clip.marker, payload, limited_range=True)
            recording = Recording(clip.marker, manifest, payload=payload, limited_range=True)
            start = time.process_time()
            with recording:
                for number, frame in enumerate(frames):
                    if recorded:
                        recording.stamp(frame, number / float(clip.rate))
                    else:
                        writer.stamp(frame)
            return (time.process_time() - start) / len(frames)

        def file(recorded: bool) -> float:
            with Manifest(manifest, write=True) as store:
                stamp = partial(
                    embed_file, clip.marker, clip.source, Path(name, "out.mp4"), payload, overwrite=True
                )
                return _cpu_s(
                    partial(
                        stamp,
                        encoding=Encoding("h264", preset=clip.preset),
                        manifest=store if recorded else None,
                    )
                )

        plain, timed = np.min([(live(False), live(True)) for _ in range(2 + repeats)], 0)
        files = np.min([(file(False), file(True)) for _ in range(repeats)], 0)

    def decode() -> None:
        with open_source(copy) as video:
            sum(1 for _ in video.frames())

    reads = np.min([(_cpu_s(decode), _cpu_s(partial(clip.verdict, copy))) for _ in range(2 + repeats)], 0)
    return [
        f"{clip.manifest.path.stat().st_size / seconds:,.0f}",
        *(f"{1000 * each:.2f}" for each in (plain, timed)),
        f"{timed / plain - 1:.0%}",
        f"{files[1] / files[0] - 1:.0%}",
        f"{reads[1] / reads[0]:.1f}",
    ]


def _cpu_s(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start

"""What the mark costs a camera's encoder, and how it reads at a camera's bitrates, on a tripod or in the hand."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from lumamark.marking.marker import Marker
from lumamark.marking.stamp.stream import StreamWriter
from lumamark.media.video.planes import luma_plane
from lumamark.media.video.source import open_source
from lumamark_calibration.bench.video.robustness import windows_read

BITRATES = (250_000, 500_000, 1_000_000)
STILLS = 8

_KEYFRAME_S = 2
_SHAKE_HZ = np.array([0.3, 0.7, 1.3, 2.3, 4, 7])  # sway, steps and tremor; amplitudes fall as 1/f
_SHAKE = (0.017, 0.015, 0.2)  # root mean square: across and down, in heights of the frame; roll, in degrees
_ZOOM = 1.1  # hides the edges


@dataclass(frozen=True)
class Footage:
    frames: list[np.ndarray]  # I420, [1.5 H, W]
    rate: Fraction

    @classmethod
    def of(cls, clip: Path, seconds: float) -> Footage:
        with open_source(clip) as video:
            start = itertools.takewhile(lambda frame: video.time_s(frame) < seconds, video.frames())
            return cls([frame.to_ndarray(format="yuv420p") for frame in start], video.frame_rate)

    def shaken(self, rng: np.random.Generator) -> Footage:
        """Return it as a hand-held camera would have filmed it."""
        times = np.arange(len(self.frames))[:, None, None] / float(self.rate)
        waves = np.sin(2 * np.pi * (_SHAKE_HZ * times + rng.random((3, len(_SHAKE_HZ))))) / _SHAKE_HZ
        poses = waves.sum(2) / np.sqrt((_SHAKE_HZ**-2).sum() / 2) * _SHAKE
        return Footage(
            [_posed(frame, *pose) for frame, pose in zip(self.frames, poses, strict=True)], self.rate
        )

    def stamped(self, marker: Marker, payload: bytes) -> Footage:
        writer, frames = (
            StreamWriter(marker, payload, limited_range=True),
            [each.copy() for each in self.frames],
        )
        for frame in frames:
            writer.stamp(frame[: len(frame) * 2 // 3])
        return Footage(frames, self.rate)

    def encoded(self, **options: object) -> bytes:
        """Return an MP4 by x264, with these options."""
        memory, (rows, width) = io.BytesIO(), self.frames[0].shape
        with av.open(memory, "w", format="mp4") as output:
            settings = {name: str(value) for name, value in options.items()}
            track = output.add_stream("libx264", self.rate, settings, width=width, height=rows * 2 // 3)
            track.codec_context.thread_count = 1  # threads change the result a little
            for frame in self.frames:
                output.mux(track.encode(av.VideoFrame.from_ndarray(frame, "yuv420p")))
            output.mux(track.encode(None))
        return memory.getvalue()


def _posed(frame: np.ndarray, across: float, down: float, roll_deg: float) -> np.ndarray:
    height, width = len(frame) * 2 // 3, frame.shape[1]
    planes = []
    for plane in (frame[:height], *frame[height:].reshape(2, height // 2, width // 2)):
        size = plane.shape[::-1]
        matrix = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), roll_deg, _ZOOM)
        matrix[:, 2] += np.array((across, down)) * len(plane)
        planes.append(
            cv2.warpAffine(plane, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        )
    return np.concatenate([plane.ravel() for plane in planes]).reshape(frame.shape)


def growth(marker: Marker, footage: Footage, payload: bytes) -> tuple[float, float]:
    """Return the unmarked bitrate at CRF 23, and the share that stamping adds."""
    plain, stamped = (len(each.encoded(crf=23)) for each in (footage, footage.stamped(marker, payload)))
    return 8 * plain * float(footage.rate) / len(footage.frames), stamped / plain - 1


def reads(marker: Marker, footage: Footage, payload: bytes) -> Iterable[tuple[list[bool], list[bool]]]:
    """Yield, for each bitrate, which windows gave the exact payload, and which evenly spaced stills."""
    stamped = footage.stamped(marker, payload)
    grabbed = {int((index + 0.5) * len(footage.frames) / STILLS) for index in range(STILLS)}
    for bitrate in BITRATES:
        copy = stamped.encoded(
            b=bitrate, maxrate=bitrate, bufsize=2 * bitrate, g=round(_KEYFRAME_S * footage.rate)
        )
        with open_source(copy) as video:
            stills = [
                marker.verify(luma_plane(frame)).payload == payload
                for number, frame in enumerate(video.frames())
                if number in grabbed
            ]
        yield windows_read(marker, copy, payload), stills

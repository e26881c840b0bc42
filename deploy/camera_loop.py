"""A camera loop: capture a frame, stamp it where it lies, hand it to the encoder.

    python deploy/camera_loop.py camera.key /dev/video0 out.mp4 --input-format v4l2 --seconds 10

The source may be anything that FFmpeg opens, such as a file, to try the loop without a camera. In firmware,
the driver's buffers take the place of PyAV's, and the lines that use `writer` stay as they are.

The file and its signed timeline reach the disk as frames pass, so a power cut loses only their last seconds.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

import lumamark
from lumamark.recording import Recording

# A plain MP4's index is written last, and nothing plays without it. These write a whole piece every second.
IN_PIECES = {
    "movflags": "empty_moov+delay_moov+default_base_moof",
    "frag_duration": "1000000",  # microseconds, for MP4
    "cluster_time_limit": "1000",  # milliseconds, for Matroska
    "flush_packets": "1",
}
BT_601 = 6  # FFmpeg's number for the matrix that it converts RGB with


def captured(source: av.VideoStream, seconds: float) -> Iterator[av.VideoFrame]:
    """Yield frames of one size as the encoder takes them, timed from the first."""
    first_pts, decoder = None, source.codec_context
    width, height = decoder.width // 2 * 2, decoder.height // 2 * 2
    for number, raw in enumerate(source.container.decode(source)):
        frame = raw.reformat(width, height, "yuv420p", dst_color_range="MPEG")
        if raw.format.is_rgb:
            frame.colorspace = BT_601
        if frame.pts is None:  # a bare H.264 stream has no times
            frame.pts = round(number / (source.guessed_rate or 30) / source.time_base)
        first_pts = frame.pts if first_pts is None else first_pts
        frame.pts, frame.time_base = frame.pts - first_pts, source.time_base
        if frame.time >= seconds:
            return
        frame.make_writable()
        frame.pict_type = av.video.frame.PictureType.NONE
        yield frame


def add_track(
    video: av.container.OutputContainer, source: av.VideoStream, first: av.VideoFrame
) -> av.VideoStream:
    options = {"preset": "veryfast", "crf": "23"}
    size = {"width": first.width, "height": first.height}
    track = video.add_stream(
        "libx264", source.guessed_rate or 30, options, time_base=source.time_base, **size
    )
    for tag in ("color_range", "colorspace", "color_primaries", "color_trc"):
        setattr(track.codec_context, tag, getattr(first, tag))
    return track


def record(writer: Recording, source: av.VideoStream, file: BinaryIO, seconds: float) -> None:
    """Record until the source ends, the time is up, Ctrl-C or SIGTERM, and print each ID as it begins."""
    frames, shown, synced_s = captured(source, seconds), None, 0.0
    if (first := next(frames, None)) is None:
        raise lumamark.LumamarkError("the source gave no frame")
    with av.open(file, "w", container_options=IN_PIECES) as video, ThreadPoolExecutor(1) as disk:
        track = add_track(video, source, first)
        try:
            for frame in itertools.chain([first], frames):
                rows = np.frombuffer(frame.planes[0], np.uint8).reshape(frame.height, -1)
                writer.stamp(rows[:, : frame.width], frame.time)
                if writer.payload != shown:
                    print((shown := writer.payload).hex(), flush=True)
                if frame.time >= synced_s + 1:
                    synced_s = frame.time
                    disk.submit(os.fsync, file.fileno())
                video.mux(track.encode(frame))
        finally:
            video.mux(track.encode(None))
    os.fsync(file.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description="Record a camera, with a new ID and a signed timeline.")
    parser.add_argument("key", help="this camera's key, from `lumamark keygen --device NUMBER`")
    parser.add_argument("source", help="a capture device or a file")
    parser.add_argument("output", type=Path, help="a new video file: .mp4, .mkv or .ts")
    parser.add_argument("--manifest", type=Path, help="by default, recordings.jsonl beside the output")
    parser.add_argument("--input-format", help="FFmpeg's name for the kind of device, such as v4l2")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        key = lumamark.Key.load(given.key)
        manifest = given.manifest or given.output.with_name("recordings.jsonl")
        camera = lumamark.Camera(key.for_device(0) if key.kind == "fleet" else key, manifest, threads=1)
        with (
            contextlib.suppress(KeyboardInterrupt),
            camera.recording(limited_range=True) as writer,  # first, since it may have to compile
            av.open(given.source, format=given.input_format) as device,
            given.output.open("xb", buffering=0) as file,
        ):
            record(writer, device.streams.video[0], file, given.seconds)
    except (lumamark.LumamarkError, av.FFmpegError, OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()

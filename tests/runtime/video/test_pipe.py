"""`lumamark pipe` on the layouts that FFmpeg and GStreamer really give."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from lumamark.cli.main import main
from lumamark.video import FrameFormat, StreamWriter
from tests.runtime.video.footage import KEY, PAYLOAD, marker

pytestmark = pytest.mark.skipif(
    not (shutil.which("gst-launch-1.0") and shutil.which("ffmpeg")), reason="needs gst-launch-1.0 and ffmpeg"
)


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.save("fleet.key")

    def run(frames, layout, *options):
        size = f"{layout.width}x{layout.height}"
        given = ["--key", "fleet.key", "--size", size, "--format", layout.name, "--payload", PAYLOAD.hex()]
        return CliRunner().invoke(main, ["pipe", *given, *options], input=frames)

    return run


def from_gstreamer(name, width, height, pattern="smpte"):
    line = f"videotestsrc num-buffers=3 pattern={pattern} ! video/x-raw,format={name},width={width},height={height}"
    return subprocess.check_output(["gst-launch-1.0", "-q", *line.split(), "!", "fdsink"])


def from_ffmpeg(source, width, height):
    line = f"-v error -f lavfi -i {source} -s {width}x{height} -frames 3 -f rawvideo -pix_fmt yuv420p -"
    return subprocess.check_output(["ffmpeg", *line.split()])


def stamped(data, layout):
    frames = np.frombuffer(data, np.uint8).reshape(3, layout.frame_bytes).copy()
    writer = StreamWriter(marker(), PAYLOAD, layout, limited_range=True)
    for frame in frames:
        writer.stamp(frame)
    return frames.tobytes()


@pytest.mark.parametrize("name", ["NV12", "I420", "YUY2", "P010_10LE", "GRAY8"])
def test_frames_have_gstreamers_sizes(name):
    for width, height in ((129, 131), (130, 128), (131, 130), (132, 129), (134, 128)):
        layout = FrameFormat(name, width, height, gstreamer=True)
        assert len(from_gstreamer(name, width, height)) == 3 * layout.frame_bytes, layout


@pytest.mark.parametrize(
    ("width", "options"), [(540, []), (538, ["--stride", "540"]), (537, ["--gstreamer"])]
)
def test_gstreamers_i420_does_not_drift(pipe, width, options):
    layout, frames = FrameFormat("i420", width, 300, gstreamer=True), from_gstreamer("I420", width, 300)
    assert pipe(frames, layout, *options).stdout_bytes == stamped(frames, layout)


@pytest.mark.parametrize(("source", "options"), [("testsrc", []), ("color", ["--packed"])])
def test_nor_does_ffmpegs(pipe, source, options):
    layout, frames = FrameFormat("i420", 540, 300), from_ffmpeg(source, 540, 300)
    assert pipe(frames, layout, *options).stdout_bytes == stamped(frames, layout)


@pytest.mark.parametrize(("name", "width", "height"), [("i420", 540, 300), ("nv12", 320, 181)])
def test_a_layout_in_doubt_is_refused_before_any_output(pipe, name, width, height):
    done = pipe(bytes([128]) * 10**6, FrameFormat(name, width, height))
    assert (done.exit_code, done.stdout_bytes) == (2, b"")
    assert "give --packed or --gstreamer" in done.stderr


def test_a_manifest_gets_the_timeline(pipe):
    layout, frames = FrameFormat("nv12", 320, 240), from_gstreamer("NV12", 320, 240)
    assert pipe(frames, layout, "--manifest", "m.jsonl", "--fps", "2").stdout_bytes == stamped(frames, layout)
    assert [json.loads(line)["id"] for line in Path("m.jsonl").read_text().splitlines()] == [
        PAYLOAD.hex()
    ] * 2

"""The element `lumamarkstamp`, in the real GStreamer."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lumamark.video import FrameFormat, StreamWriter
from tests.runtime.video.footage import KEY, PAYLOAD, marker, pan

pytestmark = pytest.mark.skipif(
    not list(Path("/usr/lib").glob("*/gstreamer-1.0/libgstpython.so")) or not shutil.which("gst-launch-1.0"),
    reason="needs gstreamer1.0-tools, python3-gst-1.0 and gstreamer1.0-python3-plugin-loader",
)

WIDTH, HEIGHT, COUNT = 442, 301, 3  # GStreamer pads both
STAMP = f"lumamarkstamp key=fleet.key payload={PAYLOAD.hex()}"


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LUMAMARK_CACHE", str(tmp_path_factory.getbasetemp() / "gstreamer"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # as when activated
    KEY.save("fleet.key")

    def run(line, status=0):
        command = [sys.executable, "-m", "lumamark", "gstreamer", *shlex.split(line)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (done.returncode == 0) == (status == 0), done.stderr
        return done

    return run


def write_frames(path, layout, size=None, offset=0, limited_range=True):
    """Write frames with noise outside their luma, and return them as a writer stamps them."""
    frames = np.random.default_rng(0).integers(0, 256, (COUNT, size or layout.frame_bytes), np.uint8)
    for frame, plane in zip(frames, pan(COUNT), strict=True):
        luma = layout.luma(frame[offset:])
        luma[:] = plane[:HEIGHT, :WIDTH].astype(luma.dtype) << 8 * (luma.itemsize - 1)
    frames.tofile(path)
    writer = StreamWriter(marker(), PAYLOAD, layout, limited_range=limited_range)
    for frame in frames:
        writer.stamp(frame[offset:])
    return frames.tobytes()


def source(path, name, options=""):
    name = name.lower().replace("_", "-")
    return f"filesrc location={path} ! rawvideoparse format={name} width={WIDTH} height={HEIGHT} {options}"


def test_every_format_and_range_is_stamped_as_a_writer_stamps_it(run):
    names = ("NV12", "NV21", "I420", "YV12", "YUY2", "UYVY", "P010_10LE")
    cases = [
        *((name, "", True) for name in names),
        ("GRAY8", "", False),
        ("NV12", "colorimetry=1:4:0:0", False),
    ]
    expected, branches = [], []
    for number, (name, options, limited) in enumerate(cases):
        layout = FrameFormat(name, WIDTH, HEIGHT, gstreamer=True)
        expected.append(write_frames(f"{number}.in", layout, limited_range=limited))
        branches.append(f"{source(f'{number}.in', name, options)} ! {STAMP} ! filesink location={number}.out")
    run("gst-launch-1.0 " + " ".join(branches))
    assert [case for n, case in enumerate(cases) if Path(f"{n}.out").read_bytes() != expected[n]] == []


def test_a_padded_buffer_that_another_branch_shares(run):
    layout, size = FrameFormat("nv12", WIDTH, HEIGHT, 512), 512 * (320 + 151)
    expected = write_frames("in", layout, size, offset=1024)
    padding = f"plane-strides=<512,512> plane-offsets=<1024,{512 * 320}> frame-size={size}"
    run(
        f"gst-launch-1.0 {source('in', 'nv12', padding)} ! tee name=t "
        f"t. ! queue ! {STAMP} ! filesink location=out t. ! queue ! filesink location=other"
    )
    assert Path("out").read_bytes() == expected
    assert Path("other").read_bytes() == Path("in").read_bytes()


PROGRAM = f"""
import sys, gi
gi.require_version("Gst", "1.0")
from gi.repository import GLib, Gst
Gst.init(None)
caps = "video/x-raw,format=NV12,width={WIDTH},height={HEIGHT},framerate=25/1"
pipeline = Gst.parse_launch(f"appsrc name=a caps={{caps}} ! {STAMP} ! filesink location=out")
pipeline.set_state(Gst.State.PLAYING)
data, size, kept = open("in", "rb").read(), int(sys.argv[1]), []
for start in range(0, len(data), size):
    planes = [GLib.Bytes(data[start : start + 444 * 302]), GLib.Bytes(data[start + 444 * 302 : start + size])]
    kept += planes
    pipeline.get_by_name("a").emit("push-buffer", Gst.Buffer.append(*map(Gst.Buffer.new_wrapped_bytes, planes)))
pipeline.get_by_name("a").emit("end-of-stream")
ended = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR)
pipeline.set_state(Gst.State.NULL)
assert ended.type == Gst.MessageType.EOS, ended.parse_error()
assert b"".join(plane.get_data() for plane in kept) == data
"""


def test_read_only_planes_from_a_program_are_left_as_they_were(run):
    layout = FrameFormat("nv12", WIDTH, HEIGHT, gstreamer=True)
    expected = write_frames("in", layout)
    Path("program.py").write_text(PROGRAM)
    run(f"/usr/bin/python3 program.py {layout.frame_bytes}")
    assert Path("out").read_bytes() == expected


def test_a_device_signs_a_timeline_under_a_new_id_each_time(run):
    KEY.for_device(7).save("camera.key")
    layout = FrameFormat("i420", WIDTH, HEIGHT, gstreamer=True)
    write_frames("in", layout)
    line = f"{source('in', 'i420')} ! lumamarkstamp key=camera.key manifest=m.jsonl ! filesink location=out"
    ids = [
        re.search(r"payload=\(string\)(\w+)", run(f"gst-launch-1.0 -m {line}").stdout)[1] for _ in range(2)
    ]
    assert ids[0] < ids[1] and ids[0].startswith("00000007")
    assert [json.loads(line)["id"] for line in Path("m.jsonl").read_text().splitlines()] == sorted(2 * ids)
    assert marker().verify(layout.luma(Path("out").read_bytes())).payload.hex() == ids[1]


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("", "set the property `key`"),
        ("key=fleet.key payload=xyz", "hex digits"),
        ("key=fleet.key manifest=fleet.key/m.jsonl", "m.jsonl"),
    ],
)
def test_a_bad_setting_is_named_and_no_frame_passes(run, properties, message):
    done = run(
        f"gst-launch-1.0 videotestsrc num-buffers=2 ! lumamarkstamp {properties} ! filesink location=out", 1
    )
    assert message in done.stderr and "Traceback" not in done.stderr
    assert not Path("out").exists() or not Path("out").stat().st_size


def test_a_missing_program_is_named(run):
    assert "cannot run no-such-program" in run("no-such-program", 2).stderr

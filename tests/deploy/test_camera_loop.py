"""deploy/camera_loop.py, with files and pipes for cameras."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest

from lumamark.video import verify_file
from tests.runtime.video.footage import HEIGHT, KEY, WIDTH, marker, pan, write_clip

LOOP = [sys.executable, Path(__file__).parents[2] / "deploy" / "camera_loop.py", "camera.key"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.for_device(7).save("camera.key")


def listed():
    return [json.loads(line)["id"] for line in Path("recordings.jsonl").read_text().splitlines()]


def frames_of(path):
    with av.open(path) as video:
        return list(video.decode(video=0))


def test_recordings_that_start_together_get_their_own_ids():
    scene = write_clip("scene.mp4", pan(12))
    loops = [
        subprocess.Popen([*LOOP, scene, f"{n}.mp4", "--seconds", "1"], stdout=subprocess.PIPE, text=True)
        for n in range(2)
    ]
    ids = [loop.communicate()[0].strip() for loop in loops]
    assert ids[0] != ids[1] and all(each.startswith("00000007") for each in ids)
    assert [verify_file(marker(), f"{n}.mp4").payload.hex() for n in range(2)] == ids
    assert set(listed()) == set(ids)
    assert [frame.time for frame in frames_of("0.mp4")] == pytest.approx(
        frames_of("0.mp4")[0].time + np.arange(8) / 8
    )


@pytest.mark.parametrize(
    ("name", "stop"), [("a.mp4", signal.SIGKILL), ("a.mkv", signal.SIGKILL), ("a.mp4", signal.SIGTERM)]
)
def test_a_killed_loop_leaves_a_video_that_plays_and_is_listed(name, stop):
    command = [*LOOP, "pipe:0", name, "--input-format", "yuv4mpegpipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as loop:
        loop.stdin.write(f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F25:1 Cmono\n".encode())
        loop.stdin.writelines(b"FRAME\n" + plane.tobytes() for plane in pan(150))
        loop.stdin.flush()  # the pipe holds less than a frame, so the loop is at the last
        loop.send_signal(stop)
        time.sleep(0.1)
        printed = loop.communicate()[0].decode().strip()
    assert len(frames_of(name)) >= (100 if stop == signal.SIGKILL else 145)
    assert verify_file(marker(), name).payload.hex() == printed == listed()[0]


@pytest.mark.parametrize(("codec", "format", "matrix"), [("libx264", "yuv420p", 1), ("ffv1", "bgr0", 6)])
def test_colours_are_tagged_and_kept(codec, format, matrix):
    colour = np.full((HEIGHT, WIDTH, 3), (200, 40, 60), np.uint8)
    with av.open("scene.mkv", "w") as output:
        track = output.add_stream(codec, 8, width=WIDTH, height=HEIGHT, pix_fmt=format)
        frame = av.VideoFrame.from_ndarray(colour, "rgb24")
        frame = frame.reformat(format=format, dst_colorspace="ITU709", dst_color_range="JPEG")
        for tag, value in {
            "color_range": 2,
            "colorspace": int(matrix == 1),
            "color_primaries": 1,
            "color_trc": 1,
        }.items():
            setattr(track.codec_context, tag, value)
            setattr(frame, tag, value)
        output.mux([*track.encode(frame), *track.encode(None)])
    subprocess.run([*LOOP, "scene.mkv", "out.mp4"], check=True, capture_output=True)
    (frame,) = frames_of("out.mp4")
    assert (frame.color_range, frame.colorspace, frame.color_primaries, frame.color_trc) == (1, matrix, 1, 1)
    assert frame.to_ndarray(format="rgb24").mean((0, 1)) == pytest.approx(
        (200, 40, 60), abs=4
    )  # two roundings

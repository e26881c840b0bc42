import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from lumamark import Marker
from lumamark.cli.main import main
from lumamark.video import StreamWriter, verify_file
from tests.runtime.video.footage import HEIGHT, KEY, PAYLOAD, WIDTH, marker, pan, write_clip

RAW = ("pipe", "--size", f"{WIDTH}x{HEIGHT}")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.save("fleet.key")
    monkeypatch.setenv("LUMAMARK_KEY", "fleet.key")
    return lambda *arguments, input=None: CliRunner().invoke(main, arguments, input=input)


def nv12(count):
    return b"".join(plane.tobytes() + bytes([77]) * (plane.size // 2) for plane in pan(count))


def test_embed_and_verify_take_videos_among_pictures(run):
    write_clip("in.MP4", pan(8))
    cv2.imwrite("still.png", pan(1)[0])
    assert run("embed", "in.MP4", "-o", "out/", "--text", "copy 17", "--crf", "20").exit_code == 0
    done = run("verify", "still.png", "out/in.MP4", "in.MP4", "--json", "--search", "none")
    assert [json.loads(line)["text"] for line in done.stdout.splitlines()] == [None, "copy 17", None]
    assert done.exit_code == 1
    done = run("verify", "out", "--all")
    assert done.exit_code == 0
    assert '"copy 17" (0.0 s to 1.0 s' in done.stdout
    (mark,) = json.loads(run("verify", "out/in.MP4", "--all", "--json").stdout)["marks"]
    assert (mark["start_s"], mark["end_s"]) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("embed", "bad.mp4", "-o", "out.mp4"), "bad.mp4: not a video file"),
        (("verify", "bad.mp4"), "bad.mp4: not a video file"),
        (("embed", "bad.mp4", "-o", "out.mp4", "--quality", "80"), "are for pictures"),
        (("embed", "a.png", "-o", "b.png", "--crf", "0"), "are for a video"),
        (("embed", ".", "-o", "out"), "bad.mp4: not a video file"),
    ],
)
def test_video_errors(run, arguments, message):
    Path("bad.mp4").write_text("no video")
    cv2.imwrite("a.png", pan(1)[0])
    done = run(*arguments)
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_folder_s_videos_are_stamped_and_the_run_resumes(run):
    Path("in").mkdir()
    write_clip("in/clip.mp4", pan(8))
    cv2.imwrite("in/still.png", pan(1)[0])
    first, again = (
        [
            json.loads(line)
            for line in run("embed", "in", "-o", "out", "--json", "-j", "1").stdout.splitlines()
        ]
        for _ in range(2)
    )
    assert [line["status"] for line in first + again] == ["marked", "marked", "kept", "kept"]
    assert verify_file(marker(), "out/clip.mp4").payload.hex() == first[0]["payload"]


def test_a_video_passes_through_the_standard_streams(run):
    done = run(
        "embed", "-", "-o", "-", "--text", "piped", input=Path(write_clip("in.mkv", pan(8))).read_bytes()
    )
    assert json.loads(run("verify", "-", "--json", input=done.stdout_bytes).stdout)["text"] == "piped"


@pytest.mark.parametrize("stamped", [slice(30, 34), slice(44, None)])
def test_a_partly_marked_video_is_refused_by_every_key_of_the_fleet(run, stamped):
    planes, writer = (
        pan(48, speed=1),
        StreamWriter(Marker(KEY.for_device(7)), b"\0\0\0\7clip", limited_range=True),
    )
    for plane in planes[stamped]:
        writer.stamp(plane)
    write_clip("in.mp4", planes)
    KEY.for_device(8).save("other.key")
    for key, cause in (("fleet.key", "ID 00000007"), ("other.key", "another device")):
        done = run("embed", "in.mp4", "-o", "out.mp4", "--key", key)
        assert (done.exit_code, cause in done.stderr, Path("out.mp4").exists()) == (2, True, False)


def test_pipe_stamps_and_reads(run):
    done = run(*RAW, input=nv12(3))
    frames = np.frombuffer(done.stdout_bytes, np.uint8).reshape(3, HEIGHT * 3 // 2, WIDTH)
    assert (frames[:, HEIGHT:] == 77).all()
    assert marker().verify(frames[2, :HEIGHT]).payload.hex() == done.stderr.strip()
    read = run(*RAW, "--verify", input=done.stdout_bytes)
    assert (read.exit_code, json.loads(read.stdout)["payload"]) == (0, done.stderr.strip())
    assert run(*RAW, "--verify", input=nv12(1)).exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "length", "message"),
    [
        (RAW, 300_000, "bytes into frame 2"),
        (RAW, 0, "no frame arrived"),
        (("pipe", "--size", "big"), 9, "WIDTHxHEIGHT"),
    ],
)
def test_pipe_names_what_is_wrong(run, arguments, length, message):
    done = run(*arguments, input=nv12(2)[:length])
    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_pipe_sits_between_two_ffmpegs(run):
    write_clip("in.mp4", pan(8))
    raw, size = "-f rawvideo -pix_fmt p010le", f"{WIDTH}x{HEIGHT}"
    line = (
        f"ffmpeg -v error -i in.mp4 {raw} - | '{sys.executable}' -m lumamark pipe --size {size} --format p010 "
        f"--payload {PAYLOAD.hex()} | ffmpeg -v error {raw} -s {size} -i - -preset veryfast out.mp4"
    )
    subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
    assert verify_file(marker(), "out.mp4").payload == PAYLOAD

"""`Camera.recording`, and its frames' way through a real codec to `verify`."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from click.testing import CliRunner

from lumamark import Camera
from lumamark.cli.main import main
from lumamark.errors import FileError, InputError
from lumamark.marking.format.payload import encode
from lumamark.video import FrameFormat, StreamWriter, list_spans
from tests.runtime.timeline.streams import GATE, KEY, RATE, READER, cut, judge, marker, record, scene
from tests.runtime.video.footage import HEIGHT, WIDTH, pan, write_clip

KILLED = """
import os, time, lumamark
from tests.runtime.timeline.streams import GATE, ID, RATE, scene
writer = lumamark.Camera(GATE, {0!r}, threads=1).recording(payload=ID, limited_range=True)
for index, plane in enumerate(scene(6)):
    writer.stamp(plane, index / RATE)
while open({0!r}).read().count("\\n") < 2:
    time.sleep(0.05)
os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    camera, layout, planes = (
        Camera(GATE, folder / "m.jsonl", threads=1),
        FrameFormat("nv12", WIDTH, HEIGHT),
        [],
    )
    with camera.recording(layout, limited_range=True, title="<b>Gate</b>", case="2291") as writer:
        for index, plane in enumerate(scene(6)):
            writer.stamp(buffer := bytearray(plane.tobytes() + bytes(plane.size // 2)), 100 + index / RATE)
            planes.append(layout.luma(buffer))
    options = {"crf": "28", "preset": "veryfast"}
    write_clip(folder / "part.mp4", cut(planes, (1, 3)), rate=RATE, options=options)
    write_clip(
        folder / "cut.mp4", cut(planes, (0, 1), (2, 4)) + pan(16, "rocket"), rate=RATE, options=options
    )
    READER.save(folder / "reader.key")
    KEY.save(folder / "fleet.key")
    return folder


@pytest.fixture
def verify(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda words: CliRunner().invoke(main, ["verify", *words.split()])


def test_a_timeline_takes_under_2_kb_a_second(folder):
    assert (folder / "m.jsonl").stat().st_size < 6 * 2000


def test_verify_gives_an_excerpt_s_place_and_a_cut_s(verify):
    done = verify("part.mp4 --key reader.key --manifest m.jsonl")
    assert done.exit_code == 0
    assert "it runs from 1.0 s to 3.0 s of the recording, which is 20" in done.stdout
    done = verify("cut.mp4 --key reader.key --manifest m.jsonl")
    assert done.exit_code == 1
    assert "MISSING at 1.0 s: 1.0 s are left out, 1.0 s to 2.0 s of the recording" in done.stdout
    assert "FOREIGN at 3.0 s to 4.0 s" in done.stdout


def test_the_json_is_what_the_server_s_schema_says(verify):
    schemas = pytest.importorskip("lumamark.server.schemas")
    said = verify("cut.mp4 --key reader.key --manifest m.jsonl --json --all").stdout
    listing = schemas.Verdict.model_validate_json(said).manifest
    assert (listing.status, [each.kind for each in listing.edits]) == ("edited", ["missing", "foreign"])


def test_the_report_draws_the_timeline(verify):
    verify("cut.mp4 --key reader.key --manifest m.jsonl --report page.html")
    page = Path("page.html").read_text()
    assert "The recorded video, edited" in page and "<b>Gate" not in page
    assert [page.count(each) for each in ("<polygon", 'rect class="missing"', 'rect class="foreign"')] == [
        2,
        2,
        1,
    ]


def test_without_a_record_only_the_stretch_that_was_read_is_claimed(verify):
    said = verify("cut.mp4 --key fleet.key --report bare.html").stdout
    assert "(found at 0.0 s to 0." in said and "the rest of the video was not checked" in said
    assert "That says nothing of the rest of the video" in Path("bare.html").read_text()
    first, followed = (
        json.loads(verify(f"cut.mp4 --key fleet.key --json {more}").stdout) for more in ("", "--all")
    )
    assert first["end_s"] <= 1 and not first["followed"]
    assert followed["end_s"] == pytest.approx(3, abs=0.25) and followed["followed"]


def test_ids_whose_code_words_are_alike_keep_their_own_seconds(tmp_path):
    ids = [GATE.prefix + number.to_bytes(4, "big") for number in range(200)]
    words = np.array([encode(each, KEY) for each in ids])
    likeness = np.triu(words @ words.T / 1024, 1)
    pair = [ids[each] for each in np.unravel_index(likeness.argmax(), likeness.shape)]
    assert likeness.max() >= 0.5
    planes = pan(24)
    for second, payload in enumerate([*pair, pair[0]]):
        writer = StreamWriter(marker(), payload, limited_range=True)
        for plane in planes[8 * second : 8 * second + 8]:
            writer.stamp(plane)
    spans = list_spans(marker(), write_clip(tmp_path / "ids.mp4", planes))
    assert [(each.start_s, each.end_s, each.result.payload) for each in spans] == [
        (0, 1, pair[0]),
        (1, 2, pair[1]),
        (2, 3, pair[0]),
    ]


def test_a_new_id_each_second_is_listed_second_by_second(tmp_path):
    ids = [GATE.prefix + number.to_bytes(4, "big") for number in range(1, 11)]
    planes = record(tmp_path / "m.jsonl", scene(10), payload=iter(ids).__next__, roll_over_s=1)
    KEY.save(tmp_path / "fleet.key")
    path = write_clip(tmp_path / "ids.mp4", planes, rate=RATE, options={"crf": "23", "preset": "veryfast"})
    done = CliRunner().invoke(
        main, ["verify", str(path), "--key", str(tmp_path / "fleet.key"), "--all", "--json"]
    )
    assert [
        (each["payload"], each["start_s"], each["end_s"]) for each in json.loads(done.stdout)["marks"]
    ] == [pytest.approx((each.hex(), second, second + 1), abs=0.26) for second, each in enumerate(ids)]


@pytest.mark.parametrize(("second", "is_true"), [("part", True), ("cut", False), ("unmarked", False)])
def test_a_true_track_does_not_pass_another(verify, second, is_true):
    write_clip("unmarked.mp4", pan(2, "rocket"))
    with (
        av.open(f"two-{second}.mkv", "w") as output,
        av.open("part.mp4") as one,
        av.open(f"{second}.mp4") as two,
    ):
        tracks = [output.add_stream_from_template(each.streams[0], opaque=True) for each in (one, two)]
        for source, track in zip((one, two), tracks, strict=True):
            for packet in (each for each in source.demux() if each.size):
                packet.stream = track
                output.mux(packet)
    done = verify(f"two-{second}.mkv --key reader.key --manifest m.jsonl")
    assert (done.exit_code, "track 2" in done.stdout) == (0 if is_true else 1, True)


def test_a_killed_camera_loses_only_its_last_seconds(tmp_path):
    path = tmp_path / "m.jsonl"
    assert (
        subprocess.run(
            [sys.executable, "-c", KILLED.format(str(path))], cwd=Path(__file__).parents[3]
        ).returncode
        == -9
    )
    listing = judge(path, list(scene(3.5)))
    assert (listing.status, listing.timeline.closed, listing.timeline.recorded_s) == (
        "copy",
        False,
        pytest.approx((0, 4), abs=0.01),
    )


def test_a_new_size_or_a_clock_that_goes_back_starts_a_new_id(tmp_path):
    plane, ids = pan(1)[0], []
    with Camera(GATE, tmp_path / "m.jsonl", threads=1).recording(roll_over_s=5) as writer:
        for frame, time_s in [(plane, 7), (plane, 8), (plane, 1), (plane[:200], 2), (plane[:200], 7)]:
            writer.stamp(frame.copy(), time_s)
            ids.append(writer.payload)
    assert [len(list(each)) for _, each in itertools.groupby(ids)] == [2, 1, 1, 1]
    assert len((tmp_path / "m.jsonl").read_text().splitlines()) == 8


def test_bad_input_and_a_failed_write_are_errors(tmp_path):
    camera, plane = Camera(GATE, tmp_path / "m.jsonl", threads=1), pan(1)[0]
    for options, cause in [
        ({"roll_over_s": 0}, "roll_over_s is from 1"),
        ({"payload": b"other"}, "stamps only"),
        ({"title": 7}, "text"),
    ]:
        with pytest.raises(InputError, match=cause):
            camera.recording(**options)
    writer = camera.recording()
    for frame, time_s, cause in [
        (plane, float("nan"), "number of seconds"),
        (b"", 0, "host's memory"),
        (plane[:9], 0, "128"),
    ]:
        with pytest.raises(InputError, match=cause):
            writer.stamp(frame, time_s)
    (tmp_path / "m.jsonl").unlink()
    (tmp_path / "m.jsonl").mkdir()
    writer.stamp(plane)
    with pytest.raises(FileError, match="cannot use this manifest"):
        writer.close()
    writer.close()
    with pytest.raises(InputError, match="closed"):
        writer.stamp(plane)

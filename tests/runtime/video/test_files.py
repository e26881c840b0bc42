import json
import shutil
import subprocess
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from lumamark import Key, Marker
from lumamark.errors import AlreadyMarkedError, EmbedError, FileError, InputError
from lumamark.media.video.planes import luma_plane
from lumamark.video import Encoding, StreamWriter, embed_file, list_spans, verify_file
from tests.runtime.video.footage import PAYLOAD, marker, pan, write_clip

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
QUICK = Encoding(preset="veryfast")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("video") / "clip.mp4", pan(16))


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def probe(path, *what):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_data_hash", "md5", *what, path]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def packets(path, streams):
    listed = probe(path, "-select_streams", streams, "-show_packets")["packets"]
    return [(packet["pts_time"], packet["data_hash"]) for packet in listed]


def lumas(path):
    with av.open(path) as container:
        return np.array([luma_plane(frame) for frame in container.decode(video=0)], float)


def stamped(planes, payload):
    writer = StreamWriter(marker(), payload, limited_range=True)
    for plane in planes:
        writer.stamp(plane)
    return planes


def test_round_trip(clip, tmp_path):
    seen = []
    done = embed_file(marker(), clip, tmp_path / "out.mp4", progress=lambda *times: seen.append(times))
    assert verify_file(marker(), tmp_path / "out.mp4").payload == done.payload
    assert done.notes == ()
    assert seen[-1] == (15 / 8, 2.0)
    # Stamping a frame that the decoder still holds would pile the mark up in the frames after it.
    errors = (lumas(tmp_path / "out.mp4") - lumas(clip)).std((1, 2))
    assert errors.max() < 4
    assert not verify_file(marker(), clip)
    assert not verify_file(Marker(Key.from_seed(b"another fleet")), tmp_path / "out.mp4", search="quick")


def test_a_video_stamped_by_the_first_release_reads():
    assert verify_file(marker(), Path(__file__).parent / "golden" / "stamped.mp4").payload == PAYLOAD


@needs_ffmpeg
@pytest.mark.parametrize(("suffix", "subtitles"), [("mp4", "mov_text"), ("mkv", "srt")])
def test_sound_subtitles_tags_and_uneven_times_are_kept(clip, tmp_path, suffix, subtitles):
    (tmp_path / "s.srt").write_text("1\n00:00:00,200 --> 00:00:01,500\nHello\n")
    (tmp_path / "c.txt").write_text(
        ";FFMETADATA1\ntitle=Café\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=9\ntitle=One\n", "utf-8"
    )
    source, target = tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}"
    ffmpeg(
        *("-i", clip, "-f", "lavfi", "-i", "sine=d=2", "-i", tmp_path / "s.srt", "-i", tmp_path / "c.txt"),
        *("-map_metadata", 3, "-metadata:s:a", "language=fra", "-c:a", "aac", "-c:s", subtitles),
        *(
            "-vf",
            "select='mod(n,5)*mod(n,3)+not(n)',setsar=4/3",
            "-vsync",
            "vfr",
            "-preset",
            "veryfast",
            source,
        ),
    )
    assert embed_file(marker(), source, target, PAYLOAD, encoding=QUICK).notes == ()
    for streams in "as":
        assert packets(target, streams) == packets(source, streams) != []
    before, after = (sorted(float(time) for time, _ in packets(path, "v")) for path in (source, target))
    assert after == before
    assert len(set(np.diff(after).round(2))) > 1
    found = probe(target, "-show_streams", "-show_format", "-show_chapters")
    assert found["format"]["tags"]["title"] == "Café"
    assert found["chapters"][0]["tags"]["title"] == "One"
    assert found["streams"][0]["sample_aspect_ratio"] == "4:3"
    assert found["streams"][1]["tags"]["language"] == "fra"


@needs_ffmpeg
def test_a_phones_turned_hdr_video_stays_so(clip, tmp_path):
    levels = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"
    tags = (
        "-color_primaries",
        "bt2020",
        "-color_trc",
        "smpte2084",
        "-colorspace",
        "bt2020nc",
        "-color_range",
        "tv",
    )
    codec = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", f"log-level=none:{levels}")
    ffmpeg("-i", clip, "-frames", 4, "-pix_fmt", "yuv420p10le", *codec, *tags, tmp_path / "flat.mov")
    with av.open(tmp_path / "flat.mov") as flat, av.open(tmp_path / "in.mov", "w") as turned:
        track = turned.add_stream_from_template(flat.streams[0], opaque=True)
        track.set_display_rotation(-90)
        for packet in flat.demux():
            if packet.size:
                packet.stream = track
                turned.mux(packet)
    embed_file(marker(), tmp_path / "in.mov", tmp_path / "out.mov", PAYLOAD, encoding=QUICK)

    before, after = (
        probe(tmp_path / name, "-show_streams", "-show_frames") for name in ("in.mov", "out.mov")
    )
    for name in ("codec_name", "pix_fmt", "color_range", "color_space", "color_transfer", "color_primaries"):
        assert after["streams"][0][name] == before["streams"][0][name]
    assert [each["rotation"] for each in after["streams"][0]["side_data_list"] if "rotation" in each] == [-90]
    hdr = [
        [each for each in found["frames"][0]["side_data_list"] if "red_x" in each or "max_content" in each]
        for found in (before, after)
    ]
    assert len(hdr[0]) == 2
    assert hdr[1] == hdr[0]


@needs_ffmpeg
@pytest.mark.parametrize(
    ("source", "making", "target", "codec", "pixel_format"),
    [
        ("a.webm", "-c:v libvpx -b:v 1M", "b.webm", "vp9", "yuv420p"),
        ("a.avi", "-c:v mjpeg -q:v 3 -pix_fmt yuvj422p", "b.avi", "h264", "yuvj422p"),
        ("a.avi", "-c:v rawvideo -pix_fmt yuyv422", "b.mp4", "h264", "yuv422p"),
        ("a.mov", "-c:v png -pix_fmt rgb24", "b.mov", "h264", "yuv444p"),
        ("a.mov", "-c:v prores_ks -pix_fmt yuv422p10le", "b.mov", "prores", "yuv422p10le"),
        ("a.mkv", "-c:v ffv1 -s 447x319", "b.mkv", "ffv1", "yuv420p"),
        ("a.mp4", "-c:v mpeg4 -q:v 3 -s 447x319", "b.mp4", "vp9", "yuv420p"),
        ("a.ts", "-c:v mpeg2video -q:v 3 -r 25", "b.ts", "h264", "yuv420p"),
        ("a.h264", "-c:v libx264", "b.mp4", "h264", "yuv420p"),
    ],
)
def test_kinds_of_file(clip, tmp_path, source, making, target, codec, pixel_format):
    ffmpeg("-i", clip, "-frames", 4, *making.split(), tmp_path / source)
    embed_file(marker(), tmp_path / source, tmp_path / target, PAYLOAD)
    (stream,) = probe(tmp_path / target, "-show_streams", "-count_frames")["streams"]
    assert (stream["codec_name"], stream["pix_fmt"], stream["nb_read_frames"]) == (codec, pixel_format, "4")
    assert verify_file(marker(), tmp_path / target).payload == PAYLOAD


@needs_ffmpeg
def test_every_video_track_is_stamped(clip, tmp_path):
    ffmpeg("-i", clip, "-map", "0", "-map", "0", "-c", "copy", tmp_path / "two.mkv")
    embed_file(marker(), tmp_path / "two.mkv", tmp_path / "out.mkv", PAYLOAD, encoding=QUICK)
    ffmpeg("-i", tmp_path / "out.mkv", "-map", "0:1", "-c", "copy", tmp_path / "second.mkv")
    assert verify_file(marker(), tmp_path / "second.mkv").payload == PAYLOAD


@needs_ffmpeg
def test_sound_that_the_container_cannot_hold_is_not_dropped(clip, tmp_path):
    ffmpeg("-i", clip, "-f", "lavfi", "-i", "sine=d=2", "-c:v", "copy", "-c:a", "aac", tmp_path / "in.mp4")
    with pytest.raises(InputError, match=r"audio track 1 \(aac\) cannot be copied into webm"):
        embed_file(marker(), tmp_path / "in.mp4", tmp_path / "out.webm")


def test_a_cropped_resized_and_compressed_copy_reads(tmp_path):
    planes = [cv2.resize(plane[40:280, 90:410], (240, 180)) for plane in stamped(pan(24), PAYLOAD)]
    assert verify_file(marker(), write_clip(tmp_path / "a.mp4", planes)).payload == PAYLOAD


def test_verify_stops_as_soon_as_it_is_sure(tmp_path):
    path, seen = write_clip(tmp_path / "a.mp4", stamped(pan(40), PAYLOAD)), []
    assert verify_file(marker(), path, progress=lambda done_s, _: seen.append(done_s))
    assert max(seen) <= 1


def test_a_spliced_video_is_listed_by_time(tmp_path):
    planes = [
        *stamped(pan(14), b"first"),
        *stamped(pan(12), b"second"),  # the same scene
        *pan(13, "rocket"),
        *stamped(pan(11, "astronaut"), b"first"),
    ]
    spans = list_spans(marker(), write_clip(tmp_path / "a.mp4", planes), search="quick")
    assert [span.result.payload for span in spans] == [b"first", b"second", b"first"]
    times = [time for span in spans for time in (span.start_s, span.end_s)]
    assert times == pytest.approx(np.array([0, 14, 14, 26, 39, 50]) / 8, abs=0.26)


def test_a_marked_video_is_not_stamped_again(tmp_path):
    path = write_clip(tmp_path / "a.mp4", pan(8, "rocket") + stamped(pan(16), PAYLOAD))
    with pytest.raises(AlreadyMarkedError, match=PAYLOAD.hex()):
        embed_file(marker(), path, tmp_path / "b.mp4", encoding=QUICK)
    assert list(tmp_path.iterdir()) == [path]


def test_a_mark_that_the_encoder_destroys_is_an_error(tmp_path):
    path = write_clip(tmp_path / "a.mp4", pan(2))
    with pytest.raises(EmbedError, match="does not read back"):
        embed_file(marker(), path, tmp_path / "b.mp4", bytes(32), encoding=Encoding(crf=51))
    assert list(tmp_path.iterdir()) == [path]


def zeroed(data):
    return data[: len(data) // 2] + bytes(3000) + data[len(data) // 2 + 3000 :]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) * 2 // 3], zeroed, lambda data: b"", lambda data: b"#EXTM3U\nother.ts\n"],
    ids=["cut short", "zeroed", "empty", "a playlist"],
)
def test_a_damaged_file_is_named_and_leaves_nothing(tmp_path, suffix, damage):
    path = write_clip(tmp_path / f"a.{suffix}", pan(12), options={"g": "2", "preset": "ultrafast"})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FileError, match=rf"a\.{suffix}: .*damaged"):
        embed_file(marker(), path, tmp_path / "b.mp4", encoding=QUICK)
    with pytest.raises(FileError, match="damaged"):
        verify_file(marker(), path, search="none")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "encoding", "message"),
    [
        ("b.png", None, "ends in one of .mp4"),
        ("b.mp4", Encoding(crf=52), "from 0 to 51"),
        ("b.webm", Encoding("h264"), "takes vp9, av1"),
        ("b.mkv", Encoding("ffv1", crf=3), "no CRF"),
    ],
)
def test_bad_requests(clip, tmp_path, name, encoding, message):
    with pytest.raises((InputError, FileError), match=message):
        embed_file(marker(), clip, tmp_path / name, encoding=encoding)
    assert not list(tmp_path.iterdir())


def test_an_unknown_preset_is_named():
    with pytest.raises(InputError, match="one of ultrafast"):
        Encoding(preset="hasty")


def test_nothing_is_overwritten(clip, tmp_path):
    (tmp_path / "b.mp4").write_text("mine")
    with pytest.raises(FileError, match="already exists"):
        embed_file(marker(), clip, tmp_path / "b.mp4")
    with pytest.raises(FileError, match="this is the input"):
        embed_file(marker(), clip, clip, overwrite=True)

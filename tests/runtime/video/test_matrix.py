"""Each kind of video into each container, judged by the system's ffmpeg, ffprobe and exiftool.

A copy must be shown as its source is, and whatever else it lacks must be in a note. Or it is refused, with advice
that works. The frames get no mark here, so that the colours can be compared closely.
"""

import io
import json
import re
import shutil
import struct
import subprocess
import sys
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import skimage.data
from PIL import Image

from lumamark.errors import FileError, InputError
from lumamark.media.video import containers
from lumamark.media.video.planes import luma_plane
from lumamark.media.video.pyav import container_crop
from lumamark.media.video.source import open_source
from lumamark.media.video.transcoding import transcode
from lumamark.video import Encoding
from tests.runtime.files.samples import ICC

pytestmark = pytest.mark.skipif(
    not (shutil.which("ffmpeg") and shutil.which("exiftool")), reason="needs ffmpeg and exiftool"
)

# The rarer containers hold pictures as .ts does, so they are tried only with sound, tags or a turn.
SUFFIXES, RARER_SUFFIXES = [".mp4", ".mov", ".mkv", ".webm", ".avi", ".ts"], [".3gp", ".flv", ".mts"]
TITLE, XMP_TITLE = "Été 東京 שלום 🎥", "Москва"
X264 = "-c:v libx264 -pix_fmt yuv420p"
FIELDS = "-flags +ildct+ilme -vf setfield"
LEVELS = (
    "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"
)
ALPHA = "-vf format=rgba,geq=r='r(X,Y)':g='g(X,Y)':b='b(X,Y)':a=X"
SOUND = "-f lavfi -i sine=d=0.2"
# Each name, with how ffmpeg makes it from a photo. Each must be accepted in a container of its own kind.
KINDS = {
    "full-range.mp4": "-c:v libx264 -pix_fmt yuvj420p",
    "full-range.webm": "-vf scale=out_range=pc -color_range pc -c:v libvpx-vp9 -pix_fmt yuv420p",
    "bt709.mp4": f"-vf scale=out_color_matrix=bt709 -colorspace bt709 -color_trc bt709 {X264}",
    "grey.avi": "-c:v rawvideo -pix_fmt gray",
    "rgb.mov": "-c:v png -pix_fmt rgb24",
    "rgb16.mkv": "-c:v ffv1 -pix_fmt gbrp16le",
    "mjpeg.avi": "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p",
    "camcorder.dv": f"{SOUND} {FIELDS}=bff -target ntsc-dv",
    "odd.mkv": "-s 191x127 -c:v ffv1 -pix_fmt yuv420p",
    "top-field.ts": f"{FIELDS}=tff -c:v mpeg2video -q:v 2",
    "bottom-field.mp4": f"{FIELDS}=bff {X264}",
    "bottom-field.mov": f"{FIELDS}=bff -c:v prores_ks -pix_fmt yuv422p10le",
    "hdr10.mp4": "-vf scale=out_color_matrix=bt2020 -pix_fmt yuv420p10le -color_primaries bt2020 -color_trc smpte2084 "
    f"-colorspace bt2020nc -c:v libx265 -x265-params log-level=none:{LEVELS}",
    "wide-pixels.mp4": f"-vf setsar=4/3 {X264}",
    "wide-pixels.webm": "-vf setsar=4/3 -c:v libvpx-vp9 -pix_fmt yuv420p",
    "wide-pixels.mkv": "-vf setsar=4/3 -c:v ffv1 -pix_fmt yuv422p10le",
    "turned.mp4": X264,
    "spherical.mp4": X264,
    "stereo.mkv": f"{X264} -metadata:s:v stereo_mode=left_right",
    "alpha.mov": f"{ALPHA} -c:v prores_ks -pix_fmt yuva444p10le",
    "alpha-rgb.mov": f"{ALPHA} -c:v qtrle",
    "alpha.webm": f"{ALPHA} -c:v libvpx-vp9 -pix_fmt yuva420p",
    "tags.mp4": f"{SOUND} {X264} -metadata title={{title}} -metadata location=+48.85+002.29/ -timecode 01:02:03:04 "
    "-metadata creation_time=2020-01-02T03:04:05Z -metadata:s:a language=jpn -metadata:s:a title={title}",
    "tags.mkv": f"{SOUND} {X264} -c:a libopus -metadata title={{title}} -metadata Café=crème",
    "cover.mp4": f"-i {{photo}} -map 0 -map 1 {X264} -c:v:1 copy -disposition:v:1 attached_pic -frames:v:1 1",
    "two-tracks.mkv": f"-map 0 -map 0 {X264}",
    "amr.3gp": "-f amr -i {amr} -s 176x144 -c:v h263 -q:v 2 -c:a copy",
    "pcm.mov": f"{SOUND} {X264} -c:a pcm_s16le",
    "avchd.m2ts": f"{SOUND} -f sup -i {{sup}} -map 0 -map 1 -map 2 {FIELDS}=tff {X264} -c:a ac3 -c:s copy",
}


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def ffmpeg(*arguments):
    return run("ffmpeg", "-v", "error", "-y", *arguments)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    Image.fromarray(skimage.data.astronaut()).resize((48, 32)).resize((192, 128)).save(folder / "photo.png")
    (folder / "amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 10)
    empty_screen = bytes.fromhex("16 000b 00c0 0080 10 0000 80 00 00 00"), bytes.fromhex("80 0000")
    (folder / "sup").write_bytes(b"".join(b"PG" + bytes(8) + segment for segment in empty_screen))
    return {"photo": folder / "photo.png", "amr": folder / "amr", "sup": folder / "sup", "title": TITLE}


def make(kind, folder, parts):
    path, words = folder / kind, [word.format(**parts) for word in KINDS[kind].split()]
    ffmpeg("-loop", 1, "-t", 0.16, "-i", parts["photo"], *words, path)
    if kind == "turned.mp4":
        run("exiftool", "-overwrite_original", "-Rotation=90", path)
    if kind == "spherical.mp4":
        tags = ("Spherical=true", "Stitched=true", "StitchingSoftware=any", "ProjectionType=equirectangular")
        run("exiftool", "-overwrite_original", *(f"-XMP-GSpherical:{tag}" for tag in tags), path)
    if kind == "tags.mp4":
        run("exiftool", "-overwrite_original", f"-XMP:Title={XMP_TITLE}", path)
    return path


def copy(source, target, **encoding):
    container = containers.container_for(target)
    return transcode(source, target, container, Encoding(**encoding), lambda: lambda frame: None)


@cache
def facts(path):
    """Return the first frame as shown, in RGBA; what else decides the look; and all that else is stated."""
    found = json.loads(
        run("ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_frames", "-show_format", path)
    )
    streams = found["streams"]
    video = next(stream for stream in streams if stream["codec_type"] == "video")
    frames = [frame for frame in found["frames"] if frame.get("stream_index") == video["index"]]
    decoder = ("-c:v", "libvpx-vp9") * (video["codec_name"] == "vp9")  # ffmpeg's own drops alpha
    shown = ffmpeg(
        *decoder,
        "-i",
        path,
        "-map",
        "0:v:0",
        "-frames",
        1,
        "-s",
        "24x16",
        "-sws_flags",
        "area+accurate_rnd+full_chroma_int",
        "-pix_fmt",
        "rgba",
        "-f",
        "rawvideo",
        "-",
    )
    side_data = {
        each["side_data_type"]: each for part in (video, frames[0]) for each in part.get("side_data_list", ())
    }
    aspect = Fraction(video.get("sample_aspect_ratio", "1:1").replace(":", "/")) or 1
    look = {
        "shape": round(float(aspect * video["width"] / video["height"]), 2),
        "frames": len(frames),
        "fields": frames[0]["interlaced_frame"] and ("bottom", "top")[frames[0]["top_field_first"]],
        "rotation": side_data.get("Display Matrix", {}).get("rotation"),
        "spherical": "Spherical Mapping" in side_data or b"prji" in path.read_bytes(),  # Apple's box for it
        "stereo": "Stereo 3D" in side_data,
        "hdr": [
            value for name in ("color_transfer", "color_primaries") if "20" in (value := video.get(name, ""))
        ],
        "played": [s["codec_name"] for s in streams if s["codec_type"] in ("audio", "subtitle")],
        "footage": sum(s["codec_type"] == "video" and not s["disposition"]["attached_pic"] for s in streams),
    }
    text = json.dumps([found["format"].get("tags"), [s.get("tags") for s in streams]], ensure_ascii=False)
    stated = {  # by the words that a note of its loss has
        "HDR mastering display": "Mastering display metadata" in side_data,
        "HDR light levels": side_data.get("Content light level metadata", {}).get("max_content") == 1000,
        "cover art": any(stream["disposition"]["attached_pic"] for stream in streams),
        "bits a sample": bool(re.search("p1[26]", video["pix_fmt"])),
        "title": TITLE in text,
        "café": "crème" in text,
        "location": "48.85" in text,
        "timecode": "01:02:03:04" in text,
        "creation_time": "2020-01-02" in text,
        "language": "jpn" in text,
    }
    if look["hdr"] and video["codec_name"] == "h264":  # before version 6.1, ffprobe does not list them here
        tracing = ["ffmpeg", "-i", path, "-c", "copy", "-bsf:v", "trace_headers", "-f", "null", "-"]
        trace = subprocess.run(tracing, capture_output=True).stderr
        stated["HDR mastering display"] = b"max_display_mastering_luminance" in trace
        stated["HDR light levels"] = b"max_content_light_level" in trace
    if "tags" in path.name:
        read = run("exiftool", "-a", "-s3", "-charset", "riff=utf8", "-Title", path).decode()
        stated |= {"xmp": XMP_TITLE in read, "tag": TITLE in read}
    return np.frombuffer(shown, np.uint8).astype(int), look, stated


@pytest.mark.parametrize("kind", KINDS)
def test_no_difference_is_silent(kind, tmp_path, parts):
    source = make(kind, tmp_path, parts)
    pixels, look, stated = facts(source)
    refusals = {}
    for suffix in SUFFIXES + RARER_SUFFIXES * bool(look["played"] or look["rotation"]):
        target = tmp_path / f"{source.stem}-copy{suffix}"
        try:
            notes = " ".join(copy(source, target))
        except InputError as error:
            refusals[suffix] = str(error).rpartition("; ")[2]
            continue
        copied_pixels, copied_look, copied_stated = facts(target)
        assert copied_look == look, suffix
        assert np.abs(copied_pixels - pixels).mean() < 1.6, suffix
        for what in filter(stated.get, stated):
            assert copied_stated[what] or what in notes, (suffix, notes)
        assert "left out" not in notes or suffix != source.suffix
    assert source.suffix.replace("m2ts", "mts") not in refusals
    for advice in refusals.values():
        assert not refusals.keys() & re.findall(r"\.\w+", advice), advice


@pytest.mark.parametrize(
    "kind", ["full-range.mp4", "grey.avi", "hdr10.mp4", "wide-pixels.mp4", "top-field.ts"]
)
@pytest.mark.parametrize("codec", ["hevc", "av1", "prores", "ffv1"])
def test_another_codec_keeps_the_look(kind, codec, tmp_path, parts):
    source = make(kind, tmp_path, parts)
    if "field" in kind and codec in ("hevc", "av1"):
        with pytest.raises(InputError, match="cannot hold its interlaced"):
            copy(source, tmp_path / "copy.mkv", codec=codec)
        return
    notes = " ".join(copy(source, tmp_path / "copy.mkv", codec=codec))
    (pixels, look, stated), (copied_pixels, copied_look, copied_stated) = map(
        facts, (source, tmp_path / "copy.mkv")
    )
    assert copied_look == look
    assert np.abs(copied_pixels - pixels).mean() < 1.6
    assert all(copied_stated[what] or what in notes for what in filter(stated.get, stated))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".ts", ".avi", ".flv"])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_frames_that_change_in_size_keep_their_sizes(tmp_path, parts, suffix, codec):
    sizes, bare = ["192x128", "384x256", "192x128"], {"libx264": "h264", "libx265": "hevc"}[codec]
    making = ("-loop", 1, "-t", 0.24, "-i", parts["photo"], "-pix_fmt", "yuv420p", "-c:v", codec, "-f", bare)
    source = b"".join(ffmpeg(*making, "-s", size, "-") for size in sizes)
    stamps = []

    def new_stamp():
        stamps.append(seen := set())
        return lambda frame: seen.add(f"{frame.width}x{frame.height}")

    transcode(source, target := io.BytesIO(), containers.CONTAINERS[suffix], Encoding(), new_stamp)
    assert stamps[-3:] == [{size} for size in sizes]
    with open_source(target.getvalue()) as video:
        assert [f"{f.width}x{f.height}" for f in video.frames()] == [size for size in sizes for _ in range(6)]
    assert containers.sniff(target.getvalue()) == containers.CONTAINERS[suffix]


def test_a_frames_exif_and_an_unknown_box_are_no_obstacle(tmp_path, parts):
    exif = Image.Exif()
    exif[0x010F] = "A maker"
    Image.open(parts["photo"]).reduce(4).save(tmp_path / "a.jpg", exif=exif)
    ffmpeg("-i", tmp_path / "a.jpg", "-c", "copy", source := tmp_path / "a.mov")
    run("exiftool", "-overwrite_original", "-UserData:SerialNumber=1234", source)
    assert "left out the tag" in " ".join(copy(source, tmp_path / "b.mov"))
    signed = source.read_bytes() + b"\0\0\0\x18uuid" + bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
    assert "left out its C2PA manifest" in copy(signed, tmp_path / "b.mov")


def test_joined_recordings_are_read_and_not_called_damaged(tmp_path, parts):
    joined = 2 * ffmpeg("-loop", 1, "-t", 0.4, "-i", parts["photo"], *SOUND.split(), "-f", "mpegts", "-")
    with open_source(joined) as video:
        assert len(list(video.frames())) == 20
    with pytest.raises(InputError, match="two recordings are joined"):
        copy(joined, tmp_path / "a.ts")
    damaged = joined[: 188 * 10] + joined[188 * 12 : len(joined) // 2]
    for threads in (1, 2):  # one fails on the first frame, and two hide its fault in a flag
        with pytest.raises(FileError, match="damaged"), open_source(damaged) as video:
            video.stream.codec_context.thread_count = threads
            list(video.frames())


def test_sound_that_was_cut_out_stays_out(tmp_path, parts):
    ffmpeg("-loop", 1, "-t", 1, "-i", parts["photo"], "-f", "lavfi", "-i", "sine=d=1", tmp_path / "a.mp4")
    ffmpeg("-ss", 0.6, "-i", tmp_path / "a.mp4", "-c", "copy", tmp_path / "cut.mp4")
    copy(tmp_path / "cut.mp4", tmp_path / "b.mkv")
    heard = ffmpeg("-i", tmp_path / "b.mkv", "-ar", 1000, "-f", "u8", "-")
    assert 400 <= len(heard) < 550


def with_boxes(path, *contents):
    """Return a MOV of H.264 with more boxes in its sample entry."""
    boxes = b"".join(struct.pack(">I", 4 + len(box)) + box for box in contents)
    data = bytearray(path.read_bytes())
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        (size,) = struct.unpack_from(">I", data, start := data.rindex(parent) - 4)
        struct.pack_into(">I", data, start, size + len(boxes))
    data[data.rindex(b"avcC") - 4 : 0] = boxes
    return bytes(data)


def test_a_profile_a_crop_and_a_camcorders_data_are_kept(tmp_path, parts):
    camcorder = "h264_metadata=sei_user_data=17ee8c60-f84d-11d9-8cd6-0800200c9a66+MDPM"
    ffmpeg("-i", parts["photo"], *X264.split(), "-bsf:v", camcorder, tmp_path / "a.mov")
    crop = b"clap" + struct.pack(">8i", 160, 1, 120, 1, 0, 1, 0, 1)
    data = with_boxes(tmp_path / "a.mov", b"colrprof" + ICC, crop)
    assert copy(data, tmp_path / "b.mov") == []
    assert all(part in (tmp_path / "b.mov").read_bytes() for part in (ICC, b"clap", b"MDPM"))
    with pytest.raises(InputError, match="colour profile would be lost"):
        copy(data, tmp_path / "b.mkv")


@pytest.mark.parametrize(
    ("suffix", "codec", "is_cut"),
    [
        *((suffix, None, False) for suffix in (".mov", ".mp4", ".mkv")),
        (".ts", None, True),
        (".mp4", "hevc", True),
        (".webm", None, True),
    ],
)
def test_edges_that_a_container_hides_stay_hidden(tmp_path, parts, suffix, codec, is_cut):
    ffmpeg("-loop", 1, "-t", 0.12, "-i", parts["photo"], *X264.split(), tmp_path / "a.mov")
    source = with_boxes(tmp_path / "a.mov", b"clap" + struct.pack(">8i", 160, 1, 120, 1, 6, 1, -2, 1))
    copy(source, tmp_path / "a.mkv")
    for origin in (source, tmp_path / "a.mkv"):
        notes = copy(origin, target := tmp_path / f"b{suffix}", codec=codec)
        assert any("edges" in note for note in notes) == is_cut
        with open_source(target) as video, open_source(source) as original:
            top, bottom, left, right = container_crop(video.stream)
            for frame, whole in zip(video.frames(), original.frames(), strict=True):
                shown = luma_plane(frame)[top : frame.height - bottom, left : frame.width - right]
                assert np.abs(shown - luma_plane(whole)[2:122, 22:182].astype(int)).mean() < 2


def test_importing_changes_no_setting():
    program = "import os, lumamark.media.video.transcoding; print('SVT_LOG' in os.environ)"
    assert run("env", "-u", "SVT_LOG", sys.executable, "-c", program) == b"False\n"


def test_every_track_can_be_read(tmp_path, parts):
    path = tmp_path / "two.mkv"
    ffmpeg("-loop", 1, "-t", 0.08, "-i", parts["photo"], "-map", 0, "-map", 0, "-s:v:0", "96x64", path)
    for origin in (path, path.read_bytes()):
        with open_source(origin) as video:
            assert [[frame.width for frame in frames] for frames in video.tracks()] == [[192, 192], [96, 96]]


@pytest.mark.parametrize(
    ("making", "cause"),
    [
        ("-f nut", "a kind of file that lumamark does not read"),
        ("-f gif", "a kind of file that lumamark does not read"),
        (
            f"-encryption_scheme cenc-aes-ctr -encryption_key {'1' * 32} -encryption_kid {'2' * 32}",
            "encrypted",
        ),
    ],
)
def test_a_valid_file_that_is_not_supported_is_not_called_damaged(tmp_path, parts, making, cause):
    ffmpeg("-i", parts["photo"], *making.split(), tmp_path / "a.mp4")
    with pytest.raises(FileError, match=cause):
        copy(tmp_path / "a.mp4", tmp_path / "b.mp4")


@pytest.mark.parametrize(
    "name", ["a.mpg", "a.ogv", "a.wmv", "a.y4m", "a.ivf", "a.h264", "a.mov", "a.3gp", "a.m2ts"]
)
def test_a_container_is_known_by_its_first_bytes(tmp_path, parts, name):
    ffmpeg("-i", parts["photo"], "-pix_fmt", "yuv420p", "-s", "176x144", path := tmp_path / name)
    container = containers.writable(containers.sniff(path.read_bytes()[:1024]) or pytest.fail("unknown"))
    assert container == containers.CONTAINERS.get(path.suffix, "matroska")
    transcode(path.read_bytes(), io.BytesIO(), container, Encoding(), lambda: lambda frame: None)


def test_a_picture_is_no_video(parts):
    Image.open(parts["photo"]).save(avif := io.BytesIO(), "AVIF")
    assert containers.sniff(avif.getvalue()) is containers.sniff(parts["photo"].read_bytes()) is None

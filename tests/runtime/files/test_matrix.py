"""Every kind of input into every format. Readers that are not ours must find no difference without a note."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from lumamark.errors import InputError
from lumamark.media.images import formats
from tests.runtime.files import viewers
from tests.runtime.files.kinds import KINDS, WORDS
from tests.runtime.files.samples import PAYLOAD, marker

SUFFIXES = {"jpeg": ".jpg", "png": ".png", "tiff": ".tif", "webp": ".webp", "avif": ".avif", "heic": ".heic"}
TRANSPARENT = [kind for kind in KINDS if re.search(r"alpha|premultiplied|palette\.png", kind)]
REFUSED = {(kind, "jpeg"): "transparency" for kind in TRANSPARENT}
REFUSED |= {
    (kind, format): "CMYK" for kind in KINDS if "cmyk" in kind for format in ("png", "webp", "avif", "heic")
}
HDR = ("hlg.png", "pq.avif", "hlg.heic")
DESCRIBING = re.compile(
    r"(IFD[01]|ExifIFD|GPS|InteropIFD|Canon|XMP-\w+|IPTC|MPImage2):|\w+:(Comment|Author)$"
)
# How pixels are stored and where things lie, which are no statement about the picture.
STORAGE = re.compile(
    r"IFD0:(Image(Width|Height)|BitsPerSample|Compression|Photometric\w+|Strip\w+|Tile\w+|SamplesPerPixel|RowsPerStrip"
    r"|PlanarConfiguration|Predictor|ExtraSamples|ColorMap|JPEGTables|YCbCrSubSampling|ReferenceBlackWhite|FillOrder"
    r"|PreviewImage\w*)"
    r"|IFD1:ThumbnailOffset|MPImage2:MPImageStart"
)
# The tags that may be lost or changed, if a note has these words.
EXCUSES = {
    "IPTC:": "left out its IPTC",
    "IFD1:": "left out its EXIF thumbnail",
    ":Comment": "left out its comment",
    ":Author": "left out its text 'Author'",
    "MPImage2:": "left out its HDR gain map",
    "XMP-hdrgm:": "left out its HDR gain map",
    ":Orientation": "turned the pixels upright",
}


@dataclass
class Case:
    source: Path
    output: Path
    notes: str


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    folder, cases, refusals = tmp_path_factory.mktemp("matrix"), {}, {}
    for kind, make in KINDS.items():
        (folder / kind).write_bytes(data := make())
        for format, suffix in SUFFIXES.items():
            try:
                picture = formats.decode_for_stamping(data, format)
            except InputError as error:
                refusals[kind, format] = str(error)
                continue
            marked = picture.with_upright(marker().embed(picture.upright(), PAYLOAD, check=False, boost=0.3))
            output = folder / f"{kind}-as{suffix}"
            output.write_bytes(formats.encode_image(marked, format))
            cases[kind, format] = Case(folder / kind, output, "\n".join(formats.notes_for(picture, format)))
    tags = viewers.exiftool(sorted(folder.iterdir()))
    return cases, refusals, tags, viewers.chromium(tags)


def each_case(check):
    """Make one test of a check of every case, which lists all that it finds wrong."""

    def test(matrix):
        cases, _, tags, shown = matrix
        faults = [
            f"{case.output.name}: {fault}" for case in cases.values() for fault in check(case, tags, shown)
        ]
        assert not faults, "\n".join(faults)

    return test


def test_only_what_a_format_cannot_show_is_refused(matrix):
    _, refusals, _, _ = matrix
    assert refusals.keys() == REFUSED.keys()
    assert all(cause in refusals[case] for case, cause in REFUSED.items())


@pytest.mark.parametrize("kind", ["described.jpg", "described.png", "described.tif", "described.avif"])
def test_the_inputs_have_metadata_to_lose(matrix, kind):
    cases, _, tags, _ = matrix
    found = tags[cases[kind, "png"].source]
    assert found["IFD0:Artist"] == found["XMP-dc:Title"] == WORDS
    assert found["Canon:OwnerName"] == "A Camera Owner"


def blocks(shown):
    """Return the mean colour of each 8x8 block, over grey. That hides a codec's noise, and no shift of colour."""
    height, width = (side // 8 * 8 for side in shown.shape[:2])
    alpha = shown[:height, :width, 3:] / 255
    flat = shown[:height, :width, :3] * alpha + 128 * (1 - alpha)
    return flat.reshape(height // 8, 8, width // 8, 8, 3).mean((1, 3))


@each_case
def test_a_viewer_shows_the_same(case, tags, shown):
    before, after = shown[case.source], shown[case.output]
    if before.shape != after.shape:
        yield f"the size was {before.shape}, and is {after.shape}"
        return
    if not np.array_equal(viewers.alpha(case.source, shown), viewers.alpha(case.output, shown)):
        yield "alpha changed"
    # Each viewer has its own way to show HDR on a plain screen. Shown with no conversion, it is off by over 25.
    limit = 12 if case.source.name in HDR and "HDR" in case.notes else 2
    if (error := np.abs(blocks(before) - blocks(after)).mean()) > limit:
        yield f"the colours are off by {error:.1f}"


@each_case
def test_the_metadata_says_the_same_or_a_note_names_the_loss(case, tags, shown):
    before, after = tags[case.source], tags[case.output]
    values = {(name.split(":")[-1], str(value)) for name, value in after.items()}
    for name, value in before.items():
        if not DESCRIBING.match(name) or STORAGE.fullmatch(name) or after.get(name) == value:
            continue
        moved = name.endswith(":Comment") and ("Comment", value) in values
        if not moved and not any(tag in name and words in case.notes for tag, words in EXCUSES.items()):
            yield f"{name} was {str(value)[:40]!r}, and is {str(after.get(name))[:40]!r}"
    if re.search("MakerNotes|Bad|Error|Truncated", warning := after.get("ExifTool:Warning", "")):
        yield warning


@each_case
def test_hdr_stays_hdr_or_a_note_says_so(case, tags, shown):
    if case.source.name in HDR:
        before, after = (viewers.colour_codes(tags[path]) for path in (case.source, case.output))
        assert before in ((9, 16), (9, 18))
        if after != before and (case.output.suffix in (".png", ".avif", ".heic") or "HDR" not in case.notes):
            yield f"the colour codes were {before}, and are {after}"


@each_case
def test_what_follows_a_jpeg_is_kept_or_named(case, tags, shown):
    for kind, part in [("motion.jpg", "motion video"), ("gain-map.jpg", "gain map")]:
        kept = case.output.read_bytes().endswith(case.source.read_bytes()[-2000:])
        if case.source.name == kind and kept == (
            f"left out its {'HDR ' * ('gain' in part)}{part}" in case.notes
        ):
            yield f"its {part} is {'kept' if kept else 'lost'}, with the notes {case.notes!r}"
        if case.source.name == kind and not kept and b"hdrgm" in case.output.read_bytes():
            yield "its XMP announces a gain map that is gone"


@pytest.mark.parametrize(
    ("kind", "format", "expected"),
    [
        (
            "pq.avif",
            "avif",
            {"pix_fmt": "yuv420p10le", "color_transfer": "smpte2084", "color_primaries": "bt2020"},
        ),
        ("hlg.heic", "avif", {"pix_fmt": "yuv444p10le", "color_transfer": "arib-std-b67"}),
        ("hlg.png", "avif", {"pix_fmt": "yuv444p12le", "color_transfer": "arib-std-b67"}),
        ("limited.avif", "avif", {"pix_fmt": "yuv422p"}),
        ("limited.avif", "tiff", {"sample_aspect_ratio": "4:3"}),
        ("interlaced-16.png", "png", {"pix_fmt": "rgb48be"}),
        ("big-tiled-16.tif", "png", {"pix_fmt": "rgb48be"}),
        ("packed-12.tif", "tiff", {"pix_fmt": "gray16le"}),
        ("grey-alpha.png", "tiff", {"pix_fmt": "ya8"}),
    ],
)
def test_ffmpeg_finds_the_depth_the_colour_tags_and_the_shape_of_pixels(matrix, kind, format, expected):
    stream = viewers.ffprobe(matrix[0][kind, format].output)
    assert {name: stream.get(name) for name in expected} == expected

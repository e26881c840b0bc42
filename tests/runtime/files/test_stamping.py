import json

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from lumamark import Key, Marker
from lumamark.errors import AlreadyMarkedError, EmbedError, FileError, InputError
from lumamark.files import (
    Picture,
    decode_image,
    embed_bytes,
    embed_file,
    encode_image,
    verify_bytes,
    verify_file,
)
from tests.runtime.files.samples import ICC, KEY, PAYLOAD, XMP, exif, marker, opened, photo, saved, small

ALPHA = np.tile(np.arange(320, dtype=np.uint16), (256, 1)).astype(np.uint8)
KINDS = {
    "grey jpeg": lambda: saved(small()[..., 1], "JPEG", quality=90),
    "cmyk jpeg": lambda: saved(Image.fromarray(small()).convert("CMYK"), "JPEG", quality=90),
    "rgb jpeg": lambda: saved(small(), "JPEG", quality=90, keep_rgb=True),
    "white jpeg": lambda: saved(np.full_like(small(), 255), "JPEG"),
    "black png": lambda: saved(np.zeros_like(small()), "PNG"),
    "alpha png": lambda: saved(np.dstack([small(), ALPHA]), "PNG"),
    "grey and alpha png": lambda: saved(np.dstack([small()[..., 1], ALPHA]), "PNG"),
    "16-bit png": lambda: cv2.imencode(".png", small() * np.uint16(257))[1].tobytes(),
    "cmyk tiff": lambda: saved(Image.fromarray(small()).convert("CMYK"), "TIFF", compression="tiff_lzw"),
    "alpha webp": lambda: saved(np.dstack([small(), ALPHA]), "WEBP"),
    "avif": lambda: saved(small(), "AVIF", speed=10),
    "heic": lambda: encode_image(Picture(small()), "heic"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file_comes_back_marked_and_otherwise_the_same(kind):
    data = KINDS[kind]()
    stamped = embed_bytes(marker(), data, PAYLOAD)
    assert verify_bytes(marker(), stamped.data).result.payload == PAYLOAD
    before, after = decode_image(data), decode_image(stamped.data)
    assert (after.format, after.cmyk) == (before.format, before.cmyk)
    assert (after.pixels.shape, after.pixels.dtype) == (before.pixels.shape, before.pixels.dtype)
    white = np.iinfo(before.pixels.dtype).max
    assert np.abs(after.colour().astype(float) - before.colour()).mean() < white / 60
    if before.has_alpha:
        np.testing.assert_array_equal(after.pixels[..., -1], ALPHA)


@pytest.mark.parametrize(
    "options",
    [
        {"quality": 75, "subsampling": "4:2:0", "optimize": True},
        {"quality": 95, "subsampling": "4:2:2"},
        {"qtables": "web_high", "subsampling": "4:4:4", "progressive": True},
    ],
)
def test_a_jpeg_keeps_its_tables_sampling_and_segments(options):
    data = saved(photo(), "JPEG", exif=exif(6), icc_profile=ICC, xmp=XMP, comment=b"a note", **options)
    stamped = embed_bytes(marker(), data)
    before, after = opened(data), opened(stamped.data)
    assert (after.quantization, after.layer) == (before.quantization, before.layer)
    assert (after.applist, after.info) == (before.applist, before.info)
    assert len(stamped.data) <= 1.25 * len(data)
    shown = np.asarray(ImageOps.exif_transpose(after))
    assert marker().verify(shown, search="none").payload == stamped.payload


def test_a_jpeg_keeps_a_sampling_that_pillow_cannot_write():
    data = cv2.imencode(
        ".jpg", small(), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x121111, cv2.IMWRITE_JPEG_QUALITY, 88]
    )
    before, after = opened(data[1].tobytes()), opened(embed_bytes(marker(), data[1].tobytes()).data)
    assert (after.quantization, after.layer) == (before.quantization, before.layer)


def test_a_coarse_jpeg_gets_what_the_mark_needs_and_says_so():
    stamped = embed_bytes(marker(), saved(small(), "JPEG", quality=8), PAYLOAD)
    assert verify_bytes(marker(), stamped.data).result.payload == PAYLOAD
    assert any("needed quality" in note for note in stamped.notes)


def test_a_given_quality_is_used():
    stamped = embed_bytes(marker(), saved(small(), "JPEG", quality=95), quality=70)
    assert opened(stamped.data).quantization == opened(saved(small(), "JPEG", quality=70)).quantization


def test_a_mark_that_cannot_read_back_writes_nothing(tmp_path):
    (tmp_path / "in.png").write_bytes(saved(small()[:128, :128], "PNG"))
    with pytest.raises(EmbedError, match=r"in\.png: .*higher quality"):
        embed_file(
            Marker(KEY, strength=0.05), tmp_path / "in.png", tmp_path / "out.jpg", bytes(32), quality=1
        )
    assert [path.name for path in tmp_path.iterdir()] == ["in.png"]


def test_a_marked_picture_is_refused_even_when_cropped():
    marked = marker().embed(photo("astronaut"), PAYLOAD)
    for image in (marked, marked[70:, 110:]):
        with pytest.raises(AlreadyMarkedError, match=PAYLOAD.hex()):
            embed_bytes(marker(), saved(image, "PNG"))
    assert embed_bytes(Marker(Key.from_seed(b"other")), saved(marked, "PNG"), b"x").payload == b"x"


def test_a_small_picture_gets_the_size_error():
    with pytest.raises(InputError, match="smallest that works is 128x128"):
        embed_bytes(marker(), saved(small()[:32, :32], "PNG"))


def test_the_input_is_never_the_output(tmp_path):
    source, link = tmp_path / "a.png", tmp_path / "link.png"
    source.write_bytes(saved(small(), "PNG"))
    link.symlink_to(source)
    for pair in [(source, source), (link, source)]:
        with pytest.raises(FileError, match="this is the input"):
            embed_file(marker(), *pair, overwrite=True)


def test_a_large_jpegs_region_is_in_its_displayed_pixels(tmp_path):
    large = cv2.resize(photo(), (4400, 2800))
    (tmp_path / "a.jpg").write_bytes(saved(large, "JPEG", exif=exif(8)))
    embed_file(marker(), tmp_path / "a.jpg", tmp_path / "b.jpg", "café".encode())
    record = json.loads(json.dumps(verify_file(marker(), tmp_path / "b.jpg").record()))
    assert (record["found"], record["ok"], record["text"], record["key_id"]) == (True, True, "café", KEY.id)
    assert record["region"][2] == pytest.approx([2800, 4400], abs=3)
    assert record["geometry"]["rotation_deg"] == pytest.approx(0, abs=0.5)


def test_a_picture_that_is_dropped_and_decoded_again_gives_the_same_file(monkeypatch):
    data = saved(photo(), "JPEG", quality=20)
    kept = embed_bytes(marker(), data, PAYLOAD)
    assert any("the mark needed" in note for note in kept.notes)  # so it took several tries
    monkeypatch.setattr("lumamark.pipeline.pictures._KEPT_BYTES", 0)
    assert embed_bytes(marker(), data, PAYLOAD) == kept

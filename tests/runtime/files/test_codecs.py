import io

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from lumamark.errors import FileError, InputError, LimitError, LumamarkError
from lumamark.files import Picture, decode_image, encode_image, is_lossless, read_image, write_image
from lumamark.media.images.formats import FORMATS
from lumamark.media.images.picture import turned
from tests.runtime.files.samples import ICC, XMP, exif, opened, png_header, saved, small

pillow_heif.register_heif_opener()
PATCH = small()[:72, :96]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["png", "tiff"]),
    st.sampled_from([np.uint8, np.uint16]),
    st.tuples(st.integers(1, 300), st.integers(1, 20)),
    st.sampled_from([(), (2,), (3,), (4,)]),
)
def test_lossless_formats_keep_every_sample(format, dtype, size, channels):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=size + channels, dtype=dtype)
    back = decode_image(encode_image(Picture(pixels), format)).pixels
    assert back.dtype == dtype
    np.testing.assert_array_equal(back, pixels)


@pytest.mark.parametrize("format", ["png", "tiff"])
def test_16_bit_colour_agrees_with_opencv_both_ways(format):
    pixels = np.random.default_rng(0).integers(65535, size=(30, 40, 3), dtype=np.uint16)
    theirs = cv2.imencode(f".{format}", pixels[..., ::-1])[1].tobytes()
    picture = decode_image(theirs)
    np.testing.assert_array_equal(picture.pixels, pixels)
    ours = np.frombuffer(encode_image(picture), np.uint8)
    np.testing.assert_array_equal(cv2.imdecode(ours, cv2.IMREAD_UNCHANGED)[..., ::-1], pixels)


@pytest.mark.parametrize("target", [None, "jpeg", "png"])
@pytest.mark.parametrize("source", FORMATS)
def test_metadata_and_displayed_orientation_survive(source, target):
    extra = {"tiffinfo": {**opened(saved(PATCH, "JPEG", exif=exif(6))).getexif(), 700: XMP}}
    if source == "tiff":
        extra["tiffinfo"] |= {0x8769: {0x9003: "2020:01:02 03:04:05"}, 0x8825: {1: "N"}}
    elif source == "png":
        extra = {"pnginfo": PngImagePlugin.PngInfo()}
        extra["pnginfo"].add_itxt("XML:com.adobe.xmp", XMP.decode())
    data = saved(PATCH, source.replace("heic", "heif"), exif=exif(6), icc_profile=ICC, xmp=XMP, **extra)
    after = opened(encode_image(decode_image(data), target))
    assert after.info["icc_profile"] == ICC
    assert after.info["xmp"] == XMP
    tags = Image.open(io.BytesIO(encode_image(decode_image(data), target))).getexif()
    assert tags[0x010F] == "A maker"
    assert tags.get_ifd(0x8769)[0x9003] == "2020:01:02 03:04:05"
    assert tags.get_ifd(0x8825)[1] == "N"
    shown = np.asarray(ImageOps.exif_transpose(after), float)
    assert np.abs(shown - np.rot90(PATCH, -1)).mean() < 6


@pytest.mark.parametrize("target", ["tiff", "webp", "avif", "heic"])
def test_a_jpegs_metadata_moves_to_other_formats(target):
    source = decode_image(saved(PATCH, "JPEG", exif=exif(8), icc_profile=ICC, xmp=XMP, quality=95))
    after = decode_image(encode_image(source, target))
    assert (after.icc, after.xmp) == (ICC, XMP)
    assert b"2020:01:02" in after.exif
    assert np.abs(turned(after.pixels, after.orientation) - np.rot90(PATCH).astype(float)).mean() < 6


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_matches_pillow(orientation):
    shown = np.asarray(ImageOps.exif_transpose(opened(saved(PATCH, "PNG", exif=exif(orientation)))))
    np.testing.assert_array_equal(turned(PATCH, orientation), shown)
    np.testing.assert_array_equal(turned(shown, orientation, back=True), PATCH)


def test_png_keeps_its_other_chunks_and_a_palettes_transparency():
    info = PngImagePlugin.PngInfo()
    info.add_text("Author", "Somebody")
    info.add(b"gAMA", (50000).to_bytes(4, "big"))
    data = saved(Image.fromarray(PATCH).quantize(16), "PNG", pnginfo=info, dpi=(300, 300), transparency=3)
    before, after = opened(data), opened(encode_image(decode_image(data)))
    assert after.info == {name: before.info[name] for name in ("Author", "gamma", "dpi")}
    np.testing.assert_array_equal(after, before.convert("RGBA"))


@pytest.mark.parametrize("format", ["avif", "heic"])
def test_deep_pictures_stay_deep(format):
    ramp = np.broadcast_to(np.linspace(20000, 30000, 256).astype(np.uint16)[:, None], (64, 256, 3))
    first = decode_image(encode_image(Picture(ramp), format, quality=98))
    second = decode_image(encode_image(first, quality=98))
    assert second.pixels.dtype == np.uint16
    assert second.encoding == first.encoding
    assert len(np.unique(second.pixels)) > 100  # 8 bits would leave 40 levels


def test_an_hdr_avif_keeps_its_primaries_and_transfer_curve():
    plain = saved(PATCH, "AVIF", quality=95)
    start = plain.index(b"colrnclx") + 8
    hdr = plain[:start] + b"\0\x09\0\x10" + plain[start + 4 :]
    written = encode_image(decode_image(hdr), quality=95)
    assert b"colrnclx\0\x09\0\x10" in written
    assert "icc_profile" not in opened(written).info
    assert np.abs(np.asarray(opened(written), float) - np.asarray(opened(hdr))).mean() < 2


def test_lossless_webp_stays_lossless():
    pixels = np.dstack([PATCH, PATCH[..., 0] // 128 * 255])
    data = saved(pixels, "WEBP", lossless=True, exact=True)
    np.testing.assert_array_equal(opened(encode_image(decode_image(data))), pixels)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "AVIF", "HEIF", "MPO"])
def test_several_frames_are_refused(format):
    data = saved(PATCH, format, save_all=True, append_images=[Image.fromarray(255 - PATCH)])
    with pytest.raises(FileError, match="only a single picture"):
        decode_image(data)


def two_picture_jpeg(**second):
    further = Image.fromarray(PATCH[::2, ::2, 0])
    further.encoderinfo = second
    return saved(PATCH, "MPO", save_all=True, append_images=[further])


def test_a_gain_map_still_follows_the_picture():
    data = two_picture_jpeg(comment=b"http://ns.adobe.com/hdr-gain-map/1.0/")
    before, after = opened(data), opened(encode_image(decode_image(data), quality=30))
    before.seek(1)
    after.seek(1)
    np.testing.assert_array_equal(after, before)


def test_a_cameras_unmarked_preview_is_left_out():
    data = bytearray(two_picture_jpeg())
    first_entry = data.index(b"MPF\0") + 54
    data[first_entry + 16 : first_entry + 20] = (0x010002).to_bytes(4, "little")
    picture = decode_image(bytes(data))
    assert picture.left_out == ("its embedded preview",)
    assert opened(encode_image(picture)).format == "JPEG"
    assert encode_image(picture).count(b"\xff\xd8\xff") == 1


def test_bytes_after_a_jpeg_are_kept():
    assert encode_image(decode_image(saved(PATCH, "JPEG") + b"a video")).endswith(b"\xff\xd9a video")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, format, share):
    data = encode_image(Picture(PATCH), format)
    path = tmp_path / "cut"
    path.write_bytes(data[: max(16, int(share * len(data)))])
    with pytest.raises(FileError, match=r"cut: a damaged or truncated [^\n]*\Z"):
        read_image(path)


@pytest.mark.parametrize("format", FORMATS)
def test_damage_anywhere_gives_a_picture_or_an_expected_error(format):
    source = decode_image(saved(PATCH[:32, :32], "JPEG", exif=exif(6), xmp=XMP))
    data, rng, refused = encode_image(source, format), np.random.default_rng(0), 0
    for place in rng.integers(min(len(data), 500), size=40):
        try:
            picture = decode_image(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
            encode_image(picture, "png" if format in ("avif", "heic") else None)
        except LumamarkError:
            refused += 1
    assert refused


def test_other_files_are_named(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>")
    for name, cause in [("empty.jpg", "is empty"), ("page.jpg", "not a JPEG"), ("gone.jpg", "No such file")]:
        with pytest.raises(FileError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


def test_an_oversized_picture_is_refused_from_its_header(tmp_path, monkeypatch):
    jpeg = bytearray(saved(PATCH, "JPEG"))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = (20000).to_bytes(2, "big") * 2
    for data in (png_header(20000, 20000), bytes(jpeg)):
        with pytest.raises(LimitError, match="20000x20000 is past the limit of 250 megapixels"):
            decode_image(data)
    with (tmp_path / "large.png").open("wb") as file:
        file.write(png_header(20000, 20000))
        file.truncate(500_000_000)
    monkeypatch.delattr("lumamark.media.images.formats.read_file")
    with pytest.raises(LimitError, match=r"large\.png"):
        read_image(tmp_path / "large.png")


def test_writing_follows_the_name_and_overwrites_nothing(tmp_path):
    path = tmp_path / "new folder" / "Café 1.TIF"
    assert write_image(path, Picture(PATCH, comment=b"a note")) == ("left out its comment",)
    assert opened(path.read_bytes()).format == "TIFF"
    with pytest.raises(FileError, match="already exists"):
        write_image(path, Picture(PATCH // 2))
    np.testing.assert_array_equal(read_image(path).pixels, PATCH)
    assert [is_lossless(name) for name in ("a.PNG", "a.tiff", "a.jpg", "a.webp")] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("picture", "name", "cause"),
    [
        (Picture(np.zeros((8, 8, 4), np.uint8)), "a.jpg", "transparency"),
        (Picture(np.zeros((8, 8, 4), np.uint8), cmyk=True), "a.png", "CMYK"),
        (Picture(np.zeros((8, 8), float)), "a.png", "uint8 or uint16"),
        (Picture(PATCH), "a.gif", "must end in"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, picture, name, cause):
    with pytest.raises(InputError, match=cause):
        write_image(tmp_path / name, picture)
    assert not list(tmp_path.iterdir())


def test_inks_show_the_colour_put_back():
    rng = np.random.default_rng(0)
    picture = Picture(rng.choice(np.array([0, 1, 90, 200, 255], np.uint8), (40, 40, 4)), cmyk=True)
    colour = np.clip(picture.colour() + rng.integers(-3, 4, (40, 40, 1)), 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(picture.with_colour(colour).colour(), colour)
    np.testing.assert_array_equal(
        picture.with_colour(picture.colour()).pixels[..., 3], picture.pixels[..., 3]
    )

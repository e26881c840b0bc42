"""What a file holds beside its picture: it is kept, named in a note, or a reason to refuse."""

import base64
import io
import struct
from dataclasses import replace

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from lumamark.errors import FileError, InputError
from lumamark.files import (
    Picture,
    decode_image,
    embed_bytes,
    encode_image,
    verify_bytes,
)
from lumamark.media.images import formats, heif_boxes, heif_grid
from tests.runtime.files import kinds
from tests.runtime.files.kinds import ALPHA, GAIN_MAP_XMP, GREY, INKS, KINDS, SCENE, VIDEO, tiff
from tests.runtime.files.samples import PAYLOAD, marker, opened, photo, saved, small

LARGE = saved(photo(), "JPEG", quality=30)
PLAIN = saved(photo(), "JPEG")


def rewritten(data, format=None):
    picture = decode_image(data)
    return encode_image(picture, format), formats.notes_for(picture, format or picture.format)


def with_segments(jpeg, marker, *bodies):
    return (
        jpeg[:2]
        + b"".join(struct.pack(">BBH", 255, marker, len(body) + 2) + body for body in bodies)
        + jpeg[2:]
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "GIF", "BMP"])
@pytest.mark.parametrize(
    ("before", "after"), [(b"", b""), (bytes(100), b"a maker's data"), (VIDEO, b""), (b"", VIDEO)]
)
def test_a_picture_after_a_jpegs_end_is_never_passed_on(format, before, after):
    copy = saved(photo(), format, **({"speed": 10} if format == "AVIF" else {}))
    written, notes = rewritten(PLAIN + before + copy + after)
    assert copy[len(copy) // 2 :][:64] not in written
    assert "left out an unmarked picture after its end" in notes
    if VIDEO in (before, after):
        assert written.count(VIDEO) == 1
        assert "kept its motion video, which carries no mark" in notes
    elif not after:
        assert written.endswith(b"\xff\xd9")


def test_a_gain_map_stays_in_its_index_when_a_copy_beside_it_goes():
    data = kinds.with_further(photo(), comment=b"hdr-gain-map")
    written, notes = rewritten(data + data)
    assert notes == ("left out an unmarked picture after its end",)
    assert written.count(b"\xff\xd8\xff") == 2
    after = opened(written)
    after.seek(1)
    assert np.abs(np.asarray(after, float) - GREY[::2, ::2]).mean() < 4


def test_an_index_that_an_editor_left_stale_is_mended():
    data = kinds.with_further(comment=b"hdr-gain-map")
    scan = data.index(b"\xff\xda")
    after = opened(rewritten(data[:scan] + b"\xff\xfe\0\x06edit" + data[scan:])[0])
    after.seek(1)
    assert after.size == (83, 67)


def test_much_other_data_after_a_jpeg_is_kept_with_a_note_and_a_little_without():
    assert rewritten(PLAIN + b"a maker's data")[1] == ()
    written, notes = rewritten(PLAIN + b"an archive" * 1000)
    assert written.endswith(b"an archive" * 1000)
    assert notes == ("kept the data after its end, which carries no mark",)
    assert rewritten(PLAIN + b"a maker's data", "png")[1] == ("left out the data after its end",)


def in_xmp(picture):
    attribute = b'xmlns:GImage="http://ns.google.com/photos/1.0/image/" GImage:Data="%s"' % base64.b64encode(
        picture
    )
    return GAIN_MAP_XMP.replace(b'hdrgm:Version="1.0"', attribute)


def photoshop_block(picture):
    return b"8BIM\x04\x0c\0\0" + struct.pack(">I", len(picture)) + picture


HIDING_PLACES = {
    "EXIF thumbnail": lambda copy: saved(photo(), "JPEG", exif=kinds.camera_exif(copy)),
    "XMP": lambda copy: saved(photo(), "JPEG", xmp=in_xmp(copy)),
    "maker's segments": lambda copy: with_segments(
        PLAIN, 0xE1, b"FLIR\0" + copy[:5000], b"FLIR\0" + copy[5000:]
    ),
    "JPEG's Photoshop block": lambda copy: with_segments(
        PLAIN, 0xED, b"Photoshop 3.0\0" + photoshop_block(copy)
    ),
    "TIFF's Photoshop block": lambda copy: tiff(photo(), extratags=[(34377, "B", 0, photoshop_block(copy))]),
    "TIFF's private tag": lambda copy: tiff(photo(), extratags=[(65000, "B", 0, copy)]),
    "PNG's private chunk": lambda copy: kinds.with_chunks(saved(photo(), "PNG"), prVw=copy),
    "PNG's XMP": lambda copy: kinds.with_chunks(
        saved(photo(), "PNG"), iTXt=b"XML:com.adobe.xmp" + bytes(5) + in_xmp(copy)
    ),
    "WebP's EXIF": lambda copy: saved(photo(), "WEBP", exif=kinds.camera_exif(copy)),
    "AVIF's XMP": lambda copy: saved(photo(), "AVIF", xmp=in_xmp(copy), speed=10),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_large_picture_in_the_metadata_goes_and_a_thumbnail_stays(place):
    for picture, stays in [(LARGE, False), (saved(photo()[::4, ::4], "JPEG", quality=90), True)]:
        written, notes = rewritten(HIDING_PLACES[place](picture))
        assert (picture[-300:] in written or base64.b64encode(picture)[-300:] in written) == stays
        assert any("left out" in note for note in notes) != stays


def test_a_motion_photos_xmp_does_not_announce_a_video_that_is_gone():
    claims = (
        b' xmlns:GCamera="g" GCamera:MotionPhoto="1"><Container:Directory><rdf:Seq/></Container:Directory>'
        b"</rdf:Description>"
    )
    data = saved(SCENE, "JPEG", xmp=GAIN_MAP_XMP.replace(b"/>", claims)) + VIDEO
    assert b"MotionPhoto" in rewritten(data)[0]
    xmp = decode_image(rewritten(data, "webp")[0]).xmp
    assert xmp == GAIN_MAP_XMP.replace(b"/>", b' xmlns:GCamera="g"></rdf:Description>')


@pytest.mark.parametrize("format", ["PNG", "WEBP", "AVIF"])
def test_data_after_another_formats_end_is_named(format):
    assert rewritten(saved(SCENE, format) + LARGE)[1] == ("left out the data after its end",)


def heic_with_map(name):
    """Return a turned HEIC with an auxiliary picture, as a phone writes it."""
    container = heif_boxes.read(kinds.heic(SCENE, "RGB", exif=kinds.turning(6)))
    plane = heif_boxes.read(kinds.heic(GREY[:128:2, :128:2], "L"))
    plane.items[plane.primary].properties.insert(
        0, heif_boxes.Property(b"auxC", bytes(4) + name + b"\0", True)
    )
    number = container.graft(plane, {})[plane.primary]
    container.links.append(heif_boxes.Link(b"auxl", number, (container.primary,)))
    return heif_boxes.write(container)


def test_a_heics_gain_map_and_orientation_are_kept_in_heic_and_named_elsewhere():
    name = "urn:com:apple:photo:2020:aux:hdrgainmap"
    data = heic_with_map(name.encode())
    written, notes = rewritten(data)
    before, after = (pillow_heif.open_heif(io.BytesIO(each)) for each in (data, written))
    assert (notes, after.size, after.info["exif"]) == ((), before.size, before.info["exif"])
    maps = [np.array(file.get_aux_image(file.info["aux"][name][0])) for file in (before, after)]
    np.testing.assert_array_equal(*maps)
    assert "left out its HDR gain map" in rewritten(data, "avif")[1]


def test_hdr_light_levels_move_between_png_and_heif():
    display = struct.pack(">8H2I", *range(1000, 9000, 1000), 10_000_000, 50)
    chunks = {
        "cICP": bytes([9, 16, 0, 1]),
        "cLLI": struct.pack(">II", 10_000_000, 4_000_000),
        "mDCV": display,
    }
    heic = rewritten(kinds.with_chunks(saved(SCENE, "PNG"), **chunks), "heic")[0]
    assert b"clli" + struct.pack(">HH", 1000, 400) in heic
    assert b"mdcv" + struct.pack(">6H", 3000, 4000, 5000, 6000, 1000, 2000) in heic
    png = rewritten(heic, "png")[0]
    assert all(kind.encode() + body in png for kind, body in chunks.items())


def nested(first, second, **second_options):
    output = io.BytesIO()
    with tifffile.TiffWriter(output) as file:
        file.write(first[0], subifds=1, **first[1])
        file.write(second, **second_options)
    return output.getvalue()


def test_a_tiffs_reduced_copy_is_left_out_and_its_preview_is_never_taken_for_it():
    written, notes = rewritten(nested((SCENE, {}), SCENE[::2, ::2], subfiletype=1))
    assert notes == ("left out its reduced copies",)
    assert not tifffile.TiffFile(io.BytesIO(written)).pages[0].subifds
    with pytest.raises(FileError, match="only a preview"):
        decode_image(nested((SCENE, {"subfiletype": 1}), photo()))
    with pytest.raises(FileError, match="holds 2 frames or pages"):
        decode_image(nested((SCENE, {}), photo(), subfiletype=1))


def test_a_bigtiff_stays_one():
    written = tifffile.TiffFile(io.BytesIO(rewritten(KINDS["big-tiled-16.tif"]())[0]))
    assert written.is_bigtiff
    np.testing.assert_array_equal(written.asarray(), kinds.DEEP)


def test_an_interlaced_png_stays_so_at_every_small_size():
    for height, width in [(1, 1), (2, 3), (5, 1), (9, 17)]:
        written = rewritten(kinds.magick(SCENE[:height, :width], "-interlace PNG", "PNG24:out.png"))[0]
        assert opened(written).info["interlace"]
        np.testing.assert_array_equal(opened(written), SCENE[:height, :width])


@pytest.mark.parametrize(
    ("colour", "photometric", "meanings"),
    [
        (small(), "rgb", [0]),
        (small(), "rgb", [2, 0, 0]),
        (small()[..., :1], "minisblack", [0, 0]),
        (np.asarray(Image.fromarray(small()).convert("CMYK")), "separated", [2]),
    ],
)
def test_a_tiffs_extra_channels_keep_their_samples_and_their_meaning(colour, photometric, meanings):
    extra = np.random.default_rng(0).integers(256, size=(*colour.shape[:2], len(meanings)), dtype=np.uint8)
    data = tiff(
        np.dstack([colour, extra]), photometric=photometric, extrasamples=meanings, planarconfig="contig"
    )
    page = tifffile.TiffFile(io.BytesIO(embed_bytes(marker(), data).data)).pages[0]
    assert list(page.extrasamples) == meanings
    np.testing.assert_array_equal(page.asarray()[..., colour.shape[2] :], extra)
    if photometric == "separated":
        with pytest.raises(InputError, match="transparency"):
            rewritten(data, "jpeg")
    else:
        written, notes = rewritten(data, "png")
        assert notes == ("left out its extra channels",)
        assert ("A" in opened(written).mode) == (2 in meanings)


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("format", ["png", "tiff"])
def test_a_sensors_values_in_16_bits_are_marked_against_their_own_range(bits, format):
    def change_db(samples, white):
        stamped = embed_bytes(marker(), tiff(samples), PAYLOAD, format=format)
        assert verify_bytes(marker(), stamped.data, search="none").result.payload == PAYLOAD
        after = decode_image(stamped.data).pixels
        np.testing.assert_array_equal(after > white, samples > white)
        return 10 * np.log10(white**2 / np.mean((after - samples.astype(float)) ** 2))

    grey = small()[..., 0]
    values = grey.astype(np.uint16) << bits - 8
    values[3, 5] = 65535  # a dead pixel's flag
    assert change_db(values, 2**bits - 1) == pytest.approx(change_db(grey, 255), abs=1)


def test_a_sensors_values_are_not_rounded_away():
    with pytest.raises(InputError, match=r"12-bit data in 16-bit samples.*write PNG or TIFF"):
        embed_bytes(marker(), tiff(small().astype(np.uint16) * 16), format="jpeg")


def test_exif_too_large_for_a_jpeg_loses_only_its_largest_tag():
    data = tiff(SCENE, description="x" * 70_000, software="A program")
    written, notes = rewritten(data, "jpeg")
    assert notes == ("left out its EXIF tag 270, which is too large for JPEG",)
    assert opened(written).getexif()[305] == "A program"


def test_an_alpha_channel_that_hides_nothing_does_not_stop_a_jpeg():
    written, notes = rewritten(saved(np.dstack([SCENE, ALPHA | 255]), "PNG"), "jpeg")
    assert (opened(written).mode, notes) == ("RGB", ("left out its alpha channel, which was all opaque",))


def jpeg_coded_as(marker):
    return saved(SCENE, "JPEG").replace(b"\xff\xc0", bytes([255, marker]), 1)


UNSUPPORTED = {
    "raw file": lambda: nested((SCENE, {"subfiletype": 1}), GREY.repeat(2, 0), photometric="cfa"),
    "camera's raw": lambda: b"FUJIFILMCCD-RAW " + PLAIN,
    "floating-point": lambda: tiff(SCENE.astype(np.float32), photometric="rgb"),
    "signed samples": lambda: tiff(GREY.astype(np.int16)),
    "32 bits": lambda: tiff(GREY.astype(np.uint32)),
    "CIELAB": lambda: tiff(SCENE, photometric="cielab"),
    "inks other than CMYK": lambda: tiff(INKS, photometric="separated", extratags=[(332, "H", 1, 2)]),
    "12 bits": lambda: PLAIN.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"),
    "lossless JPEG": lambda: imagecodecs.jpeg8_encode(SCENE, lossless=True),
    "JPEG-LS": lambda: imagecodecs.jpegls_encode(SCENE),
    "hierarchical": lambda: jpeg_coded_as(0xC5),
    "JPEG XL": lambda: imagecodecs.jpegxl_encode(SCENE),
    "JPEG 2000": lambda: saved(SCENE, "JPEG2000"),
    "coded as 'vvc1'": lambda: kinds.heic(SCENE, "RGB").replace(b"hvc1", b"vvc1"),
    "Apple's own": lambda: saved(SCENE, "PNG")[:8] + b"\0\0\0\4CgBI" + bytes(8) + saved(SCENE, "PNG")[8:],
    "BMP compression": lambda: saved(SCENE, "BMP")[:30] + b"\4\0\0\0" + saved(SCENE, "BMP")[34:54] + PLAIN,
}


@pytest.mark.parametrize("cause", UNSUPPORTED)
def test_a_sound_file_that_is_not_supported_is_not_called_damaged(cause):
    for decode in (decode_image, lambda data: formats.decode_for_reading(data, 10**6)):
        with pytest.raises(FileError, match="not supported") as refusal:
            decode(bytes(UNSUPPORTED[cause]()))
        assert cause in str(refusal.value)
        assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("kind", KINDS)
def test_a_converted_picture_is_what_a_lossless_file_reads_back_as(kind):
    picture = decode_image(KINDS[kind]())
    for format in ["tiff"] if picture.cmyk else ["png", "tiff"]:
        expected = formats.converted(picture, format)
        again = formats.converted(expected, format)
        assert (again.metadata(), formats.notes_for(again, format)) == (
            expected.metadata(),
            formats.notes_for(picture, format),
        )
        back = decode_image(encode_image(picture, format))
        assert back.look() == expected.look()
        np.testing.assert_array_equal(back.pixels, picture.pixels)


def test_the_statement_of_a_pictures_look_never_changes():
    assert Picture(SCENE).look() == {}
    assert decode_image(KINDS["pq.avif"]()).look() == {"colour space": "9 16 full"}
    assert decode_image(KINDS["gamma.png"]()).look() == {
        "colour space": "(0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06) 1.4286 full"
    }
    assert Picture(INKS, cmyk=True, orientation=3, icc=b"abc").look() == {
        "inks": "CMYK",
        "orientation": "3",
        "profile": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    }


@pytest.mark.parametrize("format", formats.FORMATS)
def test_changed_fields_are_written_in_a_pictures_own_format_too(format):
    picture = decode_image(encode_image(decode_image(kinds.described_jpeg()), format))
    back = decode_image(encode_image(replace(picture, orientation=3, icc=kinds.SWAPPED_ICC, xmp=None)))
    assert (back.icc, back.xmp, b"A Camera Owner" in back.exif) == (kinds.SWAPPED_ICC, None, True)
    assert np.abs(back.upright() - SCENE[::-1, ::-1].astype(float)).mean() < 8


def test_a_long_arithmetic_coded_jpeg_is_read():
    data = saved(photo(), "JPEG", quality=98)
    coded = kinds.through(data, ".jpg", "jpegtran", "-arithmetic", "-outfile", "out.jpg", "in.jpg")
    np.testing.assert_array_equal(decode_image(coded).pixels, opened(data))


def test_an_avif_whose_container_names_no_colour_space_has_its_streams():
    data = KINDS["pq.avif"]().replace(b"colrnclx", b"freenclx")
    assert decode_image(data).look() == {"colour space": "9 16 full"}


def test_a_png_of_many_bands_keeps_every_sample():
    pixels = np.random.default_rng(0).integers(256, size=(900, 1000, 3), dtype=np.uint8)
    np.testing.assert_array_equal(opened(encode_image(Picture(pixels), "png")), pixels)


@pytest.mark.parametrize("format", ["avif", "heic"])
@pytest.mark.parametrize("pixels", [SCENE[:132, :164], kinds.RGBA, GREY], ids=["even", "alpha", "grey"])
def test_a_very_large_heif_is_a_grid_that_other_readers_put_together(format, pixels, monkeypatch):
    monkeypatch.setattr(heif_grid, "_MOST_PIXELS", 10_000)
    monkeypatch.setattr(heif_grid, "_MOST_HEIC_PIXELS", 10_000)
    monkeypatch.setattr(heif_grid, "_TILE_SIDES", {"avif": 128, "heic": 128})
    data = encode_image(Picture(pixels), format, quality=90)
    assert b"grid" in data
    reader = "avifdec" if format == "avif" else "heif-convert"
    theirs = opened(kinds.through(data, f".{format}", reader, f"in.{format}", "out.png"))
    expected = np.asarray(Image.fromarray(pixels).convert("RGBA"), float)
    for image in (theirs, Image.fromarray(decode_image(data).pixels)):
        error = np.abs(np.asarray(image.convert("RGBA")) - expected)
        assert error.mean() < 3
        assert not error[..., 3].any()

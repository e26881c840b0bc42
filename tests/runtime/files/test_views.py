"""The pictures that a reader is shown, and the limits on them."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pypdfium2
import pytest
import tifffile
from PIL import Image

from lumamark.errors import FileError, InputError, LimitError
from lumamark.files import Picture, decode_image, embed_bytes, encode_image, verify_bytes
from lumamark.media.images import formats
from lumamark.media.images.animation import SAMPLED_FRAMES
from tests.runtime.files.kinds import GREY, SCENE, avif, magick, through, tiff, turning, with_chunks
from tests.runtime.files.samples import PAYLOAD, marker, photo, saved

pillow_heif.register_heif_opener()


def views(data, **options):
    return list(formats.views(data, 10**6, **options))


def several(format, frames, **options):
    return saved(
        frames[0], format, save_all=True, append_images=list(map(Image.fromarray, frames[1:])), **options
    )


@pytest.fixture(scope="module")
def marked():
    return marker().embed(photo(), PAYLOAD)


@pytest.mark.parametrize("format", ["GIF", "BMP", "PDF"])
def test_a_copy_in_a_format_that_is_only_read_gives_its_id(marked, format):
    assert verify_bytes(marker(), saved(marked, format)).result.payload == PAYLOAD


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP", "AVIF", "HEIF", "MPO"])
def test_every_page_and_frame_is_shown_with_its_number(format):
    frames = [SCENE, 255 - SCENE, SCENE // 2]
    found = views(several(format, frames))
    assert [view.page for view in found] == [1, 2, 3]
    for view, frame in zip(found, frames, strict=True):
        shown = Image.fromarray(view.pixels).convert("L")
        assert np.abs(np.asarray(shown, float) - Image.fromarray(frame).convert("L")).mean() < 8


@pytest.mark.parametrize("format", [*formats.FORMATS, "gif", "bmp"])
def test_a_single_picture_is_shown_upright_with_no_number(format):
    upright = np.rot90(SCENE, -1)
    data = (
        encode_image(Picture(SCENE, orientation=6), format)
        if format in formats.FORMATS
        else saved(upright, format)
    )
    (view,) = views(data)
    assert (view.page, view.reduction, view.pixels.shape[:2]) == (None, 1, upright.shape[:2])
    assert np.abs(np.atleast_3d(view.pixels).mean(2) - upright.mean(2)).mean() < 12


def test_a_long_animation_is_sampled_from_its_first_frame_to_its_last():
    frames = [np.full((8, 8), number, np.uint8) for number in range(200)]
    found = views(several("GIF", frames))
    assert len(found) == SAMPLED_FRAMES
    assert (found[0].page, found[-1].page) == (1, 200)
    assert all(view.pixels.flat[0] == view.page - 1 for view in found)


def test_a_tiffs_reduced_copies_are_no_pages_and_each_page_has_its_own_orientation():
    output = io.BytesIO()
    with tifffile.TiffWriter(output) as file:
        file.write(SCENE, subifds=1)
        file.write(SCENE[::2, ::2], subfiletype=1)
        file.write(GREY, extratags=[(274, "H", 1, 6)])
    first, second = views(output.getvalue())
    np.testing.assert_array_equal(first.pixels, SCENE)
    np.testing.assert_array_equal(second.pixels, np.rot90(GREY, -1))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_fax_is_turned_once(orientation):
    bits = Image.fromarray(GREY > 128)
    (fax,), (plain,) = (
        views(saved(bits, "TIFF", compression=compression, tiffinfo={274: orientation}))
        for compression in ("group4", "raw")
    )
    np.testing.assert_array_equal(fax.pixels, plain.pixels)


def document(*pages):
    """Return a PDF whose A4 pages hold pictures, each given with its left, bottom, width and height in points."""
    pdf, output = pypdfium2.PdfDocument.new(), io.BytesIO()
    for pictures in pages:
        page = pdf.new_page(595, 842)
        for pixels, (left, bottom, width, height) in pictures:
            image = pypdfium2.PdfImage.new(pdf)
            image.set_bitmap(pypdfium2.PdfBitmap.from_pil(Image.fromarray(pixels)))
            image.set_matrix(pypdfium2.PdfMatrix(width, 0, 0, height, left, bottom))
            page.insert_obj(image)
        page.gen_content()
    pdf.save(output)
    return output.getvalue()


def test_a_pdf_shows_each_picture_as_stored_and_then_its_page():
    found = views(document([], [], [(GREY, (50, 50, 40, 30)), (photo(), (100, 300, 300, 200))]))
    assert [view.page for view in found] == [1, 3, 3, 3]
    np.testing.assert_array_equal(found[1].pixels, photo())
    np.testing.assert_array_equal(np.atleast_3d(found[2].pixels)[..., 0], GREY)
    assert found[3].pixels.shape[0] / found[3].pixels.shape[1] == pytest.approx(842 / 595, abs=0.01)


def test_a_picture_that_a_pdf_holds_in_strips_is_read_from_the_drawn_page(marked):
    strips = [(marked[top : top + 40], (60, 660 - top * 0.75, 450, 30)) for top in range(0, 400, 40)]
    (page,) = views(document(strips))
    assert marker().verify(page.pixels).payload == PAYLOAD


def test_what_is_only_read_is_not_written():
    with pytest.raises(FileError, match="a PDF is only searched"):
        embed_bytes(marker(), saved(SCENE, "PDF"), format="png")
    with pytest.raises(InputError, match="GIF is read, but not written; write PNG"):
        embed_bytes(marker(), saved(SCENE, "GIF"))


@pytest.mark.parametrize("format", [*formats.FORMATS, "gif", "bmp", "pdf"])
def test_the_callers_limit_on_pixels_holds_for_that_call_alone(format):
    data = encode_image(Picture(SCENE), format) if format in formats.FORMATS else saved(SCENE, format)
    decoders = [views, lambda data, **limit: formats.decode_for_reading(data, 10**6, **limit)]
    if format != "pdf":
        decoders += [decode_image, lambda data, **limit: formats.decode_for_stamping(data, "jpeg", **limit)]
    for decode in decoders:
        with pytest.raises(LimitError, match=r"16[56]x13[34] is past the limit of 0\.02 megapixels"):
            decode(data, max_pixels=20_000)
        decode(data)


def test_a_small_file_that_would_take_more_memory_than_its_size_says_is_refused():
    limit = 2 * GREY.size
    large = avif(np.zeros((600, 600, 3), np.uint8))
    size = b"ispe\0\0\0\0" + struct.pack(">II", 600, 600)
    bombs = {
        "channels": tiff(
            np.zeros((*GREY.shape, 40), np.uint8), planarconfig="contig", photometric="minisblack"
        ),
        "tile": tiff(GREY, tile=(2048, 2048), compression="zlib"),
        "animation": several("WEBP", [SCENE, 255 - SCENE]),
        "stream": large.replace(size, size[:8] + struct.pack(">II", 100, 100)),
    }
    assert views(tiff(GREY), max_pixels=limit)
    for data in bombs.values():
        with pytest.raises(LimitError, match="past the limit"):
            views(data, max_pixels=limit)


def test_compressed_metadata_has_a_limit_and_a_reader_never_inflates_it():
    data = with_chunks(saved(SCENE, "PNG"), zTXt=b"Comment\0\0" + zlib.compress(bytes(65_000_000), 1))
    assert views(data)
    with pytest.raises(LimitError, match="metadata is past the limit of 64 MB"):
        decode_image(data)


def test_a_very_large_picture_is_reduced_before_it_is_turned(monkeypatch):
    monkeypatch.setattr(formats, "_VIEW_BYTES", 1)
    (view,) = formats.views(saved(photo(), "PNG", exif=turning(6)), 50_000)
    assert (view.pixels.shape, view.reduction) == ((300, 200, 3), 2)


@pytest.mark.parametrize(
    "options", ["-compress RLE -colors 200", "-monochrome", "-define bmp:subtype=RGB565"]
)
def test_the_kinds_of_bmp_agree_with_imagemagick(options):
    data = magick(SCENE, options, "out.bmp")
    theirs = Image.open(io.BytesIO(through(data, ".bmp", "convert", "in.bmp", "PNG24:out.png")))
    assert np.abs(np.atleast_3d(views(data)[0].pixels) - np.asarray(theirs, int)).max() <= 1


def test_the_memory_of_webps_encoder_counts_against_the_limit():
    data, limit = saved(SCENE, "WEBP", lossless=True), 2 * GREY.size
    formats.decode_for_stamping(data, "png", max_pixels=limit)
    with pytest.raises(LimitError, match="for a picture stored this way"):
        formats.decode_for_stamping(data, "webp", max_pixels=limit)


def test_a_pdf_that_needs_a_password_or_is_cut_says_which():
    data = saved(SCENE, "PDF")
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s) >> /Root" % (b"o" * 32, b"u" * 32)
    with pytest.raises(FileError, match="encrypted"):
        views(data.replace(b"/Root", lock))
    with pytest.raises(FileError, match="damaged or truncated PDF"):
        views(data[:300])

"""TIFF and BigTIFF: tifffile decodes the pixels, and every describing tag is carried over byte for byte."""

from __future__ import annotations

import io
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import imagecodecs
import numpy as np
import tifffile

from lumamark.cores import codec_threads
from lumamark.errors import FileError
from lumamark.media.images import embedded, exif, ifd, logs, photoshop
from lumamark.media.images.limits import MAX_PAGES, check_pages, check_single, check_size, unsupported
from lumamark.media.images.picture import C2PA_PART, ExtraChannels, Picture, rescaled, unpremultiplied

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 256, 257, 258, 259, 262
_STRIP_OFFSETS, _SAMPLES, _STRIP_ROWS, _STRIP_SIZES, _PLANAR = 273, 277, 278, 279, 284
_PREDICTOR, _INK_SET, _EXTRA_SAMPLES = 317, 332, 338
_XMP, _IPTC, _PHOTOSHOP, _ICC, _DNG_VERSION = 700, 33723, 34377, 34675, 50706
_RANGE_TAGS = {280, 281, 340, 341}  # they hold only for the same samples
# The tags that say how pixels are stored, or that point into the file.
_STORAGE_TAGS = {
    *(
        254,
        255,
        _WIDTH,
        _HEIGHT,
        _BITS,
        _COMPRESSION,
        _PHOTOMETRIC,
        266,
        _STRIP_OFFSETS,
        _SAMPLES,
        _STRIP_ROWS,
    ),
    *(_STRIP_SIZES, _PLANAR, 288, 289, 292, 293, _PREDICTOR, 320, 322, 323, 324, 325, 330, _EXTRA_SAMPLES),
    *(339, 347, 400, *range(512, 522), 529, 530, 532, 32997, 32998, 50674, _DNG_VERSION),
}
_LEFT_OUT = {37724: "its Photoshop layers", 52545: C2PA_PART}
_NOT_EXIF = {*_STORAGE_TAGS, *_RANGE_TAGS, *_LEFT_OUT, _XMP, _IPTC, _PHOTOSHOP, _ICC}
_NONE, _LZW, _OLD_JPEG, _JPEG, _DEFLATE, _PACKBITS = 1, 5, 6, 7, 8, 32773
_FAX = (2, 3, 4)
_WHITE_IS_0, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_COLOURS = {_WHITE_IS_0: 1, _GREY: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4, _YCBCR: 3}
_RAW = (32803, 34892)  # a sensor's mosaic, and its values before any colour processing
_REDUCED, _MASK = 1, 4
_PREMULTIPLIED, _ALPHA = 1, 2
_STRIP_BYTES = 1 << 18
_DEFLATE_LEVEL = 6


@dataclass(frozen=True)
class _Encoding:
    compression: int = _DEFLATE
    big: bool = False
    photoshop: bytes = b""
    ranges: ifd.Directory | None = None


def size(data: bytes) -> tuple[int, int]:
    layout = ifd.Layout.of(data)
    sides = {_WIDTH: 0, _HEIGHT: 0}
    for tag, _, length, slot in layout.entries(data, layout.first_directory(data)):
        if tag in sides and length <= layout.offset.size:
            sides[tag] = int.from_bytes(
                data[slot : slot + length], "little" if layout.order == "<" else "big"
            )
    return sides[_WIDTH], sides[_HEIGHT]


@contextmanager
def _using_tifffile() -> Iterator[None]:
    """In the releases for Python 3.10, its error for a damaged file is not a ValueError."""
    try:
        with logs.muted("tifffile"):
            yield
    except tifffile.TiffFileError as error:
        raise ValueError(error) from error


@contextmanager
def _opened(data: bytes) -> Iterator[list[tifffile.TiffPage]]:
    """Yield every picture of a file, those in sub-directories too."""
    with _using_tifffile():
        file = tifffile.TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False)
        nested = (
            each.aspage() for page in file.pages for each in (page, *itertools.islice(page.pages or (), 64))
        )
        pages = list(itertools.islice(nested, MAX_PAGES + 1))
    with file:
        check_pages(len(pages))
        if data[8:10] == b"CR" or any(
            page.photometric in _RAW or _DNG_VERSION in page.tags for page in pages
        ):
            raise unsupported("a camera's raw file")  # whose first picture is only a preview
        if not pages or not pages[0].imagewidth * pages[0].imagelength:
            raise ValueError("it holds no picture")
        yield [page for page in pages if page.imagewidth]


def _is_page(page: tifffile.TiffPage, first: tifffile.TiffPage) -> bool:
    """Whether it is a picture in its own right, and not a mask or a smaller copy of another."""
    smaller = page.subfiletype & _REDUCED and page.imagewidth < first.imagewidth
    return page is first or not (smaller or page.subfiletype & _MASK)


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    with _opened(data) as pages:
        wanted = [page for page in pages if _is_page(page, pages[0])]
        for number, page in enumerate(wanted, 1):
            yield number if len(wanted) > 1 else None, _picture(data, page, max_pixels)


def decode(data: bytes, max_pixels: int) -> Picture:
    with _opened(data) as pages:
        first = pages[0]
        count = sum(_is_page(page, first) for page in pages)
        if count > 1 and first.subfiletype & _REDUCED:
            raise FileError("its first picture is only a preview of another; convert that one to PNG first")
        check_single(count)
        if any(page.subfiletype & _MASK for page in pages[1:]):
            raise unsupported("a TIFF with a separate transparency mask")
        picture = _picture(data, first, max_pixels)
    tags = ifd.read(data)
    resources, compression = tags.value(_PHOTOSHOP) or b"", int(first.compression)
    left_out = [part for tag, part in _LEFT_OUT.items() if tag in tags.fields]
    left_out += ["its reduced copies"] * (len(pages) > 1) + ["its damaged tags"] * bool(tags.unread)
    left_out += [
        f"the directory in its tag {tag}"
        for tag, each in tags.without(_STORAGE_TAGS).fields.items()
        if each.type in ifd.POINTER_TYPES
    ]
    iptc = (tags.value(_IPTC) or photoshop.iptc(resources)) or None
    if embedded.holds_copy(resources, max(picture.pixels.shape[:2])):
        resources = b""
        left_out.append(f"{photoshop.PART}, which hold a large preview")
    describing = tags.without(_NOT_EXIF)
    portable = ifd.to_exif(describing) if describing.fields or describing.children else None
    as_stored = first.bitspersample in (8, 16) and first.photometric in (_GREY, _RGB, _CMYK)
    return replace(
        picture,
        icc=tags.value(_ICC),
        exif=portable,
        xmp=tags.value(_XMP),
        dpi=exif.resolution(portable),
        iptc=iptc,
        encoding=_Encoding(
            compression if compression in (_NONE, _LZW, _PACKBITS) else _DEFLATE,
            tags.layout.big,
            resources,
            tags.without(set(tags.fields) - _RANGE_TAGS) if as_stored else None,
        ),
        own_parts=(photoshop.PART,) * photoshop.has_more_than_iptc(resources),
        left_out=tuple(left_out),
    )


def _check_page(data: bytes, page: tifffile.TiffPage, max_pixels: int) -> None:
    def name(code: object) -> str:
        return str(getattr(code, "name", code))

    check_size(page.imagewidth, page.imagelength, max_pixels)
    if page.photometric not in _COLOURS or page.tags.valueof(_INK_SET, 1) != 1:
        space = name(page.photometric) if page.photometric != _CMYK else "of inks other than CMYK"
        raise unsupported(f"a TIFF in the colour space {space}")
    if page.sampleformat not in (1, 4) or np.max(page.bitspersample) > 16:
        kind = {1: "unsigned", 2: "signed", 3: "floating-point"}.get(page.sampleformat, "complex")
        raise unsupported(f"a TIFF with {kind} samples of {page.bitspersample} bits")
    if page.imagedepth > 1 or page.samplesperpixel < _COLOURS[page.photometric]:
        raise unsupported(f"a TIFF of {page.imagedepth} slices and {page.samplesperpixel} channels")
    if page.compression not in (*_FAX, _OLD_JPEG) and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise unsupported(f"a TIFF with the compression {name(page.compression)}")
    check_size(page.imagewidth, page.imagelength, max_pixels, _bytes_per_pixel(page))
    ends = [start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if len(ends) < math.prod(page.chunked) or max(ends) > len(data):
        raise ValueError("the file ends early")


def _bytes_per_pixel(page: tifffile.TiffPage) -> float:
    """Estimate what decoding holds: the samples, and either the strips or tiles in hand or a rearranged copy."""
    in_hand = min(codec_threads(), math.prod(page.chunked)) * math.prod(page.chunks) / page.size
    in_hand = 0 if page.is_contiguous or in_hand < 0.1 else in_hand
    plain = (
        page.photometric in (_GREY, _RGB, _CMYK) and page.bitspersample in (8, 16) and page.planarconfig == 1
    )
    copies = 0 if plain and page.extrasamples in ((), (_ALPHA,)) else 3 if page.photometric == _PALETTE else 1
    return page.samplesperpixel * (2 if np.max(page.bitspersample) > 8 else 1) * (1 + max(in_hand, copies))


def _picture(data: bytes, page: tifffile.TiffPage, max_pixels: int) -> Picture:
    with _using_tifffile():
        _check_page(data, page, max_pixels)
        turn = page.tags.valueof(exif.ORIENTATION)
        turn = int(turn) if turn in range(1, 9) else 1
        old = page.compression in (*_FAX, _OLD_JPEG) or (
            page.photometric == _YCBCR and page.compression != _JPEG
        )
        picture = Picture(_through_libtiff(data, page, turn), "tiff") if old else _through_tifffile(page)
    return replace(picture, orientation=turn)


def _through_tifffile(page: tifffile.TiffPage) -> Picture:
    planes = page.asarray(squeeze=False, maxworkers=codec_threads()).reshape(page.shaped)[:, 0]
    samples = planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0)
    samples = samples.view(np.uint8) if samples.dtype == np.bool_ else samples
    bits = 8 if isinstance(page.bitspersample, tuple) else page.bitspersample  # 5, 6 and 5 come stretched
    count, depth = _COLOURS[page.photometric], 16 if bits > 8 else 8
    # A channel that no tag explains is alpha where it is the only further one, as in viewers.
    further = samples.shape[2] - count
    kinds = [*map(int, page.extrasamples), *[_ALPHA if further == 1 else 0] * further][:further]
    if page.photometric == _PALETTE:
        table = np.asarray(page.colormap).reshape(3, -1).T
        table = (
            table.astype(np.uint16) if depth == 16 else (table >> 8 * (table.max() > 255)).astype(np.uint8)
        )
        colour, rest = table[samples[..., 0]], rescaled(samples[..., 1:], bits, depth)
        samples, count = np.dstack([colour, rest]) if further else colour, 3
    else:
        samples = rescaled(samples, bits, depth)
    if page.photometric == _WHITE_IS_0:
        np.invert(samples[..., 0], out=samples[..., 0])
    picture = _split(samples, count, kinds)
    return replace(picture, bit_depth=bits if 8 < bits < 16 else None)


def _split(samples: np.ndarray, count: int, kinds: list[int]) -> Picture:
    """Part `count` colours and their alpha from the other channels, whose `kinds` are given."""
    cmyk, shown, extra = count == 4, list(range(count)), None
    changes: tuple[str, ...] = ()
    alpha = next((place for place, kind in enumerate(kinds) if kind and not cmyk), None)
    if alpha is not None:
        shown.append(count + alpha)
    if others := [place for place in range(samples.shape[2]) if place not in shown]:
        extra = ExtraChannels(
            samples.take(others, 2), tuple(min(kinds[place - count], _ALPHA) for place in others)
        )
        samples = samples.take(shown, 2)
    if alpha is not None and kinds[alpha] == _PREMULTIPLIED:
        samples, changes = unpremultiplied(samples), ("its alpha is no longer premultiplied",)
    pixels = np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    return Picture(pixels, "tiff", cmyk, extra=extra, changes=changes)


def _through_libtiff(data: bytes, page: tifffile.TiffPage, turn: int) -> np.ndarray:
    """Decode the old kinds that tifffile does not, or not in every version: fax, and subsampled YCbCr."""
    layout = ifd.Layout.of(data)
    header = layout.header(page.offset)
    with logs.muted("imagecodecs"):
        rgba = imagecodecs.tiff_decode(header + data[len(header) :], asrgb=True)
    # libtiff mirrors as the orientation says, but never transposes.
    rgba = rgba[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
    return np.ascontiguousarray(rgba[..., :3] if page.samplesperpixel > 1 else rgba[..., 0])


def encode(picture: Picture, quality: int | None) -> bytes:
    source = picture.encoding if picture.format == "tiff" and picture.encoding else _Encoding()
    tags = ifd.read(picture.exif or b"").without(_NOT_EXIF)
    layout = tags.layout = ifd.Layout(tags.layout.order, source.big)
    samples = np.atleast_3d(picture.pixels)
    kinds = (_ALPHA,) * picture.has_alpha
    if picture.extra:
        samples, kinds = np.dstack([samples, picture.extra.samples]), kinds + picture.extra.kinds
    height, width, channels = samples.shape
    rows = min(height, max(1, _STRIP_BYTES // samples[0].nbytes))
    with ThreadPoolExecutor(codec_threads(), "lumamark") as pool:
        bands = (samples[top : top + rows] for top in range(0, height, rows))
        strips = list(pool.map(lambda band: _strip(band, source.compression, layout.order), bands))
    *offsets, end = itertools.accumulate(map(len, strips), initial=len(layout.header(0)))
    shorts = {
        _BITS: [8 * samples.itemsize] * channels,
        _COMPRESSION: [source.compression],
        _PHOTOMETRIC: [_CMYK if picture.cmyk else _GREY if picture.channels <= 2 else _RGB],
        _SAMPLES: [channels],
        _PLANAR: [1],
        _PREDICTOR: [2] * (source.compression in (_LZW, _DEFLATE)),
        _EXTRA_SAMPLES: list(kinds),
    }
    longs = {_WIDTH: [width], _HEIGHT: [height], _STRIP_ROWS: [rows], _STRIP_OFFSETS: offsets}
    longs[_STRIP_SIZES] = [len(strip) for strip in strips]
    for type, numbers in ((ifd.SHORT, shorts), (ifd.LONG, longs)):
        tags.fields |= {tag: layout.field(type, *values) for tag, values in numbers.items() if values}
    if source.ranges and source.ranges.layout.order == layout.order:
        tags.fields |= source.ranges.fields
    iptc = picture.iptc and picture.iptc + bytes(-len(picture.iptc) % 4)  # typed LONG, as Photoshop has it
    blocks = [(_ICC, ifd.UNDEFINED, picture.icc), (_XMP, ifd.BYTE, picture.xmp), (_IPTC, ifd.LONG, iptc)]
    blocks.append((_PHOTOSHOP, ifd.BYTE, source.photoshop))
    tags.fields |= {tag: ifd.Field(type, value) for tag, type, value in blocks if value}
    start = end + end % 2
    return b"".join([layout.header(start), *strips, bytes(end % 2), ifd.write(tags, start)])


def _strip(band: np.ndarray, compression: int, order: str) -> bytes:
    if compression in (_LZW, _DEFLATE):
        band = np.concatenate([band[:, :1], band[:, 1:] - band[:, :-1]], axis=1)
    rows = np.ascontiguousarray(band, f"{order}u{band.itemsize}").reshape(len(band), -1).view(np.uint8)
    if compression == _PACKBITS:
        return bytes(imagecodecs.packbits_encode(rows, axis=-1))
    if compression == _LZW:
        return bytes(imagecodecs.lzw_encode(rows.tobytes()))
    return bytes(
        imagecodecs.deflate_encode(rows.tobytes(), _DEFLATE_LEVEL) if compression == _DEFLATE else rows
    )

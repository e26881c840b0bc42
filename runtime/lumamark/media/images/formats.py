"""Telling the formats apart, and handing each to its codec.

A codec is a module with `decode`, and with `encode` if the format is written. It may also have `frames`, for
a file with several pictures; `size`, if its files can be very large; and `default_quality`, if it is lossy.
"""

from __future__ import annotations

import importlib
import itertools
import math
import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

from lumamark.errors import FileError, InputError, LumamarkError, naming
from lumamark.media.images import conversion
from lumamark.media.images.limits import MAX_PIXELS, check_size, unsupported
from lumamark.media.images.picture import Picture
from lumamark.storage import StrPath, read_file, write_file

MAX_FILE_BYTES = 2_000_000_000
EXTENSIONS = {
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], "jpeg"),
    ".png": "png",
    **dict.fromkeys([".tif", ".tiff"], "tiff"),
    ".webp": "webp",
    ".avif": "avif",
    **dict.fromkeys([".heic", ".heif", ".hif"], "heic"),
}
FORMATS = tuple(dict.fromkeys(EXTENSIONS.values()))
READABLE_EXTENSIONS = frozenset([*EXTENSIONS, ".apng", ".btf", ".mpo", ".gif", ".bmp", ".dib", ".pdf"])
_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    "avif": rb"....ftyp(avi[fs]|(mif[12]|msf1|miaf)(....){1,8}avi[fs])",
    "heic": rb"....ftyp(hei[cxms]|hev[cxms]|mif[12]|msf1|miaf)",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "pdf": rb"[^\0]{0,1024}?%PDF-\d",
}
_UNSUPPORTED = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "JPEG XR": rb"II\xbc",
    "a camera's raw file": rb"FUJIFILM|IIR[OS]|MMOR|IIU\0|....ftypcrx |FOVb|\0MRM|II.{4}HEAPCCDR",
    "a Photoshop document": rb"8BPS",
    "OpenEXR": rb"\x76\x2f\x31\x01",
    "Netpbm": rb"P[1-7]\s+[#\dW]",
    "SVG": rb".{0,512}?<svg[\s>]",
}
_SIGNATURE_BYTES = 1032
_LARGE_FILE_BYTES = 20_000_000
_VIEW_BYTES = 200_000_000
# The libraries meet a damaged file's figures with every error that a wrong value can cause.
_CODEC_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, LookupError, RuntimeError),
    *(ArithmeticError, TypeError, struct.error),
)


@dataclass(frozen=True, eq=False)
class View:
    """One picture of a file, for a reader."""

    pixels: np.ndarray = field(repr=False)  # upright colour or luma
    reduction: float  # how many times smaller than the picture that is
    page: int | None  # the page or frame, from 1; None in a file with one picture


def codec(format: str) -> ModuleType:
    """Import a format's module on first use: a JPEG should not pay for loading the other codecs."""
    return importlib.import_module(f"lumamark.media.images.{format}")


def _check_writable(format: str) -> None:
    if format in _SIGNATURES and format not in FORMATS:
        raise InputError(f"{format.upper()} is read, but not written; write PNG, TIFF, JPEG, WebP or AVIF")
    if format not in FORMATS:
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")


@contextmanager
def _codec_errors(what: str) -> Iterator[None]:
    """Turn the many errors of the image libraries into a FileError that starts with `what`."""
    try:
        yield
    except LumamarkError:
        raise
    except _CODEC_ERRORS as error:
        cause = " ".join(str(error).split())
        if isinstance(error, NotImplementedError) or re.search(
            "not (implemented|supported)|unsupported", cause, re.I
        ):
            raise FileError(f"uses a feature of its format that is not supported: {cause}") from error
        raise FileError(f"{what}: {cause}") from error


def _decoding(format: str) -> AbstractContextManager[None]:
    return _codec_errors(f"a damaged or truncated {format.upper()} file")


def sniff(data: bytes) -> str:
    """Return the format that a file's first bytes announce: one of `FORMATS`, or gif, bmp or pdf."""
    head = data[:_SIGNATURE_BYTES]
    for format, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return format
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            raise unsupported(name)
    raise FileError(
        "not a JPEG, PNG, TIFF, WebP, AVIF, HEIC, GIF, BMP or PDF file" if head else "the file is empty"
    )


def format_for(path: StrPath) -> str:
    """Return the format that a file name asks for: jpeg, png, tiff, webp, avif or heic."""
    try:
        return EXTENSIONS[Path(path).suffix.lower()]
    except KeyError:
        raise InputError(f"{path}: the name must end in .jpg, .png, .tif, .webp, .avif or .heic") from None


def is_lossless(path: StrPath) -> bool:
    """Whether `write_image` gives this name's file exactly the picture's pixels, as PNG and TIFF do."""
    return conversion.HOLDS[format_for(path)].exact


def default_quality(picture: Picture, format: str) -> int | None:
    """Return the quality that `encode_image` takes when given none, or None if it loses nothing."""
    return None if conversion.HOLDS[format].exact else codec(format).default_quality(picture)


def decode_image(data: bytes, *, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a file's bytes. The format is taken from the content."""
    format = sniff(data)
    with _decoding(format):
        return codec(format).decode(data, max_pixels)


def decode_for_stamping(data: bytes, format: str, *, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a file whose luma is to be changed, and convert it for `format`, in which it is to be encoded."""
    source = sniff(data)
    if source != "pdf":  # which is refused for a better reason
        _check_writable(format)
    with _decoding(source):
        options = {"luma_plane": True} if source == format == "jpeg" else {}
        picture = codec(source).decode(data, max_pixels, **options)
    if format == "webp":  # the other encoders work by rows or tiles
        height, width = picture.pixels.shape[:2]
        check_size(width, height, max_pixels, codec(format).encoder_bytes_per_pixel(picture))
    return conversion.for_stamping(picture, format)


def views(
    data: bytes, least_pixels: int, *, max_pixels: int = MAX_PIXELS, colour: bool = False
) -> Iterator[View]:
    """Yield each picture that a reader should look at: every page, or a sample of an animation's frames.

    There is at least one. A large picture may be reduced, but keeps `least_pixels`. A JPEG gives only its luma,
    unless `colour` is asked for.
    """
    format = sniff(data)
    module = codec(format)
    with _decoding(format):
        if format == "jpeg":
            for page, picture, width in module.reduced_frames(data, least_pixels, max_pixels, colour):
                yield View(picture.upright(), width / picture.pixels.shape[1], page)
            return
        yield from itertools.starmap(partial(_view, least_pixels), module.frames(data, max_pixels))


def _view(least_pixels: int, page: int | None, picture: Picture) -> View:
    """A function of its own, so that nothing but the view holds the pixels."""
    width = picture.pixels.shape[1]
    picture = _shrunk(picture, least_pixels)
    return View(picture.upright(), width / picture.pixels.shape[1], page)


def page_count(data: bytes) -> int | None:
    """Return the pages of a document that may end in pages with no view. Other files end in their last view."""
    format = sniff(data)
    with _decoding(format):
        return codec(format).page_count(data) if format == "pdf" else None


def _shrunk(picture: Picture, least_pixels: int) -> Picture:
    """Reduce a very large picture, since turning it or converting its inks would copy it."""
    height, width = picture.pixels.shape[:2]
    wanted = math.ceil(math.sqrt(picture.pixels.nbytes / _VIEW_BYTES))
    factor = min(wanted, math.isqrt(height * width // least_pixels), height, width)
    if factor < 2:
        return picture
    import cv2

    size = (round(width / factor), round(height / factor))
    return replace(picture, pixels=cv2.resize(picture.pixels, size, interpolation=cv2.INTER_AREA), extra=None)


def decode_for_reading(
    data: bytes, least_pixels: int, *, max_pixels: int = MAX_PIXELS
) -> tuple[np.ndarray, float]:
    """Return the pixels and the reduction of a file's first view."""
    view = next(views(data, least_pixels, max_pixels=max_pixels))
    return view.pixels, view.reduction


def check_encodable(picture: Picture, format: str, quality: int | None) -> None:
    """Refuse what `format` cannot hold."""
    _check_writable(format)
    conversion.check_fits(picture, format)
    if quality is not None and quality not in range(1, 101):
        raise InputError(f"the quality is a whole number from 1 to 100, not {quality!r}")


def converted(picture: Picture, format: str) -> Picture:
    """Return the picture as a file of `format` will hold it. For PNG and TIFF the pixels stay the same."""
    _check_writable(format)
    return conversion.converted(picture, format)


def notes_for(picture: Picture, format: str) -> tuple[str, ...]:
    """Return a note on everything that writing the picture as `format` leaves out or converts."""
    return conversion.notes(converted(picture, format))


def encode_image(picture: Picture, format: str | None = None, *, quality: int | None = None) -> bytes:
    """Encode as `format`, by default the picture's own, or else PNG. Only lossy formats use `quality`."""
    format = format or (picture.format if picture.format in FORMATS else None) or "png"
    check_encodable(picture, format, quality)
    with _codec_errors(f"cannot be stored as {format.upper()}"):
        return codec(format).encode(conversion.converted(picture, format), quality)


def read_image_bytes(path: StrPath) -> bytes:
    """Return a file's bytes, but first refuse a large one whose header rules it out."""
    try:
        if Path(path).stat().st_size > _LARGE_FILE_BYTES:
            with Path(path).open("rb") as file, naming(path):
                _check_header(sniff(file.read(_SIGNATURE_BYTES)), file.fileno())
    except OSError as error:
        raise FileError(f"{path}: cannot read this picture: {error.strerror}") from error
    return read_file(path, MAX_FILE_BYTES, "picture")


def _check_header(format: str, descriptor: int) -> None:
    width = height = 0
    if size := getattr(codec(format), "size", None):
        # Other faults are the decoder's to name.
        with suppress(*_CODEC_ERRORS), mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as data:
            width, height = size(data)
    check_size(width, height, MAX_PIXELS)


def read_image(path: StrPath) -> Picture:
    """Read a still picture. Every error names the file."""
    data = read_image_bytes(path)
    with naming(path):
        return decode_image(data)


def write_image(
    path: StrPath, picture: Picture, *, quality: int | None = None, overwrite: bool = False
) -> tuple[str, ...]:
    """Write a picture atomically, in the format that the name's extension asks for. Return any notes."""
    format = format_for(path)
    with naming(path):
        picture = converted(picture, format)
        data = encode_image(picture, format, quality=quality)
    write_file(path, data, overwrite=overwrite)
    return conversion.notes(picture)

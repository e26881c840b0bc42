"""Telling the formats apart, and handing each to its codec."""

from __future__ import annotations

import importlib
import re
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np

from lumamark.errors import FileError, InputError, LumamarkError, naming
from lumamark.files.picture import Picture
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
_LOSSLESS = ("png", "tiff")
_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    "avif": rb"....ftyp(avi[fs]|mif1.{4,16}avif)",
    "heic": rb"....ftyp(hei[cxms]|mif1)",
}
_SIGNATURE_BYTES = 32
_LARGE_FILE_BYTES = 20_000_000
_CODEC_ERRORS = (OSError, ValueError, SyntaxError, EOFError, LookupError, RuntimeError, struct.error)


def codec(format: str) -> ModuleType:
    """Import a format's module on first use: a JPEG should not pay for loading libvips."""
    if format not in FORMATS:
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    return importlib.import_module(f"lumamark.files.{format}")


@contextmanager
def _codec_errors(what: str) -> Iterator[None]:
    """Turn the many errors of the image libraries into a FileError that starts with `what`."""
    try:
        yield
    except LumamarkError:
        raise
    except _CODEC_ERRORS as error:
        raise FileError(f"{what}: {' '.join(str(error).split())}") from error


def sniff(data: bytes) -> str:
    """Return the format that a file's first bytes announce."""
    for format, signature in _SIGNATURES.items():
        if re.match(signature, data[:_SIGNATURE_BYTES], re.DOTALL):
            return format
    raise FileError("not a JPEG, PNG, TIFF, WebP, AVIF or HEIC picture" if data else "the file is empty")


def format_for(path: StrPath) -> str:
    """Return the format that a file name asks for: jpeg, png, tiff, webp, avif or heic."""
    try:
        return EXTENSIONS[Path(path).suffix.lower()]
    except KeyError:
        raise InputError(f"{path}: the name must end in .jpg, .png, .tif, .webp, .avif or .heic") from None


def is_lossless(path: StrPath) -> bool:
    """Whether `write_image` gives this name's file exactly the picture's pixels, as PNG and TIFF do."""
    return format_for(path) in _LOSSLESS


def default_quality(picture: Picture, format: str) -> int | None:
    """Return the quality that `encode_image` takes when given none, or None if it loses nothing."""
    return None if format in _LOSSLESS else codec(format).default_quality(picture)


def _decoding(format: str) -> AbstractContextManager[None]:
    return _codec_errors(f"a damaged or truncated {format.upper()} file")


def decode_image(data: bytes) -> Picture:
    """Decode a file's bytes. The format is taken from the content."""
    format = sniff(data)
    with _decoding(format):
        return codec(format).decode(data)


def decode_for_stamping(data: bytes, format: str) -> Picture:
    """Decode a file whose luma is to be changed, and which is then to be encoded as `format`."""
    if sniff(data) == format == "jpeg":
        with _decoding(format):
            return codec(format).decode(data, luma_plane=True)
    return decode_image(data)


def decode_for_reading(data: bytes, least_pixels: int) -> tuple[np.ndarray, float]:
    """Return a file's upright colour or luma, and how many times smaller than the picture that is.

    A JPEG is decoded at the smallest scale that keeps `least_pixels`.
    """
    if sniff(data) == "jpeg":
        with _decoding("jpeg"):
            picture, width = codec("jpeg").decode_reduced(data, least_pixels)
    else:
        picture = decode_image(data)
        width = picture.pixels.shape[1]
    return picture.upright(), width / picture.pixels.shape[1]


def check_encodable(picture: Picture, format: str, quality: int | None) -> None:
    """Refuse what `format` cannot hold."""
    pixels = picture.pixels
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (2, 3, 4))
    if not shaped or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"a picture is HxW or HxWx2, 3 or 4, of uint8 or uint16, not {pixels.shape} of {pixels.dtype}"
        )
    if quality is not None and quality not in range(1, 101):
        raise InputError(f"the quality is a whole number from 1 to 100, not {quality!r}")
    if picture.cmyk and format not in ("jpeg", "tiff"):
        raise InputError(f"{format.upper()} cannot hold a CMYK picture; write JPEG or TIFF")
    if picture.has_alpha and format == "jpeg":
        raise InputError("JPEG cannot hold this picture's transparency; write PNG, TIFF, WebP or AVIF")


def encode_image(picture: Picture, format: str | None = None, *, quality: int | None = None) -> bytes:
    """Encode as `format`, by default the picture's own, or else PNG. Only lossy formats use `quality`."""
    format = format or picture.format or "png"
    check_encodable(picture, format, quality)
    with _codec_errors(f"cannot be stored as {format.upper()}"):
        return codec(format).encode(picture, quality)


def read_image_bytes(path: StrPath) -> bytes:
    """Return a file's bytes, but first refuse a large one whose header rules it out."""
    try:
        if Path(path).stat().st_size > _LARGE_FILE_BYTES:
            from lumamark.files import vips

            with Path(path).open("rb") as file, naming(path):
                sniff(file.read(_SIGNATURE_BYTES))
                vips.check_header(str(path))
    except OSError as error:
        raise FileError(f"{path}: cannot read this picture: {error.strerror}") from error
    return read_file(path, MAX_FILE_BYTES, "picture")


def read_image(path: StrPath) -> Picture:
    """Read a still picture. Every error names the file."""
    data = read_image_bytes(path)
    with naming(path):
        return decode_image(data)


def write_image(
    path: StrPath, picture: Picture, *, quality: int | None = None, overwrite: bool = False
) -> None:
    """Write a picture atomically, in the format that the name's extension asks for."""
    format = format_for(path)
    with naming(path):
        data = encode_image(picture, format, quality=quality)
    write_file(path, data, overwrite=overwrite)

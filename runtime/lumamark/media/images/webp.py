"""WebP. Pillow writes it, but decodes even a still picture as an animation, in five times the memory."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import Image, WebPImagePlugin

from lumamark.media.images import animation, exif
from lumamark.media.images.limits import check_single, check_size
from lumamark.media.images.picture import C2PA_PART, TRAILER_PART, Picture

_QUALITY = 90  # a WebP file does not record the quality that made it
_LOSSLESS_EFFORT = 30
_KNOWN_CHUNKS = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ", b"C2PA"}
_FRAME_HEADER_BYTES = 16


def _chunks(data: bytes) -> list[tuple[bytes, memoryview]]:
    start, end, chunks = 12, 8 + int.from_bytes(data[4:8], "little"), []
    while start + 8 <= end:
        length = int.from_bytes(data[start + 4 : start + 8], "little")
        if start + 8 + length > len(data):
            raise ValueError("the file ends early")
        chunks.append((data[start : start + 4], memoryview(data)[start + 8 : start + 8 + length]))
        start += 8 + length + length % 2
    return chunks


def _size(kind: bytes, body: memoryview) -> tuple[int, int]:
    if kind == b"VP8X":
        return int.from_bytes(body[4:7], "little") + 1, int.from_bytes(body[7:10], "little") + 1
    if kind == b"VP8L":
        (bits,) = struct.unpack_from("<I", body, 1)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", body, 6)
    return width & 0x3FFF, height & 0x3FFF


def _animation(data: bytes, chunks: list[tuple[bytes, memoryview]], max_pixels: int) -> Image.Image:
    check_size(*_size(*chunks[0]), max_pixels, animation.BYTES_PER_PIXEL)
    return WebPImagePlugin.WebPImageFile(io.BytesIO(data))


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    chunks = _chunks(data)
    if b"ANMF" in dict(chunks):
        yield from animation.sample(_animation(data, chunks, max_pixels), max_pixels)
    else:
        yield None, decode(data, max_pixels)


def decode(data: bytes, max_pixels: int) -> Picture:
    if data[12:16] == b"VP8X":  # before anything else is checked, so that the cause is named
        check_size(*_size(b"VP8X", memoryview(data)[20:30]), max_pixels)
    chunks = _chunks(data)
    found = dict(chunks)
    check_single(sum(kind == b"ANMF" for kind, _ in chunks))
    for kind in found.keys() & {b"VP8 ", b"VP8L"}:
        check_size(*_size(kind, found[kind]), max_pixels)
    if b"ANMF" in found:
        pixels = animation.pixels_of(_animation(data, chunks, max_pixels))
    else:
        pixels = imagecodecs.webp_decode(data)
    icc, tags, xmp = (bytes(found.get(kind, b"")) for kind in (b"ICCP", b"EXIF", b"XMP "))
    tags = tags.removeprefix(exif.PREFIX)
    parts = {
        C2PA_PART: b"C2PA" in found,
        "its chunks of other programs": found.keys() - _KNOWN_CHUNKS,
        TRAILER_PART: data[8 + int.from_bytes(data[4:8], "little") :].strip(b"\0"),
    }
    lossless = b"VP8L" in found or found.get(b"ANMF", b"")[_FRAME_HEADER_BYTES:][:4] == b"VP8L"
    return Picture(
        pixels,
        "webp",
        orientation=exif.orientation(tags),
        icc=icc or None,
        exif=tags or None,
        xmp=xmp or None,
        dpi=exif.resolution(tags),
        encoding="lossless" if lossless else "lossy",
        left_out=tuple(part for part, present in parts.items() if present),
    )


def encoder_bytes_per_pixel(picture: Picture) -> int:
    return 10 if default_quality(picture) else 28


def default_quality(picture: Picture) -> int | None:
    return None if picture.format == "webp" and picture.encoding == "lossless" else _QUALITY


def encode(picture: Picture, quality: int | None) -> bytes:
    quality = quality or default_quality(picture)
    output = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(picture.pixels)).save(
        output,
        "WEBP",
        lossless=quality is None,
        quality=quality or _LOSSLESS_EFFORT,
        exact=True,  # keep the colour under transparent pixels
        icc_profile=picture.icc,
        exif=picture.exif or b"",
        xmp=picture.xmp or b"",
    )
    return output.getvalue()

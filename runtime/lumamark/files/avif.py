"""AVIF, through libvips. Decoding applies the container's rotation, so the pixels come upright."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pyvips

from lumamark.errors import FileError
from lumamark.files import exif, vips
from lumamark.files.picture import C2PA_PART, EXIF_PREFIX, Picture
from lumamark.provenance.binding import STORE_BOX

_QUALITY = 80  # an AVIF file does not record the quality that made it
_EFFORT = 2
_COLOUR_BOX_BYTES = 19
_COLOUR_HEAD = _COLOUR_BOX_BYTES.to_bytes(4, "big") + b"colrnclx"
_COLOUR_BOX = re.compile(_COLOUR_HEAD + b"(.{4})", re.DOTALL)  # the primaries and the transfer curve
_BT601_FULL_RANGE = b"\0\x06\x80"  # how libheif turns RGB into YCbCr
_CODEC_BOX = re.compile(rb"av1C\x81.(.)", re.DOTALL)
_SUBSAMPLED_DOWN, _MONOCHROME = 0x04, 0x10


@dataclass(frozen=True)
class _Encoding:
    bit_depth: int
    subsampled: bool
    colour: bytes


def _boxes(data: bytes) -> bytes:
    return data[: max(0, data.find(b"mdat"))]


def decode(data: bytes) -> Picture:
    if data[8:12] == b"avis":
        raise FileError("holds an animation, and only a single picture can be handled")
    with vips.errors():
        image = vips.load("heifload_buffer", data)
        picture = vips.to_picture(image, "avif")
    depth, pixels = image.get("bits-per-sample"), picture.pixels
    if depth > 8:
        pixels = pixels | pixels >> depth  # libvips only shifts, which leaves white short of 65535
    codec, colour = _CODEC_BOX.search(_boxes(data)), _COLOUR_BOX.search(_boxes(data))
    subsampled = bool(codec and codec[1][0] & (_SUBSAMPLED_DOWN | _MONOCHROME) == _SUBSAMPLED_DOWN)
    return replace(
        picture,
        pixels=pixels,
        exif=exif.upright(picture.exif),
        dpi=None,
        left_out=(C2PA_PART,) * (STORE_BOX in data),
        encoding=_Encoding(depth, subsampled, colour[1] if colour else b""),
    )


def default_quality(picture: Picture) -> int:
    return _QUALITY


def encode(picture: Picture, quality: int | None) -> bytes:
    deep = picture.pixels.dtype == np.uint16
    source = picture.encoding if picture.format == "avif" else _Encoding(12 if deep else 8, False, b"")
    declare_colour = bool(source.colour) and not picture.icc
    blobs = {
        "icc-profile-data": picture.icc,
        "exif-data": picture.exif and EXIF_PREFIX + picture.exif,
        "xmp-data": picture.xmp,
    }
    with vips.errors():
        image = vips.from_picture(picture)
        for name, blob in blobs.items():
            if blob:
                image.set_type(pyvips.GValue.blob_type, name, blob)
        image.set_type(pyvips.GValue.gint_type, "orientation", picture.orientation)
        data = image.heifsave_buffer(
            compression="av1",
            Q=quality or _QUALITY,
            effort=_EFFORT,
            bitdepth=source.bit_depth,
            subsample_mode="on" if source.subsampled else "off",
            keep="all" if picture.exif else pyvips.ForeignKeep.ICC | pyvips.ForeignKeep.XMP,
            **({"profile": "srgb"} if declare_colour else {}),
        )
    return _with_colour_box(data, source.colour) if declare_colour else data


def _with_colour_box(data: bytes, colour: bytes) -> bytes:
    """Turn a stand-in ICC profile into the box that names primaries and a transfer curve.

    libvips cannot write that box, and an HDR picture is dull without it. Filler keeps the pixels in place.
    """
    start = data.index(b"colr") - 4
    spare = _size_at(data, start) - _COLOUR_BOX_BYTES
    meta = data.index(b"meta") - 4
    head = bytearray(data[: meta + _size_at(data, meta)])
    end = len(head)
    for kind in (b"meta", b"iprp", b"ipco"):
        parent = data.index(kind) - 4
        head[parent : parent + 4] = (_size_at(data, parent) - spare).to_bytes(4, "big")
    head[start : start + _size_at(data, start)] = _COLOUR_HEAD + colour + _BT601_FULL_RANGE
    return b"".join([head, spare.to_bytes(4, "big"), b"free", bytes(spare - 8), data[end:]])


def _size_at(data: bytes, start: int) -> int:
    return int.from_bytes(data[start : start + 4], "big")

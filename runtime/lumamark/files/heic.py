"""HEIC, through pillow-heif. Decoding applies the container's rotation, so the pixels come upright."""

from __future__ import annotations

import io

import numpy as np

from lumamark.errors import needs_extra
from lumamark.files import exif
from lumamark.files.picture import C2PA_PART, EXIF_PREFIX, Picture, check_single, check_size
from lumamark.provenance.binding import STORE_BOX

with needs_extra("heic"):
    import pillow_heif

_QUALITY = 70  # a HEIC file does not record the quality that made it
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_KEPT = (
    *("bit_depth", "chroma", "nclx_profile", "icc_profile_type", "metadata", "pixel_aspect_ratio"),
    *("content_light_level", "mastering_display_colour_volume", "ambient_viewing_environment"),
)


def decode(data: bytes) -> Picture:
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    check_size(*file.size)
    check_single(len(file))
    info = file.info
    parts = {
        "its depth and gain maps": info.get("aux") or info.get("depth_images"),
        C2PA_PART: STORE_BOX in data,
    }
    return Picture(
        np.array(file),
        "heic",
        icc=info.get("icc_profile"),
        exif=exif.upright((info.get("exif") or b"").removeprefix(EXIF_PREFIX) or None),
        xmp=info.get("xmp"),
        encoding={name: info[name] for name in _KEPT if info.get(name)},
        left_out=tuple(part for part, present in parts.items() if present),
    )


def default_quality(picture: Picture) -> int:
    return _QUALITY


def encode(picture: Picture, quality: int | None) -> bytes:
    height, width = picture.pixels.shape[:2]
    mode = _MODES[picture.channels] + (";16" if picture.pixels.dtype == np.uint16 else "")
    output = io.BytesIO()
    pillow_heif.encode(
        mode,
        (width, height),
        picture.pixels.tobytes(),
        output,
        quality=quality or _QUALITY,
        enc_params={"preset": "fast"},
        icc_profile=picture.icc,
        exif=picture.exif and EXIF_PREFIX + picture.exif,
        xmp=picture.xmp,
        **(picture.encoding if picture.format == "heic" else {}),
    )
    return output.getvalue()

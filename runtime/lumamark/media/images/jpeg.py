"""JPEG: Pillow codes the pixels with the source's own tables, and other segments are carried over."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from lumamark.media.images import exif, jpeg_segments
from lumamark.media.images.limits import check_pages, check_size
from lumamark.media.images.picture import MAX_JPEG_GROWTH, Picture

_QUALITY = 92  # for a picture that was no JPEG before
_STANDARD_LUMA_SUM = 3688  # of the luminance table in Annex K of the standard, which is quality 50
_PILLOW_SAMPLINGS = {(1, 1): "4:4:4", (2, 1): "4:2:2", (2, 2): "4:2:0"}
_OPENCV_SAMPLINGS = {(1, 2): 0x121111, (4, 1): 0x411111}  # 4:4:0 and 4:1:1, which Pillow cannot write


@dataclass(frozen=True)
class _Encoding:
    tables: list[list[int]]  # one for each component
    sampling: tuple[int, int]  # luma samples for each chroma sample, across and down
    progressive: bool
    extras: jpeg_segments.Extras
    size_bytes: int
    ycbcr: Image.Image | None  # the whole picture, when the pixels are its luma plane alone


def size(data: bytes) -> tuple[int, int]:
    return jpeg_segments.Header.of(data).size


def _open(data: bytes, header: jpeg_segments.Header, max_pixels: int) -> JpegImageFile:
    header.check_supported()
    check_size(*header.size, max_pixels)
    # Image.open would apply Pillow's own, lower size limit. Metadata would make it warn of damaged tags.
    image = JpegImageFile(io.BytesIO(header.bare(data)))
    image.decodermaxblock = len(data)  # libjpeg cannot pause in an arithmetic-coded file
    return image


def decode(data: bytes, max_pixels: int, luma_plane: bool = False) -> Picture:
    """With `luma_plane`, the pixels may be luma alone, which `encode` joins to the untouched chroma again.

    That spares two colour conversions, with their rounding and clipping, and two thirds of the copying.
    """
    header = jpeg_segments.Header.of(data)
    image = _open(data, header, max_pixels)
    extras = jpeg_segments.read_extras(data, header)
    luma, chroma = image.layer[0], image.layer[min(1, image.layers - 1)]
    sampling = (luma[1] // max(chroma[1], 1), luma[2] // max(chroma[2], 1))
    stored_as_rgb = image.info.get("adobe_transform") == 0 or luma[0] == ord("R")
    split = luma_plane and image.mode == "RGB" and sampling in _PILLOW_SAMPLINGS and not stored_as_rgb
    if split:
        image.draft("YCbCr", None)
        pixels = np.frombuffer(image.tobytes("raw", "Y"), np.uint8).reshape(image.height, image.width)
    else:
        pixels = np.asarray(image)
    return Picture(
        pixels,
        "jpeg",
        cmyk=image.mode == "CMYK",
        orientation=exif.orientation(extras.metadata["exif"]),
        **extras.metadata,
        encoding=_Encoding(
            [image.quantization[table] for *_, table in image.layer],
            sampling,
            "progressive" in image.info,
            extras,
            len(data),
            image if split else None,
        ),
        own_parts=extras.own_parts,
        unmarked_parts=extras.trailer.unmarked_parts,
        left_out=extras.left_out,
    )


def reduced_frames(
    data: bytes, least_pixels: int, max_pixels: int, colour: bool = False
) -> Iterator[tuple[int | None, Picture, int]]:
    """Yield each picture of a stereo pair or burst, at the smallest scale that keeps `least_pixels`.

    Each is luma unless `colour` is asked for, and comes with its number and its full width.
    """
    first = jpeg_segments.Header.of(data)
    further = jpeg_segments.further_frames(data, first)
    check_pages(len(further))
    for page, frame in enumerate([data, *further], 1):
        header = jpeg_segments.Header.of(frame) if page > 1 else first
        image = _open(frame, header, max_pixels)
        width, height = image.size
        shrink = max(1.0, math.sqrt(width * height / least_pixels))
        image.draft(None if colour else "L", (max(1, int(width / shrink)), max(1, int(height / shrink))))
        orientation = exif.orientation(header.exif)
        picture = Picture(np.asarray(image), cmyk=image.mode == "CMYK", orientation=orientation)
        del image
        yield page if further else None, picture, width


def default_quality(picture: Picture) -> int:
    """Return the libjpeg quality whose luma table is nearest to the source's."""
    if picture.format != "jpeg":
        return _QUALITY
    percent = 100 * sum(picture.encoding.tables[0]) / _STANDARD_LUMA_SUM
    return max(1, round(100 - percent / 2 if percent <= 100 else 5000 / percent))


def encode(picture: Picture, quality: int | None) -> bytes:
    if picture.format != "jpeg":
        return jpeg_segments.with_extras(
            _save(_to_pillow(picture.pixels), quality=quality or _QUALITY), picture, None
        )
    source = picture.encoding
    data = jpeg_segments.with_extras(_like_source(picture, quality, optimise=False), picture, source.extras)
    if len(data) > MAX_JPEG_GROWTH * source.size_bytes and not source.progressive:
        # Fitted Huffman tables save a few percent, but double the time, so they are not the rule.
        data = jpeg_segments.with_extras(
            _like_source(picture, quality, optimise=True), picture, source.extras
        )
    return data


def _like_source(picture: Picture, quality: int | None, optimise: bool) -> bytes:
    source, pixels = picture.encoding, picture.pixels
    if source.sampling in _OPENCV_SAMPLINGS and picture.channels == 3:
        import cv2

        options = [
            *(cv2.IMWRITE_JPEG_QUALITY, quality or default_quality(picture)),
            *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, _OPENCV_SAMPLINGS[source.sampling]),
            *(cv2.IMWRITE_JPEG_PROGRESSIVE, int(source.progressive)),
            *(cv2.IMWRITE_JPEG_OPTIMIZE, int(optimise)),
        ]
        return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()
    tables = source.tables
    while len(tables) > 1 and tables[-1] == tables[-2]:  # Pillow gives later components the last table
        tables = tables[:-1]
    image = _to_pillow(pixels)
    if source.ycbcr:
        source.ycbcr.im.putband(image.im, 0)  # in place; Image.merge would copy all three planes twice
        image = source.ycbcr
    return _save(
        image,
        **({"quality": quality} if quality else {"qtables": tables}),
        subsampling=_PILLOW_SAMPLINGS.get(source.sampling, "4:4:4")
        if len(image.getbands()) == 3
        else "4:4:4",
        progressive=source.progressive,
        optimize=optimise,
    )


def _to_pillow(pixels: np.ndarray) -> Image.Image:
    height, width = pixels.shape[:2]
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[pixels.size // (height * width)]
    return Image.frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)


def _save(image: Image.Image, **options: Any) -> bytes:
    output = io.BytesIO()
    image.save(output, "JPEG", **options)
    return output.getvalue()

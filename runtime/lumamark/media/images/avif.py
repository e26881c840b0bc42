"""AVIF's pixels, through libavif."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import imagecodecs
import numpy as np

from lumamark.cores import codec_threads
from lumamark.media.images import av1, heif, heif_boxes
from lumamark.media.images.heif_boxes import Container, Item, Property
from lumamark.media.images.limits import check_size, unsupported
from lumamark.media.images.picture import Picture, turned

_QUALITY = 80  # an AVIF file does not record the quality that made it
_SPEED = 7
# An older codec always takes the matrix of BT.601.
_TAKES_MATRIX = tuple(map(int, imagecodecs.__version__.split(".")[:2])) >= (2026, 3)


def decode(data: bytes, max_pixels: int) -> Picture:
    container = heif_boxes.read(data)
    heif.check_still(container)
    picture = _stored(container, container.primary, max_pixels)
    tile = heif.coded_items(container, container.primary)[0]
    if not tile.property(b"colr", b"nclx") and (codes := av1.colour_box(tile.data)):
        tile.properties.append(Property(b"colr", codes))  # for a container that names none
    upright = replace(picture, pixels=turned(picture.pixels, picture.orientation), orientation=1)
    return heif.described(container, "avif", upright)


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    container = heif_boxes.read(data)
    if b"moov" in container.boxes:
        from PIL.AvifImagePlugin import AvifImageFile

        from lumamark.media.images import animation

        yield from animation.sample(AvifImageFile(io.BytesIO(data)), max_pixels)
        return
    for page, number in heif.pages(container):
        yield page, _stored(container, number, max_pixels)


def _stored(container: Container, number: int, max_pixels: int) -> Picture:
    heif.check_picture(container, number, b"av01", max_pixels)
    item, alpha = container.items[number], container.alpha_of(number)
    if item.kind not in (b"av01", b"grid"):
        raise unsupported("an AVIF picture that is an overlay or a view of another")
    for each in (number, *alpha):
        tiles = heif.coded_items(container, each)
        for tile in tiles:
            width, height, _ = av1.header(tile.data)  # which a small size in the container does not bound
            check_size(width, height * len(tiles), max_pixels + max_pixels // 4)
    alone = heif_boxes.write(heif.alone(container, number))
    samples = imagecodecs.avif_decode(alone, numthreads=codec_threads())
    picture = heif.stretched(container, number, samples)
    return replace(picture, pixels=_cropped(picture.pixels, item), orientation=heif.orientation_of(item))


def _cropped(pixels: np.ndarray, item: Item) -> np.ndarray:
    if not (aperture := item.property(b"clap")):
        return pixels
    numbers = struct.unpack(">4IiIiI", aperture)
    width, height, right, down = map(Fraction, numbers[::2], numbers[1::2])
    left, top = round((pixels.shape[1] - width) / 2 + right), round((pixels.shape[0] - height) / 2 + down)
    shown = pixels[max(0, top) : top + int(height), max(0, left) : left + int(width)]
    return np.ascontiguousarray(shown) if shown.shape[:2] == (height, width) and shown.size else pixels


def default_quality(picture: Picture) -> int:
    return _QUALITY


def encode(picture: Picture, quality: int | None) -> bytes:
    def code(samples: np.ndarray, coding: heif.Coding) -> Container:
        data = imagecodecs.avif_encode(  # which codes alpha without loss
            samples,
            min(quality or _QUALITY, 99),  # 100 would be without loss, and so without subsampling
            speed=_SPEED,
            bitspersample=coding.bits,
            pixelformat=coding.chroma,
            numthreads=codec_threads(),
            **({"matrix": coding.matrix} if _TAKES_MATRIX else {}),  # type: ignore[arg-type]
        )
        container = heif_boxes.read(bytes(data))
        primary = container.items[container.primary]
        primary.data = av1.with_colour(primary.data, coding.primaries, coding.transfer)
        return container

    return heif.encode(picture, "avif", "444", code)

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
from lumamark.files import heif, heif_boxes
from lumamark.files.heif_boxes import Container, Item
from lumamark.files.limits import check_pages, check_size, unsupported
from lumamark.files.picture import Picture, turned

_QUALITY = 80  # an AVIF file does not record the quality that made it
_SPEED = 7
_SEQUENCE_HEADER = 1
# Before this version, the codec cannot be given colour codes; the container's override the stream's anyway.
_TAKES_CODES = tuple(map(int, imagecodecs.__version__.split(".")[:2])) >= (2026, 3)


def decode(data: bytes, max_pixels: int) -> Picture:
    container = heif_boxes.read(data)
    heif.check_still(container)
    picture = _stored(container, container.primary, max_pixels)
    upright = replace(picture, pixels=turned(picture.pixels, picture.orientation), orientation=1)
    return heif.described(container, "avif", upright)


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    container = heif_boxes.read(data)
    if b"moov" in container.boxes:
        from PIL.AvifImagePlugin import AvifImageFile

        from lumamark.files import animation

        yield from animation.sample(AvifImageFile(io.BytesIO(data)), max_pixels)
        return
    numbers = heif.pictures(container)
    check_pages(len(numbers))
    for page, number in enumerate(numbers, 1):
        yield page if len(numbers) > 1 else None, _stored(container, number, max_pixels)


def _stored(container: Container, number: int, max_pixels: int) -> Picture:
    heif.check_picture(container, number, b"av01", max_pixels)
    item, alpha = container.items[number], heif.alpha_of(container, number)
    if item.kind not in (b"av01", b"grid"):
        raise unsupported("an AVIF picture that is an overlay or a view of another")
    for each in (number, *alpha):
        tiles = heif.coded_items(container, each)
        for tile in tiles:
            width, height = _coded_size(tile)  # which a small size in the container does not bound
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


def _coded_size(tile: Item) -> tuple[int, int]:
    """Return the largest frame that an AV1 stream's sequence header allows (section 5.5 of its standard)."""
    data, place = tile.data, 0
    while place < len(data):
        kind, sized = data[place] >> 3 & 15, data[place] & 2
        place += 1 + (data[place] >> 2 & 1)
        length = 0 if sized else len(data)
        for shift in range(0, 56 if sized else 0, 7):
            length, place = length | (data[place] & 0x7F) << shift, place + 1
            if data[place - 1] < 0x80:
                break
        if kind == _SEQUENCE_HEADER:
            return _sequence_size(data[place : place + 512])
        place += length
    return heif.size_of(tile)


def _sequence_size(header: bytes) -> tuple[int, int]:
    bits = iter(np.unpackbits(np.frombuffer(header.ljust(512, b"\0"), np.uint8)).tolist())

    def take(count: int) -> int:
        return sum(next(bits, 1) << shift for shift in reversed(range(count)))

    if take(5) & 1:  # the short header of a still picture
        take(5)
    else:
        delay_bits = 0
        if take(1):  # timing
            if take(65) & 1:
                take(next(zeros for zeros in range(4097) if take(1)))
            if take(1):
                delay_bits = take(5) + 1
                take(42)
        has_delays = take(1)
        for _ in range(take(5) + 1):  # operating points
            take(take(17) & 31 > 7)
            if delay_bits and take(1):
                take(2 * delay_bits + 1)
            if has_delays and take(1):
                take(4)
    width_bits, height_bits = take(4) + 1, take(4) + 1
    return take(width_bits) + 1, take(height_bits) + 1


def default_quality(picture: Picture) -> int:
    return _QUALITY


def encode(picture: Picture, quality: int | None) -> bytes:
    def code(samples: np.ndarray, coding: heif.Coding) -> Container:
        codes = {"primaries": coding.primaries, "transfer": coding.transfer, "matrix": coding.matrix}
        data = imagecodecs.avif_encode(  # which codes alpha without loss
            samples,
            min(quality or _QUALITY, 99),  # 100 would be without loss, and so without subsampling
            speed=_SPEED,
            bitspersample=coding.bits,
            pixelformat=coding.chroma,
            numthreads=codec_threads(),
            **(codes if _TAKES_CODES else {}),  # type: ignore[arg-type]
        )
        return heif_boxes.read(bytes(data))

    return heif.encode(picture, "avif", "444", code)

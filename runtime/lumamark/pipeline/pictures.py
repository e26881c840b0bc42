"""A picture file's round trip, and the search of its pages."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from lumamark.marking.inputs import MIN_EMBED_SIDE, check_size
from lumamark.marking.marker import Marker
from lumamark.marking.read.report import mapped
from lumamark.marking.rule import RoundTrip, stamp_checked
from lumamark.media.images import formats
from lumamark.media.images.picture import MAX_JPEG_GROWTH
from lumamark.pipeline.results import Mark, Stamped
from lumamark.pixels.luma import Luma
from lumamark.pixels.plane import affine
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.thumbnail import Thumbnail, pixels_for

_READ_BACK_PIXELS = 700_000  # a quarter of each side at 12 MP, which costs a little margin and much less time
_SEARCH_PIXELS = 3_000_000
_COLLAGE_PIXELS = 12_000_000
_GLIMPSE_PIXELS = 500_000
_TOP_QUALITY = 98


def stamp_picture(
    marker: Marker,
    data: bytes,
    payload: bytes,
    format: str | None,
    quality: int | None,
    max_pixels: int,
    detail: int,
) -> Stamped:
    """Decode, mark, encode, and read the result back."""
    format, thumbnail_pixels = format or formats.sniff(data), pixels_for(detail)
    picture = formats.decode_for_stamping(data, format, max_pixels=max_pixels)
    formats.check_encodable(picture, format, quality)
    upright = picture.upright()
    luma = check_size(Luma.of_image(upright), MIN_EMBED_SIDE)
    qualities = [quality]
    level = usual = None if quality else formats.default_quality(picture, format)
    while level and level < _TOP_QUALITY:
        level = 100 - (100 - level) // 2
        qualities.append(level)

    def marked(boost: float) -> np.ndarray:
        return marker.embed(upright, payload, check=False, boost=boost)

    def decoded(output: bytes) -> np.ndarray:
        return formats.decode_for_reading(output, _READ_BACK_PIXELS)[0]

    is_recoded = picture.format == format == "jpeg"
    trip = RoundTrip(
        marker.verify(upright, search="quick"),
        lambda boost, level: formats.encode_image(picture.with_upright(marked(boost)), format, quality=level),
        lambda output: marker.read_back(decoded(output)),
        lambda output: marker.verify(decoded(output), search="none"),
        lambda: marker.read_back(marked(1.0)),
        qualities,
        keeps_quality=is_recoded,
        remedy="a higher quality, a larger picture" if quality else "a larger picture",
    )
    best = stamp_checked(trip, payload)
    notes = best.notes()
    if best.quality != quality:
        notes.append(f"the mark needed quality {best.quality}, not {usual}, to read back")
    if is_recoded and (growth := len(best.output) / len(data)) > MAX_JPEG_GROWTH and quality is None:
        notes.append(f"the mark needed a file {growth - 1:.0%} larger to read back")
    notes += formats.notes_for(picture, format)
    described = (format, f"image/{format}", payload, marker.key.id, best.margin_db, tuple(notes))
    return Stamped(best.output, *described, Thumbnail.of(luma, thumbnail_pixels))


def glimpse_of(data: bytes, view: formats.View, max_pixels: int) -> Glimpse:
    """A JPEG is searched in its luma alone, but only its colours tell a colour filter from an edit."""
    if formats.sniff(data) == "jpeg":
        coloured = formats.views(data, _GLIMPSE_PIXELS, max_pixels=max_pixels, colour=True)
        view = next(each for each in coloured if each.page == view.page)
    return Glimpse.of(view.pixels, view.reduction)


def picture_marks(
    marker: Marker, data: bytes, search: str, find_all: bool, glimpse: bool, max_pixels: int, **checking: Any
) -> Iterator[Mark]:
    """Yield each page's marks, with regions in the pixels of the picture as a viewer shows it."""
    seen = set()
    for view in formats.views(data, _COLLAGE_PIXELS if find_all else _SEARCH_PIXELS, max_pixels=max_pixels):
        if find_all:
            results = marker.verify_all(view.pixels, **checking)
        else:
            results = [marker.verify(view.pixels, search=search, **checking)]
        to_picture = affine(view.reduction * np.eye(2), ((view.reduction - 1) / 2,) * 2)
        glimpsed = cache(partial(glimpse_of, data, view, max_pixels))  # a collage's marks share one
        for result in filter(None, results):
            if (name := (view.page, result.key_id, result.payload)) not in seen:
                seen.add(name)
                yield Mark(
                    mapped(result, to_picture),
                    {"page": view.page} if view.page else {},
                    glimpsed() if glimpse else None,
                )

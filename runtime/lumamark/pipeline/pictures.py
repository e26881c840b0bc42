"""A picture file's round trip."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from lumamark.marking.inputs import MIN_EMBED_SIDE, check_size
from lumamark.marking.marker import Marker
from lumamark.marking.rule import RoundTrip, stamp_checked
from lumamark.media.images import formats
from lumamark.media.images.picture import MAX_JPEG_GROWTH, Picture
from lumamark.pipeline.results import Stamped
from lumamark.pixels.luma import Luma
from lumamark.records.thumbnail import Thumbnail, pixels_for

_READ_BACK_PIXELS = 700_000  # a quarter of each side at 12 MP, which costs a little margin and much less time
_TOP_QUALITY = 98
_KEPT_BYTES = 25_000_000


class _Source:
    """The unmarked picture. A large one makes room for the encoder, and is decoded again for the rare second try."""

    def __init__(self, marker: Marker, payload: bytes, decode: Callable[[], Picture]) -> None:
        self._marker, self._payload, self._decode = marker, payload, decode

    @cached_property
    def picture(self) -> Picture:
        return self._decode()

    @cached_property
    def upright(self) -> np.ndarray:
        return self.picture.upright()

    def marked(self, boost: float) -> Picture:
        picture, pixels = (
            self.picture,
            self._marker.embed(self.upright, self._payload, check=False, boost=boost),
        )
        if picture.pixels.nbytes > _KEPT_BYTES:
            del self.picture, self.upright
        return picture.with_upright(pixels)


def stamp_picture(
    marker: Marker,
    data: bytes,
    payload: bytes,
    format: str | None,
    quality: int | None,
    max_pixels: int,
    detail: int,
    recorded: bool,
) -> Stamped:
    """Decode, mark, encode, and read the result back."""
    format, thumbnail_pixels = format or formats.sniff(data), pixels_for(detail)
    source = _Source(
        marker, payload, partial(formats.decode_for_stamping, data, format, max_pixels=max_pixels)
    )
    formats.check_encodable(source.picture, format, quality)
    check_size(Luma.of_image(source.upright), MIN_EMBED_SIDE)
    thumbnail = Thumbnail.of(Luma.of_image(source.upright), thumbnail_pixels) if recorded else None
    format_notes = formats.notes_for(source.picture, format)
    qualities = [quality]
    level = usual = None if quality else formats.default_quality(source.picture, format)
    while level and level < _TOP_QUALITY:
        level = 100 - (100 - level) // 2
        qualities.append(level)

    def decoded(output: bytes) -> np.ndarray:
        return formats.decode_for_reading(output, _READ_BACK_PIXELS)[0]

    is_recoded = source.picture.format == format == "jpeg"
    trip = RoundTrip(
        marker.verify(source.upright, search="quick"),
        lambda boost, level: formats.encode_image(source.marked(boost), format, quality=level),
        lambda output: marker.read_back(decoded(output)),
        lambda output: marker.verify(decoded(output), search="none"),
        lambda: marker.read_back(source.marked(1.0).upright()),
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
    notes += format_notes
    described = (format, f"image/{format}", payload, marker.key.id, best.margin_db, tuple(notes))
    return Stamped(best.output, *described, thumbnail)

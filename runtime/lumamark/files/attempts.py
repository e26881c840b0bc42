"""Finding the gentlest strength and quality at which a mark reads back from an encoded file."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lumamark.errors import EmbedError
from lumamark.files import formats
from lumamark.files.picture import Picture
from lumamark.marking.marker import BOOSTS, Marker
from lumamark.marking.result import Result

_READ_BACK_PIXELS = 700_000  # a quarter of each side at 12 MP, which costs a little margin and much less time
# Encoding a JPEG again with its own tables rounds much of a faint mark away. What is left may still read
# from that file, yet from no copy of it, so a lossy file is given more mark until it has some margin.
_WANTED_MARGIN_DB = 10.0
_TOLERATED_LOSS_DB = 3.0
_GENTLE_BOOST = 2.0
_TOP_QUALITY = 98

_Step = tuple[float, int | None]  # a boost and a quality


@dataclass(frozen=True)
class Attempt:
    data: bytes
    boost: float
    quality: int | None
    strict_db: float  # the margin of the part that survives crops; minus infinity if that did not read
    margin_db: float  # the same, but of any part that read


class Stamper:
    """One picture and one payload, tried at several strengths and qualities."""

    def __init__(self, marker: Marker, picture: Picture, payload: bytes, format: str) -> None:
        self.marker, self.picture, self.payload, self.format = marker, picture, payload, format
        self.upright = picture.upright()

    def best(self, quality: int | None) -> Attempt:
        """Return the gentlest attempt that reads back well."""
        best = self._attempt(1.0, quality)
        if best.strict_db >= _WANTED_MARGIN_DB:
            return best
        unencoded_db = self._margin_db(self.marker.read_back(self._marked(1.0)))
        wanted_db = min(_WANTED_MARGIN_DB, unencoded_db - _TOLERATED_LOSS_DB)
        gentle, drastic = self._ladder(quality)
        for step in gentle + drastic:
            if best.strict_db > -math.inf and (best.strict_db >= wanted_db or step in drastic):
                break
            # Of equals, max keeps the first, which is the gentler.
            best = max(
                best, self._attempt(*step), key=lambda each: (each.strict_db, each.margin_db > -math.inf)
            )
        if best.margin_db == -math.inf:
            height, width = self.upright.shape[:2]
            raise EmbedError(
                f"the mark does not read back from this {width}x{height} picture, even at "
                f"{drastic[-1][0]:g} times the strength; use {'a higher quality, ' if quality else ''}"
                "a larger picture or a shorter payload"
            )
        return best

    def _ladder(self, quality: int | None) -> tuple[list[_Step], list[_Step]]:
        """Return the steps worth taking for a better margin, and those taken only if nothing reads."""
        level = None if quality else formats.default_quality(self.picture, self.format)
        qualities = [quality]
        while level and level < _TOP_QUALITY:
            level = 100 - (100 - level) // 2
            qualities.append(level)
        small = [boost for boost in BOOSTS if boost <= _GENTLE_BOOST]
        gentle: list[_Step] = []
        if len(qualities) > 1 and not self.picture.format == self.format == "jpeg":
            # There is no quality of the source's to keep, and a higher one shows less than more mark does.
            del qualities[0]
            gentle.append((1.0, qualities[0]))
        gentle += [(boost, qualities[0]) for boost in small[1:]]
        drastic = [(boost, higher) for higher in qualities[1:] for boost in small]
        return gentle, drastic + [(boost, qualities[-1]) for boost in BOOSTS[len(small) :]]

    def _marked(self, boost: float) -> np.ndarray:
        return self.marker.embed(self.upright, self.payload, check=False, boost=boost)

    def _margin_db(self, result: Result) -> float:
        return (result.margin_db or 0.0) if result.payload == self.payload else -math.inf

    def _attempt(self, boost: float, quality: int | None) -> Attempt:
        picture = self.picture.with_upright(self._marked(boost))
        data = formats.encode_image(picture, self.format, quality=quality)
        del picture
        written, _ = formats.decode_for_reading(data, _READ_BACK_PIXELS)
        strict_db = margin_db = self._margin_db(self.marker.read_back(written))
        if strict_db == -math.inf:
            margin_db = self._margin_db(self.marker.verify(written, search="none"))
        return Attempt(data, boost, quality, strict_db, margin_db)

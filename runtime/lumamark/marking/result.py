"""What a reader reports."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

Point = tuple[float, float]
Region = tuple[Point, Point, Point, Point]


def region_of(corners: Iterable[Iterable[float]]) -> Region:
    """Round four (x, y) corners, measured from the picture's top left edge, to a tenth of a pixel."""
    a, b, c, d = ((round(float(x), 1), round(float(y), 1)) for x, y in corners)
    return a, b, c, d


@dataclass(frozen=True)
class Geometry:
    """What happened to the picture after it was stamped, as far as the mark shows it."""

    rotation_deg: float = 0.0  # counter-clockwise, after any mirroring
    scale: float = 1.0  # the mark's size beside a fresh one's on this copy: 2 after a crop to a quarter
    aspect: float = 1.0  # horizontal stretch over vertical stretch
    mirrored: bool = False
    perspective: float = 0.0  # the relative change of scale across the region


@dataclass(frozen=True)
class Result:
    """The verdict on one picture. A mark shows that the pixels carry an ID, not that they are unedited."""

    payload: bytes | None = None
    margin_db: float | None = None  # how far the mark's signal lies above the weakest that usually reads
    key_id: str | None = None  # `Key.id` of the key that read it
    geometry: Geometry | None = None
    region: Region | None = None  # (x, y) corners of the marked area, in pixels

    @property
    def found(self) -> bool:
        """Whether a mark's keyed tag checked."""
        return self.payload is not None

    def __bool__(self) -> bool:
        return self.found

"""The one rule for a checked stamp: refuse a marked input, stamp, read back, and strengthen if need be.

Arrays, picture files and videos differ only in their round trip, which the caller supplies.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from lumamark.errors import AlreadyMarkedError, EmbedError
from lumamark.marking.result import Result

T = TypeVar("T")
Step = tuple[float, int | None]  # a boost, and a quality or None for the default

BOOSTS = (1.0, 1.4, 2.0, 3.0, 4.5, 7.0)
_GENTLE_BOOSTS = 3
# Encoding a JPEG again with its own tables rounds much of a faint mark away. What is left may still read
# from that file, yet from no copy of it, so a lossy picture is given more mark until it has some margin.
_WANTED_MARGIN_DB = 10.0
_TOLERATED_LOSS_DB = 3.0


@dataclass(frozen=True)
class RoundTrip(Generic[T]):
    """How one input is stamped and read."""

    earlier: Result  # a quick search of the input
    write: Callable[[float, int | None], T]
    read_tile: Callable[[T], Result]  # the part of the mark that survives crops
    read_whole: Callable[[T], Result] = lambda output: Result()  # any part, as an uncropped copy is read
    read_unencoded: Callable[[], Result] = Result  # the tile at boost 1, before a lossy encoder
    qualities: Sequence[int | None] = (None,)  # those that may be used, rising
    keeps_quality: bool = True  # the first is the source's own, and is left only if nothing reads
    remedy: str = "a larger picture"


@dataclass(frozen=True)
class Attempt(Generic[T]):
    output: T
    boost: float
    quality: int | None
    tile_db: float  # minus infinity if the tile did not read
    margin_db: float  # the same, but of any part that read

    def notes(self) -> list[str]:
        """Return what the user should be told."""
        stronger = f"the mark needed {self.boost:g} times the strength to read back well"
        uncropped = "the mark reads from the whole picture, but will not survive a crop"
        return [stronger] * (self.boost != 1) + [uncropped] * (self.tile_db == -math.inf)


def stamp_checked(trip: RoundTrip[T], payload: bytes) -> Attempt[T]:
    """Return the gentlest stamp that reads back well."""
    refuse_marked(trip.earlier)

    def margin_db(result: Result) -> float:
        return (result.margin_db or 0.0) if result.payload == payload else -math.inf

    def attempt(boost: float, quality: int | None) -> Attempt[T]:
        output = trip.write(boost, quality)
        tile_db = margin_db(trip.read_tile(output))
        any_db = tile_db if tile_db > -math.inf else margin_db(trip.read_whole(output))
        return Attempt(output, boost, quality, tile_db, any_db)

    best = attempt(1.0, trip.qualities[0])
    if best.tile_db >= _WANTED_MARGIN_DB:
        return best
    wanted_db = min(_WANTED_MARGIN_DB, margin_db(trip.read_unencoded()) - _TOLERATED_LOSS_DB)
    gentle, drastic = _ladder(list(trip.qualities), trip.keeps_quality)
    for step in gentle + drastic:
        if best.tile_db > -math.inf and (best.tile_db >= wanted_db or step in drastic):
            break
        # Of equals, max keeps the first, which is the gentler.
        best = max(best, attempt(*step), key=lambda each: (each.tile_db, each.margin_db > -math.inf))
    if best.margin_db == -math.inf:
        raise EmbedError(
            f"the mark does not read back, even at {BOOSTS[-1]:g} times the strength; "
            f"use {trip.remedy} or a shorter payload"
        )
    return best


def refuse_marked(earlier: Result) -> None:
    """Two marks of one fleet spoil each other, whether or not this key can check the first."""
    if earlier.payload is not None:
        raise AlreadyMarkedError(
            f"already carries the ID {earlier.payload.hex()} under key {earlier.key_id}; stamp the original"
        )
    if seen := earlier.trace.key_seen:
        raise AlreadyMarkedError(
            f"already carries a mark under key {seen}, from another device or too damaged to read; "
            "stamp the original"
        )


def _ladder(qualities: list[int | None], keeps_quality: bool) -> tuple[list[Step], list[Step]]:
    """Return the steps worth taking for a better margin, and those taken only if nothing reads."""
    small, gentle = BOOSTS[:_GENTLE_BOOSTS], []
    if len(qualities) > 1 and not keeps_quality:  # a higher quality shows less than more mark does
        del qualities[0]
        gentle.append((1.0, qualities[0]))
    gentle += [(boost, qualities[0]) for boost in small[1:]]
    drastic = [(boost, higher) for higher in qualities[1:] for boost in small]
    return gentle, drastic + [(boost, qualities[-1]) for boost in BOOSTS[_GENTLE_BOOSTS:]]

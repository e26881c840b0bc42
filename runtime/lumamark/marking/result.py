"""What a reader reports."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np

    from lumamark.marking.bend import Bend

Point = tuple[float, float]
Region = tuple[Point, Point, Point, Point]
Hint = Literal["far", "close", "blurred", "glare", "dark", "faint"]


@dataclass(frozen=True)
class Geometry:
    """What happened to the picture after it was stamped, as far as the mark shows it."""

    rotation_deg: float = 0.0  # counter-clockwise, after any mirroring
    scale: float = 1.0  # the mark's size beside a fresh one's on this copy: 2 after a crop to a quarter
    aspect: float = 1.0  # horizontal stretch over vertical stretch
    mirrored: bool = False
    perspective: float = 0.0  # the relative change of scale across the region


@dataclass
class Stage:
    """One stage of a search, summed over all the times that it ran."""

    evidence: float = -math.inf  # of its best guess: roughly the natural log of the odds that this is a mark
    guess: np.ndarray | None = None  # 2x2: how that guess turns and stretches a freshly stamped tile
    tag_checks: int = 0
    seconds: float = 0.0
    read: bool = False


class Trace:
    """What each stage of a search saw, in the order in which they first ran."""

    def __init__(self) -> None:
        self.stages: dict[str, Stage] = {}
        self.stage = Stage()  # the one that is running
        self.key_seen: str | None = None  # the `id` of a key whose mark is there beyond doubt, read or not
        self.unchecked: bytes | None = None  # an ID that decoded beyond doubt, but whose tag did not check
        self.hint: Hint | None = None  # that of the last picture in which a full search read nothing
        self._since_s = 0.0

    def begin(self, name: str | None) -> None:
        """End the running stage, and start the one with this name, if any."""
        now_s = time.perf_counter()
        self.stage.seconds += now_s - self._since_s
        self.stage, self._since_s = self.stages.setdefault(name, Stage()) if name else Stage(), now_s


@dataclass(frozen=True)
class Result:
    """The verdict on one picture. A mark shows that the pixels carry an ID, not that they are unedited.

    `homography` is the 3x3 map from the stamped picture's working grid to this copy's pixels, whose centres
    are whole numbers. It may be off by whole tiles. If `whole`, the copy shows all of the stamped picture, whose
    size is then unknown: the map starts from the grid of a picture of the copy's own size. For a curled
    print it is the best flat map, `bend` is what that leaves over, and `locate` applies both.

    `hint` is set only if a full search found nothing. A mark that was seen but not read is too "far" (it has too
    few pixels), too "close" (too little of it shows), "blurred", under "glare", too "dark", or else just "faint".
    A frame in which no mark could be read is "blurred", "glare" or "dark", or "far" if a small print is held in
    its middle. Any other picture has no hint.
    """

    payload: bytes | None = None
    margin_db: float | None = None  # how far the mark's signal lies above the weakest that usually reads
    key_id: str | None = None  # `Key.id` of the key that read it
    geometry: Geometry | None = None
    region: Region | None = None  # (x, y) corners of the marked area, in pixels
    homography: np.ndarray | None = field(default=None, compare=False, repr=False)
    whole: bool = field(default=False, repr=False)
    tag: bytes | None = field(default=None, repr=False)
    trace: Trace = field(default_factory=Trace, compare=False, repr=False)
    hint: Hint | None = field(default=None, compare=False)
    bend: Bend | None = field(default=None, compare=False, repr=False)

    @property
    def found(self) -> bool:
        """Whether a mark's keyed tag checked."""
        return self.payload is not None

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Map (x, y) points, [..., 2], from the stamped picture's working grid to this copy's pixels."""
        from lumamark.pixels.plane import apply

        if self.homography is None:
            raise ValueError("this result has no map, since no mark was located")
        return apply(self.homography, self.bend(points) if self.bend else points)

    def __bool__(self) -> bool:
        return self.found


@dataclass(frozen=True)
class Span:
    """A stretch of a video that carries one ID."""

    start_s: float
    end_s: float
    result: Result

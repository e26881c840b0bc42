"""What a comparison says."""

from __future__ import annotations

from dataclasses import dataclass

Outline = tuple[tuple[float, float], ...]  # a polygon's (x, y), in pixels from the top left edge


@dataclass(frozen=True)
class Area:
    """A part of the recorded picture."""

    outline: Outline  # in the copy
    in_original: Outline
    share: float  # of the original's area


@dataclass(frozen=True)
class Comparison:
    status: str  # "copy", "edited", "moved" or "unsure"
    similarity: float  # from 0 to 1
    edits: tuple[Area, ...] | None = None  # the largest first. None: edits were not looked for
    unclear: tuple[Area, ...] = ()  # differences that light, a finger or a page may have made
    shown: Area | None = None  # None: the picture was not recognised
    smallest_edit_px: int | None = None  # the side of the smallest square that would be seen, in the original

"""What a comparison says."""

from __future__ import annotations

from dataclasses import dataclass

Outline = tuple[tuple[float, float], ...]  # a polygon's (x, y), in pixels from the top left edge


@dataclass(frozen=True)
class Area:
    """A part of the recorded picture."""

    outline: Outline  # a polygon's (x, y) in the copy, in pixels from the top left edge
    in_original: Outline  # the same in the original
    share: float  # of the original's area


@dataclass(frozen=True)
class Comparison:
    """These become a `Listing`'s fields, and are described there."""

    status: str  # "copy", "edited", "moved" or "unsure"
    similarity: float
    edits: tuple[Area, ...] | None = None
    unclear: tuple[Area, ...] = ()
    shown: Area | None = None
    smallest_edit_px: int | None = None

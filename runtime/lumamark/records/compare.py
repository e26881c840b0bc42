"""Is this copy the picture that a record describes? `compare` is the one entry point."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2

from lumamark.errors import InputError
from lumamark.marking.result import Result
from lumamark.records.fingerprint import MIN_SIMILARITY, Glimpse, similarity_to, steps_of
from lumamark.records.shortlist import cells_in
from lumamark.records.thumbnail import Thumbnail


@dataclass(frozen=True)
class Comparison:
    status: str  # "copy" or "moved"
    similarity: float  # from about 0 to 1
    edits: tuple[Any, ...] | None = None  # None: edits were not looked for


def compare(thumbnail: Thumbnail, glimpse: Glimpse, result: Result) -> Comparison:
    """Judge the part of a copy in which `result` was read. A damaged thumbnail is an InputError."""
    try:
        score = round(
            similarity_to(steps_of(cells_in(thumbnail)), thumbnail.picture_size, glimpse, result), 3
        )
    except (ValueError, cv2.error) as error:  # sizes that no picture has
        raise InputError("the thumbnail is damaged") from error
    return Comparison("copy" if score >= MIN_SIMILARITY else "moved", score)

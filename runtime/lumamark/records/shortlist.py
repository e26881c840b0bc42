"""Which of the many pictures that share one ID a copy may be, at far less cost than comparing it with each."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.marking.format.grid import nominal_zoom
from lumamark.marking.result import Result
from lumamark.pixels.luma import Luma
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.fingerprint import cells_of, cells_of_copy, unpack_cells
from lumamark.records.thumbnail import Thumbnail

Group = tuple[int, ...]

_WHOLE_SCORE = 0.7  # a whole copy scores about 0.9, and the same scene shifted by 3% of its side under 0.3
_PATCH_CELLS = 32
_RANKED = 128
_LENGTH = 8
_BATCH = 1024


def cells_in(thumbnail: Thumbnail) -> np.ndarray:
    """Return the cells of a thumbnail of either format."""
    if thumbnail.format == "webp":
        return cells_of(Luma.of_image(thumbnail.luma()))
    return unpack_cells(thumbnail.data, thumbnail.size)


@dataclass(frozen=True, eq=False)
class Sketch:
    """About 4 kB of a thumbnail's structure."""

    picture_size: tuple[int, int]
    cells: np.ndarray  # int8
    group: Group  # sketches of one group see a copy at the same scale

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> Sketch:
        cells = np.rint(40 * cells_in(thumbnail)).clip(-127, 127)
        width, height = thumbnail.picture_size
        cells_per_working_pixel = max(nominal_zoom((height, width)), 1.0) * cells.shape[1] / width
        group = (*cells.shape, round(30 * math.log(cells_per_working_pixel)))
        return cls((width, height), cells.astype(np.int8), group)


@one_blas_thread
def whole_match(sketches: Sequence[Sketch], glimpse: Glimpse, result: Result) -> list[int]:
    """Return the place of the picture that the copy shows from edge to edge, if there is one."""
    scores = _scores(sketches, _copies(sketches, glimpse, result, whole=True), _overlay)
    return [int(scores.argmax())] if scores.max(initial=0) >= _WHOLE_SCORE else []


@one_blas_thread
def part_matches(sketches: Sequence[Sketch], glimpse: Glimpse, result: Result) -> list[int]:
    """Return the places of the few pictures in which the copy is likeliest to lie, the likeliest first.

    Its middle picks them out. All of it then ranks them, so that a picture that it sticks out of comes later.
    """
    copies = _copies(sketches, glimpse, result, whole=False)
    likely = np.argsort(-_scores(sketches, copies, _slide), kind="stable")[:_RANKED].tolist()
    return sorted(likely, key=lambda place: -_cover(sketches[place], copies[sketches[place].group]))[:_LENGTH]


def _copies(sketches: Sequence[Sketch], glimpse: Glimpse, result: Result, whole: bool) -> dict[Group, Any]:
    """Return the copy's cells as each group sees them, or None where it cannot be whole."""
    return {
        group: cells_of_copy(each.picture_size, each.cells.shape, glimpse, result, whole)
        for group, each in {each.group: each for each in sketches}.items()
    }


def _scores(
    sketches: Sequence[Sketch],
    copies: dict[Group, Any],
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    groups = defaultdict(list)
    for place, sketch in enumerate(sketches):
        if copies[sketch.group] is not None:
            groups[sketch.group].append(place)
    scores = np.zeros(len(sketches))
    for group, places in groups.items():
        for start in range(0, len(places), _BATCH):
            batch = places[start : start + _BATCH]
            stack = np.array([sketches[place].cells for place in batch], np.float32)  # [N, rows, columns]
            scores[batch] = score(stack, copies[group])
    return scores


def _overlay(stack: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Return each picture's correlation with a copy of its own size."""
    flat = stack.reshape(len(stack), -1)
    return flat @ copy.ravel() / (np.sqrt(np.einsum("ij,ij->i", flat, flat)) * np.linalg.norm(copy) + 1)


def _cover(sketch: Sketch, copy: np.ndarray) -> float:
    """Return a picture's best correlation with all of the copy, to which what lies outside it adds nothing."""
    margins = [
        (max(side // 2, side - own),) * 2 for side, own in zip(copy.shape, sketch.cells.shape, strict=True)
    ]
    padded = np.pad(sketch.cells.astype(np.float32), margins)
    return float(cv2.matchTemplate(padded, copy, cv2.TM_CCORR_NORMED).max())


def _slide(stack: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Return each picture's best correlation with the middle of the copy."""
    count, rows, columns = stack.shape
    height, width = (
        min(_PATCH_CELLS, ours, (theirs + 1) // 2)
        for ours, theirs in zip(copy.shape, (rows, columns), strict=True)
    )
    top, left = (copy.shape[0] - height) // 2, (copy.shape[1] - width) // 2
    tall = np.pad(stack.reshape(-1, columns), ((0, height - 1), (0, 0)))
    found = cv2.matchTemplate(tall, copy[top : top + height, left : left + width], cv2.TM_CCORR_NORMED)
    return found.reshape(count, rows, -1)[:, : rows - height + 1].max((1, 2))

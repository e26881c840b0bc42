"""Which of the many pictures that share one ID a copy may be, at far less cost than comparing it with each."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.marking.format.grid import nominal_zoom
from lumamark.marking.result import Result
from lumamark.pixels.luma import Luma
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.fingerprint import cells_of, cells_of_copy, unpack_cells
from lumamark.records.thumbnail import Thumbnail

_WHOLE_SCORE = 0.7  # a whole copy scores about 0.9, and the same scene shifted by 3% of its side under 0.3
_PATCH_CELLS = 32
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
    norm: float
    group: tuple[int, ...]  # sketches of one group see a copy at the same scale

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> Sketch:
        cells = np.rint(40 * cells_in(thumbnail)).clip(-127, 127)
        width, height = thumbnail.picture_size
        cells_per_working_pixel = max(nominal_zoom((height, width)), 1.0) * cells.shape[1] / width
        group = (*cells.shape, round(30 * math.log(cells_per_working_pixel)))
        return cls((width, height), cells.astype(np.int8), float(np.linalg.norm(cells)) + 1, group)


@one_blas_thread
def whole_match(sketches: Sequence[Sketch], glimpse: Glimpse, result: Result) -> list[int]:
    """Return the place of the picture that the copy shows from edge to edge, if there is one."""
    scores = _scores(sketches, glimpse, result, whole=True)
    return [int(scores.argmax())] if scores.max(initial=0) >= _WHOLE_SCORE else []


@one_blas_thread
def part_matches(sketches: Sequence[Sketch], glimpse: Glimpse, result: Result) -> list[int]:
    """Return the places of the few pictures in which the copy's middle is likeliest to lie."""
    if len(sketches) <= _LENGTH:
        return list(range(len(sketches)))
    return np.argsort(-_scores(sketches, glimpse, result, whole=False), kind="stable")[:_LENGTH].tolist()


def _scores(sketches: Sequence[Sketch], glimpse: Glimpse, result: Result, whole: bool) -> np.ndarray:
    groups = defaultdict(list)
    for place, sketch in enumerate(sketches):
        groups[sketch.group].append(place)
    scores = np.zeros(len(sketches))
    for places in groups.values():
        first = sketches[places[0]]
        copy = cells_of_copy(first.picture_size, first.cells.shape, glimpse, result, whole)
        if copy is None:
            continue
        for start in range(0, len(places), _BATCH):
            batch = places[start : start + _BATCH]
            stack = np.array([sketches[place].cells for place in batch], np.float32)  # [N, rows, columns]
            if whole:
                norms = np.array([sketches[place].norm for place in batch]) * (np.linalg.norm(copy) + 1e-6)
                scores[batch] = stack.reshape(len(batch), -1) @ copy.ravel() / norms
            else:
                scores[batch] = _slide(stack, copy)
    return scores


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

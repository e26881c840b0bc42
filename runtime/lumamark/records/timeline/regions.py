"""The places and times at which a copy's frames differ from their recorded ones by more than a codec explains."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.placing import Placed

# A difference is measured in tolerances, which add in squares. These are in grey levels.
_FLOOR = 1.0
_OF_NOISE = 0.8  # of the timeline's own error
_OF_CONTRAST = (0.02, 0.06)  # of the range among a cell's neighbours: in a whole copy, and in a resampled one
_OF_FRAME = 2.0  # of the frame's mean difference, with the large ones left out
# Squares are averaged over 2x2 cells. These bars are for one frame, and for the mean over `_LASTING_S`.
_BRIEF, _LASTING = 60, 14
_LASTING_S = 0.6
_BLOCK = 512


class Region(NamedTuple):
    first: int
    stop: int
    box: tuple[int, int, int, int]  # left, top, right and bottom edges, in cells


def surprises(placed: Placed, matches: np.ndarray) -> np.ndarray:
    """Return squared differences as uint8, for each 2x2 cells of each frame. `matches` is -1 for a frame with none."""
    recorded, (frames, rows, columns) = placed.recorded, placed.cells.shape
    squares, last = np.zeros((frames, rows - 1, columns - 1), np.uint8), len(recorded.cells) - 1
    for block in np.array_split(matched := np.flatnonzero(matches >= 0), len(matched) // _BLOCK + 1):
        at = matches[block]
        before, own, after = (
            recorded.cells[(at + step).clip(0, last)] / np.float32(UNIT) for step in (-1, 0, 1)
        )
        ours = placed.cells[block] / np.float32(UNIT)
        # A change of rate may blend a frame with its neighbour.
        low, high = ((own + extreme(extreme(before, after), own)) / 2 for extreme in (np.minimum, np.maximum))
        beyond = ours - np.minimum(np.maximum(ours, low), high)
        usual = np.minimum(np.abs(beyond), 3).sum((1, 2)) / placed.shown.sum()
        even = _FLOOR**2 + np.square(_OF_NOISE * recorded.noise[at]) + np.square(_OF_FRAME * usual)
        contrast = _around(own, np.maximum) - _around(own, np.minimum)
        ratios = np.square(beyond) / (
            even[:, None, None] + np.square(_OF_CONTRAST[not placed.is_whole] * contrast)
        )
        ratios = ratios[:, 1:] + ratios[:, :-1]
        squares[block] = np.minimum((ratios[:, :, 1:] + ratios[:, :, :-1]) / 4 + 0.5, 255)
    return squares


def _around(frames: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    padded = np.pad(frames, ((0, 0), (1, 1), (1, 1)), "edge")
    padded = extreme(extreme(padded[:, 2:], padded[:, :-2]), padded[:, 1:-1])
    return extreme(extreme(padded[:, :, 2:], padded[:, :, :-2]), padded[:, :, 1:-1])


def edited_regions(placed: Placed, matches: np.ndarray) -> Iterator[Region]:
    squares = surprises(placed, matches)
    window = max(round(_LASTING_S / float(np.diff(placed.times_s).mean())), 1) | 1
    capped = np.minimum(squares, 3 * _LASTING).reshape(len(squares), -1)  # or one frame could pass for many
    lasting = cv2.blur(capped, (1, window)).reshape(squares.shape)
    flags = (squares >= _BRIEF) | ((lasting >= _LASTING) & (squares >= _LASTING // 2))
    for first, stop in runs_of(flags.any((1, 2)), window):
        anywhere = flags[first:stop].any(0).view(np.uint8)
        count, labels = cv2.connectedComponents(cv2.dilate(anywhere, np.ones((2, 2), np.uint8)))
        for label in range(1, count):
            here = flags[first:stop] & (labels == label)
            for start, end in runs_of(here.any((1, 2)), window):
                x, y, width, height = cv2.boundingRect(here[start:end].any(0).view(np.uint8))
                yield Region(first + start, first + end, (x, y, x + width + 1, y + height + 1))


def runs_of(flags: np.ndarray, bridged: int = 0) -> list[tuple[int, int]]:
    """Return the (first, stop) of each run of true flags. A run goes on over `bridged` false ones."""
    places = np.flatnonzero(flags)
    groups = np.split(places, np.flatnonzero(np.diff(places) > bridged + 1) + 1)
    return [(int(each[0]), int(each[-1]) + 1) for each in groups if len(each)]

"""The places and times at which a copy's frames differ from their recorded ones by more than a codec explains."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.placing import Placed
from lumamark.records.timeline.summaries import block_of

# A difference is measured in tolerances. That for a codec is the root of a sum of squares, in grey levels:
_FLOOR = 1.0
_OF_CONTRAST = (
    0.02,
    0.06,
)  # of the range among a cell's neighbours: in a plain copy, and in an interpolated one
_OF_FRAME = 2.0  # of the frame's mean difference beyond the timeline's own error
_OF_PEAK = 0.4  # of the timeline's largest error there
_STEADY_SHARE = 0.15  # of that one's square, which no mean over frames removes
# Squares of 2x2 cells are averaged, in tolerances. These are the bars for one frame, for the mean of the squares
# over `_LASTING_S`, and for the square of the mean difference.
BARS = (24.0, 6.0, 10.0)
_OWN = 1.5  # that a frame itself needs, whatever those around it show
_LASTING_S = 0.7
_BLOCK = 512  # frames


class Region(NamedTuple):
    first: int
    stop: int
    box: tuple[int, int, int, int]  # left, top, right and bottom edges, in cells


def edited_regions(placed: Placed, matches: np.ndarray) -> Iterator[Region]:
    """`matches` has each frame's recorded frame, or -1."""
    window = int(np.clip(round(_LASTING_S / float(np.diff(placed.times_s).mean())), 1, _BLOCK)) | 1
    flags = np.zeros((len(matches), placed.shown.shape[0] - 1, placed.shown.shape[1] - 1), bool)
    for start in range(0, len(matches), _BLOCK):
        early = max(start - window, 0)
        differences = _Differences(placed, matches, np.s_[early : start + _BLOCK + window], window)
        scores = differences.scores()
        found = np.any([each >= bar for each, bar in zip(scores, BARS, strict=True)], 0) & (scores[0] >= _OWN)
        flags[start : start + _BLOCK] = found[start - early :][:_BLOCK]
    for first, stop in runs_of(np.asarray(flags.any((1, 2))), window // 2):
        anywhere = np.asarray(flags[first:stop].any(0), np.uint8)
        count, labels = cv2.connectedComponents(cv2.dilate(anywhere, np.ones((2, 2), np.uint8)))
        for label in range(1, count):
            here = flags[first:stop] & (labels == label)
            for start, end in runs_of(here.any((1, 2)), window // 2):
                x, y, width, height = cv2.boundingRect(here[start:end].any(0).view(np.uint8))
                region = Region(first + start, first + end, (x, y, x + width + 1, y + height + 1))
                yield _timed(placed, matches, region, window)


def _timed(placed: Placed, matches: np.ndarray, region: Region, window: int) -> Region:
    """A mean over time blurs a region's start and end, so find each again in single frames."""
    left, top, right, bottom = region.box
    middle, ends = (region.first + region.stop) // 2, []
    for frames in (
        np.s_[max(region.first - window, 0) : min(region.first + window, middle + 1)],
        np.s_[max(region.stop - window, middle) : region.stop + window],
    ):
        differences = _Differences(placed, matches, frames, window)
        ends.append(np.sqrt(differences.squares[:, top:bottom, left:right].mean((1, 2))))
    inside = np.concatenate(
        [ends[0][min(region.first, window) :], ends[1][: region.stop - max(region.stop - window, middle)]]
    )
    bar = max(0.5 * float(np.quantile(inside, 0.75)), 0.75)
    before, after = (np.minimum(each - bar, bar) for each in ends)
    first = max(region.first - window, 0) + len(before) - 1 - int(before[::-1].cumsum().argmax())
    stop = max(region.stop - window, middle) + int(after.cumsum().argmax()) + 1
    return region._replace(first=first, stop=stop) if min(matches[[first, stop - 1]]) >= 0 else region


class _Differences:
    """Those of some frames from their recorded ones, with their tolerances: all [frames, rows, columns]."""

    def __init__(self, placed: Placed, matches: np.ndarray, frames: slice, window: int) -> None:
        recorded, at, unit = placed.recorded, matches[frames], np.float32(UNIT)
        self._window = window
        before, own, after = (
            recorded.cells[(at + step).clip(0, len(recorded.cells) - 1)] for step in (-1, 0, 1)
        )
        ours = np.where((at >= 0)[:, None, None], placed.cells[frames], own)
        # A change of rate may blend a frame with its neighbour.
        low, high = ((own + each(each(before, after), own)) >> 1 for each in (np.minimum, np.maximum))
        self._beyond = (ours - np.minimum(np.maximum(ours, low), high)) / unit
        # Where one of two frames is rough, the copy of that one may be matched with the other.
        peaks = np.maximum(
            *(recorded.peaks[(at + step).clip(0, len(recorded.cells) - 1)] for step in (-1, 1))
        )
        usual = (
            np.minimum(np.abs(self._beyond), 4).sum((1, 2)) / int(placed.shown.sum()) - recorded.noise[at] / 2
        )
        contrast = (_around(own, np.maximum) - _around(own, np.minimum)) * (
            _OF_CONTRAST[not placed.is_exact] / unit
        )
        self._codec = np.square(contrast) + (_FLOOR**2 + np.square(_OF_FRAME * usual.clip(0)))[:, None, None]
        self._packing = np.square(_OF_PEAK * peaks)[:, block_of(own.shape[1])][:, :, block_of(own.shape[2])]
        self.squares = np.square(self._beyond) / (self._codec + self._packing)
        self._steady_share = min(_STEADY_SHARE + len(at) / (window * len(np.unique(at))), 1.0)

    def scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what each of `BARS` is for."""
        brief = _pairs(self.squares)
        lasting = self._mean(np.minimum(brief, 3 * BARS[1]))  # or one frame could pass for many
        tolerances = _pairs(self._mean(self._codec + self._packing * self._steady_share))
        steady = np.square(_pairs(self._mean(self._beyond, cv2.BORDER_CONSTANT))) / tolerances
        return brief, lasting, steady

    def _mean(self, values: np.ndarray, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        return cv2.blur(values.reshape(len(values), -1), (1, self._window), borderType=border).reshape(
            values.shape
        )


def _pairs(values: np.ndarray) -> np.ndarray:
    """Return the mean of each 2x2 cells."""
    values = values[:, 1:] + values[:, :-1]
    return (values[:, :, 1:] + values[:, :, :-1]) / 4


def _around(frames: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    padded = np.pad(frames, ((0, 0), (1, 1), (1, 1)), "edge")
    padded = extreme(extreme(padded[:, 2:], padded[:, :-2]), padded[:, 1:-1])
    return extreme(extreme(padded[:, :, 2:], padded[:, :, :-2]), padded[:, :, 1:-1])


def runs_of(flags: np.ndarray, bridged: int = 0) -> list[tuple[int, int]]:
    """Return the (first, stop) of each run of true flags. A run goes on over `bridged` false ones."""
    places = np.flatnonzero(flags)
    groups = np.split(places, np.flatnonzero(np.diff(places) > bridged + 1) + 1)
    return [(int(each[0]), int(each[-1]) + 1) for each in groups if len(each)]

"""The places and times at which a copy's frames differ from their recorded ones by more than a codec explains."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.placing import Placed
from lumamark.records.timeline.summaries import block_of, pairs
from lumamark.records.timeline.texture import texture_flags

# A difference is measured in tolerances. That for a codec is the root of a sum of squares, in grey levels:
_FLOOR = 1.0
_OF_CONTRAST = (
    0.02,
    0.06,
)  # of the range among a cell's neighbours: in a plain copy, and in an interpolated or regraded one
_REGRADED_LEVELS = 4
_OF_MOTION = 0.05  # of a cell's range over `_LASTING_S`, for a starved codec leaves trails
_OF_FRAME = 2.0  # of the frame's mean difference beyond the timeline's own error
_OF_PEAK = 0.4  # of the timeline's largest error there
_OF_STEP = 0.27  # of its quantiser's step, which bounds what is left of that error in a mean over frames
# Squares of 2x2 cells are averaged, in tolerances. These are the bars for one frame, for the mean of the squares
# over `_LASTING_S`, and for the square of the mean difference.
BARS = (24.0, 7.0, 10.0)
_OWN = 1.5  # that a frame itself needs, whatever those around it show
_LASTING_S = 0.7
_MISMATCH_S = 0.05  # by which a rough frame may be matched amiss
_BLOCK = 512  # frames


class Region(NamedTuple):
    first: int
    stop: int
    box: tuple[int, int, int, int]  # left, top, right and bottom edges, in cells

    def touches(self, other: Region) -> bool:
        starts = np.maximum((self.first, *self.box[:2]), (other.first, *other.box[:2]))
        return bool((starts < np.minimum((self.stop, *self.box[2:]), (other.stop, *other.box[2:]))).all())


def edited_regions(placed: Placed, matches: np.ndarray) -> list[Region]:
    """`matches` has each frame's recorded frame, or -1."""
    window = int(np.clip(round(_LASTING_S / float(np.diff(placed.times_s).mean())), 1, _BLOCK)) | 1
    flags = np.zeros((len(matches), placed.shown.shape[0] - 1, placed.shown.shape[1] - 1), bool)
    for start in range(0, len(matches), _BLOCK):
        early = max(start - window, 0)
        differences = _Differences(placed, matches, np.s_[early : start + _BLOCK + window], window)
        scores = differences.scores()
        found = np.any([each >= bar for each, bar in zip(scores, BARS, strict=True)], 0) & (scores[0] >= _OWN)
        flags[start : start + _BLOCK] = found[start - early :][:_BLOCK]
    regions = [_timed(placed, matches, each, window) for each in _regions(flags, window)]
    return _merged(regions, list(_regions(texture_flags(placed, matches), window)))


def _merged(regions: list[Region], more: list[Region]) -> list[Region]:
    """Let each of `more` take in the regions that it touches, since paint changes both means and detail."""
    for each in more:
        touching = [other for other in regions if each.touches(other)]
        firsts, stops, boxes = zip(each, *touching, strict=True)
        (left, top, _, _), (_, _, right, bottom) = np.min(boxes, 0).tolist(), np.max(boxes, 0).tolist()
        regions = [other for other in regions if other not in touching]
        regions.append(Region(min(firsts), max(stops), (left, top, right, bottom)))
    return regions


def _regions(flags: np.ndarray, window: int) -> Iterator[Region]:
    """Gather flagged 2x2 cells that lie together."""
    for first, stop in runs_of(np.asarray(flags.any((1, 2))), window // 2):
        anywhere = np.asarray(flags[first:stop].any(0), np.uint8)
        count, labels = cv2.connectedComponents(cv2.dilate(anywhere, np.ones((2, 2), np.uint8)))
        for label in range(1, count):
            here = flags[first:stop] & (labels == label)
            for start, end in runs_of(here.any((1, 2)), window // 2):
                x, y, width, height = cv2.boundingRect(here[start:end].any(0).view(np.uint8))
                yield Region(first + start, first + end, (x, y, x + width + 1, y + height + 1))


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
        low, high = ((own + 2 * each(each(before, after), own)) // 3 for each in (np.minimum, np.maximum))
        self._beyond = (ours - np.minimum(np.maximum(ours, low), high)) / unit
        # Where one of two frames is rough, the copy of that one may be matched with the other.
        reach = int(
            np.clip(_MISMATCH_S / max(np.median(recorded.ends_s[at] - recorded.starts_s[at]), 1e-3), 1, 8)
        )
        near = (at + np.arange(-reach, reach + 1)[:, None]).clip(0, len(recorded.cells) - 1)
        peaks = recorded.peaks[near].max(0)
        usual = (
            np.minimum(np.abs(self._beyond), 4).sum((1, 2)) / int(placed.shown.sum()) - recorded.noise[at] / 2
        )
        is_regraded = bool(
            np.abs(placed.shades - np.arange(len(placed.shades))).mean() > _REGRADED_LEVELS * UNIT
        )
        contrast = (_around(own, np.maximum) - _around(own, np.minimum)) * (
            _OF_CONTRAST[is_regraded or not placed.is_exact] / unit
        )
        flat, span = own.reshape(len(own), -1), np.ones((window, 1), np.uint8)
        motion = (cv2.dilate(flat, span) - cv2.erode(flat, span)).reshape(own.shape) * (_OF_MOTION / unit)
        self._codec = (
            np.square(contrast)
            + np.square(motion)
            + (_FLOOR**2 + np.square(_OF_FRAME * usual.clip(0)))[:, None, None]
        )
        self._packing = np.square(_OF_PEAK * peaks)[:, block_of(own.shape[1])][:, :, block_of(own.shape[2])]
        self.squares = np.square(self._beyond) / (self._codec + self._packing)
        averaged = max(window * len(np.unique(at)) / len(at), 1)
        self._steady = np.minimum(
            self._packing, np.square(_OF_STEP * recorded.steps[at, 1, None, None]) / averaged
        )

    def scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what each of `BARS` is for."""
        brief = pairs(self.squares)
        lasting = self._mean(np.minimum(brief, 3 * BARS[1]))  # or one frame could pass for many
        tolerances = pairs(self._mean(self._codec + self._steady))
        steady = np.square(pairs(self._mean(self._beyond, cv2.BORDER_CONSTANT))) / tolerances
        return brief, lasting, steady

    def _mean(self, values: np.ndarray, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        return cv2.blur(values.reshape(len(values), -1), (1, self._window), borderType=border).reshape(
            values.shape
        )


def _around(frames: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    padded = np.pad(frames, ((0, 0), (1, 1), (1, 1)), "edge")
    padded = extreme(extreme(padded[:, 2:], padded[:, :-2]), padded[:, 1:-1])
    return extreme(extreme(padded[:, :, 2:], padded[:, :, :-2]), padded[:, :, 1:-1])


def runs_of(flags: np.ndarray, bridged: int = 0) -> list[tuple[int, int]]:
    """Return the (first, stop) of each run of true flags. A run goes on over `bridged` false ones."""
    places = np.flatnonzero(flags)
    groups = np.split(places, np.flatnonzero(np.diff(places) > bridged + 1) + 1)
    return [(int(each[0]), int(each[-1]) + 1) for each in groups if len(each)]

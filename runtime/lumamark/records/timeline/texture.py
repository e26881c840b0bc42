"""The places and times at which a copy has lost its fine detail, as under a blur or a flat paint.

A codec takes detail away too, and most where it is faint. So each place is judged beside the others of its frame that
were recorded with about as much, and the worse or the less alike those fared, the greater its own loss must be.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.details import detail_levels
from lumamark.records.timeline.placing import Placed
from lumamark.records.timeline.searching import nearest
from lumamark.records.timeline.summaries import pairs

_GROUPS = 4  # of places, from the least detailed to the most
_FLOOR_LEVELS, _FLOOR_OF_LOSS = (
    0.05,
    1.5,
)  # added to both sides' detail: this, and so much of the frame's usual loss
# A loss is the log of a ratio of details, beyond the group's median. To count, it passes the sum of these, which
# were tuned on honest copies from CRF 28 down to 80 kb/s:
_BAR = 0.21
_OF_SPREAD = 3.5  # times the group's standard deviation
_OF_NEARBY, _MAX_NEARBY, _NEARBY_MAPS = (
    1.2,
    0.25,
    4,
)  # times the loss a second before or after, for a codec's lasts
_OF_ZOOM = 2.0  # times the log of the ratio of the two grids' cells, for the filter is a second derivative
_LASTING_MAPS = 3
_SLACK = 0.3  # by which one of those maps may fall short of their mean
_CLIPPED_LEVELS = 12  # from black or white, where another range or curve of brightness leaves no detail
_NEAR_S = 0.13
_BLOCK = 512  # maps


def texture_flags(placed: Placed, matches: np.ndarray) -> np.ndarray:
    """Return [frames, rows - 1, columns - 1]: whether each 2x2 cells lie around one that has lost its detail."""
    flags = np.zeros((len(matches), *np.subtract(placed.shown.shape, 1)), bool)
    shown = cv2.erode(placed.shown.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    if not len(placed.recorded.details.frames) or shown.sum() < 16 * _GROUPS:
        return flags
    frames, maps, spans = _compared(placed, matches)
    if len(frames) < _LASTING_MAPS:
        return flags
    blocks = [
        np.s_[at : at + _BLOCK + _LASTING_MAPS - 1]
        for at in range(0, len(frames) - _LASTING_MAPS + 1, _BLOCK)
    ]
    excess, losses = np.concatenate([_losses(placed, frames[each], maps[each], shown) for each in blocks], 1)
    padded = np.pad(losses, ((_NEARBY_MAPS,) * 2, (0, 0)), "edge")
    nearby = np.maximum(padded[: len(losses)], padded[-len(losses) :]).clip(0, _MAX_NEARBY)
    found = excess > _OF_NEARBY * nearby
    for first in np.flatnonzero(found.any(1)):
        start, stop, cells = spans[first, 0], spans[first + _LASTING_MAPS - 1, 1], np.zeros(shown.shape)
        cells[shown] = found[first]
        if (matches[start:stop] >= 0).all():
            flags[start:stop] |= pairs(cells[None])[0] > 0
    return flags


def _compared(placed: Placed, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frames that best show the mapped ones, those maps, and the (first, stop) that each stands for."""
    starts_s = placed.recorded.starts_s
    mapped_s = starts_s[placed.recorded.details.frames]
    maps = np.where(matches >= 0, nearest(mapped_s, starts_s[matches]), -1)
    distances_s = np.abs(starts_s[matches] - mapped_s[maps])
    edges = np.concatenate([[0], np.flatnonzero(np.diff(maps)) + 1, [len(maps)]])
    spans = np.stack([edges[:-1], edges[1:]], 1)
    frames = np.array([first + distances_s[first:stop].argmin() for first, stop in spans])
    # In a still scene the matches waver, and one map must not count several times.
    is_new = maps[frames] != np.append([-1, -1], maps[frames])[: len(frames)]
    kept = (maps[frames] >= 0) & (distances_s[frames] < _NEAR_S) & is_new
    return frames[kept], maps[frames[kept]], spans[kept]


def _losses(placed: Placed, frames: np.ndarray, maps: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Return [2, runs of `_LASTING_MAPS`, shown cells]: by how much each loss passes its bar, and the loss itself."""
    # A change of rate may have dropped the very frame, so its neighbours bound what it held.
    near = [placed.details((frames + step).clip(0, len(placed.cells) - 1))[:, shown] for step in (-1, 0, 1)]
    theirs = (detail_levels(placed.recorded.details.maps[maps]) * _contrasts(placed, frames))[:, shown]
    floor = _FLOOR_LEVELS + _FLOOR_OF_LOSS * np.abs(np.median(theirs - near[1], 1, keepdims=True))
    own, least = (np.log((theirs + floor) / (each + floor)) for each in (near[1], np.max(near, 0)))
    own, theirs, least = _runs(own).mean(-1), _runs(theirs).mean(-1), _runs(least)
    least = np.minimum(least.mean(-1), least.min(-1) + _SLACK)
    order = np.argsort(theirs, 1)
    groups = np.array_split(np.take_along_axis(own, order, 1), _GROUPS, 1)
    quantiles = np.stack([np.quantile(each, (0.16, 0.5, 0.84), 1) for each in groups], -1).astype(np.float32)
    ranks = np.argsort(order, 1)
    low, median, high = (
        np.take_along_axis(cv2.resize(each, own.shape[::-1]), ranks, 1) for each in quantiles
    )
    spreads = np.minimum(
        (high - low) / 2, 1.5 * (median - low)
    )  # a large blur would widen the upper half itself
    bars = _BAR + _OF_SPREAD * spreads + _OF_ZOOM * np.log(placed.zoom)
    return (np.stack([least - bars, own]) - median.clip(0)).astype(np.float16)


def _runs(values: np.ndarray) -> np.ndarray:
    return sliding_window_view(values, _LASTING_MAPS, 0)


def _contrasts(placed: Placed, frames: np.ndarray) -> np.ndarray:
    """Return what the copy's curve of brightness does to the detail of each of its cells."""
    levels, reach = np.arange(len(placed.shades)), _CLIPPED_LEVELS * UNIT
    slopes = np.interp(
        levels,
        np.maximum.accumulate(placed.shades),
        np.gradient(placed.shades[::UNIT] / UNIT)[levels // UNIT],
    )
    slopes = cv2.blur(slopes.astype(np.float32)[None], (reach, 1))[0].clip(0, 2)
    slopes[:reach] = slopes[-reach:] = 0
    return slopes[placed.cells[frames].clip(0, levels[-1])]

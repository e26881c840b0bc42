"""The two ways in which frames add up: filtered pictures of steady video, and soft bits of any frames."""

from __future__ import annotations

import math
from collections import deque

import cv2
import numpy as np

from lumamark.backends import Network
from lumamark.keys import Key
from lumamark.marking.format.grid import scaled
from lumamark.marking.read.checks import unit
from lumamark.marking.read.thresholds import CROP_STEPS, MEMORY_FRAMES, MIN_VIEW_SIDE, POOLING_AGREEMENT
from lumamark.marking.read.views import Views, stand_in
from lumamark.pixels.luma import Shape

_GROUP_FRAMES = (3, 8)  # filtered together: the fewest in a moving scene, and the most
_GROUP_LEVELS = 1.5  # a frame's mean distance from its group, above which the scene moves
_KEY_WEIGHT = 4  # a key frame is the least compressed, and owes nothing to the marks of other frames


class MeanPicture:
    """A running mean of luma grids, in which older ones fade."""

    def __init__(self) -> None:
        self.frames = 0
        self.grid = np.empty(0, np.float32)

    def add(self, grid: np.ndarray) -> None:
        self.frames += 1
        if self.frames == 1:
            self.grid = grid.copy()
        else:
            cv2.accumulateWeighted(grid, self.grid, 1 / min(self.frames, MEMORY_FRAMES))


class _Sums:
    """Fading sums of filtered frames, at some sizes.

    The filter does nearly as well on the mean of a few frames as on each, and on that of many in a still scene. So
    frames wait, and are filtered together.
    """

    def __init__(self, network: Network, shape: Shape, zooms: list[float]) -> None:
        self._network, self._shape = network, shape
        self._zooms = {
            scaled(shape, zoom): zoom for zoom in zooms if min(scaled(shape, zoom)) >= MIN_VIEW_SIDE
        }
        self._totals = {size: np.zeros(size, np.float32) for size in self._zooms}
        self._waiting = MeanPicture()

    def add_filtered(self, views: Views, frames: int, weight: int) -> None:
        for size, total in self._totals.items():
            fading = (1 - 1 / MEMORY_FRAMES) ** frames
            cv2.addWeighted(total, fading, views.at_zoom(self._zooms[size]).estimate, weight, 0, dst=total)

    def add(self, grid: np.ndarray) -> None:
        waiting, (fewest, most) = self._waiting, _GROUP_FRAMES
        if (
            waiting.frames >= fewest
            and np.abs(grid[::8, ::8] - waiting.grid[::8, ::8]).mean() > _GROUP_LEVELS
        ):
            self.totals()
        self._waiting.add(grid)
        if self._waiting.frames >= most:
            self.totals()

    def totals(self) -> list[np.ndarray]:
        waiting, self._waiting = self._waiting, MeanPicture()
        if waiting.frames and self._totals:
            self.add_filtered(
                stand_in(waiting.grid, self._shape, self._network), waiting.frames, waiting.frames
            )
        return list(self._totals.values())


class PicturePool(MeanPicture):
    """Frames of one size, in which the mark stays put while the picture moves."""

    def __init__(self, network: Network, search: str) -> None:
        super().__init__()
        self._network, self.shape = network, (0, 0)
        self._steps = CROP_STEPS[: 1 if search == "none" else -1]
        self._sums: list[_Sums] = []  # for an uncropped copy, and for crops

    def pool(self, views: Views, is_filtered: bool = False, is_key: bool = False) -> None:
        """Add a frame. One that `is_filtered` has been searched, so its views are made already."""
        if not self.frames:
            self.shape, zooms = views.shape, [views.nominal_zoom * 2 ** (step / 2) for step in self._steps]
            whole = [views.working_zoom, zooms[0]]
            self._sums = [_Sums(self._network, self.shape, each) for each in (whole, zooms[1:])]
        self.add(views.finest_grid())
        for sums in self._sums:
            if is_filtered or is_key:
                sums.add_filtered(views, 1, _KEY_WEIGHT if is_key else 1)
            else:
                sums.add(views.grid(views.working_zoom))

    def views(self, search: str) -> Views:
        """Return what a search needs. Sizes and outlines that were not pooled come from the mean picture."""
        totals = [total for sums in self._sums[: 1 if search == "none" else 2] for total in sums.totals()]
        return stand_in(self.grid, self.shape, self._network, totals)


class BitPool:
    """The soft bits of recent frames that did not read, one set for each guess at a frame's geometry."""

    def __init__(self) -> None:
        self._frames: deque[dict[Key, list[np.ndarray]]] = deque(maxlen=MEMORY_FRAMES + 1)

    def next_frame(self) -> None:
        self._frames.appendleft({})

    def with_earlier(self, soft_bits: np.ndarray, key: Key) -> np.ndarray | None:
        """Keep a guess, and add each earlier frame's best one. Wrong guesses and other IDs agree with nothing."""
        latest, *earlier = self._frames
        pooled = own = unit(soft_bits)
        latest.setdefault(key, []).append(own)
        waiting = [np.array(frame[key]) for frame in earlier if key in frame]
        for _ in range(2):  # a guess too faint to match one frame may match the sum of several
            passed_over = []
            for guesses in waiting:
                agreement = guesses @ unit(pooled) * math.sqrt(len(own))
                if agreement.max() > POOLING_AGREEMENT:
                    pooled = pooled + guesses[agreement.argmax()]
                else:
                    passed_over.append(guesses)
            waiting = passed_over
        return None if pooled is own else pooled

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


class PicturePool(MeanPicture):
    """Fading sums of filtered frames of one size, in which the mark stays put while the picture moves."""

    def __init__(self, network: Network, search: str) -> None:
        super().__init__()
        self._network, self.shape = network, (0, 0)
        self._steps = CROP_STEPS[: 1 if search == "none" else -1]
        self._sums: dict[Shape, np.ndarray] = {}

    def pool(self, views: Views) -> None:
        self.shape = views.shape
        self.add(views.finest_grid())
        zooms = [views.working_zoom, *(views.nominal_zoom * 2 ** (step / 2) for step in self._steps)]
        for shape, zoom in {scaled(views.shape, zoom): zoom for zoom in zooms}.items():
            if min(shape) >= MIN_VIEW_SIDE:
                total = self._sums.setdefault(shape, np.zeros(shape, np.float32))
                total *= np.float32(1 - 1 / MEMORY_FRAMES)
                total += views.at_zoom(zoom).estimate

    def views(self) -> Views:
        """Return what a search needs. Sizes and outlines that were not pooled come from the mean picture."""
        return stand_in(self.grid, self.shape, self._network, self._sums.values())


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

"""The two ways in which frames add up: filtered pictures of steady video, and soft bits of any frames."""

from __future__ import annotations

import math
from collections import deque

import cv2
import numpy as np

from lumamark.backends import Network
from lumamark.keys import Key
from lumamark.marking import payload as payload_code
from lumamark.marking.lattice.grid_size import scaled
from lumamark.marking.lattice.views import View, Views
from lumamark.marking.luma import Luma, Shape
from lumamark.marking.payload import Decoded, Verdict
from lumamark.marking.plane import resize_matrix

MEMORY_FRAMES = 32

_POOLED_STEPS = (0, 1, 2, 3)  # half octaves of the tile's size: down to a crop to a tenth of the area
_MIN_POOLED_SIDE = 32
_MIN_AGREEMENT = 3.0  # standard deviations of chance


def finest_grid(views: Views) -> np.ndarray:
    """Return a frame's luma at the finest size that a search looks at."""
    return views.grid(max(views.nominal_zoom / 2, 1.0))


class MeanPicture:
    """A running mean of luma grids, in which older ones fade."""

    def __init__(self) -> None:
        self.frames = 0
        self._mean = np.empty(0, np.float32)

    def add(self, grid: np.ndarray) -> None:
        self.frames += 1
        if self.frames == 1:
            self._mean = grid.copy()
        else:
            cv2.accumulateWeighted(grid, self._mean, 1 / min(self.frames, MEMORY_FRAMES))

    def luma(self, shape: Shape) -> Luma:
        """Return the mean as a picture of the frames' own size."""
        return stand_in(self._mean, shape)


def stand_in(grid: np.ndarray, shape: Shape) -> Luma:
    """Return a picture of this shape whose only detail is that of a smaller luma grid."""
    return _StandIn((grid.clip(0, 255) * np.float32(257)).astype(np.uint16), shape)


class _StandIn(Luma):
    def __init__(self, pixels: np.ndarray, shape: Shape) -> None:
        self._stored = Luma.of_image(pixels)
        self.shape = shape

    def grid(self, shape: Shape) -> np.ndarray:
        return self._stored.grid(shape)


class PicturePool:
    """Running sums of frames of one size, in which the mark stays put while the picture moves.

    A frame's weight falls to 1/e over `MEMORY_FRAMES` later ones, so the memory that it takes is fixed.
    """

    def __init__(self, network: Network, search: str) -> None:
        self._network = network
        self._steps = (0,) if search == "none" else _POOLED_STEPS
        self.clear()

    def clear(self) -> None:
        self._shape: Shape = (0, 0)
        self._sums: dict[Shape, np.ndarray] = {}
        self._mean = MeanPicture()

    @property
    def frames(self) -> int:
        return self._mean.frames

    def add(self, views: Views) -> None:
        """Add one frame. A frame of another size starts the pool again."""
        if views.shape != self._shape:
            self.clear()
            self._shape = views.shape
        self._mean.add(finest_grid(views))
        zooms = [max(views.nominal_zoom, 1.0), *(views.nominal_zoom * 2 ** (s / 2) for s in self._steps)]
        for shape, zoom in {scaled(views.shape, zoom): zoom for zoom in zooms}.items():
            if min(shape) >= _MIN_POOLED_SIDE:
                total = self._sums.setdefault(shape, np.zeros(shape, np.float32))
                total *= np.float32(1 - 1 / MEMORY_FRAMES)
                total += views.at_zoom(zoom).estimate

    def views(self) -> Views:
        """Return what a search needs. Sizes and outlines that were not pooled come from the mean picture."""
        return _PooledViews(self._mean.luma(self._shape), self._network, self._sums)


class _PooledViews(Views):
    def __init__(self, mean: Luma, network: Network, sums: dict[Shape, np.ndarray]) -> None:
        super().__init__(mean, network)
        self._pooled = {
            shape: View.of(total, resize_matrix(shape, mean.shape)) for shape, total in sums.items()
        }

    def at_zoom(self, zoom: float) -> View:
        return self._pooled.get(scaled(self.shape, zoom)) or super().at_zoom(zoom)


def unit(soft_bits: np.ndarray) -> np.ndarray:
    """Scale soft bits so that their product with unrelated signs has a standard deviation of 1."""
    return (soft_bits / (np.linalg.norm(soft_bits) + 1e-20)).astype(np.float32)


class BitPool:
    """The soft bits of recent frames that did not read, one set for each guess at a frame's geometry."""

    def __init__(self) -> None:
        self._frames: deque[dict[Key, list[np.ndarray]]] = deque(maxlen=MEMORY_FRAMES)

    def clear(self) -> None:
        self._frames.clear()

    def verdict(self) -> Verdict:
        """Return the next frame's verdict, which reads each guess with the help of the earlier frames."""
        earlier = list(self._frames)
        self._frames.append({})
        return _PoolingVerdict(earlier, self._frames[-1])


class _PoolingVerdict(Verdict):
    def __init__(self, earlier: list[dict[Key, list[np.ndarray]]], seen: dict[Key, list[np.ndarray]]) -> None:
        super().__init__()
        self._earlier, self._seen = earlier, seen

    def decode(self, soft_bits: np.ndarray, key: Key, thorough: bool = True) -> Decoded | None:
        own = unit(soft_bits)
        self._seen.setdefault(key, []).append(own)
        pooled = self._pooled(own, key)
        if decoded := super().decode(soft_bits, key, thorough and pooled is own):
            return decoded
        decoded = None if pooled is own else super().decode(pooled, key, thorough)
        # The answer is about this frame, so it must not come from the earlier ones alone.
        return (
            decoded if decoded and own @ payload_code.encode(decoded.payload, key) > _MIN_AGREEMENT else None
        )

    def _pooled(self, own: np.ndarray, key: Key) -> np.ndarray:
        """Add each earlier frame's best guess. Wrong guesses and other pictures agree with nothing."""
        pooled = own
        waiting = [np.array(frame[key]) for frame in reversed(self._earlier) if key in frame]
        for _ in range(2):  # a guess too faint to match one frame may match the sum of several
            passed_over = []
            for guesses in waiting:
                agreement = guesses @ unit(pooled) * math.sqrt(len(own))
                if agreement.max() > _MIN_AGREEMENT:
                    pooled = pooled + guesses[agreement.argmax()]
                else:
                    passed_over.append(guesses)
            waiting = passed_over
        return pooled

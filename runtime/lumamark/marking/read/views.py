"""Filtered versions of a picture, at the sizes and outlines at which a reader looks for the tile."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np

from lumamark.backends import Network
from lumamark.marking.format.grid import nominal_zoom, scaled
from lumamark.marking.read.spectrum import Spectrum
from lumamark.pixels.luma import Luma, Shape, pad_to_multiple
from lumamark.pixels.plane import corners_of, resize_matrix, stretch_of, translation

_STRIP_PIXELS = 400_000
_STRIP_MARGIN = 32  # most of the filter's reach


class View:
    """The filter network's estimate of the mark over part of a picture, made by whichever thread first needs it."""

    def __init__(self, draw: Callable[[], np.ndarray], shape: Shape, to_picture: np.ndarray) -> None:
        self.shape = shape
        self.to_picture = to_picture  # 3x3, from this view's pixels to the picture's
        self._draw = draw
        self._lock = threading.RLock()  # before Python 3.12, `cached_property` has one lock for all instances
        self._estimate: np.ndarray | None = None
        self._spectrum: Spectrum | None = None

    @classmethod
    def of(cls, estimate: np.ndarray, to_picture: np.ndarray) -> View:
        """Wrap an estimate that is already made."""
        return cls(lambda: estimate, (estimate.shape[0], estimate.shape[1]), to_picture)

    def middle(self, side: int) -> View:
        """Return the middle of this view, at most `side` square."""
        height, width = min(self.shape[0], side), min(self.shape[1], side)
        top, left = (self.shape[0] - height) // 2, (self.shape[1] - width) // 2
        to_picture = self.to_picture @ translation((left, top))
        return View(
            lambda: self.estimate[top : top + height, left : left + width], (height, width), to_picture
        )

    @property
    def estimate(self) -> np.ndarray:
        """HxW float32."""
        with self._lock:
            if self._estimate is None:
                self._estimate = self._draw()
            return self._estimate

    @property
    def spectrum(self) -> Spectrum:
        with self._lock:
            if self._spectrum is None:
                self._spectrum = Spectrum(self.estimate)
            return self._spectrum


class Views:
    """Makes views of one picture, and calls `shrink` for its luma as seldom as it can."""

    def __init__(
        self, shape: Shape, shrink: Callable[[Shape], np.ndarray], network: Network, made: Iterable[View] = ()
    ) -> None:
        self.shape, self._shrink, self.network = shape, shrink, network
        self._grids: dict[Shape, np.ndarray] = {}
        self._views = {view.shape: view for view in made}
        self.nominal_zoom = nominal_zoom(shape)
        self.working_zoom = max(self.nominal_zoom, 1.0)  # at which this picture would be stamped

    def finest_grid(self) -> np.ndarray:
        """Return luma at the finest size that a search looks at."""
        return self.grid(max(self.nominal_zoom / 2, 1.0))

    def grid(self, zoom: float) -> np.ndarray:
        """Return luma with `zoom` picture pixels to each of its own."""
        shape = scaled(self.shape, zoom)
        if shape not in self._grids:
            # Past the working grid, the next finer one is cheaper to shrink than a much larger picture.
            finer = zoom / math.sqrt(2)
            self._grids[shape] = (
                cv2.resize(self.grid(finer), shape[::-1], interpolation=cv2.INTER_AREA)
                if finer > max(0.9 * self.nominal_zoom, 1.5)
                else self._shrink(shape)
            )
        return self._grids[shape]

    def at_zoom(self, zoom: float) -> View:
        """Return the whole picture's view, with `zoom` picture pixels to each of its own."""
        shape = scaled(self.shape, zoom)
        if shape not in self._views:
            self._views[shape] = View(
                partial(_filter, self.network, self.grid(zoom)), shape, resize_matrix(shape, self.shape)
            )
        return self._views[shape]

    def warped(self, to_picture: np.ndarray, shape: Shape) -> View:
        """Return a view of this shape, whose pixels `to_picture` maps into the picture."""
        centre = corners_of(shape).mean(0)
        pixel = float(np.linalg.svd(stretch_of(to_picture, centre), compute_uv=False).min())
        # The warp does not average, so it starts from a grid up to 1.4 times finer than the view.
        half_octaves = np.floor(2 * np.log2(pixel / self.nominal_zoom) + 0.1)
        grid = self.grid(max(self.nominal_zoom * 2 ** (half_octaves / 2), 1.0))
        to_grid = resize_matrix(self.shape, (grid.shape[0], grid.shape[1])) @ to_picture
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if pixel < 0.8 else cv2.INTER_LINEAR)
        warp = partial(cv2.warpPerspective, grid, to_grid, shape[::-1], flags=flags)
        return View(lambda: _filter(self.network, warp()), shape, to_picture)


def stand_in(grid: np.ndarray, shape: Shape, network: Network, estimates: Iterable[np.ndarray] = ()) -> Views:
    """Return views of a picture of this shape, of which there is only a smaller grid and perhaps some estimates."""
    luma = Luma.of_image((grid.clip(0, 255) * np.float32(257)).astype(np.uint16))
    return Views(
        shape, luma.grid, network, (View.of(each, resize_matrix(each.shape, shape)) for each in estimates)
    )


def _filter(network: Network, grid: np.ndarray) -> np.ndarray:
    """Filter a large grid in overlapping strips, since the network takes 100 bytes for each pixel."""
    height, width = grid.shape
    strips = max(min(math.ceil(grid.size / _STRIP_PIXELS), height // (4 * _STRIP_MARGIN)), 1)
    rows = 16 * math.ceil(height / strips / 16)
    parts = []
    for top in range(0, height, rows):
        start = max(top - _STRIP_MARGIN, 0)
        estimate = network(pad_to_multiple(grid[start : top + rows + _STRIP_MARGIN], 16))[0, 0]
        parts.append(estimate[top - start : min(top + rows, height) - start, :width])
    return parts[0] if len(parts) == 1 else np.concatenate(parts)

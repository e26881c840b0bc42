"""Filtered versions of a picture, at the sizes and outlines at which a reader looks for the tile."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import cv2
import numpy as np

from lumamark.backends import Network
from lumamark.marking.bend import Bend
from lumamark.marking.format.grid import nominal_zoom, scaled
from lumamark.marking.read.outline import Outline, find_outlines
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.read.thresholds import HELD_CLARITY, OUTLINES
from lumamark.pixels.luma import Luma, Shape, pad_to_multiple
from lumamark.pixels.plane import apply, corners_of, resize_matrix, stretch_of, translation

_CELL = 16
_CUBIC_BELOW = 0.8  # picture pixels to a view's
_STRIP_PIXELS = 400_000
_STRIP_MARGIN = 32  # most of the filter's reach


class View:
    """The filter network's estimate of the mark over part of a picture, made by whichever thread first needs it."""

    def __init__(self, draw: Callable[[], np.ndarray], shape: Shape, to_picture: np.ndarray) -> None:
        self.shape = shape
        self.to_picture = to_picture  # 3x3, from this view's pixels to the picture's, after any `bend`
        self.bend: Bend | None = None
        self.whole: View | None = None  # the view of which this is a part
        self.is_redrawn = False  # around a mark that was seen in another view
        self._draw = draw
        self._lock = threading.RLock()  # before Python 3.12, `cached_property` has one lock for all instances
        self._estimate: np.ndarray | None = None
        self._spectrum: Spectrum | None = None

    @classmethod
    def of(cls, estimate: np.ndarray, to_picture: np.ndarray) -> View:
        """Wrap an estimate that is already made."""
        return cls(lambda: estimate, (estimate.shape[0], estimate.shape[1]), to_picture)

    def part(self, centre: np.ndarray, side: int, pixel: float) -> View:
        """Return as much of a square around an (x, y) centre as lies within this view, in pixels of this size."""
        height, width = min(self.shape[0], side), min(self.shape[1], side)
        room = (self.shape[1] - width, self.shape[0] - height)
        left, top = (centre - (width / 2, height / 2)).clip(0, room).astype(int)
        shape, box = scaled((height, width), pixel), np.s_[top : top + height, left : left + width]
        to_picture = self.to_picture @ translation((left, top)) @ resize_matrix(shape, (height, width))
        part = View(
            lambda: cv2.resize(self.estimate[box], shape[::-1], interpolation=cv2.INTER_AREA),
            shape,
            to_picture,
        )
        part.whole = self
        return part

    def centres(self, side: int, count: int) -> Iterator[np.ndarray]:
        """Yield the middles of the squares in which a mark would show best: where the filter's output is largest."""
        cells = scaled(self.shape, _CELL)
        power = cv2.resize(np.abs(self.estimate[::2, ::2]), cells[::-1], interpolation=cv2.INTER_AREA)
        y, x = np.ogrid[-1 : 1 : cells[0] * 1j, -1 : 1 : cells[1] * 1j]
        power *= np.exp(-0.5 * (x**2 + y**2))  # a print is held in the middle
        span = side // _CELL
        for _ in range(count):
            sums = cv2.blur(power, (span, span), borderType=cv2.BORDER_CONSTANT)
            row, column = divmod(int(sums.argmax()), cells[1])
            yield np.array([column, row]) * _CELL
            power[
                max(row - span // 2, 0) : row + span // 2, max(column - span // 2, 0) : column + span // 2
            ] *= 0.4

    def resampled(self, to_view: np.ndarray, shape: Shape, interpolation: int) -> View:
        """Return this estimate on a grid of another shape, whose pixels `to_view` maps to these."""
        flags = cv2.WARP_INVERSE_MAP | interpolation
        return View(
            lambda: cv2.warpPerspective(self.estimate, to_view, shape[::-1], flags=flags),
            shape,
            self.to_picture @ to_view,
        )

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Map (x, y) points of this view into the picture."""
        return apply(self.to_picture, self.bend(points) if self.bend else points)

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
        self._outlines: list[Outline] | None = None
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

    def outlines(self) -> list[Outline]:
        """Return what look like pictures within this one, the clearest first, with corners in its pixels."""
        if self._outlines is None:
            grid = self.grid(self.nominal_zoom)
            to_picture = resize_matrix((grid.shape[0], grid.shape[1]), self.shape)
            found = find_outlines(grid, OUTLINES)
            self._outlines = [Outline(apply(to_picture, a), apply(to_picture, b), c) for a, b, c in found]
        return self._outlines

    def held_outline(self) -> np.ndarray | None:
        """Return the float32 corners of the clearest outline, if it is beyond doubt and covers the middle."""
        for corners, _, clarity in self.outlines()[:1]:
            polygon, middle = corners.astype(np.float32), (self.shape[1] / 2, self.shape[0] / 2)
            if clarity > HELD_CLARITY and cv2.pointPolygonTest(polygon, middle, False) > 0:
                return polygon
        return None

    def at_zoom(self, zoom: float) -> View:
        """Return the whole picture's view, with `zoom` picture pixels to each of its own."""
        shape = scaled(self.shape, zoom)
        if shape not in self._views:
            self._views[shape] = View(
                partial(_filter, self.network, self.grid(zoom)), shape, resize_matrix(shape, self.shape)
            )
        return self._views[shape]

    def warped(self, to_picture: np.ndarray, shape: Shape, bend: Bend | None = None) -> View:
        """Return a view of this shape, whose pixels `bend` and then `to_picture` map into the picture."""
        centre = corners_of(shape).mean(0)
        pixel = float(np.linalg.svd(stretch_of(to_picture, centre), compute_uv=False).min())
        # The warp does not average, so it starts from a grid up to 1.4 times finer than the view.
        half_octaves = np.floor(2 * np.log2(pixel / self.nominal_zoom) + 0.1)
        grid = self.grid(max(self.nominal_zoom * 2 ** (half_octaves / 2), 1.0))
        to_grid = resize_matrix(self.shape, (grid.shape[0], grid.shape[1])) @ to_picture
        interpolation = cv2.INTER_CUBIC if bend or pixel < _CUBIC_BELOW else cv2.INTER_LINEAR

        def draw() -> np.ndarray:
            if bend is None:
                return cv2.warpPerspective(
                    grid, to_grid, shape[::-1], flags=cv2.WARP_INVERSE_MAP | interpolation
                )
            # The map is smooth, so it is worked out at every fourth pixel, from one such step outside the view.
            nodes = np.mgrid[-4 : shape[0] + 8 : 4, -4 : shape[1] + 8 : 4][::-1].transpose(1, 2, 0) + 1.5
            places = cv2.resize(apply(to_grid, bend(nodes)).astype(np.float32), None, fx=4, fy=4)
            return cv2.remap(grid, places[4 : shape[0] + 4, 4 : shape[1] + 4], None, interpolation)

        view = View(lambda: _filter(self.network, draw()), shape, to_picture)
        view.bend = bend
        return view


def stand_in(grid: np.ndarray, shape: Shape, network: Network, estimates: Iterable[np.ndarray] = ()) -> Views:
    """Return views of a picture of this shape, of which there is only a smaller grid and perhaps some estimates."""
    luma = Luma.of_image(cv2.addWeighted(grid, 257, grid, 0, 0, dtype=cv2.CV_16U))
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

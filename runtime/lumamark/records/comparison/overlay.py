"""A copy laid over its record's picture, without any border that was put around it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lumamark.pixels import plane
from lumamark.pixels.luma import Shape
from lumamark.records.comparison.glimpse import Glimpse, luma_of
from lumamark.records.comparison.placing import Placement, refine, to_unit
from lumamark.records.comparison.structure import Window, cell_side

SQUARE = np.ones((3, 3), np.uint8)

_RIM_CELLS = 0.8  # of the picture's edge, into which its surroundings may have bled
_FILL_LEVELS = 5  # a border's colour varies by less, after compression
_SETTLED = 0.25  # samples; a warp that moves nothing further is not worth resampling for
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Reference:
    """What a record holds, at the size at which it is compared. A version 1 line has structure, and no luma."""

    structure: np.ndarray
    cell: float  # in samples
    luma: np.ndarray | None = None

    @classmethod
    def of(cls, luma: np.ndarray, cell: float) -> Reference:
        return cls(Window(np.ones_like(luma)).structure(luma, cell), cell, luma)

    @property
    def shape(self) -> Shape:
        return self.structure.shape[0], self.structure.shape[1]


class Overlay:
    def __init__(self, reference: Reference, placement: Placement, glimpse: Glimpse) -> None:
        self.reference, self.placement = reference, placement
        shape = reference.shape
        double = (2 * shape[0], 2 * shape[1])
        self._glimpse = glimpse.shrunk(placement.zoom(double))
        pixels, inside = placement.sample(self._glimpse, double)
        self.copy = cv2.resize(pixels.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)
        inside = inside[::2, ::2] & inside[1::2, 1::2] & inside[::2, 1::2] & inside[1::2, ::2]
        border = _border(self.copy, inside, reference.luma)
        self.shown = inside & ~border
        is_framed = bool(border.any()) or not _lies_within(glimpse, placement, 1.01)
        self.is_inset = not _lies_within(glimpse, placement, 1.06)  # the copy goes on well beyond the picture
        rim = round(_RIM_CELLS * cell_side(shape)) if is_framed else 1
        self.window = Window(self.shown & ~rim_of(self.shown, rim, is_framed))
        self.inside = self.window.inside > 0

    def structures(self, cell: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the record's structure and the copy's, over the samples that can be compared."""
        reference, theirs = self.reference, self.window.structure(luma_of(self.copy), cell)
        if reference.luma is None or (cell == reference.cell and self.inside.all()):
            return reference.structure * self.window.inside, theirs
        return self.window.structure(reference.luma, cell), theirs

    @cached_property
    def pair(self) -> tuple[np.ndarray, np.ndarray]:
        return self.structures(self.reference.cell)

    @cached_property
    def similarity(self) -> float:
        ours, theirs = self.pair
        flat = 0.01 * self.window.inside.sum()  # lets a blank picture agree with a blank picture
        energy = (np.vdot(ours, ours) + flat) * (np.vdot(theirs, theirs) + flat)
        return max(float((np.vdot(ours, theirs) + flat) / np.sqrt(energy + 1e-9)), 0.0)

    @cached_property
    def agreement(self) -> tuple[np.ndarray, np.ndarray]:
        return self.window.agreement(*self.pair, self.reference.cell)

    def refined(self) -> Overlay:
        """Return the overlay with the warp under which it agrees best."""
        best, cell = self, self.reference.cell
        if self.placement.result.whole:  # the coarse layer reads only in the very frame
            return self
        # It may be too far off for fine structure.
        if best.similarity < 0.9 and best.reference.luma is not None:
            best = best._bent(*best.structures(2.5 * cell), 2.5 * cell)
        for _ in range(_ROUNDS):
            before, best = best, best._bent(*best.pair, cell)
            if best is before:
                break
        return best

    def _bent(self, ours: np.ndarray, theirs: np.ndarray, cell: float) -> Overlay:
        """Keep a warp only for a clear gain: one that pushes a caption out of the frame gains a little."""
        placement, distance = refine(self.placement, ours, theirs, self.window, cell)
        if distance < _SETTLED:
            return self
        bent = Overlay(self.reference, placement, self._glimpse)
        return bent if 1 - bent.similarity < 0.95 * (1 - self.similarity) else self

    def marked(self) -> np.ndarray:
        """Return the samples that lie in the region in which the mark was read."""
        placement, shape = self.placement, self.reference.shape
        to_copy = placement.homography @ placement.to_working @ to_unit(shape)
        corners = plane.apply(np.linalg.inv(to_copy), placement.region).clip(-1e4, 1e4)
        return cv2.fillConvexPoly(np.zeros(shape, np.uint8), np.rint(corners).astype(np.int32), 1) > 0


def _lies_within(glimpse: Glimpse, placement: Placement, reach: float) -> bool:
    """Say whether all of a copy lies within the picture's frame, enlarged by this factor."""
    frame = placement.to_copy(2 * reach * plane.corners_of((1, 1))).astype(np.float32)
    return all(
        cv2.pointPolygonTest(frame, each, False) >= 0 for each in plane.corners_of(glimpse.shape).tolist()
    )


def rim_of(area: np.ndarray, width: int = 1, at_frame: bool = True) -> np.ndarray:
    """Return an area's outermost samples; those along the frame only if `at_frame`."""
    return area & (
        cv2.erode(area.view(np.uint8), SQUARE, iterations=width, borderValue=int(not at_frame)) == 0
    )


def grown(area: np.ndarray, width: int) -> np.ndarray:
    return cv2.dilate(area.view(np.uint8), SQUARE, iterations=width) > 0


def hull_of(area: np.ndarray) -> np.ndarray:
    """Return the corners of an area's convex hull, [N, 1, 2]."""
    return cv2.convexHull(
        np.vstack(cv2.findContours(area.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    )


def _border(copy: np.ndarray, inside: np.ndarray, thumbnail: np.ndarray | None) -> np.ndarray:
    """Return where one flat shade surrounds a convex part, as a letterbox or a turned crop's corners do."""
    nothing, luma, rim = np.zeros_like(inside), luma_of(copy), rim_of(inside, 2)
    flat = rim & (cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, SQUARE) < 2)
    if thumbnail is not None:
        flat &= np.abs(thumbnail - luma) > _FILL_LEVELS
    if np.count_nonzero(flat) <= 0.01 * np.count_nonzero(rim):
        return nothing
    level = np.bincount(np.rint(luma[flat]).astype(int)).argmax()
    fill = np.abs(luma - level) < _FILL_LEVELS
    if not (inside & ~fill).any():
        return nothing
    hull = hull_of(inside & ~fill)
    kept = cv2.fillConvexPoly(np.zeros(inside.shape, np.uint8), hull, 1) > 0
    border = inside & ~kept
    edge = kept & grown(border, 3)
    if not edge.any() or fill[edge].mean() > 0.5:  # a document's margin is no border
        return nothing
    is_straight = len(cv2.approxPolyDP(hull, 1.5, True)) <= 8
    covers = thumbnail is None or np.mean(np.abs(thumbnail[border] - level) > 25) > 0.6
    return border | fill & grown(border, 8) if is_straight or covers else nothing

"""Is this copy the picture that a record describes, and was it changed? `compare` is the one entry point.

    place --> overlay --> recognise --> differences --> outlines
   (placing)  (overlay)                (differences)    (places)

Both accusations need evidence, and so does `copy`. Whatever lacks it is `unsure`. docs/results/edits.md measures it.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.marking.result import Result
from lumamark.pixels import plane
from lumamark.records.comparison import places
from lumamark.records.comparison.differences import differences, smallest_square
from lumamark.records.comparison.glimpse import Glimpse, luma_of
from lumamark.records.comparison.overlay import Overlay, Reference
from lumamark.records.comparison.placing import place
from lumamark.records.comparison.structure import FINE, blur, cell_side
from lumamark.records.comparison.verdict import Area, Comparison
from lumamark.records.fingerprint import unpack_cells
from lumamark.records.thumbnail import PIXELS, Thumbnail

# Areas are in cells, of which a picture has 4,096.
_RECOGNISED_CELLS = 100  # of matching structure
_RECOGNISED_SHARE = 0.15  # of the structure that the copy shows; other photos reach 0.07
_MOVED_CELLS, _MOVED_SHARE = 250, 0.3  # of contradicting structure, and its share of what the copy shows
_COPY_SIMILARITY = 0.6
_EDGE_SHOWN, _EDGE_WITHIN = 0.2, 0.6  # of the picture that is shown, and of the marked region that lies on it
_BLANK_LEVELS = 5
_LEAST_ZOOM = 1.2  # a copy's pixels along a sample's side, below which resampling looks like an edit
_LEAST_SAMPLES, _LEAST_SIDE = 64 * 64, 16  # no stamper makes a smaller thumbnail
_MAX_OUTLINES = 64


@one_blas_thread
def compare(thumbnail: Thumbnail, glimpse: Glimpse, result: Result) -> Comparison:
    """Judge the part of a copy in which `result` was read. A damaged thumbnail is an InputError."""
    luma = thumbnail.luma() if thumbnail.format == "webp" else None
    if luma is None:
        try:
            steps = unpack_cells(thumbnail.data, thumbnail.size)
        except ValueError as error:
            raise InputError("the thumbnail is damaged") from error
        reference = Reference(0.8 * cv2.resize(steps, None, fx=FINE, fy=FINE), FINE)
    else:
        reference = _reference(luma, math.sqrt(PIXELS / luma.size))
    if reference.structure.size < _LEAST_SAMPLES or min(reference.shape) < _LEAST_SIDE:
        return Comparison("unsure", 0.0)
    placement = place(reference.structure, thumbnail.picture_size[::-1], glimpse, result)
    overlay = Overlay(reference, placement, glimpse).refined()
    similarity = round(overlay.similarity, 3)
    is_blank = _is_the_same_blank(overlay)
    if not is_blank and (status := _unrecognised(overlay)):
        return Comparison(status, similarity)
    shown = places.area_of(overlay.shown, overlay, thumbnail.picture_size)
    status = "copy" if is_blank or similarity >= _COPY_SIMILARITY else "unsure"
    if _meets_only_at_an_edge(overlay):
        status = "unsure"
    if luma is None:
        return Comparison(status, similarity, shown=shown)

    overlays = [overlay]
    zoom = overlay.placement.zoom(luma.shape) * min(glimpse.from_copy[0, 0], 1.0) / _LEAST_ZOOM
    if luma.size * min(zoom, 1.0) ** 2 > 2 * PIXELS:
        overlays.append(Overlay(_reference(luma, zoom), overlay.placement, glimpse).refined())
    edits, unclear, smallest = _look_for_edits(overlays, thumbnail.picture_size)
    status = "edited" if edits else "unsure" if unclear or smallest is None else status
    return Comparison(status, similarity, edits, unclear, shown, smallest)


def _reference(luma: np.ndarray, zoom: float) -> Reference:
    """Shrink a thumbnail, unless that would change little."""
    samples: np.ndarray = luma.astype(np.float32)
    if zoom < 0.9:
        samples = cv2.resize(samples, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return Reference.of(samples, max(min(cell_side(samples.shape), cell_side((1, PIXELS))), FINE))


def _is_the_same_blank(overlay: Overlay) -> bool:
    """A blank picture has no structure to know it by. So it must be whole, and mostly of its own shades."""
    reference, inside = overlay.reference, overlay.inside
    if reference.luma is None or inside.mean() < 0.9 or np.mean(reference.structure**2) > 0.1:
        return False
    apart = np.abs(blur(reference.luma - luma_of(overlay.copy), 1.0))
    return bool(np.quantile(apart[inside], 0.7) < _BLANK_LEVELS)


def _meets_only_at_an_edge(overlay: Overlay) -> bool:
    """A crop lies within its picture. One that hangs far over the edge may share only a horizon with it."""
    placement = overlay.placement
    frame = placement.to_copy(2 * plane.corners_of((1, 1))).astype(np.float32)
    region = placement.region.astype(np.float32)
    within = cv2.intersectConvexConvex(frame, region)[0] / max(cv2.contourArea(region), 1.0)
    return bool(overlay.shown.mean() < _EDGE_SHOWN and within < _EDGE_WITHIN)


def _unrecognised(overlay: Overlay) -> str | None:
    """Return "moved" or "unsure", or None if the copy shows the recorded picture."""
    reference, inside = overlay.reference, overlay.inside
    correlation, energy = overlay.agreement
    marked = inside & overlay.marked()
    area, matching, contradicting = (
        np.count_nonzero(each) / reference.cell**2
        for each in (
            marked,
            inside & (correlation > (0.7 if reference.luma is None else 0.8)) & (energy > 0.2),
            marked & (correlation < 0.5) & (energy > 0.25),
        )
    )
    if matching >= max(_RECOGNISED_CELLS, _RECOGNISED_SHARE * (matching + contradicting)):
        return None
    is_other = contradicting >= max(_MOVED_CELLS, _MOVED_SHARE * area, 10 * matching)
    return "moved" if is_other else "unsure"


def _look_for_edits(
    overlays: list[Overlay], picture_size: tuple[int, int]
) -> tuple[tuple[Area, ...], tuple[Area, ...], int | None]:
    """Compare at each size, the finest last. Return the edits, the unclear places, and the smallest square."""
    finest = overlays[-1]
    masks, sides = np.zeros((2, *finest.reference.shape), bool), []
    for overlay in reversed(overlays):
        assert overlay.reference.luma is not None
        trust = ((overlay.agreement[0] - 0.4) / 0.4).clip(0, 1)
        found = differences(overlay.reference.luma, overlay.copy, overlay.window, trust)
        for mask, more in zip(masks, places.find(overlay, found), strict=True):
            more = cv2.resize(more.view(np.uint8), mask.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
            # A finer outline of the same place is the better one.
            mask |= more if overlay is finest else more & ~places.touching(more, mask)
        if side := smallest_square(found, overlay.inside, (places.EDIT, places.SHADE)):
            sides.append(math.ceil(side * picture_size[0] / overlay.reference.shape[1]))
    parts = map(places.parts_of, (masks[0], masks[1] & ~places.touching(masks[1], masks[0])))
    edits, unclear = (
        tuple(
            places.area_of(part, finest, picture_size)
            for part in sorted(each, key=np.count_nonzero)[::-1][:_MAX_OUTLINES]
        )
        for each in parts
    )
    return edits, unclear, min(sides, default=None)

"""From maps of differences to outlines, and which of them light, a finger or a page may have made."""

from __future__ import annotations

import cv2
import numpy as np

from lumamark.pixels import plane
from lumamark.records.comparison.differences import Differences
from lumamark.records.comparison.glimpse import luma_of
from lumamark.records.comparison.overlay import Overlay, grown, hull_of, rim_of
from lumamark.records.comparison.placing import to_unit
from lumamark.records.comparison.structure import blur
from lumamark.records.comparison.verdict import Area

# In multiples of a copy's own noise. Each was set on training photos, just above what their honest copies reach.
EDIT = 12.0
_DOUBTFUL_EDIT = 25.0  # for a camera's view, or a picture that was made grey by some other mix of its colours
SHADE = 25.0
_OUTLINE = 0.55  # of the threshold: how far around a peak its outline runs

_CAMERA_PERSPECTIVE = 0.025  # a screenshot may read as 0.015
_CAMERA_BEND = 0.015
_CAMERA_LIGHT = 0.03
_SIDE_SHARE = 0.4  # a difference along this much of a side may be the page around a crop
_GLARE_DETAIL = 2.5  # the variance in grey levels of the fine detail that glare may bring
_SLIP = 3  # samples by which a camera's view may be misplaced


def find(overlay: Overlay, found: Differences) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples that were edited, and those that differ for what may be an innocent reason."""
    geometry = overlay.placement.result.geometry
    by_camera = (
        bool(geometry and geometry.perspective > _CAMERA_PERSPECTIVE)
        or overlay.placement.bend() > _CAMERA_BEND
        or (overlay.is_inset and found.uneven_light > _CAMERA_LIGHT)
    )
    bar = _DOUBTFUL_EDIT if by_camera or (found.retoned and found.grey) else EDIT
    changed = _around_peaks(found.detail, EDIT)
    shaded = _around_peaks(found.shade, SHADE)
    edited = np.zeros_like(changed)
    rim = rim_of(overlay.inside)
    if overlay.is_inset and _runs_along_a_side(rim & (changed | shaded), rim):
        return edited, changed | shaded
    for part in parts_of(changed):
        if found.detail[part].max() < bar:
            continue
        # A smooth finger differs in detail only along its own edge, so its shade is followed to the rim.
        reach = touching(changed | shaded, part)
        if not (
            by_camera
            and ((reach & rim).any() or _is_glare(overlay, found, part) or _has_slipped(overlay, found, part))
        ):
            edited |= part
    return edited, (changed | shaded) & ~edited


def parts_of(area: np.ndarray) -> list[np.ndarray]:
    """Split an area where it has a gap of more than four samples."""
    if not area.any():
        return []
    count, labels = cv2.connectedComponents(grown(area, 2).view(np.uint8))
    return [area & (labels == label) for label in range(1, count)]


def touching(area: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return those parts of an area that meet another area."""
    _, labels = cv2.connectedComponents(grown(area, 2).view(np.uint8))
    return area & np.isin(labels, labels[other])


def area_of(part: np.ndarray, overlay: Overlay, picture_size: tuple[int, int]) -> Area:
    shape = overlay.reference.shape
    corners = (hull_of(part) + plane.corners_of((1, 1))).reshape(-1, 2).astype(np.float32)
    corners = cv2.approxPolyDP(cv2.convexHull(corners), 0.6, True)[:, 0]
    places = plane.apply(to_unit(shape), corners)
    outline, in_original = (
        tuple((x, y) for x, y in (np.round(each.astype(float), 1) + 0.0).tolist())  # not -0.0
        for each in (overlay.placement.to_copy(places) + 0.5, (places + 1) / 2 * picture_size)
    )
    return Area(outline, in_original, round(min(cv2.contourArea(corners) / part.size, 1.0), 4))


def _around_peaks(scores: np.ndarray, bar: float) -> np.ndarray:
    if scores.max() < bar:
        return np.zeros(scores.shape, bool)
    # A strong edit's blur would spread its outline, so that stops at a share of the nearest peak.
    level = np.maximum(_OUTLINE * bar, 0.25 * cv2.dilate(scores, np.ones((9, 9), np.uint8)))
    _, labels = cv2.connectedComponents((scores > level).view(np.uint8))
    return np.isin(labels, np.setdiff1d(labels[scores >= bar], 0))


def _runs_along_a_side(touched: np.ndarray, rim: np.ndarray) -> bool:
    return bool(touched.sum() > _SIDE_SHARE * rim.sum() / 4)


def _is_glare(overlay: Overlay, found: Differences, part: np.ndarray) -> bool:
    """Glare adds light, and no detail."""
    luma = luma_of(overlay.copy)
    ours, theirs = (np.abs(each - blur(each, 1.0))[part] for each in (found.expected, luma))
    brought = np.mean(np.maximum(theirs - 1.5 * ours - 2, 0) ** 2)
    return bool(np.mean((luma - found.expected)[part]) > 0 and brought < _GLARE_DETAIL)


def _has_slipped(overlay: Overlay, found: Differences, part: np.ndarray) -> bool:
    """A crease or a curl may shift a part by more than the warp takes up."""
    x, y, width, height = cv2.boundingRect(part.view(np.uint8))
    around = np.pad(luma_of(overlay.copy), _SLIP, "edge")[
        y : y + height + 2 * _SLIP, x : x + width + 2 * _SLIP
    ]
    ours = found.expected[y : y + height, x : x + width]
    ours, around = (each - blur(each, 3.0) for each in (blur(ours, 0.8), blur(around, 0.8)))
    scores = cv2.matchTemplate(around, ours, cv2.TM_CCOEFF_NORMED)
    return bool(scores.max() > max(0.85, (1 + scores[_SLIP, _SLIP]) / 2))

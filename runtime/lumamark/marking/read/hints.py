"""Why a picture did not read, so that a kiosk can guide its visitor. `Result` lists the answers."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.marking.format.grid import WORKING_SIDE
from lumamark.marking.read import thresholds
from lumamark.marking.read.checks import Lead
from lumamark.marking.read.views import Views
from lumamark.marking.result import Hint

_REBLUR = 2.0  # pixels


def hint_for(views: Views, lead: Lead) -> Hint | None:
    """Judge the middle of a picture in which a full search read nothing, and whose best guess was `lead`."""
    grid = views.grid(views.working_zoom)
    top, left = (round(thresholds.HELD_MARGIN * side) for side in grid.shape)
    middle = grid[top:-top, left:-left]
    seen = lead.evidence > thresholds.HINT_EVIDENCE
    if np.mean(middle < thresholds.DARK_LEVEL) > 0.95:
        return "dark"
    if _glare(middle) > thresholds.GLARE_SHARES[seen]:
        return "glare"
    if (lead.zoom if seen else _held_zoom(views)) < thresholds.FAR_ZOOM:
        return "far"
    if seen and math.prod(views.shape) < thresholds.CLOSE_SHARE * (WORKING_SIDE * lead.zoom) ** 2:
        return "close"
    if _blur(middle) * (views.working_zoom / lead.zoom if seen else 1) > thresholds.BLURS[seen]:
        return "blurred"
    return "faint" if seen else None


def _held_zoom(views: Views) -> float:
    """Return the pixels to each of a tile's, were a stamped picture the outline at the middle of the frame."""
    held = views.held_outline()
    return math.inf if held is None else math.sqrt(cv2.contourArea(held)) / WORKING_SIDE


def _glare(grid: np.ndarray) -> float:
    """Return the share that is burnt out, unless it ends as sharply as a white page or border does."""
    burnt = (grid > thresholds.GLARE_LEVEL).astype(np.uint8)
    rim = cv2.dilate(burnt, np.ones((5, 5), np.uint8)) > burnt
    is_soft = not rim.any() or np.percentile(grid[rim], 25) > thresholds.GLARE_RIM_LEVEL
    return float(burnt.mean()) if is_soft else 0.0


def _blur(grid: np.ndarray) -> float:
    """Return the standard deviation of the blur of the strongest edges, from how little more blur flattens them."""
    steepest = []
    for each in (grid, cv2.GaussianBlur(grid, (0, 0), _REBLUR)):
        slopes = cv2.magnitude(
            *(cv2.Sobel(each, cv2.CV_32F, *order, scale=0.125) for order in ((1, 0), (0, 1)))
        )
        steepest.append(float(np.percentile(slopes[::2, ::2], 99.8)))
    sharp, blurred = steepest
    return (
        _REBLUR * blurred / math.sqrt(max(sharp**2 - blurred**2, 1e-6))
        if blurred > thresholds.EDGE_CONTRAST
        else 0.0
    )

"""A picture in about 64x64 cells: what a version 1 line holds, and what a shortlist is drawn up from."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.marking.format.grid import nominal_zoom
from lumamark.marking.result import Geometry, Result
from lumamark.pixels import plane
from lumamark.pixels.luma import Luma, Shape
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.comparison.structure import CELLS, FINE, Window, cell_side

PLACE_VALUES = 3 ** np.arange(5)


@one_blas_thread
def cells_of(luma: Luma) -> np.ndarray:
    """Return an upright picture's structure in about 64x64 cells, each from about -2 to 2."""
    height, width = luma.shape
    cell = cell_side(luma.shape)
    rows, columns = round(height / cell), round(width / cell)
    if not min(rows, columns):
        raise ValueError("impossible sizes")
    fine = luma.grid((rows * FINE, columns * FINE))
    return cv2.resize(
        Window(np.ones_like(fine)).structure(fine), (columns, rows), interpolation=cv2.INTER_AREA
    )


def unpack_cells(packed: bytes, grid: tuple[int, int]) -> np.ndarray:
    """Return the steps of a version 1 line, from its bytes and its (columns, rows)."""
    columns, rows = grid
    if columns * rows > 2 * CELLS:
        raise ValueError("impossible sizes")
    digits = (np.frombuffer(packed, np.uint8)[:, None] // PLACE_VALUES % 3).ravel()[: rows * columns]
    return (digits - 1).astype(np.float32).reshape(rows, columns)


def cells_of_copy(
    size: tuple[int, int], grid: Shape, glimpse: Glimpse, result: Result, whole: bool
) -> np.ndarray | None:
    """Return a copy's cells, upright and at the scale of a picture's. If `whole`, they fill its grid, or are None."""
    fine = (grid[0] * FINE, grid[1] * FINE)
    region, as_part, as_whole = _maps(size, fine, glimpse, result)
    if (straighten := as_whole if whole else as_part) is None:
        return None
    copy = _straightened(glimpse, region, straighten, fine)
    rows, columns = grid if whole else (-(-side // FINE) for side in copy.shape)
    return cv2.resize(copy, (columns, rows), interpolation=cv2.INTER_AREA)


def _maps(
    size: tuple[int, int], fine: Shape, glimpse: Glimpse, result: Result
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the marked region's corners, and two maps from the copy to a picture's fine samples.

    The first holds up to a shift. The second takes the region to be the whole picture, perhaps in perspective.
    """
    original = size[1], size[0]
    region = np.array(result.region) - 0.5 if result.region else plane.corners_of(glimpse.shape)
    linear = _linear_map(result.geometry or Geometry(), original, glimpse.shape)
    as_part = plane.resize_matrix(original, fine) @ plane.affine(np.linalg.inv(linear))
    seen, corners = plane.apply(as_part, region), plane.corners_of(fine)
    offsets = (seen - seen.mean(0))[:, None] - (corners - corners.mean(0))
    nearest = np.linalg.norm(offsets, axis=2).argmin(1)
    return region, as_part, plane.between(region, corners[nearest]) if len(set(nearest)) == 4 else None


def _linear_map(geometry: Geometry, original: Shape, copy: Shape) -> np.ndarray:
    """Return the 2x2 map from the original's pixels to the copy's."""
    zoom = geometry.scale * nominal_zoom(copy) / max(nominal_zoom(original), 1.0)
    stretch, angle = math.sqrt(geometry.aspect), math.radians(geometry.rotation_deg)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    return zoom * turn @ np.diag([-stretch if geometry.mirrored else stretch, 1 / stretch])


def _straightened(glimpse: Glimpse, region: np.ndarray, straighten: np.ndarray, fine: Shape) -> np.ndarray:
    """Return the structure of a copy's region in fine samples."""
    corners = plane.apply(straighten, region)
    reach = 2 * max(fine)  # a page around a picture may be far larger than the picture
    low = np.maximum(corners.min(0), corners.mean(0) - reach)
    size = (
        np.ceil(np.minimum(corners.max(0), corners.mean(0) + reach) - low - 0.01).astype(int).clip(1).tolist()
    )
    small = glimpse.shrunk(0.7 / math.sqrt(abs(np.linalg.det(plane.stretch_of(straighten, region.mean(0))))))
    warp = plane.translation(-low - 0.5) @ straighten @ np.linalg.inv(small.from_copy)
    copy = cv2.warpPerspective(small.luma, warp, size, borderMode=cv2.BORDER_REPLICATE)
    inside = np.zeros_like(copy)
    cv2.fillConvexPoly(inside, np.rint(corners - low - 0.5).astype(np.int32), 1.0)
    return Window(inside).structure(copy)

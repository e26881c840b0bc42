"""What a pinhole camera does to a print, so that the search can undo it.

A free homography has two tilts and a skew that no search could afford over a large window. For a camera the skew
follows from the tilts, which leaves few enough to try. Likewise the bow of a print's edges gives its whole curl.
The lens is taken to be a webcam's, aimed at the middle of the frame; `growth` mends what that gets wrong.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from lumamark.marking.bend import Bend
from lumamark.marking.read import thresholds
from lumamark.pixels.luma import Shape
from lumamark.pixels.plane import affine, apply, corners_of


def _lens(frame: Shape) -> np.ndarray:
    """Return the map from rays to a frame's pixels."""
    return affine(thresholds.FOCAL_LENGTH * max(frame) * np.eye(2), corners_of(frame).mean(0))


@cache
def _tilts() -> np.ndarray:
    """Return the maps from planes to rays, [N, 3, 3], for slopes on a hexagonal grid. The middle one is untilted."""
    reach = math.ceil(1.2 * thresholds.TILT_REACH / thresholds.TILT_STEP)
    row, column = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    slopes = thresholds.TILT_STEP * np.stack([column + row % 2 / 2, row * math.sqrt(0.75)], 1)
    maps = []
    for x, y in slopes[np.hypot(*slopes.T) <= thresholds.TILT_REACH]:
        slope = math.hypot(x, y)
        turn = cv2.Rodrigues(np.array([y, -x, 0]) * math.atan(slope) / (slope or 1))[0]
        maps.append(np.column_stack([turn[:, :2], (0, 0, 1)]))
    return np.array(maps)


def straightenings(frame: Shape, centre: np.ndarray) -> np.ndarray:
    """Return maps, [N, 3, 3], from tilted planes into a frame. Each takes (0, 0) to `centre`, and keeps areas there."""
    maps = _lens(frame) @ _tilts()
    origins = np.linalg.solve(maps, np.broadcast_to([*centre, 1.0], (len(maps), 3))[..., None])[..., 0]
    maps[:, :, 2] = (*centre, 1)
    maps[:, :, :2] *= origins[:, 2, None, None]
    maps[:, :, :2] /= np.sqrt(np.abs(np.linalg.det(maps)))[:, None, None]
    return maps


def curls(to_frame: np.ndarray, shape: Shape, middles: np.ndarray, frame: Shape) -> Iterator[Bend]:
    """Yield bends that may flatten a curled print, the likeliest first; none if its edges show no curl.

    `to_frame` maps a view of this shape onto the print's corners. `middles` are the frame's (x, y) points halfway
    along its top, right, bottom and left edges.
    """
    to_view, size = np.linalg.inv(to_frame), np.array(shape[::-1], float)
    top, right, bottom, left = apply(to_view, middles) + 0.5
    bows = np.array([(top[1], bottom[1] - size[1]), (left[0], right[0] - size[0])])
    # A sheet curls along one axis. The edges along it then bow apart or together, as their middles near the lens.
    spreads = (bows[:, 1] - bows[:, 0]) / size[::-1]
    axis = int(np.abs(spreads).argmax())
    if not max(thresholds.CURLS[0], 2 * abs(spreads[1 - axis])) < abs(spreads[axis]) < thresholds.CURLS[1]:
        return
    # Each point moves straight to or from the vanishing point of the sheet's normal.
    lens = _lens(frame)
    normal = to_view @ lens @ lens.T @ to_view[2]
    vanishing = normal[axis] / normal[2] + 0.5
    places = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T * size
    along, across = places[:, axis] - size[axis] / 2, places[:, 1 - axis] / size[1 - axis]
    height = 1 - (2 * along / size[axis]) ** 2
    for leaning, swelling in thresholds.CURL_SHARES:
        moves = np.empty_like(places)
        moves[:, 1 - axis] = bows[axis, 0] + across * (bows[axis, 1] - bows[axis, 0])
        moves[:, axis] = spreads[axis] * (leaning * (size[axis] / 2 - vanishing) + swelling * along)
        moves *= (height / (1 + spreads[axis] * (1 - height)))[:, None]
        yield Bend.between(places - 0.5, places - 0.5 + moves, 0)

"""What a reading says about the picture: the geometry that was undone, and where the mark lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from lumamark.marking.format.grid import working_shape
from lumamark.marking.format.payload import code_signs
from lumamark.marking.format.tile import Carrier
from lumamark.marking.read.alignment import fold
from lumamark.marking.read.bands import soft_bits
from lumamark.marking.read.checks import Decoded, agreement
from lumamark.marking.read.coarse import coarse_table, guess_coarse
from lumamark.marking.read.decoding import Reading
from lumamark.marking.read.scoring import best_rectangle
from lumamark.marking.read.thresholds import INSET_SHARE
from lumamark.marking.read.views import View, Views
from lumamark.marking.result import Geometry, Region, Result
from lumamark.pixels.luma import Shape
from lumamark.pixels.plane import affine, apply, corners_of, stretch_of, translation

_CELL = 8


def tile_result(reading: Reading, views: Views, corners: np.ndarray | None = None) -> Result:
    """Describe a reading of the tile, whose marked area has these corners in the picture.

    By default that is the reading's view, unless it was redrawn or is far larger than a stamped picture.
    """
    view = reading.view
    if corners is None:
        pixel = abs(np.linalg.det(stretch_of(np.linalg.inv(reading.to_view), corners_of(view.shape).mean(0))))
        is_large = view.estimate.size * pixel > 1.3 * np.prod(views.shape) / views.nominal_zoom**2
        corners = (
            marked_corners(reading, view)
            if is_large or view.is_redrawn
            else view.locate(corners_of(view.shape))
        )
    to_picture = view.to_picture @ reading.to_view
    places = apply(np.linalg.inv(to_picture), np.vstack([corners, corners.mean(0)]))
    *at_corners, linear = (stretch_of(to_picture, place) for place in places)
    sizes = [math.sqrt(abs(np.linalg.det(stretch))) for stretch in at_corners]
    geometry = geometry_of(linear / views.nominal_zoom, max(sizes) / min(sizes) - 1)
    region = _region((corners + 0.5).clip(0, views.shape[::-1]))
    result = _result(reading.decoded, geometry, region, to_picture)
    return replace(result, bend=view.bend.before(reading.to_view)) if view.bend else result


def whole_picture_result(decoded: Decoded, pose: np.ndarray, shape: Shape) -> Result:
    """Describe a reading of an uncropped copy, which was turned, mirrored or stretched by the 2x2 `pose`."""
    width, height = np.abs(np.linalg.inv(pose)) @ shape[::-1]
    size = np.array(working_shape((round(height), round(width)))[::-1])
    linear = np.sign(pose) * np.array(shape[::-1])[:, None] / size
    to_picture = affine(linear, corners_of(shape).mean(0) - linear @ (size - 1) / 2)
    return _result(decoded, geometry_of(pose), _region(corners_of(shape) + 0.5), to_picture, whole=True)


def mapped(result: Result, matrix: np.ndarray) -> Result:
    """Return a result as it is in another picture, into whose pixels `matrix` maps this one's."""
    if result.region is None:
        return result
    region = _region(apply(matrix, np.array(result.region) - 0.5) + 0.5)
    return replace(result, region=region, homography=matrix @ result.homography)


def presence(result: Result, views: Views, carriers: Sequence[Carrier]) -> float:
    """Return a picture's agreement with a mark that was read from another, in which it lay the same way."""
    assert result.payload and result.tag and result.region and result.homography is not None
    carrier = next(carrier for carrier in carriers if carrier.key.id == result.key_id)
    if result.whole:
        grid = views.grid(views.working_zoom)
        bits = guess_coarse(carrier.coarse, coarse_table(grid), grid).soft_bits
        return agreement(bits, result.payload, result.tag)
    region, to_tile = np.array(result.region, np.float32), np.linalg.inv(result.homography)
    if result.bend or cv2.contourArea(region) < INSET_SHARE * math.prod(views.shape):
        corners = apply(to_tile, region)  # the room around a print would drown it
        from_view, (width, height) = translation(corners.min(0)), np.ptp(corners, axis=0).astype(int) + 1
        bend = result.bend and result.bend.before(from_view)
        view = views.warped(result.homography @ from_view, (height, width), bend)
    else:
        zoom = math.sqrt(abs(np.linalg.det(stretch_of(result.homography, apply(to_tile, region.mean(0))))))
        view = views.at_zoom(max(zoom, views.nominal_zoom / 2))
    spectrum = fold(view.estimate, np.linalg.inv(view.to_picture) @ result.homography)
    return agreement(soft_bits(spectrum, carrier), result.payload, result.tag)


def _result(
    decoded: Decoded, geometry: Geometry, region: Region, to_picture: np.ndarray, whole: bool = False
) -> Result:
    payload, tag, key, margin_db = decoded
    return Result(payload, margin_db, key.id, geometry, region, to_picture, whole, tag)


def _region(corners: np.ndarray) -> Region:
    """Round four (x, y) corners, measured from the picture's top left edge, to a tenth of a pixel."""
    a, b, c, d = ((round(float(x), 1), round(float(y), 1)) for x, y in corners)
    return a, b, c, d


def geometry_of(linear: np.ndarray, perspective: float = 0.0) -> Geometry:
    """Describe a 2x2 map."""
    determinant = float(np.linalg.det(linear))
    if determinant < 0:
        linear = linear * (-1, 1)
    turn = math.atan2(linear[0, 1] - linear[1, 0], linear[0, 0] + linear[1, 1])
    return Geometry(
        rotation_deg=round(math.degrees(turn), 2) + 0.0,  # the sum turns -0.0 into 0.0
        scale=round(math.sqrt(abs(determinant)), 3),
        aspect=round(math.hypot(*linear[:, 0]) / math.hypot(*linear[:, 1]), 3),
        mirrored=determinant < 0,
        perspective=round(perspective, 3),
    )


def marked_corners(reading: Reading, view: View) -> np.ndarray:
    """Return the picture's (x, y) corners of the rectangle of `view` in which the decoded tile is present."""
    signs = code_signs(reading.decoded.payload, reading.decoded.tag)
    tile = np.fft.irfft2(reading.carrier.spectrum(signs)).astype(np.float32)
    to_tile = np.linalg.inv(reading.view.to_picture @ reading.to_view) @ view.to_picture
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    expected = cv2.warpPerspective(tile, to_tile, view.shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
    cells = (max(view.shape[0] // _CELL, 1), max(view.shape[1] // _CELL, 1))
    likeness, power = (
        cv2.resize(view.estimate * other, cells[::-1], interpolation=cv2.INTER_AREA)
        for other in (expected, view.estimate)
    )
    # Where the mark is, agreement follows the filter's power; elsewhere it is zero. Cut halfway between.
    inside = (slice(None), slice(None))
    for _ in range(3):
        ratio = max(float(likeness[inside].sum()), 0.0) / (float(power[inside].sum()) + 1e-20)
        floor = 0.02 * power[inside].mean()
        top, bottom, left, right = best_rectangle(likeness - np.float32(0.4 * ratio) * (power + floor))
        inside = (slice(top, bottom), slice(left, right))
    corners = corners_of((bottom - top, right - left)) + 0.5 + (left, top)
    return view.locate(corners * np.divide(view.shape, cells)[::-1] - 0.5)

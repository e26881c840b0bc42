"""The size of the working grid, on which the tile repeats. Part of the format."""

from __future__ import annotations

import math

from lumamark.pixels.luma import Shape

WORKING_SIDE = 576
_SHORT_SIDE_FLOOR = 256  # so that a slice of a panorama still holds whole tiles


def nominal_zoom(shape: Shape) -> float:
    """Return picture pixels per working pixel, were a small picture enlarged as a large one is shrunk."""
    return min(math.sqrt(shape[0] * shape[1]) / WORKING_SIDE, min(shape) / _SHORT_SIDE_FLOOR)


def scaled(shape: Shape, zoom: float) -> Shape:
    """Divide a (height, width) by `zoom`, rounding halves up."""
    return int(shape[0] / zoom + 0.5), int(shape[1] / zoom + 0.5)


def working_shape(shape: Shape) -> Shape:
    """Return the (height, width) of the grid on which a picture of this size is stamped."""
    return scaled(shape, max(nominal_zoom(shape), 1.0))

"""A residual that is enlarged and dithered once, so that adding it to each frame costs about a copy."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lumamark.errors import InputError
from lumamark.jit import exact_kernel
from lumamark.pixels.luma import Coding, Luma


class Overlay:
    """A mid-grey plane that carries the residual, laid out as the frames' rows are. It is allocated once."""

    def __init__(self, plane: np.ndarray, coding: Coding) -> None:
        self._coding, self._layout = coding, _layout(plane)
        self._step = 2 if plane.strides[1] == 2 * plane.itemsize else 1  # in YUYV, chroma lies between
        self._rows = np.empty((plane.shape[0], (plane.shape[1] - 1) * self._step + 1), plane.dtype)

    def fits(self, plane: object) -> bool:
        return isinstance(plane, np.ndarray) and _layout(plane) == self._layout

    def draw(self, residual: np.ndarray) -> None:
        """Take a residual in float32 grey levels, on a grid of any size."""
        self._rows.fill(self._coding.middle)
        Luma(self._rows[:, :: self._step], self._coding).add_in_place(residual)

    def add_to(self, plane: np.ndarray) -> None:
        """Change a plane exactly as `Luma.add_in_place` would."""
        if not plane.flags.writeable:
            raise InputError("the frame is read-only, so it cannot be stamped in place")
        size, (height, length) = plane.itemsize, self._rows.shape
        limits = (self._coding.middle, self._coding.black, self._coding.white)
        if (
            plane.flags.aligned
            and plane.strides[1] == self._step * size
            and plane.strides[0] >= length * size
        ):
            stride = plane.strides[0] // size
            _add(as_strided(plane, ((height - 1) * stride + length,), (size,)), stride, self._rows, limits)
        else:  # a turned or flipped view, which no camera gives
            packed = np.zeros_like(self._rows)
            packed[:, :: self._step] = plane
            _add(packed.ravel(), length, self._rows, limits)
            plane[...] = packed[:, :: self._step]


def _layout(plane: np.ndarray) -> tuple[object, ...]:
    return plane.shape, plane.dtype, plane.strides[1]


@exact_kernel
def _add(samples: np.ndarray, stride: int, overlay: np.ndarray, limits: tuple[int, int, int]) -> None:
    """A sample that lies outside the legal range is never pushed further out, nor pulled in."""
    sample = samples.dtype.type  # every step is cast back, which keeps the vector lanes this narrow
    middle, lowest, highest = sample(limits[0]), sample(limits[1]), sample(limits[2])
    for y in range(overlay.shape[0]):
        row, drawn = samples[y * stride :], overlay[y]
        for x in range(len(drawn)):
            old = row[x]
            up = min(sample(max(drawn[x], middle) - middle), sample(max(highest, old) - old))
            down = min(sample(middle - min(drawn[x], middle)), sample(old - min(lowest, old)))
            row[x] = old + up - down

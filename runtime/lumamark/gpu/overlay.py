"""A stream's overlay, kept on the GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from lumamark.gpu.device import Lane
from lumamark.gpu.kernels import load_kernels
from lumamark.gpu.luma import GpuLuma
from lumamark.pixels.luma import Coding, is_on_gpu
from lumamark.pixels.resident import Frame


class GpuOverlay:
    """As `marking.stamp.overlay.Overlay`, for frames on the GPU, whose filling a `GpuLuma` has waited for."""

    def __init__(self, plane: Any, coding: Coding) -> None:
        self._coding, self._kernels, frame = coding, load_kernels(), Frame.of(plane)
        lane = Lane(self._kernels.lane.gpu)  # frees the plane when the overlay goes
        with lane.use():
            memory = lane.held["plane"] = lane.gpu.driver.mem_alloc(frame.size * frame.itemsize)
        strides = (frame.shape[1] * frame.itemsize, frame.itemsize)
        self._plane = Frame(lane, int(memory), frame.shape, strides, frame.dtype, read_only=False)

    def fits(self, plane: Any) -> bool:
        frame = Frame.of(plane) if is_on_gpu(plane) else None
        return frame is not None and (frame.shape, frame.dtype) == (self._plane.shape, self._plane.dtype)

    def draw(self, residual: np.ndarray) -> None:
        lane, plane, luma = self._kernels.lane, self._plane, GpuLuma(self._plane, self._coding)
        fill = lane.gpu.driver.memset_d8_async if plane.itemsize == 1 else lane.gpu.driver.memset_d16_async
        with lane.use():
            fill(plane.address, self._coding.middle, plane.size, lane.stream)
            luma.adding(residual)()

    def add_to(self, plane: Any) -> None:
        frame = Frame.of(plane)
        frame.check_writable()
        with self._kernels.lane.use():
            self._kernels.lay(frame, self._coding, self._plane.address)()

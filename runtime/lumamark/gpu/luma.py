"""`Luma` for a frame on the GPU. Only the small grid and the residual cross to and from the host."""

from __future__ import annotations

import numpy as np

from lumamark.gpu.kernels import Launch, load_kernels
from lumamark.pixels.luma import Coding, Luma, luma_weights
from lumamark.pixels.resident import Frame
from lumamark.pixels.taps import Taps


class GpuLuma(Luma):
    """Made by `of_image` or `of_plane`. It shrinks and stamps in place, and makes no copy."""

    _samples_of = staticmethod(Frame.of)

    def __init__(self, frame: Frame, coding: Coding, bgr: bool = False) -> None:
        self.frame, self.coding = frame, coding
        self.shape = frame.shape[0], frame.shape[1]
        self._weights = luma_weights(frame.ndim, bgr)
        self._kernels = load_kernels()
        # Neither PyTorch nor PyCUDA names the stream that is still filling an array, so wait for them all.
        gpu = self._kernels.lane.gpu
        with gpu.current():
            gpu.driver.Context.synchronize()

    def add_in_place(self, residual: np.ndarray) -> None:
        self.frame.check_writable()
        with self._kernels.lane.use():
            self.adding(residual)()

    def adding(self, residual: np.ndarray) -> Launch:
        """Upload a residual, and return the launch that adds it. The caller holds the kernels' lane."""
        return self._kernels.add(self.frame, self.coding, *self._fit(residual))

    def _shrink(self, weights: np.ndarray, row_taps: Taps, column_taps: Taps) -> np.ndarray:
        out = np.empty((len(row_taps[0]), len(column_taps[0])), np.float32)
        with self._kernels.lane.use():
            self._kernels.shrink(self.frame, weights, row_taps, column_taps)()
            self._kernels.lane.download("grid", out)
        return out

"""Putting a frame on the GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from lumamark.gpu.device import Lane, open_gpu


class ResidentArray:
    """A copy of a NumPy array on the GPU, for self-tests and benchmarks."""

    def __init__(self, array: np.ndarray) -> None:
        self._lane, self._shape, self._dtype = Lane(open_gpu()), array.shape, array.dtype
        with self._lane.use():
            self.address = self._lane.upload("array", array)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": self._shape, "typestr": self._dtype.str, "data": (self.address, False)}

    def get(self) -> np.ndarray:
        """Return a copy on the host."""
        array = np.empty(self._shape, self._dtype)
        with self._lane.use():
            self._lane.download("array", array)
        return array

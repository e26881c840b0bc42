"""Frames in a GPU's memory, as `__cuda_array_interface__` describes them. Nothing here touches a GPU."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lumamark.errors import InputError


@dataclass(frozen=True)
class Frame:
    """A caller's array. Strides are in bytes, and may be negative."""

    owner: object  # kept, so that the memory is not freed
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    read_only: bool

    @classmethod
    def of(cls, array: Any) -> Frame:
        try:
            interface = array.__cuda_array_interface__
            shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
            packed = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            strides = tuple(map(int, interface.get("strides") or packed))
            address, read_only = int(interface["data"][0]), bool(interface["data"][1])
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"the frame's __cuda_array_interface__ is malformed: {error!r}") from error
        if interface.get("mask") is not None:
            raise InputError("a frame on the GPU cannot have a mask")
        # Either fault would end the CUDA context for the whole process.
        if len(strides) != len(shape) or (not address and all(shape)):
            raise InputError(
                "the frame's __cuda_array_interface__ has no address, or strides unlike its shape"
            )
        if dtype.itemsize and any(offset % dtype.itemsize for offset in (address, *strides)):
            raise InputError(f"the frame's address and strides must be multiples of {dtype.itemsize} bytes")
        return cls(array, address, shape, strides, dtype, read_only)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {"version": 3, "data": (self.address, self.read_only), **layout}

    def as_bytes(self) -> Frame:
        """Return a contiguous array as one row of bytes."""
        span = self.itemsize
        for count, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if count > 1 and stride != span:
                raise InputError(f"a raw frame is a contiguous buffer, but this has strides {self.strides}")
            span *= count
        return self.view((span,), np.dtype(np.uint8), 0, (1,))

    def view(self, shape: tuple[int, ...], dtype: np.dtype, offset: int, strides: tuple[int, ...]) -> Frame:
        return replace(self, address=self.address + offset, shape=shape, strides=strides, dtype=dtype)

    def check_writable(self) -> None:
        if self.read_only or 0 in self.strides:
            raise InputError("the frame is read-only, so it cannot be stamped in place")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

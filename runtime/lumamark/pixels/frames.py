"""Where luma lies in a camera's raw frame."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from lumamark.errors import InputError, LimitError
from lumamark.pixels.luma import is_on_gpu
from lumamark.pixels.resident import Frame

MAX_SIDE = 16384
_MAX_STRIDE_BYTES = 8 * MAX_SIDE


class _Layout(NamedTuple):
    bit_depth: int = 8
    msb_aligned: bool = False
    step: int = 1  # samples from one luma sample to the next
    first: int = 0  # samples before the first luma sample
    chroma_planes: int = 0  # after the luma plane, at half its height: one of pairs, or two of half its width


_LAYOUTS = {
    "nv12": _Layout(chroma_planes=1),
    "nv21": _Layout(chroma_planes=1),
    "i420": _Layout(chroma_planes=2),
    "yv12": _Layout(chroma_planes=2),
    "yuyv": _Layout(step=2),
    "uyvy": _Layout(step=2, first=1),
    "p010": _Layout(10, msb_aligned=True, chroma_planes=1),
    "gray": _Layout(),
}
_OTHER_NAMES = {  # as FFmpeg, GStreamer and V4L2 spell them
    "yuv420p": "i420",
    "yu12": "i420",
    "yuyv422": "yuyv",
    "yuy2": "yuyv",
    "uyvy422": "uyvy",
    "p010le": "p010",
    "p010_10le": "p010",
    "gray8": "gray",
    "grey": "gray",
}
FFMPEG_NAMES = frozenset({"yuv420p", "yuyv422", "uyvy422", "p010le"})  # which no other tool uses


@dataclass(frozen=True)
class FrameFormat:
    """A raw frame's layout: nv12, nv21, i420, yv12, yuyv, uyvy, p010 or gray.

    `stride` is the bytes from one row of luma to the next, if rows are padded. `gstreamer` pads as GStreamer does
    by default: each plane's rows to a multiple of four bytes, and the luma above chroma to an even height.
    """

    name: str
    width: int
    height: int
    stride: int | None = None
    gstreamer: bool = False

    def __post_init__(self) -> None:
        name = str(self.name).lower()
        object.__setattr__(self, "name", _OTHER_NAMES.get(name, name))
        if self.name not in _LAYOUTS:
            raise InputError(f"no frame format is called {name!r}; choose from {', '.join(_LAYOUTS)}")
        if not all(isinstance(side, Integral) and side > 0 for side in (self.width, self.height)):
            raise InputError(f"a frame's sides are whole numbers above 0, not {self.width!r}x{self.height!r}")
        if max(self.width, self.height) > MAX_SIDE:
            raise LimitError(f"the frame is {self.width}x{self.height}; a side may be at most {MAX_SIDE}")
        size = self._dtype.itemsize
        if self.stride is not None and not (
            isinstance(self.stride, Integral)
            and self.stride in range(self._row_bytes, _MAX_STRIDE_BYTES + 1, size)
        ):
            raise InputError(
                f"the stride of {self} is a whole number of samples, from {self._row_bytes} "
                f"to {_MAX_STRIDE_BYTES} bytes, not {self.stride!r}"
            )

    def __str__(self) -> str:
        return f"{self.width}x{self.height} {self.name}"

    @property
    def bit_depth(self) -> int:
        return _LAYOUTS[self.name].bit_depth

    @property
    def msb_aligned(self) -> bool:
        return _LAYOUTS[self.name].msb_aligned

    @property
    def frame_bytes(self) -> int:
        """The size of a whole frame whose planes follow each other without a gap."""
        rows = self.height + (self.height % 2 if self.gstreamer and self.chroma_stride else 0)
        chroma_rows = _LAYOUTS[self.name].chroma_planes * ((self.height + 1) // 2)
        return self.luma_stride * rows + self.chroma_stride * chroma_rows

    @property
    def luma_bytes(self) -> int:
        """The bytes from the first row of luma to the end of the last."""
        return self.luma_stride * (self.height - 1) + self._row_bytes

    @property
    def luma_stride(self) -> int:
        return self.stride or self._padded(self._row_bytes)

    @property
    def chroma_stride(self) -> int:
        """The bytes from one row of a chroma plane to the next, or 0 if there is no such plane."""
        planes, pair_bytes = _LAYOUTS[self.name].chroma_planes, 2 * self._dtype.itemsize
        return planes and self._padded((self.luma_stride + -self.luma_stride % pair_bytes) // planes)

    def luma(self, buffer: Any) -> Any:
        """Return the HxW luma samples of a frame as a view of any contiguous buffer, such as an mmap or a GPU's."""
        layout, size = _LAYOUTS[self.name], self._dtype.itemsize
        shape, strides = (self.height, self.width), (self.luma_stride, layout.step * size)
        data = Frame.of(buffer).as_bytes() if is_on_gpu(buffer) else _bytes_of(buffer)
        if data.size < (needed := self.luma_bytes):
            raise InputError(f"the luma of {self} takes {needed:,} bytes, but the buffer has {data.size:,}")
        if isinstance(data, Frame):
            return data.view(shape, self._dtype, layout.first * size, strides)
        return np.ndarray(shape, self._dtype, data, layout.first * size, strides)

    def _padded(self, row_bytes: int) -> int:
        return row_bytes + -row_bytes % 4 if self.gstreamer else row_bytes

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.bit_depth == 8 else np.uint16)

    @property
    def _row_bytes(self) -> int:
        step = _LAYOUTS[self.name].step
        return (self.width + -self.width % step) * step * self._dtype.itemsize


def _bytes_of(buffer: Any) -> np.ndarray:
    try:
        return np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise InputError(f"a raw frame is a contiguous buffer of bytes: {error}") from error

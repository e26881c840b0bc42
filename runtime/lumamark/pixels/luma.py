"""A picture or a camera's plane, seen as luma: shrink it to a grid, or add a residual to it."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lumamark.errors import InputError
from lumamark.pixels import kernels
from lumamark.pixels.bands import in_bands
from lumamark.pixels.lanes import RUN
from lumamark.pixels.taps import Taps, area_taps, bilinear_taps, column_pieces, column_runs, row_vectors

Shape = tuple[int, int]

_RGB_WEIGHTS = (0.299, 0.587, 0.114)
_MAX_PIXEL_STEP = 4


@dataclass(frozen=True)
class Coding:
    """How samples stand for light."""

    bit_depth: int
    padding_bits: int = 0  # zeros below the value, as in P010
    limited_range: bool = False

    @property
    def dropped_bits(self) -> int:
        """How many of a 16-bit residual's bits are finer than a sample."""
        return 16 - self.bit_depth

    @property
    def black(self) -> int:
        return 16 << self.bit_depth - 8 + self.padding_bits if self.limited_range else 0

    @property
    def middle(self) -> int:
        return 1 << self.bit_depth + self.padding_bits - 1

    @property
    def white(self) -> int:
        top = 235 << self.bit_depth - 8 if self.limited_range else (1 << self.bit_depth) - 1
        return top << self.padding_bits


class Luma:
    """The luma of an array, which is not copied if its rows can be read where they lie."""

    threads = 1  # that may share a large picture's rows

    def __init__(self, pixels: np.ndarray, coding: Coding, bgr: bool = False) -> None:
        self._pixels = pixels
        self.coding = coding
        self._weights = luma_weights(pixels.ndim, bgr)
        self._rows = _readable(pixels)
        self._step = self._rows.strides[1] // pixels.itemsize
        self._length = (pixels.shape[1] - 1) * self._step + math.prod(
            pixels.shape[2:]
        )  # of a row, in samples
        self.shape: Shape = (pixels.shape[0], pixels.shape[1])

    @staticmethod
    def _samples_of(array: object) -> Any:
        if not isinstance(array, np.ndarray):
            hint = "; on a GPU, use embed_frame and verify" if is_on_gpu(array) else ""
            raise InputError(f"a picture is a NumPy array, not {type(array).__name__}{hint}")
        return array

    @classmethod
    def of_image(cls, image: np.ndarray, bgr: bool = False) -> Luma:
        """Take an HxW, HxWx3 or HxWx4 picture of uint8 or uint16."""
        image = _check_dtype(cls._samples_of(image))
        if image.ndim != 2 and (image.ndim != 3 or image.shape[2] not in (3, 4)):
            raise InputError(f"a picture's shape is HxW, HxWx3 or HxWx4, not {image.shape}")
        return cls(image, Coding(8 * image.itemsize), bgr)

    @classmethod
    def of_plane(
        cls,
        plane: np.ndarray,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
    ) -> Luma:
        """Take a camera's HxW luma plane, with any strides."""
        plane = _check_dtype(cls._samples_of(plane))
        if plane.ndim != 2:
            raise InputError(f"a luma plane's shape is HxW, not {plane.shape}")
        container_bits = 8 * plane.itemsize
        bit_depth = container_bits if bit_depth is None else bit_depth
        if bit_depth not in range(8, container_bits + 1):
            raise InputError(f"a plane of {plane.dtype} cannot have a bit depth of {bit_depth!r}")
        return cls(plane, Coding(bit_depth, container_bits - bit_depth if msb_aligned else 0, limited_range))

    def grid(self, shape: Shape) -> np.ndarray:
        """Return luma at this size as float32, 0 for black and 255 for white."""
        height, width = min(shape[0], self.shape[0]), min(shape[1], self.shape[1])
        out = self.sampled(area_taps(self.shape[0], height), area_taps(self.shape[1], width))
        if out.shape == shape:
            return out
        import cv2

        return cv2.resize(out, shape[::-1], interpolation=cv2.INTER_CUBIC)

    def sampled(self, row_taps: Taps, column_taps: Taps) -> np.ndarray:
        """Return luma as `grid` does, under any taps whose weights sum to 1."""
        gain = np.float32(255 / (self.coding.white - self.coding.black))
        out = self._shrink(gain * self._weights, row_taps, column_taps)
        if self.coding.black:
            out -= gain * self.coding.black
        return out

    def plus(self, residual: np.ndarray) -> np.ndarray:
        """Return a copy of the picture with a residual (float32 grey levels, any size) spread over it."""
        if self._step != self._pixels[0, 0].size or self._length < kernels.MIN_ROW:
            marked = self._pixels.copy()  # of one channel of a wider array, or of a sliver
            Luma(marked, self.coding).add_in_place(residual)
            return marked
        marked = np.empty(self._pixels.shape, self._pixels.dtype)
        self._add(residual, marked)
        return marked

    def add_in_place(self, residual: np.ndarray) -> None:
        """Spread a residual over the array itself."""
        if not self._pixels.flags.writeable:
            raise InputError("the frame is read-only, so it cannot be stamped in place")
        self._add(residual, self._rows)
        if self._rows is not self._pixels:
            self._pixels[...] = self._rows

    def _shrink(self, weights: np.ndarray, row_taps: Taps, column_taps: Taps) -> np.ndarray:
        samples, stride = _flatten(self._rows, writeable=False)
        height, width = len(row_taps[0]), len(column_taps[0])
        out = np.empty((height, max(width, RUN)), np.float32)
        runs, length = column_runs(column_taps, self._step, weights), max(self._length, kernels.MIN_ROW)

        def work(band: tuple[int, int]) -> None:
            mixed, taken = (
                np.zeros(length + runs[2] * RUN, np.float32),
                np.empty(row_taps[1].shape[1], np.uint32),
            )
            kernels.shrink(samples, stride, row_taps, runs, (mixed, taken, length), out, band)

        in_bands(work, height, self._pixels.size, self.threads)
        return np.ascontiguousarray(out[:, :width])

    def _fit(self, residual: np.ndarray) -> tuple[np.ndarray, Taps, Taps]:
        """Return the residual as a kernel takes it, with the taps that enlarge its rows and its columns."""
        height, width = self.shape
        if residual.shape[0] > height or residual.shape[1] > width:
            import cv2

            size = (min(width, residual.shape[1]), min(height, residual.shape[0]))
            residual = cv2.resize(residual, size, interpolation=cv2.INTER_AREA)
        if self.coding.limited_range:
            residual = residual * np.float32(219 / 255)
        taps = bilinear_taps(residual.shape[0], height), bilinear_taps(residual.shape[1], width)
        return np.ascontiguousarray(residual, np.float32), *taps

    def _add(self, residual: np.ndarray, out: np.ndarray) -> None:
        source, source_stride = _flatten(self._rows, writeable=False)
        target, target_stride = _flatten(out, writeable=True)
        residual, row_taps, _ = self._fit(residual)
        coding, length = self.coding, max(self.shape[1] * self._step, kernels.MIN_ROW)
        tables = (
            row_taps,
            column_pieces(residual.shape[1], self.shape[1], self._step),
            row_vectors(self._length, self._step, len(self._weights), coding.dropped_bits),
            (coding.dropped_bits, coding.padding_bits, coding.black, coding.white),
        )

        def work(band: tuple[int, int]) -> None:
            scratch = np.zeros((3, length + kernels.PIECE), np.int16)
            kernels.add(source, target, (source_stride, target_stride), residual, *tables, scratch, band)

        in_bands(work, self.shape[0], self._pixels.size, self.threads)


def is_on_gpu(array: object) -> bool:
    """Say whether this is a GPU's array, such as CuPy's or PyCUDA's."""
    return not isinstance(array, np.ndarray) and hasattr(array, "__cuda_array_interface__")


def luma_weights(ndim: int, bgr: bool) -> np.ndarray:
    """Return the share of luma in each colour of a picture with this many axes."""
    return np.array((1.0,) if ndim == 2 else _RGB_WEIGHTS[:: -1 if bgr else 1], np.float32)


def pad_to_multiple(grid: np.ndarray, multiple: int) -> np.ndarray:
    """Repeat the last row and column of an HxW grid until a network can take it, as [1, 1, H', W']."""
    below, right = -grid.shape[0] % multiple, -grid.shape[1] % multiple
    if below or right:
        (height, width), inner = grid.shape, grid
        grid = np.empty((height + below, width + right), grid.dtype)
        grid[:height, :width], grid[:height, width:] = inner, inner[:, -1:]
        grid[height:] = grid[height - 1]
    return np.ascontiguousarray(grid)[None, None]


def _check_dtype(array: np.ndarray) -> np.ndarray:
    if array.dtype not in (np.uint8, np.uint16):
        raise InputError(f"a picture's dtype is uint8 or uint16, not {array.dtype}")
    return array


def _readable(pixels: np.ndarray) -> np.ndarray:
    """Return the pixels, or a copy whose rows a kernel can read."""
    if pixels[:1].size < kernels.MIN_ROW:
        rows = np.zeros((len(pixels), kernels.MIN_ROW, *pixels.shape[2:]), pixels.dtype)[:, : pixels.shape[1]]
        rows[...] = pixels
        return rows
    return pixels if _has_plain_rows(pixels) else _packed(pixels)


def _packed(pixels: np.ndarray) -> np.ndarray:
    """Return a contiguous copy. NumPy is slow at the two commonest views: reversed colours, and swapped axes."""
    with suppress(ImportError):  # a camera has no OpenCV
        import cv2

        if pixels.shape[2:] == (3,) and pixels.size and pixels[..., ::-1].flags.c_contiguous:
            return cv2.cvtColor(pixels[..., ::-1], cv2.COLOR_BGR2RGB)
        if pixels.size and pixels.swapaxes(0, 1).flags.c_contiguous:
            return cv2.transpose(pixels.swapaxes(0, 1))
    return np.ascontiguousarray(pixels)


def _has_plain_rows(pixels: np.ndarray) -> bool:
    """Say whether rows run forwards, with packed colours or a small step between a plane's samples."""
    size = pixels.itemsize
    row_stride, pixel_stride = pixels.strides[:2]
    if pixels.ndim == 3:
        plain = pixels.strides[1:] == (pixels.shape[2] * size, size)
    else:
        plain = pixel_stride in range(size, _MAX_PIXEL_STEP * size + 1, size)
    return plain and pixels.flags.aligned and row_stride > (pixels.shape[1] - 1) * pixel_stride


def _flatten(pixels: np.ndarray, writeable: bool) -> tuple[np.ndarray, int]:
    """Return a view from the first sample to the last, and the row stride in samples."""
    size = pixels.itemsize
    if pixels.flags.c_contiguous and pixels.size >= kernels.MIN_ROW:
        flat = pixels.reshape(-1)
        flat.flags.writeable = writeable
        return flat, pixels.size // len(pixels)
    down, *along = (
        (count - 1) * stride // size for count, stride in zip(pixels.shape, pixels.strides, strict=True)
    )
    span = down + max(sum(along) + 1, kernels.MIN_ROW)
    return as_strided(pixels, (span,), (size,), writeable=writeable), pixels.strides[0] // size

"""A frame's summary is its luma on a coarse grid. A run of them is packed by one three-dimensional DCT.

The transform is orthonormal and has one quantiser, so its error is like faint white noise, which falls when a reader
averages over frames or cells. docs/format-records.md specifies the bytes.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.pixels.luma import Shape

CELLS = 768
MAX_FRAMES = 256  # in one run
FINEST_STEP = 2.0  # a codec's own error is larger than what this leaves

_HEADER = struct.Struct("<IIff")  # frames, coefficients that are not zero, the step, and the RMS error
_ROUNDING = 0.35  # below a half: a lone 1 costs more bits than it is worth
_BITS = 6.5  # for each coefficient that is not zero, with its place
_MAX_LEVEL = 1e6


def grid_for(shape: Shape) -> Shape:
    """Return the rows and columns of a frame's summary."""
    side = math.sqrt(shape[0] * shape[1] / CELLS)
    return max(round(shape[0] / side), 2), max(round(shape[1] / side), 2)


@dataclass(frozen=True)
class Run:
    """Consecutive frames."""

    times_ms: np.ndarray  # [frames + 1], from the recording's start: when each begins, and when the last ends
    cells: np.ndarray  # [frames, rows, columns] float32, 0 for black and 255 for white
    noise: float  # the RMS error that packing left, in grey levels


@one_blas_thread
def pack(times_ms: Sequence[int], cells: np.ndarray, budget_bytes: int) -> bytes:
    """Return a run's bytes, as exact as the budget allows. `times_ms` and `cells` are as in `Run`."""
    spectrum = _transform(cells, inverse=False).ravel()
    places = np.flatnonzero(np.abs(spectrum) >= (1 - _ROUNDING) * FINEST_STEP)
    values = spectrum[places]
    sizes, energy = np.abs(values), float(np.square(spectrum, dtype=np.float64).sum())
    count, fixed = budget_bytes * 8 / _BITS, np.diff(times_ms, prepend=0)
    while True:
        rank = len(sizes) - 1 - int(count)
        least = float(np.partition(sizes, rank)[rank]) if rank > 0 else 0.0
        step = np.float32(max(least / (1 - _ROUNDING), FINEST_STEP))
        kept = np.flatnonzero(sizes > (1 - _ROUNDING) * step)
        levels, exact = np.maximum(np.floor(sizes[kept] / step + _ROUNDING), 1), sizes[kept].astype(float)
        error = energy - np.square(exact).sum() + np.square(exact - levels * step).sum()
        parts = fixed, np.diff(places[kept], prepend=-1) - 1, 2 * (levels - 1) + (values[kept] < 0)
        header = _HEADER.pack(len(cells), len(kept), step, math.sqrt(max(error, 0) / len(spectrum)))
        data = header + _deflated(parts)
        if len(data) <= budget_bytes or count <= CELLS / 2:  # even one frame gets a likeness
            return data
        count = max(0.96 * len(kept) * budget_bytes / len(data), CELLS / 2)


@one_blas_thread
def unpack(data: bytes, grid: Shape) -> Run:
    """Undo `pack`. A stolen device can sign anything, so all else is an InputError."""
    try:
        frames, count, step, noise = _HEADER.unpack_from(data)
        total = frames * grid[0] * grid[1]
        if not (0 < frames <= MAX_FRAMES and count <= total and 0 < step < _MAX_LEVEL and 0 <= noise < 256):
            raise ValueError("sizes that no run has")
        lengths = frames + 1, count, count
        raw = zlib.decompressobj().decompress(data[_HEADER.size :], 4 * sum(lengths) + 1)
        gaps_ms, zeros, codes = (
            np.ascontiguousarray(part.reshape(4, length).T).view("<u4").ravel().astype(np.int64)
            for part, length in zip(
                np.split(np.frombuffer(raw, np.uint8), 4 * np.cumsum(lengths[:2])), lengths, strict=True
            )
        )
        spectrum = np.zeros(total, np.float32)
        spectrum[np.cumsum(zeros + 1) - 1] = (codes // 2 + 1) * (1 - 2 * (codes % 2)) * step
    except (ValueError, IndexError, struct.error, zlib.error):
        raise InputError("the timeline is damaged") from None
    cells = _transform(spectrum.reshape(frames, *grid), inverse=True)
    return Run(np.cumsum(gaps_ms), cells.clip(-64, 320), noise)


def _deflated(parts: Sequence[np.ndarray]) -> bytes:
    """Each part's low bytes get a Huffman table of their own. Its higher bytes are mostly runs of zeros."""
    packer, blocks = zlib.compressobj(strategy=zlib.Z_RLE), list[bytes]()
    for part in parts:
        planes = part.astype("<u4").view(np.uint8).reshape(-1, 4).T
        for block in (planes[0], planes[1:]):
            blocks += packer.compress(block.tobytes()), packer.flush(zlib.Z_BLOCK)
    return b"".join(blocks) + packer.flush()


def _transform(values: np.ndarray, inverse: bool) -> np.ndarray:
    time, down, across = (_basis(size).T if inverse else _basis(size) for size in values.shape)
    flat = (values.reshape(-1, values.shape[2]) @ across.T).reshape(values.shape)
    return (time @ (down @ flat).reshape(len(values), -1)).reshape(values.shape)


@lru_cache(maxsize=16)
def _basis(size: int) -> np.ndarray:
    """Return the orthonormal DCT-II, one frequency in each row."""
    places = np.arange(size)
    basis = np.cos(np.pi / size * np.outer(places, places + 0.5)) * math.sqrt(2 / size)
    basis[0] /= math.sqrt(2)
    return basis.astype(np.float32)

"""A frame's summary is its luma on a coarse grid. A run of them is packed by one three-dimensional DCT.

The transform works on small blocks, so what moves spoils only its own. Each block states the largest error that was
left in it, which no reader may take for an edit. docs/formats/records.md specifies the bytes.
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

_HEADER = struct.Struct("<IIf")  # frames, coefficients that are not zero, and the step
_BLOCK_CELLS, _BLOCK_FRAMES = 5, 6
_ROUNDING = 0.35  # below a half: a lone 1 costs more bits than it is worth
_BITS = 7.5  # for each coefficient that is not zero, with its place
_MAX_STEP = 1e6


def grid_for(shape: Shape) -> Shape:
    """Return the rows and columns of a frame's summary."""
    side = math.sqrt(shape[0] * shape[1] / CELLS)
    return max(round(shape[0] / side), 2), max(round(shape[1] / side), 2)


def block_of(size: int) -> np.ndarray:
    """Return the block that each of so many rows or columns belongs to."""
    return np.arange(size) * max(size // _BLOCK_CELLS, 1) // size


@dataclass(frozen=True)
class Run:
    """Consecutive frames. Cells and errors are float32 grey levels, 0 for black and 255 for white."""

    times_ms: np.ndarray  # [frames + 1], from the recording's start: when each begins, and when the last ends
    cells: np.ndarray  # [frames, rows, columns]
    peaks: np.ndarray  # [frames, blocks down, blocks across]: packing left no larger error there


@one_blas_thread
def pack(times_ms: Sequence[int], cells: np.ndarray, budget_bytes: int) -> bytes:
    """Return a run's bytes, as exact as the budget allows. `times_ms` and `cells` are as in `Run`."""
    spectrum = _transform(cells, inverse=False).ravel()
    sizes, gaps_ms = np.abs(spectrum), np.diff(times_ms, prepend=0)
    ascending = np.sort(sizes[sizes > (1 - _ROUNDING) * FINEST_STEP])
    count = budget_bytes * 8 / _BITS
    while True:
        least = ascending[-int(count) - 1] if int(count) < len(ascending) else 0.0
        step = np.float32(max(least / (1 - _ROUNDING), FINEST_STEP))
        places = np.flatnonzero(sizes > (1 - _ROUNDING) * step)
        levels, is_negative = np.maximum(np.floor(sizes[places] / step + _ROUNDING), 1), spectrum[places] < 0
        zeros, codes = np.diff(places, prepend=-1) - 1, 2 * (levels - 1) + is_negative
        errors = np.abs(_cells(zeros, codes, step, cells.shape) - cells)
        data = _HEADER.pack(len(cells), len(places), step) + _deflated(
            (gaps_ms, _peak_codes(errors), zeros, codes)
        )
        if len(data) <= budget_bytes or count <= CELLS / 2:  # even one frame gets a likeness
            return data
        count = max(0.95 * len(places) * budget_bytes / len(data), CELLS / 2)


@one_blas_thread
def unpack(data: bytes, grid: Shape) -> Run:
    """Undo `pack`. A stolen device can sign anything, so all else is an InputError."""
    try:
        frames, count, step = _HEADER.unpack_from(data)
        if not (0 < frames <= MAX_FRAMES and count <= frames * grid[0] * grid[1] and 0 < step < _MAX_STEP):
            raise ValueError("sizes that no run has")
        blocks = -(-frames // _BLOCK_FRAMES), *(int(block_of(size)[-1]) + 1 for size in grid)
        lengths = frames + 1, math.prod(blocks), count, count
        raw = zlib.decompressobj().decompress(data[_HEADER.size :], 4 * sum(lengths) + 1)
        parts = np.split(np.frombuffer(raw, np.uint8), 4 * np.cumsum(lengths[:-1]))
        gaps_ms, peaks, zeros, codes = (
            np.ascontiguousarray(part.reshape(4, length).T).view("<u4").ravel().astype(np.int64)
            for part, length in zip(parts, lengths, strict=True)
        )
        cells = _cells(zeros, codes, step, (frames, *grid))
    except (ValueError, IndexError, struct.error, zlib.error):
        raise InputError("the timeline is damaged") from None
    peaks = np.exp2(np.minimum(peaks, 32).astype(np.float32) / 3).reshape(blocks)
    return Run(np.cumsum(gaps_ms), cells, peaks.repeat(_BLOCK_FRAMES, 0)[:frames])


def _cells(
    zeros: np.ndarray, codes: np.ndarray, step: float | np.float32, shape: tuple[int, ...]
) -> np.ndarray:
    spectrum = np.zeros(math.prod(shape), np.float32)
    spectrum[np.cumsum(zeros + 1) - 1] = (codes // 2 + 1) * (1 - 2 * (codes % 2)) * step
    return _transform(spectrum.reshape(shape), inverse=True)


def _peak_codes(errors: np.ndarray) -> np.ndarray:
    frames, rows, columns = errors.shape
    spare = np.zeros((-frames % _BLOCK_FRAMES, rows, columns), errors.dtype)
    peaks = np.concatenate([errors, spare]).reshape(-1, _BLOCK_FRAMES, rows, columns).max(1)
    for axis in (1, 2):
        peaks = np.maximum.reduceat(peaks, np.unique(block_of(peaks.shape[axis]), return_index=True)[1], axis)
    return np.ceil(3 * np.log2(np.maximum(peaks, 1))).ravel()


def _deflated(parts: Sequence[np.ndarray]) -> bytes:
    """Each part's low bytes get a Huffman table of their own. Its higher bytes are mostly runs of zeros."""
    packer, blocks = zlib.compressobj(strategy=zlib.Z_RLE), list[bytes]()
    for part in parts:
        planes = part.astype("<u4").view(np.uint8).reshape(-1, 4).T
        for block in (planes[0], planes[1:]):
            blocks += packer.compress(block.tobytes()), packer.flush(zlib.Z_BLOCK)
    return b"".join(blocks) + packer.flush()


def _transform(values: np.ndarray, inverse: bool) -> np.ndarray:
    bases = _dct(len(values)), _blockwise(values.shape[1]), _blockwise(values.shape[2])
    time, down, across = (each.T if inverse else each for each in bases)
    flat = (values.reshape(-1, values.shape[2]) @ across.T).reshape(values.shape)
    return (time @ (down @ flat).reshape(len(values), -1)).reshape(values.shape)


@lru_cache(maxsize=16)
def _blockwise(size: int) -> np.ndarray:
    """Return a DCT of each block: first every block's lowest frequency, then every block's next, and so on."""
    blocks = block_of(size)
    basis, frequencies = np.zeros((size, size), np.float32), np.arange(size) - np.searchsorted(blocks, blocks)
    for first, length in zip(*np.unique(blocks, return_index=True, return_counts=True)[1:], strict=True):
        basis[first : first + length, first : first + length] = _dct(int(length))
    return basis[np.argsort(frequencies, kind="stable")]


@lru_cache(maxsize=16)
def _dct(size: int) -> np.ndarray:
    """Return the orthonormal DCT-II, one frequency in each row."""
    places = np.arange(size)
    basis = np.cos(np.pi / size * np.outer(places, places + 0.5)) * math.sqrt(2 / size)
    basis[0] /= math.sqrt(2)
    return basis.astype(np.float32)

"""A frame's summary is its luma on a coarse grid. A run of them is packed shot by shot, by a three-dimensional DCT.

The transform works on small blocks, so what moves spoils only its own. Each block states the largest error that was
left in it, which no reader may take for an edit. A block's mean stays exact however rough its cells, so that it tells
the frames of a wild scene apart. docs/formats/timeline.md specifies the bytes.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.pixels.luma import Shape
from lumamark.records.timeline.details import Details
from lumamark.records.timeline.shots import Shot, shots_of

CELLS = 768
MAX_FRAMES = 256  # in one run
FINEST_STEP = 2.0  # a codec's own error is larger than what this leaves

_HEADER = struct.Struct(
    "<IIf"
)  # frames, coefficients that are not zero, and the step: 0 if each shot has its own
_SHOT = struct.Struct("<Hff")
_BLOCK_CELLS, _BLOCK_FRAMES = 5, 6
_ROUNDING = 0.35  # below a half: a lone 1 costs more bits than it is worth
_BITS = 7.5  # for each coefficient that is not zero, with its place
_PEAK_BYTES = 0.45
_MAX_STEP = 1e6
_DETAIL_SHARE = 0.25  # of a budget, at most


def grid_for(shape: Shape) -> Shape:
    """Return the rows and columns of a frame's summary."""
    side = math.sqrt(shape[0] * shape[1] / CELLS)
    return max(round(shape[0] / side), 2), max(round(shape[1] / side), 2)


def block_of(size: int) -> np.ndarray:
    """Return the block that each of so many rows or columns belongs to."""
    return np.arange(size) * _blocks(size) // size


def pairs(values: np.ndarray) -> np.ndarray:
    """Return the mean of each 2x2 cells of [frames, rows, columns]."""
    values = values[:, 1:] + values[:, :-1]
    return (values[:, :, 1:] + values[:, :, :-1]) / 4


class Run(NamedTuple):
    """Consecutive frames. Cells and errors are float32 grey levels, 0 for black and 255 for white."""

    times_ms: np.ndarray  # [frames + 1], from the recording's start: when each begins, and when the last ends
    cells: np.ndarray  # [frames, rows, columns]
    peaks: np.ndarray  # [frames, blocks down, blocks across]: packing left no larger error there
    steps: np.ndarray  # [frames, 2]: of the quantiser, for a block's mean and for the rest
    details: Details


@one_blas_thread
def pack(times_ms: Sequence[int], cells: np.ndarray, details: Details, budget_bytes: int) -> bytes:
    """Return a run's bytes, as exact as the budget allows. The arguments are as in `Run`."""
    marks, whole = np.append(details.frames, len(cells)), [Shot(len(details.maps), 1.0, 1.0)]
    detailed = _section(marks, details.maps, whole, _DETAIL_SHARE * budget_bytes)
    return _section(np.asarray(times_ms), cells, shots_of(cells), budget_bytes - len(detailed)) + detailed


@one_blas_thread
def unpack(data: bytes, grid: Shape) -> Run:
    """Undo `pack`. A stolen device can sign anything, so all else is an InputError."""
    try:
        run, rest = _read_section(data, grid)
        if not rest:
            return run
        marks, maps, *_ = _read_section(rest, grid)[0]
        if marks[-1] != len(run.cells) or (np.diff(marks) <= 0).any():
            raise ValueError("details of frames that the run lacks")
    except (ValueError, IndexError, struct.error, zlib.error):
        raise InputError("the timeline is damaged") from None
    return run._replace(details=Details(marks[:-1], maps))


def _section(marks: np.ndarray, values: np.ndarray, shots: list[Shot], budget_bytes: float) -> bytes:
    """Pack [frames, rows, columns], with the shots' steps multiplied by as little as the budget allows."""
    lengths, ratios = np.array([each.frames for each in shots]), np.array([each[1:] for each in shots])
    parts, grid = np.split(values, np.cumsum(lengths)[:-1]), values.shape[1:]
    spectrum = np.concatenate([_transform(each, inverse=False) for each in parts]).ravel()
    sizes = np.abs(spectrum) / np.concatenate(
        [np.tile(_step_grid(shot[1:], grid).ravel(), shot.frames) for shot in shots]
    )
    peak_bytes = _PEAK_BYTES * values.size / (_BLOCK_FRAMES * _BLOCK_CELLS**2)
    count = max((budget_bytes - peak_bytes) * 8 / _BITS, CELLS / 2)
    ascending = np.sort(sizes)
    while True:
        least = ascending[-int(count) - 1] if int(count) < len(ascending) else np.float32(0)
        steps = np.maximum(ratios * least / (1 - _ROUNDING), FINEST_STEP).astype(np.float32)
        places = np.flatnonzero(sizes > least)
        frames, cells = np.divmod(places, math.prod(grid))
        each_step = np.array([_step_grid(each, grid).ravel() for each in steps])
        levels = (
            np.abs(spectrum[places]) / each_step[np.arange(len(shots)).repeat(lengths)[frames], cells]
            + _ROUNDING
        )
        places, levels = places[levels >= 1], levels[levels >= 1].astype(np.int64)
        zeros, codes = np.diff(places, prepend=-1) - 1, 2 * (levels - 1) + (spectrum[places] < 0)
        decoded = _decoded(zeros, codes, lengths, steps, grid)
        peaks = [_peak_codes(np.abs(ours - true)) for ours, true in zip(decoded, parts, strict=True)]
        table = bytes([len(shots)]) + b"".join(map(_SHOT.pack, lengths, *steps.T))
        arrays = np.diff(marks, prepend=0), np.concatenate(peaks), zeros, codes
        data = _HEADER.pack(len(values), len(places), 0) + table + _deflated(arrays)
        if len(data) <= budget_bytes or count <= CELLS / 2:  # even one frame gets a likeness
            return data
        count = max(0.95 * len(places) * budget_bytes / len(data), CELLS / 2)


def _read_section(data: bytes, grid: Shape) -> tuple[Run, bytes]:
    """Return a section as a run with no details, and the bytes that follow it."""
    frames, count, step = _HEADER.unpack_from(data)
    start, shots = _HEADER.size, [(frames, step, step)]
    if step == 0:
        start += 1 + _SHOT.size * data[_HEADER.size]
        shots = list(_SHOT.iter_unpack(data[_HEADER.size + 1 : start]))
    lengths, steps = np.array([each[0] for each in shots]), np.array([each[1:] for each in shots], np.float32)
    is_sound = 0 < frames == lengths.sum() <= MAX_FRAMES and count <= frames * grid[0] * grid[1]
    if not (is_sound and lengths.all() and ((steps > 0) & (steps < _MAX_STEP)).all()):
        raise ValueError("sizes that no run has")
    spans = np.concatenate([np.diff([*range(0, each, _BLOCK_FRAMES), each]) for each in lengths])
    blocks = len(spans), *map(_blocks, grid)
    sizes, unpacker = (frames + 1, math.prod(blocks), count, count), zlib.decompressobj()
    raw = unpacker.decompress(data[start:], 4 * sum(sizes) + 1)
    parts = np.split(np.frombuffer(raw, np.uint8), 4 * np.cumsum(sizes[:-1]))
    gaps, peaks, zeros, codes = (
        np.ascontiguousarray(part.reshape(4, size).T).view("<u4").ravel().astype(np.int64)
        for part, size in zip(parts, sizes, strict=True)
    )
    if not unpacker.eof:
        raise ValueError("cut short")
    peaks = np.exp2(np.minimum(peaks, 32).astype(np.float32) / 3).reshape(blocks).repeat(spans, 0)
    values = np.concatenate(_decoded(zeros, codes, lengths, steps, grid))
    no_details = Details(np.empty(0, int), values[:0].copy())
    return Run(np.cumsum(gaps), values, peaks, steps.repeat(lengths, 0), no_details), unpacker.unused_data


def _decoded(
    zeros: np.ndarray, codes: np.ndarray, lengths: np.ndarray, steps: np.ndarray, grid: Sequence[int]
) -> list[np.ndarray]:
    levels = np.zeros((lengths.sum(), *grid), np.float32)
    levels.ravel()[np.cumsum(zeros + 1) - 1] = (codes // 2 + 1) * (1 - 2 * (codes % 2))
    shots = zip(np.split(levels, np.cumsum(lengths)[:-1]), steps, strict=True)
    return [_transform(each * _step_grid(pair, grid), inverse=True) for each, pair in shots]


def _step_grid(pair: Sequence[float], grid: Sequence[int]) -> np.ndarray:
    mean_step, step = pair
    steps = np.full(grid, step, np.float32)
    steps[: _blocks(grid[0]), : _blocks(grid[1])] = mean_step
    return steps


def _blocks(size: int) -> int:
    return max(size // _BLOCK_CELLS, 1)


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

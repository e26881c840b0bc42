"""The kernels of the search, which compare a recording's cells with a window of a clip.

`alignment` explains ticks, places and speeds.
"""

from __future__ import annotations

import math

import numpy as np

from lumamark.audio.window import SYMBOLS
from lumamark.jit import fast_kernel

REACH = 3  # ticks tried on each side of a coarse place
# The coarse search takes a window's strongest peaks in each of some equal blocks. A block is short enough to
# be laid on the recording at one speed for a whole group of speeds, which then only shift its sums.
BLOCKS, BLOCK_PEAKS = 8, 16
SPEEDS = np.linspace(0.88, 1.12, 21)
_GROUP = 7
_TILE = 1024  # places at a time, so that their cells stay in the cache


@fast_kernel
def _sum_rows(source: np.ndarray, origins: np.ndarray, out: np.ndarray) -> None:
    """Add up the runs of `source` that start at `origins`, four at a time."""
    for i in range(len(out)):
        out[i] = 0
    for row in range(0, len(origins), 4):
        a, b = source[origins[row] :], source[origins[row + 1] :]
        c, d = source[origins[row + 2] :], source[origins[row + 3] :]
        for i in range(len(out)):
            out[i] += a[i] + b[i] + c[i] + d[i]


@fast_kernel
def _draw_cells(
    starts: np.ndarray, symbols: np.ndarray, is_landmark: np.ndarray, first: int, table: np.ndarray
) -> None:
    """Fill (SYMBOLS + 1, frames) with what a peak earns from frame `first` on. The last row stays empty."""
    flat = table.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 0
    for frame in range(max(first + 1, 0), min(first + table.shape[1] - 1, len(starts) - 1)):
        for cell in range(starts[frame], starts[frame + 1]):
            weight, symbol = 1 + is_landmark[cell], symbols[cell]
            for shift in range(-1, 2):
                table[symbol, frame - first + shift] += weight * (2 - abs(shift))
                table[symbol ^ 1, frame - first + shift] -= weight * (2 - abs(shift))


@fast_kernel
def sweep(
    starts: np.ndarray,
    symbols: np.ndarray,
    is_landmark: np.ndarray,
    peak_symbols: np.ndarray,
    peak_frames: np.ndarray,
    half: int,
    first: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Lay a window's middle on `count` frames from `first`, at every speed and for each view's peaks.

    The peaks are (views, BLOCKS, BLOCK_PEAKS), and lie within `half` frames of the middle. Returns each place's
    best sum, and as view * len(SPEEDS) + speed the lane that gave it. This is the cost of a search.
    """
    slack = int(half * (SPEEDS[_GROUP // 2] - SPEEDS[0])) + 2
    reach = int(half * SPEEDS[-1]) + slack + 3
    width = min(count, _TILE) + 2 * slack
    table = np.empty((SYMBOLS + 1, width + 2 * reach), np.int8)
    blocks, total = np.empty((BLOCKS, width), np.int8), np.empty(_TILE, np.int16)
    peak_origins, block_origins = np.empty(BLOCK_PEAKS, np.int64), np.empty(BLOCKS, np.int64)
    sums, lanes = np.empty(count, np.int16), np.empty(count, np.int16)
    for place in range(count):
        sums[place], lanes[place] = -(1 << 15), 0
    for low in range(0, count, _TILE):
        size = min(_TILE, count - low)
        best, best_lanes = sums[low : low + size], lanes[low : low + size]
        _draw_cells(starts, symbols, is_landmark, first + low - slack - reach, table)
        for view in range(len(peak_symbols)):
            for group in range(0, len(SPEEDS), _GROUP):
                speed = SPEEDS[group + _GROUP // 2]
                for block in range(BLOCKS):
                    for peak in range(BLOCK_PEAKS):
                        column = int(reach + peak_frames[view, block, peak] * speed + 0.5)
                        peak_origins[peak] = peak_symbols[view, block, peak] * table.shape[1] + column
                    _sum_rows(table.reshape(-1), peak_origins, blocks[block, : size + 2 * slack])
                for step in range(group, group + _GROUP):
                    for block in range(BLOCKS):
                        centre = half * ((2 * block + 1) / BLOCKS - 1)
                        shift = int(slack + centre * (SPEEDS[step] - speed) + 0.5)
                        block_origins[block] = block * width + shift
                    _sum_rows(blocks.reshape(-1), block_origins, total[:size])
                    lane = np.int16(view * len(SPEEDS) + step)
                    for i in range(size):
                        best_lanes[i] = lane if total[i] > best[i] else best_lanes[i]
                        best[i] = max(best[i], total[i])
    return sums, lanes


@fast_kernel
def _overlap(frames: int, ticks: int, place: int, speed: float, margin: int) -> tuple[int, int]:
    """Return the range of the original's frames that fall `margin` ticks or more inside the window."""
    first = math.ceil((place + (margin - ticks // 2) * speed) / 2)
    last = math.floor((place + (ticks - 1 - margin - ticks // 2) * speed) / 2)
    first = min(max(first, 0), frames)
    return first, min(max(last + 1, first), frames)


@fast_kernel
def fine_strengths(
    starts: np.ndarray,
    features: np.ndarray,
    signs: np.ndarray,
    change: np.ndarray,
    place: int,
    speeds: np.ndarray,
) -> np.ndarray:
    """Return (speeds, shifts) sums of the changes at the cells. Unlike votes, they peak sharply."""
    ticks = change.shape[1]
    strengths = np.empty((len(speeds), 2 * REACH + 1), np.float32)
    # The first speed is the lowest. Its range serves all, so that none wins by covering more cells.
    first, stop = _overlap(len(starts) - 1, ticks, place, speeds[0], REACH + 1)
    for step in range(len(speeds)):
        for shift in range(2 * REACH + 1):
            strengths[step, shift] = 0
        for frame in range(first, stop):
            tick = np.uint64(ticks // 2 - REACH + (2 * frame - place) / speeds[step] + 0.5)
            for cell in range(starts[frame], starts[frame + 1]):
                feature, sign = features[cell], np.float32(signs[cell])
                for shift in range(2 * REACH + 1):
                    strengths[step, shift] += sign * change[feature, tick + np.uint64(shift)]
    return strengths


@fast_kernel
def vote(
    starts: np.ndarray, features: np.ndarray, signs: np.ndarray, change: np.ndarray, place: int, speed: float
) -> tuple[int, int, np.ndarray]:
    """Return the overlap's first frame, the frame after its last, and its cells' votes: +1, -1 or 0."""
    ticks = change.shape[1]
    first, stop = _overlap(len(starts) - 1, ticks, place, speed, np.int64(0))
    votes = np.empty(starts[stop] - starts[first], np.int8)
    for frame in range(first, stop):
        tick = int(ticks // 2 + (2 * frame - place) / speed + 0.5)
        for cell in range(starts[frame], starts[frame + 1]):
            value = signs[cell] * change[features[cell], tick]
            votes[cell - starts[first]] = int(value > 0) - int(value < 0)
    return first, stop, votes

"""The kernels that score many guesses at the tile's geometry."""

from __future__ import annotations

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.format.tile import TILE


@fast_kernel
def top_scores(weighted: np.ndarray, waves: np.ndarray, is_odd: np.ndarray) -> np.ndarray:
    """Return the best agreement over all whole shifts, for each row of [N, PILOTS] values times the conjugate pilots.

    With sums kept apart for cosines and sines, and for even and odd u, one x gives -x and both plus half a tile.
    """
    pilots = len(is_odd)
    tops = np.empty(len(weighted), np.float32)
    turned = np.empty((pilots, 2, TILE), np.float32)  # by each shift in y
    sums, best = np.empty((2, 2, TILE), np.float32), np.empty(TILE, np.float32)
    for row in range(len(weighted)):
        for pilot in range(pilots):
            for y in range(TILE):
                value = weighted[row, pilot] * waves[1, y, pilot]
                turned[pilot, 0, y], turned[pilot, 1, y] = value.real, value.imag
        best[:] = 0
        for x in range(TILE // 4 + 1):
            sums[:] = 0
            for pilot in range(pilots):
                wave, odd = waves[0, x, pilot], is_odd[pilot]
                for y in range(TILE):
                    sums[odd, 0, y] += wave.real * turned[pilot, 0, y]
                    sums[odd, 1, y] += wave.imag * turned[pilot, 1, y]
            for y in range(TILE):
                near = sums[0, 0, y] + sums[1, 0, y] + abs(sums[0, 1, y] + sums[1, 1, y])
                far = sums[0, 0, y] - sums[1, 0, y] + abs(sums[0, 1, y] - sums[1, 1, y])
                best[y] = max(best[y], near, far)
        tops[row] = 0
        for y in range(TILE):
            tops[row] = max(tops[row], best[y])
    return tops


@fast_kernel
def sum_polar(
    polar: np.ndarray, radius_offsets: np.ndarray, angle_offsets: np.ndarray, scores: np.ndarray
) -> None:
    """Add the log-polar spectrum, shifted by each pilot's offsets, into scores [shapes, scales, angles]."""
    angles = polar.shape[1]
    for shape in range(len(scores)):
        for scale in range(scores.shape[1]):
            total = scores[shape, scale]
            for pilot in range(radius_offsets.shape[1]):
                row, offset = polar[radius_offsets[shape, pilot] + scale], angle_offsets[shape, pilot]
                ahead, wrapped = row[offset:], total[angles - offset :]
                for angle in range(angles - offset):
                    total[angle] += ahead[angle]
                for angle in range(offset):
                    wrapped[angle] += row[angle]


@fast_kernel
def sum_separable(peaks: np.ndarray, rows: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> None:
    """Add each pilot's peaks at its [poses, pilots, scales] rows and columns into scores [poses, y, x]."""
    picked = np.empty(scores.shape[2], np.float32)
    for pose in range(len(scores)):
        for pilot in range(rows.shape[1]):
            held = -1
            for y in range(scores.shape[1]):
                row = int(rows[pose, pilot, y])
                if row != held:
                    held = row
                    for x in range(len(picked)):
                        picked[x] = peaks[row, columns[pose, pilot, x]]
                for x in range(len(picked)):
                    scores[pose, y, x] += picked[x]


@fast_kernel
def best_peaks(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the (plane, row, column) of up to `count` of the highest local maxima within planes."""
    heights = np.zeros(count, np.float32)
    places = np.zeros((count, 3), np.int64)
    found = 0
    planes, rows, columns = scores.shape
    for plane in range(planes):
        for y in range(rows):
            bar, above_bar = heights[count - 1], 0
            for x in range(columns):  # vectorised, and most rows end here
                above_bar |= scores[plane, y, x] > bar
            for x in range(columns if above_bar else 0):
                height = scores[plane, y, x]
                if height <= heights[count - 1]:
                    continue
                highest = True
                for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                    for near_x in range(max(x - 1, 0), min(x + 2, columns)):
                        highest &= scores[plane, near_y, near_x] <= height
                if not highest:
                    continue
                rank = count - 1
                while rank and heights[rank - 1] < height:
                    heights[rank] = heights[rank - 1]
                    for axis in range(3):
                        places[rank, axis] = places[rank - 1, axis]
                    rank -= 1
                heights[rank] = height
                places[rank, 0], places[rank, 1], places[rank, 2] = plane, y, x
                found += 1
    return places[: min(found, count)]


@fast_kernel
def best_rectangle(gains: np.ndarray) -> tuple[int, int, int, int]:
    """Return (top, bottom, left, right) of the rectangle with the largest sum, by Kadane's method."""
    rows, columns = gains.shape
    best, best_sum = (0, rows, 0, columns), 0.0
    sums = np.empty(columns, np.float32)
    for top in range(rows):
        sums[:] = 0
        for bottom in range(top, rows):
            running, left = 0.0, 0
            for right in range(columns):
                sums[right] += gains[bottom, right]
                if running < 0:
                    running, left = 0.0, right
                running += sums[right]
                if running > best_sum:
                    best, best_sum = (top, bottom + 1, left, right + 1), running
    return best


@fast_kernel
def best_of_shapes(slabs: np.ndarray, starts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `starts`, [shapes, PILOTS], sum the int16 runs of this size. Return the top and its place."""
    tops, places = np.empty(len(starts), np.int16), np.zeros(len(starts), np.int64)
    total = np.empty(size, np.int16)
    for shape in range(len(starts)):
        total[:] = 0
        for pilot in range(0, starts.shape[1], 4):
            a, b = slabs[starts[shape, pilot] :], slabs[starts[shape, pilot + 1] :]
            c, d = slabs[starts[shape, pilot + 2] :], slabs[starts[shape, pilot + 3] :]
            for place in range(size):
                total[place] += a[place] + b[place] + c[place] + d[place]
        top = total[0]
        for place in range(size):
            top = max(top, total[place])
        tops[shape] = top
        while total[places[shape]] != top:
            places[shape] += 1
    return tops, places

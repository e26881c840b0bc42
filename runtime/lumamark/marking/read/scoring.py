"""The kernels that score many guesses at the tile's geometry. Peaks are a `Spectrum`'s, and their sums int16."""

from __future__ import annotations

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.format.tile import PILOTS, TILE
from lumamark.pixels.aligned import aligned_zeros
from lumamark.pixels.lanes import full, load, most, store

_LANES = 32


def summit(before: float, peak: float, after: float) -> float:
    """Return where a peak lies between its neighbours, from -0.5 to 0.5, by the parabola through all three."""
    return min(max((after - before) / (2 * abs(2 * peak - before - after) + 1e-20), -0.5), 0.5)


class Shifts:
    """Finds the shift of the tile with which the pilots agree best, given their values times their conjugates."""

    def __init__(self, pilot_bins: np.ndarray) -> None:
        is_odd = pilot_bins[:, 0] & 1
        self._order, self._evens = np.argsort(is_odd, kind="stable"), PILOTS - int(is_odd.sum())
        angles = 2 * np.pi / TILE * pilot_bins[self._order].T[..., None] * np.arange(TILE)
        self._waves = np.stack([np.cos(angles), np.sin(angles)], 1).astype(
            np.float32
        )  # [x or y, 2, PILOTS, TILE]
        self._by_x = self._waves[0].transpose(2, 1, 0).ravel()

    def tops(self, weighted: np.ndarray) -> np.ndarray:
        """Return the best agreement over all whole shifts, for each row of complex64 [N, PILOTS]."""
        best = np.empty((len(weighted), _LANES), np.float32)
        turned = aligned_zeros((2 * PILOTS * _LANES,), np.float32)
        _top_scores(
            weighted.take(self._order, 1),
            self._by_x,
            self._waves[1].ravel(),
            self._evens,
            turned,
            best.ravel(),
        )
        return best.max(1)

    def best(self, weighted: np.ndarray) -> tuple[float, np.ndarray]:
        """Return one row's best agreement, and its (x, y) shift to a fraction of a pixel."""
        real, imaginary = weighted.real[self._order, None], weighted.imag[self._order, None]
        cosines, sines = self._waves[1]
        along_y = np.concatenate([real * cosines - imaginary * sines, -real * sines - imaginary * cosines])
        surface = along_y.T @ self._waves[0].reshape(-1, TILE)
        y, x = divmod(int(surface.argmax()), TILE)
        peak = float(surface[y, x])
        agreement, shift = peak, []
        for line, place in ((surface[y], x), (surface[:, x], y)):
            before, after = float(line[place - 1]), float(line[(place + 1) % TILE])
            offset = summit(before, peak, after)
            agreement += offset * (after - before) / 4
            shift.append(place + offset)
        return agreement, np.array(shift)


@fast_kernel
def _top_scores(
    weighted: np.ndarray, by_x: np.ndarray, by_y: np.ndarray, evens: int, turned: np.ndarray, best: np.ndarray
) -> None:
    """With sums kept apart for cosines and sines, and for even and odd u, one x gives -x and both plus half a tile."""
    for row in range(len(weighted)):
        top = zero = full(_LANES, np.float32(0))
        for y in range(0, TILE, _LANES):
            for pilot in range(PILOTS):
                value = weighted[row, pilot]
                cosines = load(by_y, pilot * TILE + y, _LANES)
                sines = load(by_y, (PILOTS + pilot) * TILE + y, _LANES)
                store(turned, 2 * pilot * _LANES, cosines * value.real - sines * value.imag)
                store(turned, (2 * pilot + 1) * _LANES, sines * value.real + cosines * value.imag)
            for x in range(TILE // 4 + 1):
                real = imaginary = zero
                for first, last in ((0, evens), (evens, PILOTS)):
                    even_real, even_imaginary, real, imaginary = real, imaginary, zero, zero
                    for pilot in range(first, last):
                        wave = np.uint64(2 * (x * PILOTS + pilot))
                        real = real + load(turned, 2 * pilot * _LANES, _LANES) * by_x[wave]
                        imaginary = (
                            imaginary
                            + load(turned, (2 * pilot + 1) * _LANES, _LANES) * by_x[wave + np.uint64(1)]
                        )
                near, far = even_imaginary + imaginary, even_imaginary - imaginary
                top = most(top, even_real + real + most(near, zero - near))
                top = most(top, even_real - real + most(far, zero - far))
        store(best, row * _LANES, top)


@fast_kernel
def sum_runs(peaks: np.ndarray, starts: np.ndarray, total: np.ndarray) -> None:
    """Set `total` to the sum of the runs of peaks that begin at `starts`, whose count is a multiple of eight."""
    total[:] = 0
    for first in range(0, len(starts), 8):
        a, b, c, d = (
            peaks[starts[first] :],
            peaks[starts[first + 1] :],
            peaks[starts[first + 2] :],
            peaks[starts[first + 3] :],
        )
        e, f, g, h = (
            peaks[starts[first + 4] :],
            peaks[starts[first + 5] :],
            peaks[starts[first + 6] :],
            peaks[starts[first + 7] :],
        )
        for at in range(len(total)):
            total[at] += np.uint8(a[at] + b[at] + c[at] + d[at]) + np.uint8(e[at] + f[at] + g[at] + h[at])


@fast_kernel
def best_of_shapes(peaks: np.ndarray, starts: np.ndarray, total: np.ndarray, best: np.ndarray) -> None:
    """Sum the runs for each row of `starts`, and write the top sum and its place into that row of `best`."""
    for shape in range(len(starts)):
        sum_runs(peaks, starts[shape], total)
        top = np.int32(0)
        for at in range(len(total)):  # a sum and its place in one number, so that one pass finds both
            top = max(top, np.int32(total[at] << 20 | at))
        best[shape, 0], best[shape, 1] = top >> 20, top & 0xFFFFF


@fast_kernel
def sum_separable(
    peaks: np.ndarray, rows: np.ndarray, columns: np.ndarray, picked: np.ndarray, scores: np.ndarray
) -> None:
    """Add each pilot's peaks at its [poses, pilots, scales] rows and columns into scores [poses, y, x]."""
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


def best_peaks(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the (plane, row, column) of up to `count` of the highest local maxima above 0 within planes."""
    best = np.zeros((count, 4), np.int64)
    _best_peaks(scores, best)
    return best[best[:, 3] > 0, :3]


@fast_kernel
def _best_peaks(scores: np.ndarray, best: np.ndarray) -> None:
    planes, rows, columns = scores.shape
    for plane in range(planes):
        for y in range(rows):
            for start in range(0, columns, 128):
                run, bar, above_bar = scores[plane, y, start : start + 128], np.int16(best[-1, 3]), False
                for x in range(len(run)):  # vectorised, and most runs end here
                    above_bar |= run[x] > bar
                for x in range(start, start + len(run) * above_bar):
                    height = scores[plane, y, x]
                    if height <= best[-1, 3]:
                        continue
                    highest = True
                    for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                        for near_x in range(max(x - 1, 0), min(x + 2, columns)):
                            highest &= scores[plane, near_y, near_x] <= height
                    if not highest:
                        continue
                    rank = len(best) - 1
                    while rank and best[rank - 1, 3] < height:
                        for field in range(4):
                            best[rank, field] = best[rank - 1, field]
                        rank -= 1
                    best[rank, 0], best[rank, 1], best[rank, 2], best[rank, 3] = plane, y, x, height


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

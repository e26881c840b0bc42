"""A view's spectrum, in which the pilots stand out wherever the tile has been shifted to.

Guesses are ranked by sums of its *peaks*: the power's excess over the local noise, in small whole levels, so that
one instruction adds 32 or 64 of them. Nothing here depends on a key, so all keys share it.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.read.repeats import lattices
from lumamark.pixels.lanes import load, store

NO_PEAK = 8  # the level at which the power equals the noise
_TOP_LEVEL = 63  # four add up within a byte
_LEVELS_PER_UNIT = 4
_OVERSAMPLING = 1.5
_NOISE_CELLS = 32  # across the whole spectrum; the noise is taken to be even over a few of them
_PEAK_CAP = 12.0  # a fence or a JPEG grid makes peaks far above any pilot's


class Spiral(NamedTuple):
    """Frequencies along which scaling and turning the tile are both shifts: a log-polar grid with no seam.

    Sample n lies at the angle pi (n / angles - 1/2) and the radius `lowest` exp(`step` n / angles).
    """

    lowest: float  # cycles a pixel
    step: float
    angles: int  # in a half turn
    turns: int  # half turns


class _Noise(NamedTuple):
    power: np.ndarray  # in cells of the half plane
    inverse: (
        np.ndarray
    )  # this and the next have a row for each row of cells, and a column for each of the peaks'
    weight: np.ndarray  # levels for each unit of excess power


class Spectrum:
    """The half plane fx >= 0 of a view's Fourier transform about its centre. Frequencies are in cycles a pixel."""

    def __init__(self, estimate: np.ndarray, like: Spectrum | None = None) -> None:
        """`like` is the spectrum of a view of the same shape and nearly the same pixels, whose noise serves too."""
        height, width = estimate.shape
        self.side = math.sqrt(height * width)
        self.centre = np.array([width // 2, height // 2])
        rows, columns = (2 * cv2.getOptimalDFTSize(int(_OVERSAMPLING * n / 2) + 1) for n in (height, width))

        # With the centre at the origin the phase turns slowly, so the transform can be interpolated.
        padded = np.zeros((rows, columns), np.float32)
        _centre_on_origin(np.ascontiguousarray(estimate), padded)
        # OpenCV packs the value at fx = x / columns into columns 2x - 1 and 2x. That at 0 is too loud to use.
        self._packed = cv2.dft(padded, padded)

        self._noise: _Noise = like._noise if like else _noise_of(self._packed)
        self.peaks = np.empty((rows, columns // 2), np.uint8)  # fy = 0 is the middle row
        _level_peaks(self._packed, self._noise.inverse, self._noise.weight, self.peaks)
        self._repeats: np.ndarray | None = None
        self._spirals: dict[Spiral, np.ndarray] = {}

    def sample(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the transform and its noise power at frequencies [N, M, 2]; zeros beyond the last frequency."""
        found = np.zeros((*frequencies.shape[:-1], 4), np.float32)
        _sample(self._packed, self._noise.power, frequencies.reshape(-1, 2), found.reshape(-1, 4))
        return found.view(np.complex64)[..., 0], found[..., 2]

    @property
    def repeats(self) -> np.ndarray:
        """The likeliest pairs of (x, y) shifts at which the view repeats itself, as the columns of [N, 2, 2]."""
        if self._repeats is None:
            self._repeats = lattices(self.peaks)
        return self._repeats

    def along(self, spiral: Spiral) -> np.ndarray:
        """Return `peaks` along a spiral."""
        if spiral not in self._spirals:
            rows, columns = self.peaks.shape
            radii = (spiral.lowest * np.exp(spiral.step * np.arange(spiral.turns))).astype(np.float32)
            rays = _rays(spiral.step, spiral.angles) * np.array([[2 * columns], [rows]], np.float32)
            levels = np.empty((spiral.turns, spiral.angles), np.uint8)
            scratch = np.empty((4, spiral.angles), np.uint32)
            _sample_rays(self.peaks, rays, radii, scratch, scratch[3].view(np.uint8), levels)
            self._spirals[spiral] = levels.ravel()
        return self._spirals[spiral]


def _noise_of(packed: np.ndarray) -> _Noise:
    rows, columns = packed.shape
    cells = min(_NOISE_CELLS, rows), min(_NOISE_CELLS, columns) // 2
    bands = np.zeros((cells[0], columns), np.float32)
    _sum_power(packed, bands)
    power = cv2.GaussianBlur(cv2.resize(bands, cells[::-1], interpolation=cv2.INTER_AREA), (7, 7), 1.0)
    power = (power + np.float32(1e-4 * power.mean() + 1e-20)) * np.float32(2 * cells[0] / rows)
    # The filter's output power follows the signal-to-noise ratio, and a pilot's power its squared radius.
    worth = power * _squared_radii(*cells)
    weight = _LEVELS_PER_UNIT * np.sqrt(worth / worth.mean())
    return _Noise(power, *(cv2.resize(each, (columns // 2, cells[0])) for each in (1 / power, weight)))


@lru_cache(maxsize=8)
def _squared_radii(rows: int, columns: int) -> np.ndarray:
    fy, fx = (np.arange(rows) + 0.5) / rows - 0.5, (np.arange(columns) + 0.5) / columns / 2
    return (fy[:, None] ** 2 + fx**2).astype(np.float32)


@lru_cache(maxsize=32)
def _rays(step: float, angles: int) -> np.ndarray:
    """Return a spiral's first half turn from a radius of 1, [x or y, angles]."""
    shares = np.arange(angles) / angles
    return (np.exp(step * shares) * [np.sin(np.pi * shares), -np.cos(np.pi * shares)]).astype(np.float32)


@fast_kernel
def _centre_on_origin(estimate: np.ndarray, padded: np.ndarray) -> None:
    """Also negates every other row, which brings fy = 0 to the middle row of the transform."""
    height, width = estimate.shape
    half = width // 2
    for y in range(height):
        sign = np.float32(1 - 2 * ((y - height // 2) & 1))
        row = padded[y - height // 2]
        left, right = row[len(row) - half :], estimate[y, half:]
        for x in range(half):
            left[x] = sign * estimate[y, x]
        for x in range(width - half):
            row[x] = sign * right[x]


@fast_kernel
def _sum_power(packed: np.ndarray, bands: np.ndarray) -> None:
    """Add the squares of each row, but for its two ends, into one of a few bands of rows."""
    for y in range(len(packed)):
        row, band = packed[y, 1:-1], bands[y * len(bands) // len(packed), 1:]
        for x in range(len(row)):
            band[x] += row[x] * row[x]


@fast_kernel
def _level_peaks(
    packed: np.ndarray, inverse_noise: np.ndarray, weight: np.ndarray, peaks: np.ndarray
) -> None:
    """Fill `peaks`. The two maps have its width, and a row for each band of its rows."""
    for y in range(len(peaks)):
        place = min(max((y + 0.5) * len(weight) / len(peaks) - 0.5, 0.0), len(weight) - 1.001)
        band, down = int(place), np.float32(place - int(place))
        up, row, levels = np.float32(1) - down, packed[y, 1:], peaks[y, 1:]
        peaks[y, 0] = NO_PEAK
        for x in range(len(levels)):
            power = row[2 * x] * row[2 * x] + row[2 * x + 1] * row[2 * x + 1]
            ratio = power * (up * inverse_noise[band, x] + down * inverse_noise[band + 1, x])
            excess = min(ratio, np.float32(_PEAK_CAP)) - np.float32(1)
            level = excess * (up * weight[band, x] + down * weight[band + 1, x]) + np.float32(NO_PEAK + 0.5)
            levels[x] = np.int32(min(max(level, np.float32(0)), np.float32(_TOP_LEVEL)))


@fast_kernel
def _sample_rays(
    peaks: np.ndarray,
    rays: np.ndarray,
    radii: np.ndarray,
    scratch: np.ndarray,
    neighbours: np.ndarray,
    levels: np.ndarray,
) -> None:
    """Interpolate `peaks` at each multiple of the rays, in sixteenths of a bin. Its column 0 stands for all outside.

    `neighbours` is the bytes of the last of the four rows of `scratch`.
    """
    rows, columns = peaks.shape
    flat, stride = peaks.reshape(-1), np.uint32(columns)
    places, acrosses, downs, fours = scratch[0], scratch[1], scratch[2], scratch[3]
    middle, last_x, last_y = np.float32(rows // 2 * 16 + 0.5), 16 * (columns - 1), 16 * (rows - 1)
    for turn in range(len(radii)):
        radius = np.float32(16) * radii[turn]
        for ray in range(len(places)):
            x, y = np.int32(radius * rays[0, ray] + np.float32(0.5)), np.int32(radius * rays[1, ray] + middle)
            is_inside = (x < last_x) & (y >= 0) & (y < last_y)
            places[ray] = ((y >> 4) * stride + (x >> 4)) * is_inside
            acrosses[ray], downs[ray] = (x & 15) * is_inside, y & 15
        for ray in range(len(places)):  # no processor gathers bytes, so this loop does nothing else
            store(neighbours, 4 * ray, load(flat, places[ray], 2))
            store(neighbours, 4 * ray + 2, load(flat, places[ray] + stride, 2))
        for ray in range(len(places)):
            four, across, down = fours[ray], acrosses[ray], downs[ray]
            columns_mixed = np.uint32((four & 0x00FF00FF) * (16 - across) + (four >> 8 & 0x00FF00FF) * across)
            levels[turn, ray] = (
                (columns_mixed & 0xFFFF) * (16 - down) + (columns_mixed >> 16) * down + 128
            ) >> 8


@fast_kernel
def _cubic(distance: float) -> float:
    """Keys's interpolating kernel, with OpenCV's sharpness of -0.75."""
    t = abs(distance)
    return (1.25 * t - 2.25) * t * t + 1 if t < 1 else ((-0.75 * t + 3.75) * t - 6) * t + 3


@fast_kernel
def _sample(packed: np.ndarray, noise: np.ndarray, frequencies: np.ndarray, found: np.ndarray) -> None:
    """Write the real part, the imaginary part and the noise at each frequency into a row of `found`."""
    rows, columns = packed.shape
    for index in range(len(frequencies)):
        sign = -1.0 if frequencies[index, 0] < 0 else 1.0
        x, y = sign * frequencies[index, 0] * columns, sign * frequencies[index, 1] * rows + rows // 2
        if not (x < columns // 2 - 2 and 1 <= y < rows - 2):
            continue
        real = imaginary = 0.0
        top = int(y) - 1
        downs = _cubic(y - top), _cubic(y - top - 1), _cubic(y - top - 2), _cubic(y - top - 3)
        for column in range(max(int(x) - 1, 1), int(x) + 3):
            across = _cubic(x - column)
            for row in range(4):
                real += across * downs[row] * packed[top + row, 2 * column - 1]
                imaginary += across * downs[row] * packed[top + row, 2 * column]
        found[index, 0], found[index, 1] = real, sign * imaginary
        found[index, 2] = noise[int(y * len(noise) / rows), int(2 * x * noise.shape[1] / columns)]

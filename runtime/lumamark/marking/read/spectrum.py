"""A view's spectrum, in which the pilots stand out wherever the tile has been shifted to."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.jit import fast_kernel

_OVERSAMPLING = 1.5
_NOISE_CELLS = 32  # across the whole spectrum; the noise is taken to be even over a few of them
_POLAR_ROWS = 64  # at a time, so that their coordinates stay in the cache
_PEAK_CAP = 12.0  # a fence or a JPEG grid makes peaks far above any pilot's


class Spectrum:
    """The half plane fx >= 0 of a view's Fourier transform about its centre. Frequencies are in cycles a pixel."""

    def __init__(self, estimate: np.ndarray) -> None:
        height, width = estimate.shape
        self.side = math.sqrt(height * width)
        self.centre = np.array([width // 2, height // 2])
        self._size = np.array(
            [2 * cv2.getOptimalDFTSize(int(_OVERSAMPLING * n / 2) + 1) for n in (width, height)]
        )

        # With the centre at the origin the phase turns slowly, so the transform can be interpolated.
        padded = np.zeros(self._size[::-1], np.float32)
        _centre_on_origin(np.ascontiguousarray(estimate), padded)
        packed = cv2.dft(padded, padded)
        self._values = np.empty((len(padded), padded.shape[1] // 2), np.complex64)
        power = np.empty(self._values.shape, np.float32)
        _unpack(packed, self._values, power)
        del packed, padded

        steps = [max(1, n // _NOISE_CELLS) for n in self._size]
        cells = (self._size[0] // 2 // steps[0], self._size[1] // steps[1])
        whole_cells = power[: cells[1] * steps[1], : cells[0] * steps[0]]
        noise = cv2.GaussianBlur(cv2.resize(whole_cells, cells, interpolation=cv2.INTER_AREA), (0, 0), 1.0)
        self._noise = noise + np.float32(1e-4 * noise.mean() + 1e-20)
        self.peaks = _peaks(power, self._noise)

    def locate(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the (column, row) of `peaks` at which frequencies [..., 2] with fx >= 0 lie."""
        return frequencies * self._size + (0, self._size[1] // 2)

    def sample(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the transform and its noise power at frequencies [N, M, 2]; zeros beyond the last frequency."""
        mirrored = frequencies[..., 0] < 0
        places = self.locate(np.where(mirrored[..., None], -frequencies, frequencies)).astype(np.float32)
        pairs = self._values.view(np.float32).reshape(*self._values.shape, 2)
        values = cv2.remap(pairs, places, None, cv2.INTER_CUBIC).view(np.complex64)[..., 0]
        cells = (places * (np.array(self._noise.shape) / self._values.shape)[::-1]).astype(int)
        noise = self._noise[
            cells[..., 1].clip(0, len(self._noise) - 1), cells[..., 0].clip(0, self._noise.shape[1] - 1)
        ]
        return np.where(mirrored, values.conj(), values), noise

    def polar_peaks(self, radii: np.ndarray, angles: int) -> np.ndarray:
        """Return `peaks` at these radii and at evenly spaced angles from -90 to 90 degrees, [radii, angles]."""
        directions = (np.arange(angles) / angles - 0.5) * math.pi
        along = (np.stack([np.cos(directions), np.sin(directions)]) * self._size[:, None]).astype(np.float32)
        polar = np.empty((len(radii), angles), np.float32)
        for start in range(0, len(radii), _POLAR_ROWS):
            band = slice(start, start + _POLAR_ROWS)
            columns, rows = along[:, None] * radii[band, None].astype(np.float32)
            rows += np.float32(self._size[1] // 2)
            cv2.remap(self.peaks, columns, rows, cv2.INTER_LINEAR, polar[band])
        return polar


def _peaks(power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Turn power, in place, into its excess over the local noise, weighted by the evidence that a pilot would give."""
    rows, columns = noise.shape
    squared_radius = (np.arange(rows)[:, None] / rows - 0.5) ** 2 + (np.arange(columns) / columns / 2) ** 2
    # The filter's output power follows the signal-to-noise ratio, and a pilot's power its squared radius.
    weight = np.sqrt(noise * squared_radius.astype(np.float32))
    weight /= np.sqrt(np.mean(weight**2))
    size = power.shape[::-1]
    power *= cv2.resize(1 / noise, size)
    np.minimum(power, _PEAK_CAP, out=power)
    power -= 1
    power *= cv2.resize(weight, size)
    return power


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
def _unpack(packed: np.ndarray, values: np.ndarray, power: np.ndarray) -> None:
    """Read OpenCV's packed layout. The column fx = 0 is left empty: it is the loudest in any picture."""
    for y in range(len(values)):
        values[y, 0], power[y, 0] = 0, 0
        for x in range(values.shape[1] - 1):
            real, imaginary = packed[y, 2 * x + 1], packed[y, 2 * x + 2]
            values[y, x + 1] = complex(real, imaginary)
            power[y, x + 1] = real * real + imaginary * imaginary

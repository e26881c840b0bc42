"""The stamp's quick transforms, beside the format's own cosines and NumPy's FFT."""

import cv2
import numpy as np
import pytest
from skimage import data

from lumamark import Key
from lumamark.marking.format.coarse import CoarseLayout, coefficients, cosines, log_aspect
from lumamark.marking.format.tile import carrier_of
from lumamark.marking.stamp.coarse import MEAN_SQUARE, coarse_residual
from lumamark.marking.stamp.synthesis import synthesise

LAYOUT = CoarseLayout(Key.from_seed(b"coarse"))
STEP = 0.052


def slow_coarse_residual(grid, signs):
    targets = LAYOUT.offsets + np.append((signs < 0) / 2, LAYOUT.aspect_rates * log_aspect(grid))
    turns = targets - coefficients(grid)[0, LAYOUT.v, LAYOUT.u] / STEP
    table = np.zeros((40, 40))
    table[LAYOUT.v, LAYOUT.u] = np.sqrt(12 * MEAN_SQUARE / len(targets)) * (turns - np.rint(turns))
    return cosines(grid.shape[0]).T @ table @ cosines(grid.shape[1])


@pytest.mark.parametrize("size", [(128, 128), (768, 432), (333, 1001)])
@pytest.mark.parametrize("name", ["camera", "text", "gravel"])
def test_nearly_every_coefficient_moves_as_the_exact_one_does(name, size):
    rng = np.random.default_rng(0)
    grid = cv2.resize(getattr(data, name)(), size).astype(np.float32)
    signs, tile = rng.choice([-1.0, 1.0], 1024), rng.normal(0, 1, grid.shape).astype(np.float32)
    added = coarse_residual(LAYOUT, grid, signs, 1.0, onto=tile.copy()) - tile
    errors = coefficients(added - slow_coarse_residual(grid + tile, signs))[0, LAYOUT.v, LAYOUT.u]
    # One that lies halfway between two of the quantiser's points may go to either.
    assert np.quantile(np.abs(errors), 0.97) < 0.02 * STEP
    assert np.mean(added**2) == pytest.approx(MEAN_SQUARE, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_synthesis_is_the_inverse_fft(seed):
    rng = np.random.default_rng(seed)
    spectrum = carrier_of(Key.from_seed(bytes([seed]))).spectrum(rng.normal(size=1024).astype(np.float32))
    radii = np.hypot(np.fft.fftfreq(128, 1 / 128)[:, None], np.arange(65)).astype(int)
    filters = np.ascontiguousarray(rng.uniform(0, 200, (3, 91))[:, radii], np.float32)
    np.testing.assert_allclose(synthesise(spectrum, filters), np.fft.irfft2(spectrum * filters), atol=1e-5)


def test_what_white_swallows_of_the_coarse_layer_is_made_up():
    signs = np.random.default_rng(0).choice([-1.0, 1.0], 1024)
    grid = np.minimum(data.camera() * np.float32(1.4), 255)
    wanted = coefficients(slow_coarse_residual(grid, signs))[0, LAYOUT.v, LAYOUT.u]

    def shortfall(residual):
        return np.std(coefficients((grid + residual).clip(0, 255) - grid)[0, LAYOUT.v, LAYOUT.u] - wanted)

    assert shortfall(coarse_residual(LAYOUT, grid, signs, 1.0)) < 0.7 * shortfall(
        slow_coarse_residual(grid, signs)
    )

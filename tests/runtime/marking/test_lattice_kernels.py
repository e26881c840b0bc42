"""Each of the search's kernels beside a slow, obvious twin."""

import itertools

import cv2
import numpy as np
import pytest

from lumamark.marking.format.tile import carrier_of
from lumamark.marking.read import alignment, candidates, outline, report, scoring
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.stamp.embedder import weave
from lumamark.pixels import plane


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def slow_transform(estimate, places, frequencies):
    return np.exp(-2j * np.pi * frequencies @ places.T) @ estimate.ravel()


def pixel_places(shape):
    return np.mgrid[: shape[0], : shape[1]][::-1].reshape(2, -1).T


def test_weave(rng):
    gains, layers = rng.random((3, 40, 72), np.float32), rng.random((3, 128, 128), np.float32)
    expected = sum(
        cv2.resize(g, (288, 160)) * np.tile(t, (2, 3))[:160, :288] for g, t in zip(gains, layers, strict=True)
    )
    np.testing.assert_allclose(weave(gains, layers, (150, 281)), expected[:150, :281], atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 90), (61, 47)])
def test_spectrum_samples_the_fourier_transform_about_the_centre(rng, shape):
    estimate = rng.normal(size=shape).astype(np.float32)
    frequencies = rng.uniform(0.06, 0.4, (40, 2)) * rng.choice([-1, 1], (40, 2))
    spectrum = Spectrum(estimate)
    (values,), (noise,) = spectrum.sample(frequencies[None])
    expected = slow_transform(estimate, pixel_places(shape) - spectrum.centre, frequencies)
    assert np.linalg.norm(values - expected) < 0.15 * np.linalg.norm(expected)
    assert noise.mean() == pytest.approx(estimate.size, rel=0.2)


def test_fold_is_the_fourier_transform_on_the_tiled_plane(rng):
    estimate = rng.normal(size=(90, 170)).astype(np.float32)
    to_view = np.array([[0.9, -0.5, 300], [0.45, 0.85, -20], [1e-4, -2e-4, 1]])
    bins = np.column_stack([rng.integers(0, 30, 30), rng.integers(-30, 30, 30)])
    expected = slow_transform(
        estimate, plane.apply(np.linalg.inv(to_view), pixel_places((90, 170))), bins / 128
    )
    actual = alignment.fold(estimate, to_view)[bins[:, 1], bins[:, 0]]
    assert np.linalg.norm(actual - expected) < 0.08 * np.linalg.norm(expected)
    np.testing.assert_allclose(
        alignment.fold(estimate, np.eye(3))[:48], alignment.fold_aligned(estimate)[:48], atol=0.01
    )


@pytest.mark.parametrize("freedom", list(alignment.Freedom))
def test_a_fit_finds_the_true_geometry(rng, key, freedom):
    carrier = carrier_of(key)
    tile = np.fft.irfft2(carrier.spectrum(rng.choice(np.float32([-1, 1]), 1024))).astype(np.float32)
    truth = plane.affine(np.array([[1.0, 0.3], [-0.3, 1.0]]), (17.3, -40.6))
    estimate = cv2.warpPerspective(tile, truth, (400, 300), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    wrong_scale = 1.0 if freedom is alignment.Freedom.SHIFT else 1.002
    guess = plane.affine(wrong_scale * np.eye(2), (0.1, -0.6)) @ truth
    fitted, score = alignment.Fit(estimate, guess, carrier).refined(freedom)
    places = pixel_places((300, 400))
    assert np.abs(plane.apply(fitted @ np.linalg.inv(truth), places) - places).mean() < 0.12
    assert score > 20


def test_a_sheared_tile_is_found_in_noise(rng, key):
    carrier = carrier_of(key)
    tile = np.fft.irfft2(carrier.spectrum(rng.choice(np.float32([-1, 1]), 1024))).astype(np.float32)
    truth = plane.affine(np.array([[1.05, 0.11], [0.0, 0.98]]), (17.3, -40.6))
    estimate = cv2.warpPerspective(tile, truth, (320, 320), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    spectrum = Spectrum(estimate / estimate.std() + 6 * rng.standard_normal(estimate.shape, np.float32))
    found = candidates.sheared(spectrum, carrier)
    np.testing.assert_allclose(found.to_view[:2, :2], truth[:2, :2], atol=0.02)
    assert found.evidence > max(candidates.skewed(spectrum, carrier).evidence, 0) + 20


def test_top_scores(rng, key):
    carrier = carrier_of(key)
    weighted = rng.normal(size=(5, 64)).astype(np.float32).view(np.complex64)
    waves = np.exp(2j * np.pi * carrier.pilot_bins @ pixel_places((128, 128)).T / 128)
    actual = scoring.top_scores(weighted, carrier.shift_waves, carrier.pilot_bins[:, 0] & 1)
    np.testing.assert_allclose(actual, (weighted @ waves).real.max(1), atol=1e-4)


def test_sum_polar(rng):
    polar = rng.normal(size=(30, 17)).astype(np.float32)
    radii, angles = rng.integers(0, 20, (2, 5)), rng.integers(0, 17, (2, 5))
    scores = np.zeros((2, 9, 17), np.float32)
    scoring.sum_polar(polar, radii, angles, scores)
    for shape in range(2):
        expected = sum(
            np.roll(polar[r : r + 9], -a, 1) for r, a in zip(radii[shape], angles[shape], strict=True)
        )
        np.testing.assert_allclose(scores[shape], expected, atol=1e-5)


def test_sum_separable(rng):
    peaks = rng.normal(size=(6, 17)).astype(np.float32)
    rows, columns = (rng.integers(0, side, (2, 5, 9)).astype(np.uint32) for side in peaks.shape)
    scores = np.zeros((2, 9, 9), np.float32)
    scoring.sum_separable(peaks, rows, columns, scores)
    np.testing.assert_allclose(scores, peaks[rows[..., None], columns[:, :, None]].sum(1), atol=1e-5)


@pytest.mark.parametrize("count", [1, 7, 500])
def test_best_peaks(rng, count):
    scores = rng.normal(size=(3, 11, 20)).astype(np.float32)
    is_peak = (scores > 0) & (scores == [cv2.dilate(plane, np.ones((3, 3))) for plane in scores])
    expected = np.argwhere(is_peak)[np.argsort(-scores[is_peak])][:count]
    assert np.array_equal(scoring.best_peaks(scores, count), expected)


@pytest.mark.parametrize("value", [0.0, -1.0, np.nan])
def test_best_peaks_finds_none_where_nothing_is_positive(value):
    assert len(scoring.best_peaks(np.full((1, 5, 5), value, np.float32), 3)) == 0


def test_best_rectangle(rng):
    for _ in range(10):
        gains = rng.normal(size=(5, 7)).astype(np.float32)
        boxes = itertools.product(itertools.combinations(range(6), 2), itertools.combinations(range(8), 2))
        rows, columns = max(boxes, key=lambda box, gains=gains: gains[slice(*box[0]), slice(*box[1])].sum())
        assert report._best_rectangle(gains) == (*rows, *columns)


def test_votes_for_lines(rng):
    dx, dy = rng.normal(0, 4, (2, 12, 16)).astype(np.float32)
    slopes = np.tan((np.arange(360) / 720 - 0.25) * np.pi).astype(np.float32)
    votes, expected = np.zeros((2, 360, 30), np.float32)
    outline._vote(dx, dy, slopes, votes)
    rise = np.abs(dy)
    for y, x in itertools.product(range(1, 11), range(16)):
        if rise[y, x] >= max(1.5, abs(dx[y, x]), rise[y - 1, x], rise[y + 1, x]):
            own = int((np.arctan(-dx[y, x] / dy[y, x]) / np.pi + 0.25) * 720)
            for angle in np.flatnonzero(np.abs(np.arange(360) - own) <= 14):
                expected[angle, int(y + 8.5 + float(slopes[angle]) * (8 - x))] += min(rise[y, x], 8) / 8
    np.testing.assert_allclose(votes, expected, atol=1e-4)


def test_the_best_sides_are_those_that_trying_all_gives(rng):
    x, y = np.meshgrid(np.arange(6) * 20.0, np.arange(5) * 20.0)
    along = np.stack(
        [x, rng.uniform(2, 20, x.shape).cumsum(1), y, rng.uniform(2, 20, x.shape).cumsum(0)]
    ).astype("f4")
    best, sides = np.zeros((5, 5), np.float32), np.zeros((5, 5, 2), np.int64)
    outline._best_sides(along, np.zeros(5), np.zeros(6), 30.0, best, sides)
    expected = np.zeros((5, 5))
    for (top, bottom), (left, right) in itertools.product(
        *(itertools.combinations(range(n), 2) for n in (5, 6))
    ):
        rails = [along[:2, rail, right] - along[:2, rail, left] for rail in (top, bottom)]
        posts = [along[2:, bottom, post] - along[2:, top, post] for post in (left, right)]
        if all(length > 30 and held > 0.3 * length for length, held in rails + posts):
            score = sum(held - 0.63 * length for length, held in rails + posts)
            expected[top, bottom] = max(expected[top, bottom], score)
    assert expected.max() > 0
    np.testing.assert_allclose(best, expected, atol=1e-3)


def test_an_outline_is_traced_to_a_fraction_of_a_pixel(rng):
    corners = np.array([(80.3, 60.8), (420.6, 41.2), (441.1, 300.4), (70.7, 322.9)])
    fine = np.full((4 * 380, 4 * 500), 90, np.uint8)
    cv2.fillConvexPoly(fine, np.rint(4 * corners + 1.5).astype(np.int32), 150)
    grid = cv2.resize(fine, (500, 380), interpolation=cv2.INTER_AREA) + rng.normal(0, 2, (380, 500))
    assert np.abs(outline.find_outlines(grid.astype(np.float32), 3)[0] - corners).max() < 0.5
    assert outline.find_outlines(np.zeros((380, 500), np.float32), 3) == []

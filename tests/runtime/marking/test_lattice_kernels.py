"""Each of the search's kernels beside a slow, obvious twin."""

import itertools

import cv2
import numpy as np
import pytest

from lumamark.marking.bend import Bend
from lumamark.marking.format.tile import carrier_of
from lumamark.marking.read import alignment, bands, candidates, edges, growth, outline, scoring, thresholds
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


def random_tile(carrier, rng):
    tile = np.fft.irfft2(carrier.spectrum(rng.choice(np.float32([-1, 1]), 1024))).astype(np.float32)
    return tile / tile.std()


@pytest.mark.parametrize("linear", [[[1.15, 0.2], [0.0, 0.9]], [[0.5, 0.9], [0.95, -0.3]]])
def test_any_affine_map_is_found_in_a_noisy_window(rng, key, linear):
    carrier, truth = carrier_of(key), plane.affine(np.array(linear), (17.3, -40.6))
    tile = random_tile(carrier, rng)
    estimate = cv2.warpPerspective(tile, truth, (112, 112), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    found = candidates.any_affine(
        Spectrum(estimate + 2 * rng.standard_normal(estimate.shape, np.float32)), carrier
    )
    np.testing.assert_allclose(found.to_view[:2, :2], linear, atol=0.04)
    assert found.evidence > 10


@pytest.mark.parametrize("curl", [0.0, 0.05])
def test_a_seed_grows_over_a_tilted_print_and_stops_at_its_edge(rng, key, curl):
    def on_plane(places):
        centred = places - (350, 200)
        return centred / (1 + 3e-4 * centred[..., :1] + curl * (centred[..., :1] / 300) ** 2)

    carrier, places = carrier_of(key), pixel_places((400, 900)).reshape(400, 900, 2)
    drawn = (on_plane(places) % 128).astype("f4")
    estimate = cv2.remap(random_tile(carrier, rng), drawn, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    estimate[:, 640:] = 0
    noise = 5 * rng.standard_normal(estimate.shape, np.float32)
    seed = plane.translation((350, 200)), plane.corners_of((112, 112)) + np.array([294, 144])
    surface = growth.grow(estimate + noise, *seed, carrier)
    assert surface.is_bent == bool(curl)
    assert np.abs(surface.on_plane - on_plane(surface.in_view)).mean() < 0.25
    assert surface.in_view[:, 0].min() < 64 and 570 < surface.in_view[:, 0].max() < 700
    assert growth.grow(noise, *seed, carrier) is None
    assert growth.grow(0 * noise, *seed, carrier) is None


def test_a_bend_fits_its_points_in_any_plane(rng):
    points = rng.uniform(0, 500, (80, 2))
    moved = points + 2e-7 * (points[:, :1] - 200) ** 2 * points
    bend, matrix = Bend.between(points, moved, 20), plane.affine(np.array([[0, -1], [1, 0]]), (30, 7))
    np.testing.assert_allclose(bend(points), moved, atol=0.01)
    elsewhere = plane.apply(np.linalg.inv(matrix), points)
    np.testing.assert_allclose(plane.apply(matrix, bend.before(matrix)(elsewhere)), moved, atol=0.01)


@pytest.mark.parametrize(("edge", "least_gain"), [(20, 1.6), (64, 0.99)])
def test_bands_that_hold_only_noise_are_left_out(rng, key, edge, least_gain):
    carrier, signs = carrier_of(key), rng.choice(np.float32([-1, 1]), 1024)
    radii = np.hypot(np.fft.fftfreq(128, 1 / 128)[:, None], np.arange(65))
    spectrum = carrier.spectrum(signs) * (radii < edge) + 1.5 * rng.normal(size=(128, 130)).view(complex)
    weighed, plain = (
        bits @ signs / np.linalg.norm(bits)
        for bits in (bands.soft_bits(spectrum, carrier), carrier.soft_bits(spectrum))
    )
    assert weighed > least_gain * plain


def test_best_of_shapes(rng):
    slabs, starts = rng.integers(-300, 300, 500).astype(np.int16), rng.integers(0, 400, (6, 8))
    totals = slabs[starts[..., None] + np.arange(77)].sum(1)
    tops, places = scoring.best_of_shapes(slabs, starts, 77)
    assert (tops.tolist(), places.tolist()) == (totals.max(1).tolist(), totals.argmax(1).tolist())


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
        assert scoring.best_rectangle(gains) == (*rows, *columns)


def test_edge_heights(rng):
    dx, dy = rng.normal(0, 4, (2, 12, 16)).astype(np.float32)
    expected, rise = np.zeros((12, 16)), np.abs(dy)
    for y, x in itertools.product(range(2, 10), range(16)):
        if rise[y, x] >= max(1.5, abs(dx[y, x]), rise[y - 1, x], rise[y + 1, x]):
            a, b, _ = np.polyfit([-1, 0, 1], rise[y - 1 : y + 2, x], 2)
            expected[y, x] = y - b / (2 * a)
    np.testing.assert_allclose(edges._edge_heights(dx, dy), expected, atol=1e-3)


@pytest.mark.parametrize("bow", [0.0, 2e-4])
def test_a_broken_edge_is_one_curve_and_its_gap_has_no_support(rng, bow):
    x = np.arange(500)
    truth = 60 + 0.1 * x + bow * (x - 250) ** 2
    grid = 50 * np.tanh(np.arange(200)[:, None] - truth) * (abs(x - 200) > 30) + rng.normal(0, 1, (200, 500))
    dx, dy = (cv2.Sobel(grid.astype("f4"), cv2.CV_32F, *order, scale=0.125) for order in ((1, 0), (0, 1)))
    curves, support = edges.find_curves(dx, dy)
    best = support.sum(1).argmax()
    assert np.abs(np.polyval(curves[best, ::-1], x) - truth).max() < 0.4
    assert support[best, 175:225].mean() < 0.1 and support[best, 235:].mean() > 0.95


def test_the_best_sides_are_those_that_trying_all_gives(rng):
    x, y = np.meshgrid(np.arange(6) * 20.0, np.arange(5) * 20.0)
    rails, posts = (
        np.float32([places, 0 * x, rng.uniform(2, 20, x.shape).cumsum(axis), *rng.random((2, 5, 6))])
        for places, axis in ((x, 1), (y, 0))
    )
    best, sides = np.zeros((5, 5), np.float32), np.zeros((5, 5, 2), np.int64)
    outline._best_sides(rails, posts, 30.0, best, sides)

    def worth(start, end):
        length, _, held = (end - start)[:3]
        excess = held - thresholds.CHANCE_SUPPORT * length
        if length < 30 or held < thresholds.WEAKEST_SIDE * length:
            return -np.inf
        return excess * (1 - thresholds.OVERRUN_COST * (start[3] + end[4]) / 2) if excess > 0 else excess

    expected = np.zeros((5, 5))
    for (top, bottom), (left, right) in itertools.product(
        *(itertools.combinations(range(n), 2) for n in (5, 6))
    ):
        score = sum(worth(rails[:, rail, left], rails[:, rail, right]) for rail in (top, bottom))
        score += sum(worth(posts[:, top, post], posts[:, bottom, post]) for post in (left, right))
        expected[top, bottom] = max(expected[top, bottom], score)
    assert expected.max() > 0
    np.testing.assert_allclose(best, expected, atol=1e-3)


@pytest.mark.parametrize("grout", [90, 30], ids=["plain", "tiled"])
def test_an_outline_is_traced_to_a_fraction_of_a_pixel(rng, grout):
    corners = np.array([(80.3, 60.8), (420.6, 41.2), (441.1, 300.4), (70.7, 322.9)])
    fine = np.full((4 * 380, 4 * 500), 90, np.uint8)
    fine[np.arange(4 * 380) % 140 < 10] = fine[:, np.arange(4 * 500) % 140 < 10] = grout
    cv2.fillConvexPoly(fine, np.rint(4 * corners + 1.5).astype(np.int32), 150)
    grid = cv2.resize(fine, (500, 380), interpolation=cv2.INTER_AREA) + rng.normal(0, 2, (380, 500))
    assert np.abs(outline.find_outlines(grid.astype(np.float32), 3)[0].corners - corners).max() < (
        0.5 if grout == 90 else 1
    )
    assert outline.find_outlines(np.zeros((380, 500), np.float32), 3) == []

"""Each of the search's kernels beside a slow, obvious twin."""

import itertools

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from lumamark.marking.bend import Bend
from lumamark.marking.format.tile import carrier_of
from lumamark.marking.read import (
    alignment,
    bands,
    candidates,
    edges,
    growth,
    outline,
    pinhole,
    scoring,
    thresholds,
)
from lumamark.marking.read import spectrum as spectra
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.read.tilts import tilted_guesses
from lumamark.marking.read.views import View
from lumamark.marking.stamp.embedder import weave
from lumamark.pixels import plane


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def slow_transform(estimate, places, frequencies):
    return np.exp(-2j * np.pi * frequencies @ places.T) @ estimate.ravel()


def pixel_places(shape):
    return np.mgrid[: shape[0], : shape[1]][::-1].reshape(2, -1).T


def repeated(tile, to_view, size):
    """OpenCV 5.1 does not wrap a cubic warp, so the tile is laid out first."""
    to_view = to_view @ plane.translation((-640, -640))
    return cv2.warpPerspective(np.tile(tile, (10, 10)), to_view, size, flags=cv2.INTER_CUBIC)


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
    estimate = repeated(tile, truth, (400, 300))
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
    estimate = repeated(tile, truth, (112, 112))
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


def test_runs_are_summed_and_each_shape_keeps_its_best(rng):
    peaks, starts = rng.integers(0, 64, 900).astype(np.uint8), rng.integers(0, 400, (6, 32))
    totals = peaks[starts[..., None] + np.arange(377)].sum(1)
    total, best = np.empty(377, np.int16), np.empty((6, 2), np.int64)
    scoring.best_of_shapes(peaks, starts, total, best)
    assert np.array_equal(total, totals[-1])
    assert np.array_equal(best[:, 0], totals.max(1))
    assert np.array_equal(totals[range(6), best[:, 1]], totals.max(1))


def test_the_best_shift_is_that_of_trying_all(rng, key):
    bins = carrier_of(key).pilot_bins
    weighted = rng.normal(size=(5, 64)).astype(np.float32).view(np.complex64)
    agreements = (weighted @ np.exp(2j * np.pi * bins @ pixel_places((128, 128)).T / 128)).real
    shifts = scoring.Shifts(bins)
    np.testing.assert_allclose(shifts.tops(weighted), agreements.max(1), atol=1e-4)
    score, shift = shifts.best(weighted[0])
    assert np.abs(shift - pixel_places((128, 128))[agreements[0].argmax()]).max() <= 0.5
    assert score == pytest.approx((weighted[0] @ np.exp(2j * np.pi * bins @ shift / 128)).real, rel=0.05)


def test_peaks_are_the_weighted_excess_over_the_noise(rng):
    packed = rng.normal(0, 1.5, (48, 60)).astype(np.float32)
    inverse, weight = rng.uniform(0.1, 0.5, (6, 30)).astype("f4"), rng.uniform(0, 8, (6, 30)).astype("f4")
    peaks, bands = np.empty((48, 30), np.uint8), np.zeros((6, 60), np.float32)
    spectra._level_peaks(packed, inverse, weight, peaks)
    spectra._sum_power(packed, bands)
    power = np.square(packed[:, 1:-1])
    ratio = (power[:, ::2] + power[:, 1::2]) * cv2.resize(inverse, (30, 48))[:, :-1]
    expected = (np.minimum(ratio, 12) - 1) * cv2.resize(weight, (30, 48))[:, :-1] + spectra.NO_PEAK
    assert np.abs(peaks[:, 1:] - expected.clip(0, 63)).max() < 0.6
    np.testing.assert_allclose(bands[:, 1:-1], power.reshape(6, 8, -1).sum(1), rtol=1e-4)


def test_peaks_are_interpolated_along_a_spiral(rng):
    spectrum = Spectrum(rng.normal(size=(70, 50)).astype(np.float32))
    rows, columns = spectrum.peaks.shape
    half_turns = np.arange(60 * 40) / 40
    radii, angles = 0.05 * np.exp(0.05 * half_turns), np.pi * (half_turns % 1 - 0.5)
    x, y = radii * np.cos(angles) * 2 * columns, radii * np.sin(angles) * rows + rows // 2
    levels = spectrum.along(spectra.Spiral(0.05, 0.05, 40, 60))
    expected = map_coordinates(spectrum.peaks.astype(float), [y, x], order=1)
    assert np.abs(levels - expected)[radii < 0.45].max() < 3
    assert set(levels[radii > 0.72]) == {spectra.NO_PEAK}


def test_sum_separable(rng):
    peaks = rng.integers(0, 64, (6, 17)).astype(np.uint8)
    rows, columns = (rng.integers(0, side, (2, 5, 9)).astype(np.uint32) for side in peaks.shape)
    scores = np.zeros((2, 9, 9), np.int16)
    scoring.sum_separable(peaks, rows, columns, np.empty(9, np.uint8), scores)
    assert np.array_equal(scores, peaks[rows[..., None], columns[:, :, None]].sum(1))


@pytest.mark.parametrize("count", [1, 7, 2000])
def test_best_peaks(rng, count):
    scores = (rng.permutation(9900).reshape(3, 11, 300) - 5000).astype(np.int16)
    is_peak = (scores > 0) & (scores == [cv2.dilate(plane, np.ones((3, 3))) for plane in scores])
    expected = np.argwhere(is_peak)[np.argsort(-scores[is_peak])][:count]
    assert np.array_equal(scoring.best_peaks(scores, count), expected)


@pytest.mark.parametrize("value", [0, -1])
def test_best_peaks_finds_none_where_nothing_is_positive(value):
    assert len(scoring.best_peaks(np.full((1, 5, 5), value, np.int16), 3)) == 0


def test_data_bins_speak_for_a_true_guess_and_against_a_false_one(rng, key):
    carrier, truth = carrier_of(key), plane.affine(np.array([[1.0, 0.2], [-0.2, 1.0]]), (17.3, -40.6))
    tile = repeated(random_tile(carrier, rng), truth, (640, 480))
    guess, noise = candidates.Candidate(truth, candidates.Family.TURNED, 7), rng.normal(0, 15, (480, 640))
    marked, plain = (
        candidates.data_evidence(Spectrum(np.float32(each)), guess, carrier) for each in (tile + noise, noise)
    )
    assert plain < 2 < 5 < marked


@pytest.mark.parametrize("slope", [(0.3, 0.1), (-0.1, -0.35)])
def test_a_tilted_plane_is_found_with_no_outline(rng, key, slope):
    carrier, turn = carrier_of(key), cv2.Rodrigues(np.array([*slope, 0.2]))[0]
    truth = plane.affine(600 * np.eye(2), (383.5, 215.5)) @ np.column_stack([turn[:, :2], (0, 0, 480)])
    tile = repeated(random_tile(carrier, rng), truth, (768, 432))
    view = View.of(tile + 3 * rng.standard_normal(tile.shape, np.float32), np.eye(3))
    centre = np.array([450.0, 200])
    (guess,) = tilted_guesses(view, centre, thresholds.CLOSE_WINDOW, [carrier])
    assert guess.candidate.evidence > 10
    found, points = guess.view.to_picture @ guess.candidate.to_view, centre + rng.uniform(-90, 90, (20, 2))
    misses = plane.apply(np.linalg.inv(found), points) - plane.apply(np.linalg.inv(truth), points)
    assert np.abs((misses + 64) % 128 - 64).mean() < thresholds.CLOSE_WINDOW.pixel / 2


@pytest.mark.parametrize(("curl", "upright"), [(0.05, False), (-0.06, False), (0.05, True), (0.0, False)])
def test_the_edges_of_a_print_give_its_curl(curl, upright):
    turn, size = cv2.Rodrigues(np.array([0.1, 0.26, 0.05]))[0], np.array([700, 466])

    def seen(shares):
        flat = (shares - 0.5) * size
        depth = 1000 * curl * (2 * shares[:, int(upright)] - 1) ** 2
        points = np.column_stack([flat, depth]) @ turn.T + (90, -30, 1000)
        return 1000 * points[:, :2] / points[:, 2:] + (639.5, 359.5)

    unit = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    to_frame = plane.between(plane.corners_of((466, 700)), seen(unit))
    bends = list(pinhole.curls(to_frame, (466, 700), seen((unit + np.roll(unit, -1, 0)) / 2), (720, 1280)))
    shares = np.random.default_rng(0).random((50, 2))
    places = shares * size - 0.5
    assert bool(bends) == bool(curl)
    assert np.abs(plane.apply(to_frame, bends[0](places) if bends else places) - seen(shares)).mean() < 0.6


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


def test_any_affine_map_of_a_strong_mark_is_found_by_its_repeats(rng, key):
    carrier, truth = carrier_of(key), plane.affine(np.array([[0.9, 0.7], [-0.45, 0.85]]), (17.3, -40.6))
    tile = repeated(random_tile(carrier, rng), truth, (640, 480))
    found = candidates.repeating(Spectrum(tile + 5 * rng.standard_normal(tile.shape, np.float32)), carrier)
    np.testing.assert_allclose(found.to_view[:2, :2], truth[:2, :2], atol=0.005)
    assert found.evidence > 50
    assert candidates.repeating(Spectrum(np.zeros((32, 40), np.float32)), carrier).score == 0

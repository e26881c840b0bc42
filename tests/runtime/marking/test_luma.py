import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lumamark.pixels import bands, kernels
from lumamark.pixels.luma import Luma

LAYOUTS = {
    "plain": lambda a: a,
    "slice": lambda a: np.pad(a, [(1, 2), (3, 1)] + [(0, 0)] * (a.ndim - 2))[1:-2, 3:-1],
    "upside down": lambda a: a[::-1].copy()[::-1],
    "every other": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "reversed": lambda a: a[..., ::-1].copy()[..., ::-1],
    "transposed": lambda a: a.swapaxes(0, 1).copy().swapaxes(0, 1),
    "column major": np.asfortranarray,
}


def slow_area_matrix(source, target):
    return np.repeat(np.eye(source), target, 0).reshape(target, source, source).mean(1)


def slow_bilinear_matrix(source, target):
    places = (np.arange(target) + 0.5) * source / target - 0.5
    return np.array([np.interp(places, np.arange(source), unit) for unit in np.eye(source)]).T


def slow_enlarged(residual, shape):
    rows, columns = (slow_bilinear_matrix(*sizes) for sizes in zip(residual.shape, shape, strict=False))
    return rows @ residual @ columns.T


@st.composite
def pictures(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = (draw(st.integers(2, 40)), draw(st.integers(2, 150)), *draw(st.sampled_from([(), (3,), (4,)])))
    dtype = draw(st.sampled_from([np.uint8, np.uint16]))
    top = np.iinfo(dtype).max
    low, high = draw(st.sampled_from([(0, top), (0, 0), (top, top)]))
    image = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](rng.integers(low, high + 1, shape).astype(dtype))
    return image, (draw(st.integers(1, shape[0])), draw(st.integers(1, shape[1]))), rng


@settings(max_examples=150)
@given(pictures(), st.booleans())
def test_shrinking_is_the_area_average_of_luma(case, bgr):
    image, shape, _ = case
    luma = image if image.ndim == 2 else image[..., :3] @ np.array([0.299, 0.587, 0.114])[:: -1 if bgr else 1]
    rows, columns = (slow_area_matrix(*sizes) for sizes in zip(image.shape, shape, strict=False))
    expected = rows @ luma @ columns.T * 255 / np.iinfo(image.dtype).max
    np.testing.assert_allclose(Luma.of_image(image, bgr).grid(shape), expected, atol=2e-3)


@settings(max_examples=150)
@given(pictures())
def test_adding_is_bilinear_to_within_the_dither(case):
    image, shape, rng = case
    residual, before = rng.uniform(-9, 9, shape).astype(np.float32), image.copy()
    unit, top = (1, 255) if image.dtype == np.uint8 else (256, 65535)
    change = unit * slow_enlarged(residual, image.shape)
    if image.ndim == 3:
        change = change[..., None] * (np.arange(image.shape[2]) < 3)
    marked = Luma.of_image(image).plus(residual)
    assert marked.dtype == image.dtype
    assert np.abs(marked - np.clip(image + change, 0, top)).max() <= 1 + 0.16 * unit
    assert np.array_equal(image, before)
    assert image.ndim == 2 or np.array_equal(marked[..., 3:], image[..., 3:])


@pytest.mark.parametrize("level", [-0.7, 0.0, 0.1, 0.25, 1.5])
def test_the_dither_keeps_fractions_of_a_grey_level(level):
    marked = Luma.of_image(np.full((64, 64), 100, np.uint8)).plus(np.full((9, 9), level, np.float32))
    assert marked.reshape(8, 8, 8, 8).mean((1, 3)) == pytest.approx(100 + level, abs=0.012)


def test_an_extreme_residual_saturates_and_does_not_wrap():
    residual = np.array([[np.inf, -1e9], [-np.inf, 1e9]], np.float32)
    marked = Luma.of_image(np.full((16, 16), 128, np.uint8)).plus(residual)
    assert (marked.min(), marked.max(), marked[0, 0]) == (68, 188, 188)


def test_limited_range_is_kept_and_never_forced():
    plane = np.tile(np.array([0, 10, 17, 128, 234, 250], np.uint8), (8, 1))
    darker, lighter = plane.copy(), plane.copy()
    Luma.of_plane(darker, limited_range=True).add_in_place(np.full((1, 1), -255 / 219 * 4.001, np.float32))
    Luma.of_plane(lighter, limited_range=True).add_in_place(np.full((1, 1), 255 / 219 * 4.001, np.float32))
    assert darker[0].tolist() == [0, 10, 16, 124, 230, 246]
    assert lighter[0].tolist() == [4, 14, 21, 132, 235, 250]


@pytest.mark.parametrize(("msb_aligned", "shift"), [(False, 0), (True, 6)])
def test_ten_bit_planes_move_by_ten_bit_steps(msb_aligned, shift):
    plane = np.tile(np.array([0, 500, 1020], np.uint16) << shift, (8, 1))
    Luma.of_plane(plane, bit_depth=10, msb_aligned=msb_aligned).add_in_place(np.full((1, 1), 2, np.float32))
    assert (plane == np.array([8, 508, 1023]) << shift).all()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_adding_in_place_equals_adding_to_a_copy(layout):
    rng = np.random.default_rng(0)
    plane, residual = layout(rng.integers(0, 256, (30, 50), np.uint8)), rng.normal(0, 3, (7, 11)).astype("f4")
    expected = Luma.of_plane(plane).plus(residual)
    Luma.of_plane(plane).add_in_place(residual)
    assert np.array_equal(plane, expected)


def test_samples_between_a_planes_own_are_untouched():
    frame = np.random.default_rng(0).integers(0, 256, (20, 70), np.uint8)
    before = frame.copy()
    Luma.of_plane(frame[:, :60:2], limited_range=True).add_in_place(np.full((4, 4), 5, np.float32))
    frame[:, :60:2] = before[:, :60:2]
    assert np.array_equal(frame, before)


def shrunk_and_stamped(image, shape, residual, threads=1):
    luma = Luma.of_image(image)
    luma.threads = threads
    return luma.grid(shape), luma.plus(residual)


@settings(max_examples=40)
@given(pictures(), st.integers(2, 5))
def test_threads_change_no_bit(case, threads):
    image, shape, rng = case
    residual = rng.uniform(-9, 9, shape).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "_LEAST_SAMPLES", 1)
        shared = shrunk_and_stamped(image, shape, residual, threads)
    assert all(map(np.array_equal, shared, shrunk_and_stamped(image, shape, residual)))


@settings(max_examples=40)
@given(pictures())
def test_compiled_lanes_do_as_their_numpy_bodies_which_stay_within_the_arrays(case):
    image, shape, rng = case
    residual = rng.uniform(-70, 70, shape).astype(np.float32)
    grid, marked = shrunk_and_stamped(image, shape, residual)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("shrink", "add"):
            patch.setattr(kernels, name, getattr(kernels, name).py_func)
        plain_grid, plain_marked = shrunk_and_stamped(image, shape, residual)
    np.testing.assert_allclose(grid, plain_grid, atol=2e-3)
    assert np.array_equal(marked, plain_marked)

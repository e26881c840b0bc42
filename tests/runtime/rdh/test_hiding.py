import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

from lumamark import rdh
from lumamark.errors import InputError, LimitError
from tests.runtime.rdh.pictures import KINDS, make, psnr


def random_bytes(count, seed=0):
    return np.random.default_rng(seed).bytes(count)


def round_trip(image, data, **options):
    before = image.copy()
    marked = rdh.hide(image, data, **options)
    kept = marked.copy()
    original, found = rdh.restore(marked)
    assert found == data
    assert original.shape == marked.shape == image.shape
    assert original.itemsize == marked.itemsize == image.itemsize
    assert np.array_equal(original, before)
    assert np.array_equal(image, before) and np.array_equal(marked, kept), "an argument was changed"
    return marked


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    kind=st.sampled_from(KINDS),
    height=st.integers(1, 90) | st.integers(30, 90),
    width=st.integers(1, 90) | st.integers(30, 90),
    channels=st.sampled_from([(), (1,), (2,), (3,), (4,)]),
    dtype=st.sampled_from([np.uint8, np.uint16]),
    seed=st.integers(0, 1000),
    fill=st.sampled_from([0, 0.02, 0.3, 0.8, 1, 1.05, 3]),
    predictor=st.sampled_from(["auto", "rhombus", "lasso"]),
    support=st.integers(4, 34),
    window=st.integers(1, 32),
)
def test_round_trip_is_exact_or_refused(
    kind, height, width, channels, dtype, seed, fill, predictor, support, window
):
    image = make(kind, (height, width, *channels), dtype, seed)
    capacity = rdh.capacity(image)
    data = random_bytes(int(fill * capacity), seed)
    try:
        round_trip(image, data, predictor=predictor, support=support, window=window)
    except rdh.CapacityError as error:
        assert error.capacity < max(len(data), 1)
        if predictor != "lasso":
            assert error.capacity == capacity
            assert len(data) > capacity or capacity == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"binary", "noise"}))
def test_awkward_pictures_hold_their_whole_capacity(kind, dtype):
    image = make(kind, (96, 96), dtype)
    capacity = rdh.capacity(image)
    assert capacity > 50
    round_trip(image, b"\xff" * capacity)


@pytest.mark.parametrize("shape", [(2000, 2), (2, 2000), (4, 2000), (1, 4000), (4000, 1), (1, 1)])
def test_slivers_work_or_are_refused(shape):
    image = np.full(shape, 90, np.uint8)
    if shape in [(2000, 2), (4, 2000)]:
        round_trip(image, b"thin")
    else:
        with pytest.raises(rdh.CapacityError, match="can hold 0 bytes"):
            rdh.hide(image, b"thin")


@pytest.mark.parametrize(("shape", "dtype"), [((28, 28), np.uint8), ((14, 14, 4), np.uint16)])
def test_any_changed_sample_fails(shape, dtype):
    marked = rdh.hide(make("flat", shape, dtype), b"ok")
    for at in np.ndindex(shape):
        for bit in (1, 128):
            changed = marked.copy()
            changed[at] ^= bit
            with pytest.raises(rdh.RestoreError):
                rdh.restore(changed)


@pytest.mark.parametrize("kind", KINDS)
def test_unmarked_pictures_hold_nothing(kind):
    for shape in [(1, 1), (9, 9), (64, 64, 3)]:
        with pytest.raises(rdh.RestoreError, match="no hidden data"):
            rdh.restore(make(kind, shape))


def test_the_same_bytes_in_another_shape_fail():
    marked = rdh.hide(make("photo", (60, 80)), b"data")
    for other in (marked.reshape(80, 60), marked.view(np.uint16), marked[:-1]):
        with pytest.raises(rdh.RestoreError):
            rdh.restore(other)


def test_too_much_data_names_the_capacity():
    image = skimage.data.camera()[100:200, 200:300]
    capacity = rdh.capacity(image)
    assert 0.8 < 8 * capacity / image.size < 1
    for size in (image.size // 8, 10**7):
        with pytest.raises(rdh.CapacityError, match=f"{size:,} bytes.* can hold {capacity:,}") as caught:
            rdh.hide(image, bytes(size))
        assert caught.value.capacity == capacity


def test_auto_takes_the_better_predictor():
    texture = skimage.data.text()[:200, :200]
    flat_steps = np.kron(make("noise", (5, 5)), np.ones((40, 40), np.uint8))
    winners = set()
    for image, size in ((texture, 1500), (flat_steps, 1500), (make("clipped", (200, 200)), 100)):
        scores = {
            name: psnr(image, round_trip(image, random_bytes(size), predictor=name))
            for name in ("rhombus", "lasso", "auto")
        }
        assert scores["auto"] == max(scores.values())
        winners.add(max(scores, key=scores.get))
    assert winners == {"rhombus", "lasso"}


def test_quality_on_a_grey_photo():
    image = skimage.data.camera()
    assert psnr(image, round_trip(image, random_bytes(1250))) > 63
    assert psnr(image, round_trip(image, random_bytes(16384))) > 46


def test_the_other_colours_help_the_lasso():
    image, data = skimage.data.chelsea()[:160, :160], random_bytes(4800)
    lasso, rhombus = (psnr(image, round_trip(image, data, predictor=name)) for name in ("lasso", "rhombus"))
    assert lasso > rhombus + 3


def test_clipped_areas_cost_no_quality():
    clipped = skimage.data.camera().clip(60, 190)
    at_the_limits = np.where(clipped == 60, 0, np.where(clipped == 190, 255, clipped)).astype(np.uint8)
    assert psnr(at_the_limits, round_trip(at_the_limits, random_bytes(5000))) > 58


def test_alpha_is_left_alone():
    for channels in (2, 4):
        image = make("photo", (64, 64, channels))
        assert np.array_equal(round_trip(image, random_bytes(200))[..., -1], image[..., -1])


def test_a_small_payload_changes_only_the_smoothest_band():
    image = np.tile(make("noisy", (250, 250)), (8, 4))
    image[1200:1400] = 77
    rows = np.flatnonzero((round_trip(image, b"small") != image).any(axis=1))
    assert rows[0] == 0 and rows[1] >= 1200 and rows[-1] < 1400


def test_the_band_widens_rather_than_change_noisy_samples_by_more_than_one():
    image = np.random.default_rng(0).normal(128, 25, (1000, 1000)).clip(0, 255).astype(np.uint8)
    change = round_trip(image, random_bytes(250), predictor="rhombus").astype(int) - image
    assert np.abs(change).max() == 1 and 100 < change.any(axis=1).sum() < 500


def test_views_and_foreign_byte_order_are_read_by_value():
    image = make("photo", (70, 90, 3), np.uint16)
    for view in (image[::-1, ::2, ::-1], np.asfortranarray(image), image.astype(">u2")):
        view.flags.writeable = False
        marked = round_trip(view, bytearray(b"view"))
        assert rdh.restore(np.asfortranarray(marked).astype(">u2"))[1] == b"view"


def test_layers_come_off_in_turn():
    image = make("photo", (100, 100))
    inner = rdh.hide(image, b"first")
    peeled, data = rdh.restore(rdh.hide(inner, b"second"))
    assert data == b"second" and rdh.restore(peeled)[1] == b"first"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": [[1, 2]]}, "NumPy array, not list"),
        ({"image": np.zeros((64, 64), np.float32)}, "not float32"),
        ({"image": np.zeros((64, 64), np.int16)}, "not int16"),
        ({"image": np.zeros((64, 64), bool)}, "not bool"),
        ({"image": np.zeros((3, 64, 64), np.uint8)}, r"shape \(3, 64, 64\)"),
        ({"image": np.zeros((0, 64), np.uint8)}, r"shape \(0, 64\)"),
        ({"image": np.zeros(64, np.uint8)}, r"shape \(64,\)"),
        ({"data": "text"}, "must be bytes, not str"),
        ({"data": 5}, "must be bytes, not int"),
        ({"predictor": "median"}, "not 'median'"),
        ({"support": 35}, "from 4 to 34"),
        ({"window": 0}, "from 1 to 32"),
        ({"window": 17.0}, "whole number"),
    ],
)
def test_bad_input_names_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        rdh.hide(**{"image": np.zeros((64, 64), np.uint8), "data": b"x", **change})


def test_an_overlong_side_is_refused():
    with pytest.raises(LimitError, match="65,535"):
        rdh.hide(np.zeros((4, 70_000), np.uint8), b"x")


@pytest.mark.parametrize("predictor", ["lasso", "auto"])
@pytest.mark.parametrize("fill", [0.01, 0.9])
def test_threads_change_no_bit(predictor, fill):
    image = make("photo", (90, 100, 3))
    data = np.random.default_rng(0).bytes(int(fill * rdh.capacity(image)))
    alone, shared = (rdh.hide(image, data, predictor=predictor, threads=threads) for threads in (1, 3))
    assert np.array_equal(alone, shared)

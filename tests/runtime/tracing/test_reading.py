"""Aligning a copy with its original, and taking the picture out."""

from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

from lumamark.marking.format.payload import encode
from lumamark.pixels import plane
from lumamark.tracing import blocks
from lumamark.tracing.original import MIN_LIKENESS, Copy, Original
from lumamark.tracing.subtraction import _LEAST_SCALE, _Slopes
from lumamark.tracing.suspects import Suspects
from lumamark_calibration import attacks
from lumamark_calibration.bench.tracing.leaks import LEAKS, removals, shared
from tests.runtime.files.samples import KEY, marker, opened, photo, saved

IDS = [number.to_bytes(8, "big") for number in range(200)]


@cache
def picture(name):
    if name != "smooth":
        return photo(name)
    blotches = np.random.default_rng(0).uniform(90, 190, (4, 5, 3)).astype(np.float32)
    return attacks.to_uint8(cv2.resize(blotches, (640, 480), interpolation=cv2.INTER_CUBIC))


@cache
def original(name):
    return Original(marker(), picture(name))


@cache
def marked(name, number=7):
    return marker().embed(picture(name), IDS[number], check=False)


@cache
def suspects():
    return Suspects(KEY, IDS)


def named(image, name="coffee"):
    copy = Copy(image)
    alignment = original(name).align(copy)
    assert alignment.likeness >= MIN_LIKENESS
    found = suspects().named(original(name).soft_bits(copy, alignment), 1e-6, len(IDS))
    return {IDS.index(each.payload) for each in found}


@pytest.mark.parametrize(
    "leak", ["crop-2", "thumbnail-256", "five", "turned-mirrored", "stretched", "screenshot", "recapture"]
)
def test_a_leak_names_its_culprits(leak):
    culprits = range(7, 7 + LEAKS[leak].culprits)
    mean = attacks.to_uint8(np.mean([marked("coffee", number) for number in culprits], 0))
    assert named(LEAKS[leak].damage(mean, np.random.default_rng(1))) == set(culprits)


@pytest.mark.parametrize(
    "damage",
    [
        lambda image: image[100:330, 200:500],
        lambda image: np.rot90(image[40:400, 30:600]),
        lambda image: attacks.resize(image[20:440, 50:], 0.6, aspect=1.3),
        lambda image: attacks.rotate(image, 20)[70:-70, 90:-90],
        lambda image: np.pad(attacks.resize(image, 0.7), ((200, 90), (30, 400), (0, 0))),
    ],
    ids=["crop", "quarter turn", "stretch", "turn", "on a page"],
)
def test_a_picture_with_no_features_is_aligned(damage):
    assert named(damage(marked("smooth")), "smooth") == {7}


def test_a_small_crop_is_placed_within_a_pixel():
    def error_px(top):
        copy = Copy(shared(marked("coffee")[top : top + 70, 130:230]))
        corners = plane.apply(original("coffee").align(copy).matrix, plane.corners_of(copy.shape))
        return np.abs(corners - plane.corners_of((70, 100)) - (130, top)).max()

    errors = [error_px(top) for top in range(250, 254)]  # each turns on how its JPEG happens to round
    assert max(errors) < 1 and np.median(errors) < 0.5


def test_a_caption_and_a_pasted_patch_do_not_hide_the_mark():
    image = marked("coffee").copy()
    image[200:, 300:] = photo("astronaut")[:200, :300]
    cv2.putText(image, "LEAKED", (20, 120), cv2.FONT_HERSHEY_SIMPLEX, 4, (255, 255, 255), 12)
    assert named(shared(image)) == {7}


def test_subtracting_the_averaged_tile_leaves_enough():
    for forged in removals(marked("coffee")).values():
        assert named(forged[6:-4, 9:-6]) == {7}


@pytest.mark.parametrize("boost", [0.5, 1, 3])
def test_the_coarse_layer_reads_at_any_strength(boost):
    copy = Copy(marker().embed(picture("coffee"), IDS[7], check=False, boost=boost)[9:, :-14])
    bits = original("coffee").soft_bits(copy, original("coffee").align(copy))["coarse"]
    assert np.corrcoef(bits, encode(IDS[7], KEY))[0, 1] > 0.4


def test_an_unmarked_copy_names_no_one():
    assert named(picture("coffee")) == named(shared(picture("coffee"))) == set()


@pytest.mark.parametrize("image", [lambda: marked("rocket"), lambda: np.full((64, 64), 9, np.uint8)])
def test_another_picture_does_not_match(image):
    alignment = original("coffee").align(Copy(image()))
    assert alignment is None or alignment.likeness < MIN_LIKENESS


def test_blocks_are_jpegs_own_and_show_its_quantiser():
    def steps(pixels):
        return blocks.quantiser(blocks.transform(blocks.to_blocks(pixels - np.float32(128))).reshape(-1, 64))

    luma = photo("camera")
    coefficients = blocks.transform(blocks.to_blocks(luma.astype(np.float32)))
    assert np.allclose(coefficients[2, 3], cv2.dct(luma[16:24, 24:32].astype(np.float32)).ravel(), atol=1e-2)
    assert np.allclose(blocks.to_pixels(coefficients), luma, atol=1e-2)
    file = opened(saved(luma, "JPEG", quality=75))
    assert steps(np.asarray(file))[:32].tolist() == list(file.quantization[0])[:32]
    assert (steps(np.asarray(file.resize((400, 400), Image.BICUBIC))) == 1).all()


def test_the_slopes_are_those_of_the_likelihood():
    def likelihood(error, steps, log_scale):
        low, high = ((error + side * steps / 2) / (np.exp(log_scale) + _LEAST_SCALE) for side in (-1, 1))
        return np.log(1 / (1 + np.exp(-high)) - 1 / (1 + np.exp(-low)))

    rng = np.random.default_rng(0)
    error, steps, log_scale = rng.normal(0, 4, 99), rng.uniform(1, 20, 99), rng.uniform(0.5, 2, 99)
    slopes, here = _Slopes.of(error, steps, log_scale), likelihood(error, steps, log_scale)
    assert np.allclose(slopes.mean, (likelihood(error - 1e-6, steps, log_scale) - here) / 1e-6, atol=1e-4)
    wider = np.log((np.exp(log_scale) + _LEAST_SCALE) * (1 + 1e-6) - _LEAST_SCALE)
    assert np.allclose(slopes.scale, (likelihood(error, steps, wider) - here) / 1e-6, atol=1e-4)

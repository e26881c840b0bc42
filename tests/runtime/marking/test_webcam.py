"""Prints before the simulated webcam: what reads, where it is said to lie, and the hint when nothing does."""

import itertools

import cv2
import numpy as np
import pytest
from skimage import data

from lumamark import Key, Marker
from lumamark.marking.format.grid import working_shape
from lumamark.marking.format.tile import TILE
from lumamark_calibration import attacks
from lumamark_calibration.camera import raycast, strips
from lumamark_calibration.camera.shots import SHOTS, Shot
from lumamark_calibration.trials import generator

ID = b"lumamark"


@pytest.fixture(scope="module")
def picture(marker, photo):
    return attacks.greyscale(marker.embed(attacks.long_side(photo, 900), ID))


def film(picture, shot, simulator=raycast):
    return simulator.film(picture, data.camera(), shot, generator(shot))


@pytest.mark.parametrize("name", ["turned 35 degrees", "close", "curled", "tiles", "shelves", "blinds"])
def test_a_print_reads_and_is_located(marker, picture, name):
    frame = next(film(picture, SHOTS[name]))
    result = marker.verify(frame.pixels)
    assert (result.payload, result.hint) == (ID, None)
    assert result.bend or name != "curled"
    shares = np.array(list(itertools.product((0.3, 0.5, 0.7), repeat=2)))
    on_grid = shares * working_shape(picture.shape)[::-1] - 0.5
    tiles = TILE * np.array(list(itertools.product(range(-12, 13), repeat=2)))
    errors = np.abs(result.locate(on_grid + tiles[:, None]) - frame.locate(shares))
    assert errors.mean((1, 2)).min() < 1


@pytest.mark.parametrize("simulator", [raycast, strips])
def test_a_simulator_knows_its_true_geometry(picture, simulator):
    straight = next(film(picture, SHOTS["curled"], simulator)).straightened(picture.shape)
    truth = attacks.resize_to(picture, *straight.shape[::-1])
    for part in (np.s_[:, :200], np.s_[:, -200:]):
        shift, _ = cv2.phaseCorrelate(*(each[part].astype(np.float32) for each in (straight, truth)))
        assert np.abs(shift).max() < 0.4


def test_a_small_print_is_called_far(marker, picture):
    assert marker.verify(next(film(picture, Shot(330, wall="tiles"))).pixels).hint == "far"


def burnt(grey):
    y, x = np.ogrid[-1 : 1 : grey.shape[0] * 1j, -1 : 1 : grey.shape[1] * 1j]
    return attacks.to_uint8(grey + 500 * np.exp(-3 * (x**2 + y**2)))


@pytest.mark.parametrize(
    ("spoil", "hint"),
    [
        (lambda grey: grey, None),
        (lambda grey: np.pad(grey[:60, :90], 200, constant_values=255), None),
        (lambda grey: attacks.blur(grey, 4), "blurred"),
        (lambda grey: grey // 8, "dark"),
        (burnt, "glare"),
    ],
)
def test_only_a_hopeless_frame_has_a_hint_without_a_mark(marker, photo, spoil, hint):
    result = marker.verify(spoil(attacks.greyscale(photo)))
    assert (result.hint, result.trace.hint) == (hint, hint)


def test_a_mark_that_is_seen_but_not_read_has_a_hint_and_another_fleets_has_none(marker, picture):
    def refuse(*claim):
        return False

    crop = np.ascontiguousarray(picture[150:400, 300:550])
    assert marker.verify(crop, checker=refuse).hint == "close"
    assert marker.verify(picture, checker=refuse).hint == "faint"
    assert marker.verify(picture, checker=refuse, search="quick").hint is None
    assert Marker(Key.from_seed(b"another fleet"), threads=1).verify(picture).hint is None

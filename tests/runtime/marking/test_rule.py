"""A checked stamp refuses whatever carries the fleet's mark, and nothing else."""

import numpy as np
import pytest
from skimage import data

from lumamark import Key, Marker
from lumamark.errors import AlreadyMarkedError
from lumamark_calibration import attacks, suite
from lumamark_calibration.trials import generator

COPIES = [
    "none",
    "darker",
    "gamma-1.3",
    "jpeg-50",
    "crop-50",
    "rotate",
    "crop-60-aspect-0.8",
    "256px-jpeg-85",
]


@pytest.fixture(scope="module")
def cameras(key):
    return [Marker(key.for_device(number), threads=1) for number in (7, 8)]


@pytest.fixture(scope="module")
def capture(cameras, photo):
    return cameras[0].embed(attacks.long_side(photo, 800), b"\0\0\0\7shot")


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_is_refused_whether_or_not_the_key_can_check_it(marker, cameras, capture, name):
    copy = suite.select([name])[name](capture, generator(name))
    with pytest.raises(AlreadyMarkedError, match="ID 0000000773686f74"):
        marker.embed(copy, b"another")
    with pytest.raises(AlreadyMarkedError, match="another device"):
        cameras[1].embed(copy, b"\0\0\0\10shot")


def test_any_of_the_keys_refuses_and_so_does_the_same_id(key, marker, marked):
    with pytest.raises(AlreadyMarkedError, match=key.id):
        Marker([Key.from_seed(b"newer"), key], threads=1).embed(marked, b"another")
    with pytest.raises(AlreadyMarkedError):
        marker.embed(marked, b"lumamark")


def test_two_marks_laid_over_each_other_are_refused(marker, cameras, capture):
    twice = attacks.tone(marker.embed(capture, b"second", check=False), gamma=1.2)
    with pytest.raises(AlreadyMarkedError):
        cameras[1].embed(twice, b"\0\0\0\10shot")


@pytest.mark.parametrize("period", [16, 64, 128, 150])
def test_a_picture_that_repeats_itself_is_not_taken_for_marked(cameras, period):
    wallpaper = np.tile(data.camera()[:period, 200 : 200 + period], (512 // period + 1,) * 2)[:512, :512]
    assert cameras[0].verify(cameras[0].embed(wallpaper, b"\0\0\0\7wall"))

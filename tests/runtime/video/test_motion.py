"""A stream's mark travels with the scene, and is read wherever it has got to."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lumamark.errors import AlreadyMarkedError
from lumamark.marking.stamp import motion
from lumamark.pixels.luma import Luma
from lumamark.video import StreamReader, StreamWriter, embed_file, list_spans
from tests.runtime.video.footage import HEIGHT, PAYLOAD, WIDTH, marker, pan, write_clip
from tests.runtime.video.test_streams import drowning_sigma, noisy


def shifts(planes):
    follower, found = motion.Motion(planes[0].shape), []
    for number, luma in enumerate(map(Luma.of_plane, planes)):
        if number and follower.is_due():
            follower.follow(luma)
        if number % 8 == 0:
            follower.take_key(luma)
        found.append(follower.shift)
    return found


def stamped(planes):
    writer = StreamWriter(marker(), PAYLOAD)
    for plane in planes:
        writer.stamp(plane)
    return planes


def shaken(count, seed=0):
    """Return a hand-held camera's planes, and the scene's shift in each."""
    scene = cv2.resize(pan(1)[0], None, fx=1.4, fy=1.4)
    phases = np.random.default_rng(seed).uniform(0, 7, 2)
    places = np.rint(40 + 18 * np.sin(np.arange(count)[:, None] * (0.31, 0.23) + phases)).astype(int)
    return [scene[y : y + HEIGHT, x : x + WIDTH].copy() for y, x in places], places[0] - places


@given(seed=st.integers(0, 99), down=st.integers(-8, 8), right=st.integers(-8, 8))
@settings(max_examples=10)
def test_block_errors_equal_their_slow_twin(seed, down, right):
    key, windows = np.random.default_rng(seed).uniform(0, 255, (2, 120, 320)).astype(np.float32)
    differences = (np.roll(windows, (-down, -right), (0, 1)) - key).reshape(3, 40, 8, 40)[:, 8:32, :, 8:32]
    assert motion._errors(key, windows, down, right) == pytest.approx(
        differences.var((1, 3)).ravel() + 0.5, 1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_shake_is_followed_through_noise_a_change_of_light_and_a_passer_by(seed):
    (planes, expected), rng = shaken(30, seed), np.random.default_rng(seed)
    for number, plane in enumerate(planes):
        plane[100:220, 8 * number : 8 * number + 90] = pan(1, "astronaut")[0][:120, 100:190]
        plane[:] = noisy(plane + 10.0 * (number > 12), 2, rng)
    assert np.abs(shifts(planes) - expected).max() <= 1


def test_one_thing_that_crosses_a_plain_background_moves_nothing():
    rng, planes = np.random.default_rng(0), np.full((20, HEIGHT, WIDTH), 90, np.uint8)
    for number, plane in enumerate(planes):
        plane[120:200, 100 + 3 * number : 200 + 3 * number] = pan(1)[0][:80, :100]
    assert set(shifts([noisy(plane, 2, rng) for plane in planes])) == {(0, 0)}


def test_every_frame_reads_with_no_search():
    assert all(
        marker().verify(plane, search="none").payload == PAYLOAD for plane in stamped(shaken(30)[0])[::3]
    )


def test_a_travelling_mark_costs_under_half_the_bits(tmp_path, monkeypatch):
    def size(planes):
        return write_clip(tmp_path / "a.mp4", planes, rate=25, options={"crf": "23"}).stat().st_size

    plain, travelling = size(shaken(48)[0]), size(stamped(shaken(48)[0]))
    monkeypatch.setattr(motion.Motion, "is_due", lambda self: False)
    assert travelling - plain < (size(stamped(shaken(48)[0])) - plain) / 2


def test_a_camera_that_stood_still_is_followed_once_it_moves():
    still = pan(1)[0]
    assert shifts([still] * 41 + [np.roll(still, n, 1) for n in range(1, 12)])[-1] == (0, 11)


def test_faint_frames_of_a_shaken_camera_add_up():
    rng, planes = np.random.default_rng(0), stamped(shaken(32)[0])
    sigma, reader = drowning_sigma(planes[0]), StreamReader(marker(), search="none")
    frames = [noisy(plane, sigma, rng) for plane in planes]
    assert not any(marker().verify(frame, search="none") for frame in frames[::8])
    for frame in frames:
        reader.add(frame)
    assert reader.verdict().payload == PAYLOAD


def test_an_excerpt_is_one_span_and_is_not_stamped_again(tmp_path):
    excerpt = write_clip(tmp_path / "excerpt.mp4", stamped(shaken(30)[0])[6:])
    (span,) = list_spans(marker(), excerpt)
    assert (span.start_s, span.end_s, span.result.payload) == (0, 3, PAYLOAD)
    late = write_clip(tmp_path / "late.mp4", pan(6, "rocket") + stamped(shaken(10)[0])[6:])
    with pytest.raises(AlreadyMarkedError):
        embed_file(marker(), late, tmp_path / "again.mp4")


def test_no_live_frame_loads_or_compiles_a_kernel():
    program = """
import numba.core.dispatcher
from lumamark.video import FrameFormat, StreamWriter
from tests.runtime.video.footage import *
layouts = [FrameFormat(name, WIDTH, HEIGHT) for name in ("nv12", "yuyv", "p010")]
writers = [StreamWriter(marker(), PAYLOAD, layout) for layout in layouts]
numba.core.dispatcher.Dispatcher.compile = None
for layout, writer in zip(layouts, writers):
    for plane in pan(10):
        frame = bytearray(layout.frame_bytes)
        layout.luma(frame)[:] = plane
        writer.stamp(frame)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

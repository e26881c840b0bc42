import subprocess
import sys

import cv2
import numpy as np
import pytest

from lumamark import Key, Marker
from lumamark.errors import InputError
from lumamark.marking.format import payload as payload_code
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.pooling import BitPool
from lumamark.video import StreamReader, StreamWriter
from tests.runtime.video.footage import HEIGHT, KEY, PAYLOAD, WIDTH, marker, pan


def changes(planes, writer=None):
    writer, stamped = writer or StreamWriter(marker(), PAYLOAD), [plane.copy() for plane in planes]
    for plane in stamped:
        writer.stamp(plane)
    return [after.astype(int) - before for after, before in zip(stamped, planes, strict=True)]


def noisy(plane, sigma, rng):
    return np.clip(plane + rng.normal(0, sigma, plane.shape), 0, 255).astype(np.uint8)


def drowning_sigma(plane):
    """Return noise well past that at which one frame stops reading, whatever the model's weights."""
    rng = np.random.default_rng(0)
    sigmas = 6 * 1.15 ** np.arange(30)
    return 1.3 * next(s for s in sigmas if not marker().verify(noisy(plane, s, rng), search="none"))


def test_a_still_scene_with_sensor_noise_does_not_flicker():
    rng = np.random.default_rng(0)
    marks = changes([noisy(plane, 2, rng) for plane in pan(20, speed=0)])
    assert marks[0].any()
    assert all(np.array_equal(mark, marks[0]) for mark in marks)


def test_the_mark_follows_a_pan_gently():
    marks = np.array(changes(pan(26)))
    steps = np.diff(marks, axis=0).std((1, 2))
    assert 0 < np.count_nonzero(steps) <= 4
    assert steps.max() < 0.7 * marks.std()


def test_a_cut_gets_its_own_mark_at_once():
    after = pan(1, "rocket")
    assert np.array_equal(changes(pan(3) + after)[-1], changes(after)[0])


def test_a_change_of_size_is_followed():
    smaller = pan(1)[0][:288, :400].copy()
    assert np.array_equal(changes([*pan(1), smaller])[-1], changes([smaller])[0])


def test_steady_frames_add_up():
    rng, planes, writer = np.random.default_rng(1), pan(24), StreamWriter(marker(), PAYLOAD)
    for plane in planes:
        writer.stamp(plane)
    sigma, reader = drowning_sigma(planes[0]), StreamReader(marker(), search="none")
    frames = [noisy(plane, sigma, rng) for plane in planes]
    assert not any(marker().verify(frame, search="none") for frame in frames[:4])
    assert next(filter(None, map(reader.read, frames))).payload == PAYLOAD
    assert not reader.verdict()  # it has forgotten them
    for frame in frames:
        reader.add(frame)
    assert reader.verdict().payload == PAYLOAD


def test_a_hand_held_print_adds_up_and_its_region_is_the_latest():
    rng, print_ = np.random.default_rng(2), pan(1)[0]
    StreamWriter(marker(), PAYLOAD).stamp(print_)
    sigma, reader = drowning_sigma(print_), StreamReader(marker(), search="quick")
    for index in range(16):
        motion = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), rng.uniform(-2, 2) + index / 2, 1.0)
        motion[:, 2] += rng.uniform(-6, 6, 2)
        frame = noisy(cv2.warpAffine(print_, motion, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC), sigma, rng)
        if result := reader.read(frame):
            break
    assert result.payload == PAYLOAD
    assert not marker().verify(frame, search="quick")
    top_edge = np.subtract(result.region[1], result.region[0])
    assert np.arctan2(*top_edge[::-1]) == pytest.approx(np.arctan2(motion[1, 0], motion[0, 0]), abs=0.05)


def soft_bits(payload, rng):
    return 0.25 * payload_code.encode(payload, KEY) + rng.normal(size=1024)


def next_checks(pool):
    pool.next_frame()
    checks = Checks()
    checks.with_earlier = pool.with_earlier
    return checks


def test_soft_bits_add_up_among_wrong_guesses():
    rng, pool, decoded = np.random.default_rng(0), BitPool(), None
    for _ in range(24):
        verdict, bits = next_checks(pool), soft_bits(PAYLOAD, rng)
        assert not Checks().decode(bits, KEY, False)
        assert not verdict.decode(rng.normal(size=1024), KEY, False)
        decoded = decoded or verdict.decode(bits, KEY, False)
    assert decoded.payload == PAYLOAD


def test_a_frame_is_not_given_the_id_of_the_frames_before_it():
    rng, pool = np.random.default_rng(0), BitPool()
    code = payload_code.encode(PAYLOAD, KEY)
    picture = rng.normal(size=1024)
    picture -= code * (picture @ code) / 1024
    for _ in range(12):
        next_checks(pool).decode(soft_bits(PAYLOAD, rng) + 0.4 * picture, KEY, False)
    assert not next_checks(pool).decode(picture + rng.normal(size=1024), KEY, False)


@pytest.mark.parametrize("successor", [None, b"camera-2"], ids=["unmarked", "another copy"])
def test_a_copy_in_the_same_place_is_not_given_the_id_before_it(successor):
    rng, plain = np.random.default_rng(3), pan(1)[0]
    first = marker().embed(plain, PAYLOAD, check=False)
    second = marker().embed(plain, successor, check=False) if successor else plain
    sigma, reader = drowning_sigma(first), StreamReader(marker(), search="none")
    for _ in range(24):
        reader.add(noisy(first, sigma, rng))
    answers = {reader.read(noisy(second, sigma, rng)).payload for _ in range(6)}
    assert answers <= {None, successor}


def test_no_mark_and_another_key_find_nothing():
    planes = pan(4)
    assert not any(map(StreamReader(marker(), search="quick").read, planes))
    writer = StreamWriter(Marker(Key.from_seed(b"another fleet")), PAYLOAD)
    for plane in planes:
        writer.stamp(plane)
    assert not any(map(StreamReader(marker(), search="quick").read, planes))


def test_colour_ten_bit_and_flat_frames():
    plane = pan(1)[0].astype(np.uint16) << 2
    StreamWriter(marker(), PAYLOAD, bit_depth=10).stamp(plane)
    assert StreamReader(marker(), bit_depth=10).read(plane).payload == PAYLOAD
    reader = StreamReader(marker(), search="quick")
    assert not any(reader.read(np.zeros((64 + 16 * (n // 3), 96, 3), np.uint8)) for n in range(5))
    assert reader.read(np.dstack([plane << 6] * 3)).payload == PAYLOAD
    assert reader.tag_checks > 0


def test_a_device_key_stamps_only_its_own_ids():
    with pytest.raises(InputError, match="device 7"):
        StreamWriter(Marker(KEY.for_device(7)), PAYLOAD)


def test_streams_import_without_pyav():
    code = "import sys; sys.modules['av'] = None; from lumamark.video import FrameFormat, StreamReader, StreamWriter"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_pool_does_not_lend_its_id_to_another_picture():
    rng, planes, writer = np.random.default_rng(1), pan(16), StreamWriter(marker(), PAYLOAD)
    for plane in planes:
        writer.stamp(plane)
    sigma, stranger = drowning_sigma(planes[0]), pan(1, "rocket")[0]
    readers = [StreamReader(marker(), search="none") for _ in range(2)]
    for reader in readers:
        for plane in planes:
            reader.add(noisy(plane, sigma, rng))
    assert not any(readers[0].read(stranger) for _ in range(4))
    assert any(readers[1].read(noisy(plane, sigma, rng)) for plane in planes[:8])

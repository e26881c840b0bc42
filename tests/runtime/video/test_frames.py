import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lumamark.errors import InputError, LimitError
from lumamark.marking.stamp.overlay import Overlay
from lumamark.pixels.luma import Coding, Luma
from lumamark.video import FrameFormat, StreamWriter
from tests.runtime.video.footage import HEIGHT, PAYLOAD, WIDTH, marker, pan

# Bytes to a pixel in a luma row, the bytes of luma among them, and the frame's rows for each luma row.
LAYOUTS = {
    "nv12": (1, [0], 1.5),
    "nv21": (1, [0], 1.5),
    "i420": (1, [0], 1.5),
    "yuyv": (2, [0], 1),
    "uyvy": (2, [1], 1),
    "p010": (2, [0, 1], 1.5),
}


@pytest.mark.parametrize("padding", [0, 64])
@pytest.mark.parametrize("name", LAYOUTS)
def test_only_luma_changes_and_it_reads(name, padding):
    pixel_bytes, luma_bytes, rows = LAYOUTS[name]
    stride = WIDTH * pixel_bytes + padding
    frame = np.random.default_rng(0).integers(0, 256, (int(HEIGHT * rows), stride), np.uint8)
    pixels = frame[:HEIGHT, : WIDTH * pixel_bytes].reshape(HEIGHT, WIDTH, pixel_bytes)
    pixels[..., luma_bytes] = 0
    pixels[..., luma_bytes[-1]] = pan(1)[0]
    before = frame.copy()

    frame_format = FrameFormat(name, WIDTH, HEIGHT, stride)
    assert frame_format.frame_bytes == frame.size
    StreamWriter(marker(), PAYLOAD, frame_format, limited_range=True).stamp(memoryview(frame))

    assert marker().verify(frame_format.luma(frame), search="none").payload == PAYLOAD
    if name == "p010":
        assert not (pixels[..., 0] & 63).any()
    pixels[..., luma_bytes] = before[:HEIGHT, : WIDTH * pixel_bytes].reshape(pixels.shape)[..., luma_bytes]
    assert np.array_equal(frame, before)


@pytest.mark.parametrize(
    ("name", "size"), [("i420", 35 + 2 * 12), ("nv12", 35 + 24), ("yuyv", 80), ("p010", 118)]
)
def test_odd_sides_round_chroma_up(name, size):
    assert FrameFormat(name, 7, 5).frame_bytes == size


def test_other_tools_names():
    assert FrameFormat("YUY2", 8, 8) == FrameFormat("yuyv422", 8, 8) == FrameFormat("yuyv", 8, 8)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    coding=st.builds(
        lambda bits, limited: Coding(*bits, limited),
        st.sampled_from([(8, 0), (10, 0), (10, 6), (16, 0)]),
        st.booleans(),
    ),
    view=st.sampled_from([np.s_[:, :37], np.s_[:, 1::2], np.s_[::-1], np.s_[:, ::3]]),
)
def test_overlay_equals_adding_the_residual(seed, coding, view):
    rng = np.random.default_rng(seed)
    dtype = np.uint8 if coding.bit_depth == 8 else np.uint16
    frame = (rng.integers(0, 1 << coding.bit_depth, (30, 80)) << coding.padding_bits).astype(dtype)
    residual, expected = rng.normal(0, 20, (12, 16)).astype(np.float32), frame.copy()
    Luma(expected[view], coding).add_in_place(residual)
    overlay = Overlay(frame[view], coding)
    overlay.draw(residual)
    overlay.add_to(frame[view])
    assert np.array_equal(frame, expected)


@pytest.mark.parametrize("level", [16, 235])
def test_limited_range_is_kept(level):
    plane = np.full((HEIGHT, WIDTH), level, np.uint8)
    StreamWriter(marker(), PAYLOAD, limited_range=True).stamp(plane)
    assert 16 <= plane.min() < plane.max() <= 235


def test_no_full_size_array_is_allocated_per_frame():
    rng = np.random.default_rng(0)
    frames = [
        np.full((2160, 3840), level, np.uint8) + rng.integers(0, 9, 3840, np.uint8)
        for level in (40, 200, 201)
    ]
    writer = StreamWriter(marker(), PAYLOAD)
    writer.stamp(frames[0])
    tracemalloc.start()
    writer.stamp(frames[1])  # a cut, so the gains are made again
    writer.stamp(frames[2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames[0].nbytes


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("rgb24", 8, 8), InputError, "choose from nv12"),
        (("nv12", 0, 8), InputError, "above 0"),
        (("nv12", 8.0, 8), InputError, "whole numbers"),
        (("nv12", 20000, 8), LimitError, "at most 16384"),
        (("nv12", 640, 480, 600), InputError, "from 640"),
        (("p010", 640, 480, 1281), InputError, "whole number of samples"),
    ],
)
def test_bad_formats(arguments, error, message):
    with pytest.raises(error, match=message):
        FrameFormat(*arguments)


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (bytearray(100), "the buffer has 100"),
        (bytes(WIDTH * HEIGHT * 2), "read-only"),
        ("text", "buffer of bytes"),
    ],
    ids=["short", "read-only", "text"],
)
def test_bad_buffers(buffer, message):
    with pytest.raises(InputError, match=message):
        StreamWriter(marker(), PAYLOAD, FrameFormat("nv12", WIDTH, HEIGHT)).stamp(buffer)

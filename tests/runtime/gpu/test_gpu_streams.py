"""`StreamWriter` on frames that lie on the GPU."""

import gc
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lumamark import LumamarkError, Marker
from lumamark.gpu.frames import ResidentArray
from lumamark.gpu.overlay import GpuOverlay
from lumamark.marking.stamp.overlay import Overlay
from lumamark.pixels.luma import Coding
from lumamark.video import FrameFormat, StreamWriter
from tests.runtime.video.footage import HEIGHT, PAYLOAD, WIDTH, pan


@pytest.fixture(scope="module")
def marker(key):
    return Marker(key, backend="onnxruntime", threads=1)


@pytest.mark.parametrize("coding", [Coding(8, 0, True), Coding(10, 6, True), Coding(16)], ids=str)
def test_the_overlay_gives_the_cpus_bits(cuda, coding):
    rng, dtype = np.random.default_rng(0), np.uint8 if coding.bit_depth == 8 else np.uint16
    plane = (rng.integers(0, 1 << coding.bit_depth, (64, 64)) << coding.padding_bits).astype(dtype)
    resident, residual = ResidentArray(plane), rng.normal(0, 20, (20, 30)).astype(np.float32)
    for kind, frame in ((Overlay, plane), (GpuOverlay, resident)):
        overlay = kind(frame, coding)
        overlay.draw(residual)
        overlay.add_to(frame)
    assert np.array_equal(resident.get(), plane)


@pytest.mark.parametrize("name", ["nv12", "uyvy", "p010"])
def test_a_stream_is_stamped_as_on_the_cpu(cuda, marker, name):
    layout = FrameFormat(name, WIDTH, HEIGHT, stride=1024)
    on_host, on_gpu = (StreamWriter(marker, PAYLOAD, layout, limited_range=True) for _ in range(2))
    for plane in pan(10):
        frame = np.full(layout.frame_bytes, 64, np.uint8)
        layout.luma(frame)[:] = plane.astype(np.uint16) << 8 if name == "p010" else plane
        resident = ResidentArray(frame)
        on_host.stamp(frame)
        on_gpu.stamp(resident)
        assert (resident.get() != frame).mean() < 0.01
    assert marker.verify(layout.luma(resident), search="none").payload == PAYLOAD


def test_the_plane_stays_on_the_gpu_until_the_writer_goes(driver, marker):
    plane = cv2.resize(pan(1)[0], (1920, 1080))
    frames, writer = [ResidentArray(plane) for _ in range(3)], StreamWriter(marker, PAYLOAD)
    writer.stamp(frames[0])
    writer.stamp(frames[1])
    gc.collect()
    before = {name: driver.count(name) for name in ("bytes_to_host", "allocations", "live_allocations")}
    writer.stamp(frames[2])
    assert driver.count("bytes_to_host") - before["bytes_to_host"] < 200_000
    assert driver.count("allocations") == before["allocations"]
    assert np.array_equal(frames[2].get(), frames[0].get()) and (frames[2].get() != plane).any()
    del writer
    gc.collect()
    assert driver.count("live_allocations") == before["live_allocations"] - 1


def test_a_stream_may_move_between_the_host_and_the_gpu(driver, marker):
    writer, planes = StreamWriter(marker, PAYLOAD), pan(3)
    for frame in (planes[0], ResidentArray(planes[1]), planes[2]):
        writer.stamp(frame)
        assert marker.verify(frame, search="none").payload == PAYLOAD


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (100, WIDTH)}, "the buffer has 44,800"),
        ({"shape": (HEIGHT, WIDTH // 2), "strides": (WIDTH, 1)}, "contiguous"),
        ({"read_only": True}, "read-only"),
    ],
)
def test_a_bad_buffer_is_named_and_left_alone(driver, marker, change, message):
    resident = ResidentArray(plane := pan(1)[0])
    interface = {
        **resident.__cuda_array_interface__,
        **change,
        "data": (resident.address, "read_only" in change),
    }
    with pytest.raises(LumamarkError, match=message):
        StreamWriter(marker, PAYLOAD, FrameFormat("gray", WIDTH, HEIGHT)).stamp(
            SimpleNamespace(__cuda_array_interface__=interface)
        )
    assert np.array_equal(resident.get(), plane)

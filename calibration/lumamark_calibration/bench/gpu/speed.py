"""The tables of `lumamark bench gpu`."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lumamark import Key, Marker
from lumamark.backends import open_network
from lumamark.backends.card import Card
from lumamark.backends.engine_builder import load_tensorrt
from lumamark.backends.onnx_runtime import OnnxNetwork
from lumamark.backends.profiles import probe_picture, profile_of
from lumamark.gpu.device import Lane, UnavailableError, open_gpu
from lumamark.gpu.frames import ResidentArray
from lumamark.gpu.kernels import Launch, load_kernels
from lumamark.gpu.luma import GpuLuma
from lumamark.marking.format.grid import working_shape
from lumamark.pixels.luma import Shape, area_taps
from lumamark_calibration.bench.report import median_ms, table

_GOAL = 4.0  # both kernels' time, in copies of the frame
_LAUNCHES = 20
_BACKLOG = 16  # copies of this many frames each
_PAYLOAD = b"lumamark"


def usable_backends() -> tuple[list[str], str]:
    """Return the backends that run here, and a line about the GPU."""
    name = "No GPU"
    try:
        name = open_gpu().name
        return ["onnxruntime", "tensorrt"], f"{name}, {load_tensorrt().version}."
    except UnavailableError as error:
        return ["onnxruntime"], f"{name}; TensorRT was not run: {error}"


def kernels(shape: Shape) -> str:
    """Time the two kernels on a resident 8-bit plane, beside a copy of it within the GPU."""
    plane = probe_picture(shape).astype(np.uint8)
    resident: Any = ResidentArray(plane)
    luma, grid = GpuLuma.of_plane(resident), working_shape(shape)
    assert isinstance(luma, GpuLuma)
    residual = np.random.default_rng(0).standard_normal(grid, np.float32)
    loaded, spare = load_kernels(), Lane(open_gpu())
    lane, copy = loaded.lane, loaded.lane.gpu.driver.memcpy_dtod_async
    with spare.use():
        source, target = (spare.reserve(name, _BACKLOG * plane.nbytes) for name in ("source", "target"))
    with lane.use():
        backlog = partial(copy, target, source, _BACKLOG * plane.nbytes, lane.stream)
        launches = (
            partial(copy, target, resident.address, plane.nbytes, lane.stream),
            loaded.shrink(luma.frame, np.ones(1, np.float32), *map(area_taps, shape, grid)),
            luma.adding(residual),
        )
        copy_us, shrink_us, add_us = (_device_us(lane, launch, backlog) for launch in launches)
    times = {"copy": copy_us, "shrink": shrink_us, "enlarge and add": add_us}
    times[f"both kernels (goal: {_GOAL:g} copies)"] = shrink_us + add_us
    rows = [(name, f"{us:.1f}", f"{us / copy_us:.1f}") for name, us in times.items()]
    return table((f"{shape[1]}x{shape[0]} plane on the GPU", "Microseconds", "Copies"), rows)


def _device_us(lane: Lane, launch: Launch, backlog: Launch) -> float:
    """Python queues more slowly than a large GPU works, so the launches are queued behind a backlog."""
    start, end, times = lane.gpu.driver.Event(), lane.gpu.driver.Event(), []
    for _ in range(5):
        for _ in range(_BACKLOG):
            backlog()
        start.record(lane.stream)
        for _ in range(_LAUNCHES):
            launch()
        end.record(lane.stream)
        end.synchronize()
        times.append(1000 * end.time_since(start) / _LAUNCHES)
    return statistics.median(times)


def networks(cards: Sequence[Card], backends: Sequence[str]) -> str:
    """Time each network at its usual size, from host memory to host memory."""
    rows = []
    for card in cards:
        profile = profile_of(card)
        for name in card.networks:
            inputs = profile.probe(OnnxNetwork(card.read_network(name)).input_names, profile.usual)
            calls = [partial(open_network(card, name, backend, threads=1), *inputs) for backend in backends]
            size = f"{profile.usual[1]}x{profile.usual[0]}"
            rows.append(
                (f"{card.model} {name}", card.precision, size, *(f"{median_ms(c, 5):.2f}" for c in calls))
            )
    return table(("Network", "Precision", "Size", *(f"{backend}, ms" for backend in backends)), rows)


def frames(card: Card, backends: Sequence[str], shape: Shape) -> str:
    """Time whole calls, on a plane in host memory and on one that is on the GPU."""
    plane, rows = probe_picture(shape).astype(np.uint8), []
    for backend in backends:
        marker = Marker(Key.from_seed(b"bench"), card.path, backend=backend, threads=1)
        places: dict[str, Any] = {"host": np.copy, "GPU": ResidentArray}
        for where, place in places.items():
            frame = place(plane)
            marker.embed_frame(frame, _PAYLOAD)
            read = "yes" if marker.verify(frame).payload == _PAYLOAD else "NO"
            calls = partial(marker.verify, frame), partial(marker.embed_frame, frame, _PAYLOAD)
            rows.append((where, backend, read, *(f"{median_ms(call):.2f}" for call in calls)))
    header = (
        f"{shape[1]}x{shape[0]} plane, {card.model}",
        "Networks",
        "Reads back",
        "verify, ms",
        "embed_frame, ms",
    )
    return table(header, rows)

"""Getting a network onto TensorRT: from the cache or built now, and always checked against ONNX Runtime."""

from __future__ import annotations

import platform
import timeit
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from lumamark.backends import engine_cache
from lumamark.backends.card import Card
from lumamark.backends.engine_builder import TensorRt, load_tensorrt
from lumamark.backends.engine_cache import Entry
from lumamark.backends.engine_network import EngineNetwork
from lumamark.backends.onnx_runtime import OnnxNetwork
from lumamark.backends.profiles import PROBE_SIZE, Size, profile_of, relative_error
from lumamark.errors import FileError, ModelError
from lumamark.gpu.device import Gpu, UnavailableError, open_gpu

# Of the output's root mean square. Two INT8 runtimes round differently, by up to the quantiser's own error.
TOLERANCES = {"fp32": 0.002, "fp16": 0.02, "int8": 0.08}


def open_engine(card: Card, name: str, on_cpu: OnnxNetwork) -> EngineNetwork:
    """Return the network on TensorRT. An engine that is missing or fails its check is built anew."""
    if cached := open_cached(card, name, on_cpu):
        return cached[0]
    network, entry = build(card, name, on_cpu)
    try:
        engine_cache.write(cache_path(card, name), entry)
    except FileError as error:
        warnings.warn(f"the engine will be built again at each start: {error}", stacklevel=2)
    return network


def open_if_faster(card: Card, name: str, on_cpu: OnnxNetwork) -> EngineNetwork | None:
    """Return the network on TensorRT if all of the card's engines are built and beat the CPU. Builds nothing."""
    try:
        entries = {each: engine_cache.read(cache_path(card, each)) for each in card.networks}
        if (entry := entries[name]) and all(each and each.is_faster for each in entries.values()):
            return _load(card, entry.plan, entry.kernels, on_cpu)
    except UnavailableError:
        pass
    except ModelError as error:
        warnings.warn(f"the {name} network runs on ONNX Runtime: {error}", stacklevel=2)
    return None


def open_cached(card: Card, name: str, on_cpu: OnnxNetwork) -> tuple[EngineNetwork, Entry] | None:
    """Return the cached engine, if there is one that loads and passes the check."""
    if entry := engine_cache.read(cache_path(card, name)):
        with suppress(ModelError):
            return _load(card, entry.plan, entry.kernels, on_cpu), entry
    return None


def build(card: Card, name: str, on_cpu: OnnxNetwork) -> tuple[EngineNetwork, Entry]:
    """Build an engine, check it at three sizes, and time it beside ONNX Runtime."""
    profile = profile_of(card)
    tensorrt, gpu = _opened()
    with gpu.current():
        plan = tensorrt.build(card.read_network(name), profile)
    network = _load(card, plan, b"", on_cpu)
    for size in (profile.smallest, profile.usual):
        _check(card, network, on_cpu, size)
    inputs = profile.probe(on_cpu.input_names, profile.usual)
    gpu_ms, cpu_ms, kernels = _best_ms(network, inputs), _best_ms(on_cpu, inputs), network.compiled_kernels()
    load_ms = 1000 * timeit.timeit(lambda: _load(card, plan, kernels, on_cpu), number=1)
    return network, Entry(plan, gpu_ms, cpu_ms, load_ms, kernels)


def _opened() -> tuple[TensorRt, Gpu]:
    tensorrt, gpu = load_tensorrt(), open_gpu()
    tensorrt.check_driver(gpu.cuda_version)
    return tensorrt, gpu


def cache_path(card: Card, name: str) -> Path:
    tensorrt, gpu = _opened()
    facts = (
        tensorrt.version,
        gpu.name,
        gpu.architecture,
        platform.system(),
        platform.machine(),
        profile_of(card),
    )
    return engine_cache.path_of(card, name, repr(facts))


def _load(card: Card, plan: bytes, kernels: bytes, on_cpu: OnnxNetwork) -> EngineNetwork:
    network = EngineNetwork(*_opened(), plan, kernels, profile_of(card), on_cpu)
    _check(card, network, on_cpu, PROBE_SIZE)
    return network


def _check(card: Card, network: EngineNetwork, on_cpu: OnnxNetwork, size: Size) -> None:
    inputs = profile_of(card).probe(on_cpu.input_names, size)
    error, tolerance = relative_error(network(*inputs), on_cpu(*inputs)), TOLERANCES[card.precision]
    if not error <= tolerance:
        raise ModelError(
            f"a TensorRT engine for {card.model} differs from ONNX Runtime by {error:.1%} on a "
            f"{size[1]}x{size[0]} probe, where {card.precision} allows {tolerance:.1%}, so it is not used"
        )


def _best_ms(network: EngineNetwork | OnnxNetwork, inputs: list[np.ndarray]) -> float:
    return 1000 * min(timeit.repeat(lambda: network(*inputs), number=1, repeat=3))

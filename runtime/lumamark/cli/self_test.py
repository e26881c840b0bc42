"""What `lumamark doctor` tries. Each check returns a line to show, or raises, and imports only what it tests."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial

from lumamark.backends.card import Card
from lumamark.errors import ModelError

_PAYLOAD = b"lumamark"
_SIZE = (1080, 1920)


def _describe_kernels(card: Card) -> str:
    from lumamark.jit import files
    from lumamark.jit.families import own_family

    family = own_family()
    if count := files.count(family):
        return f"{count} cached for {family.name} processors"
    if files.writable_folder():
        return f"none cached for {family.name} processors: run lumamark warm"
    return "none cached, and no folder is writable, so each start compiles: set LUMAMARK_CACHE"


def _describe_gpu(card: Card) -> str:
    from lumamark.gpu.device import open_gpu

    gpu = open_gpu()
    return f"{gpu.name}, {gpu.architecture}, driver for CUDA {gpu.cuda_version}"


def _describe_tensorrt(card: Card) -> str:
    from lumamark.backends.engine_builder import load_tensorrt

    return load_tensorrt().version


def _round_trip(backend: str, on_gpu: bool, card: Card) -> str:
    """Stamp and read frames on the host or the GPU. The CPU must read them too."""
    from lumamark.backends.profiles import probe_picture
    from lumamark.gpu.frames import ResidentArray
    from lumamark.keys import Key
    from lumamark.marking.marker import Marker

    key, picture = Key.from_seed(b"doctor"), probe_picture(_SIZE).astype("uint8")
    # The first call compiles and allocates.
    frames: list = [ResidentArray(picture) if on_gpu else picture.copy() for _ in range(3)]
    marker = Marker(key, card.path, backend=backend)
    unstamped = iter(frames)
    embed_s = min(timeit.repeat(lambda: marker.embed_frame(next(unstamped), _PAYLOAD), number=1, repeat=3))
    read = []
    verify_s = min(timeit.repeat(lambda: read.append(marker.verify(frames[0]).payload), number=1, repeat=3))
    on_host = frames[0].get() if on_gpu else frames[0]
    read.append(Marker(key, card.path, backend="onnxruntime").verify(on_host).payload)
    if set(read) != {_PAYLOAD}:
        raise ModelError("a stamped frame does not read back")
    return (
        f"ok: embed_frame {1000 * embed_s:.1f} ms, verify {1000 * verify_s:.1f} ms at {_SIZE[1]}x{_SIZE[0]}"
    )


def _describe_auto(card: Card) -> str:
    from lumamark.backends import open_network

    return f"runs on {open_network(card, next(iter(card.networks))).backend}"


CHECKS: dict[str, Callable[[Card], str]] = {
    "kernels": _describe_kernels,
    "GPU": _describe_gpu,
    "TensorRT": _describe_tensorrt,
    "backend onnxruntime": partial(_round_trip, "onnxruntime", False),
    "backend tensorrt": partial(_round_trip, "tensorrt", False),
    "frames on the GPU": partial(_round_trip, "onnxruntime", True),
    "backend auto": _describe_auto,
}

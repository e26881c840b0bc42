"""What `lumamark doctor` tries. Each check returns a line to show, or raises."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lumamark.backends.card import Card
from lumamark.backends.engine_builder import load_tensorrt
from lumamark.backends.profiles import probe_picture
from lumamark.errors import ModelError
from lumamark.gpu.device import open_gpu
from lumamark.gpu.frames import ResidentArray
from lumamark.keys import Key
from lumamark.marking.marker import Marker

_KEY = Key.from_seed(b"doctor")
_PAYLOAD = b"lumamark"
_SIZE = (1080, 1920)


def _describe_gpu(card: Card) -> str:
    gpu = open_gpu()
    return f"{gpu.name}, {gpu.architecture}, driver for CUDA {gpu.cuda_version}"


def _round_trip(backend: str, place: Callable[[np.ndarray], Any], card: Card) -> str:
    """Stamp and read frames that `place` puts on the host or the GPU. The CPU must read them too."""
    picture = probe_picture(_SIZE).astype(np.uint8)
    frames = [place(picture) for _ in range(3)]  # the first call compiles and allocates
    marker = Marker(_KEY, card.path, backend=backend)
    unstamped = iter(frames)
    embed_s = min(timeit.repeat(lambda: marker.embed_frame(next(unstamped), _PAYLOAD), number=1, repeat=3))
    read = []
    verify_s = min(timeit.repeat(lambda: read.append(marker.verify(frames[0]).payload), number=1, repeat=3))
    on_host = frames[0].get() if isinstance(frames[0], ResidentArray) else frames[0]
    read.append(Marker(_KEY, card.path, backend="onnxruntime").verify(on_host).payload)
    if set(read) != {_PAYLOAD}:
        raise ModelError("a stamped frame does not read back")
    return (
        f"ok: embed_frame {1000 * embed_s:.1f} ms, verify {1000 * verify_s:.1f} ms at {_SIZE[1]}x{_SIZE[0]}"
    )


CHECKS: dict[str, Callable[[Card], str]] = {
    "GPU": _describe_gpu,
    "TensorRT": lambda card: load_tensorrt().version,
    "backend onnxruntime": partial(_round_trip, "onnxruntime", np.copy),
    "backend tensorrt": partial(_round_trip, "tensorrt", np.copy),
    "frames on the GPU": partial(_round_trip, "onnxruntime", ResidentArray),
    "backend auto": lambda card: f"runs on {Marker(_KEY, card.path).backend}",
}

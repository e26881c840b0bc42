"""Running a card's networks. Every backend gives the same small interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from lumamark.backends.card import Card
from lumamark.cores import check_threads
from lumamark.errors import InputError

if TYPE_CHECKING:
    import numpy as np

BACKENDS = ("auto", "onnxruntime", "tensorrt")


class Network(Protocol):
    """One loaded network, safe to call from several threads."""

    backend: str

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """Run on float32 inputs, in the graph's order, and return its one output."""


def open_network(card: Card, name: str, backend: str = "auto", threads: int | None = None) -> Network:
    """Load one of a card's networks. `threads` limits the CPU threads of one call."""
    if backend not in BACKENDS:
        raise InputError(f"no backend is called {backend!r}; choose from {', '.join(BACKENDS)}")
    check_threads(threads)
    from lumamark.backends import engine_cache
    from lumamark.backends.onnx_runtime import OnnxNetwork

    on_cpu = OnnxNetwork(card.read_network(name), threads)
    # Where no engine was ever built, "auto" does not so much as import a GPU library.
    if backend == "onnxruntime" or (backend == "auto" and not engine_cache.may_hold(card)):
        return on_cpu
    from lumamark.backends import engines

    if backend == "tensorrt":
        return engines.open_engine(card, name, on_cpu)
    return engines.open_if_faster(card, name, on_cpu) or on_cpu

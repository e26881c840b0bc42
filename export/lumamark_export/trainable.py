"""What the training loop and the exporter need from a model."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from lumamark.errors import ModelError

_MODELS = {
    "lattice": "lumamark_export.lattice.recipe:Lattice",
    "lee": "lumamark_export.papers.lee_recipe:Lee",
    "lee-wide": "lumamark_export.papers.lee_recipe:WideLee",
    "dari": "lumamark_export.papers.dari_recipe:Dari",
}


@dataclass(frozen=True)
class Graph:
    """One network to export."""

    module: torch.nn.Module
    inputs: dict[str, dict[int, str]]  # each input's dynamic axes, in call order
    output_axes: dict[int, str]
    example: Callable[[torch.Tensor], tuple[torch.Tensor, ...]]  # the inputs for a [1, 1, H, W] luma picture
    size_multiple: int = 16  # H and W are multiples of this


class Trainable(torch.nn.Module, ABC):
    """A model's networks with its training recipe."""

    default_steps: ClassVar[int]
    learning_rate: ClassVar[float]
    runs_as: ClassVar[str | None] = (
        None  # the model on its card, if that is not the name that it trains under
    )
    half_precision: ClassVar[bool] = False  # whether the ONNX files store large weights as float16

    def optimiser(self) -> torch.optim.Optimizer:
        """Return an optimiser of all weights. The loop sets its learning rate."""
        return torch.optim.Adam(self.parameters(), betas=(0.9, 0.99))

    @abstractmethod
    def loss(
        self, photos: Sequence[np.ndarray], rng: np.random.Generator, progress: float
    ) -> tuple[torch.Tensor, dict[str, float]]:
        """Draw a batch from `photos` (HxW uint8 luma); return its loss and figures to show.

        `progress` runs from 0 to 1 over the training.
        """

    @abstractmethod
    def graphs(self) -> dict[str, Graph]:
        """Return the networks that the runtime loads, by name."""

    @abstractmethod
    def card_settings(self) -> dict[str, Any]:
        """Return what the runtime needs beside the networks, as plain JSON values."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def build(name: str) -> Trainable:
    """Return an untrained model."""
    if name not in _MODELS:
        raise ModelError(f"no model is called {name!r}; choose from {', '.join(_MODELS)}")
    return pkgutil.resolve_name(_MODELS[name])()

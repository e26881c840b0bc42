"""The sizes at which each model's networks are called, and made-up inputs to check and time them with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark.backends.card import Card
from lumamark.errors import ModelError

Size = tuple[int, int]  # height, width

PROBE_SIZE = (160, 224)  # quick on a CPU, and not square, so that swapped axes show


@dataclass(frozen=True)
class Profile:
    """The sizes of `luma` that an engine takes. TensorRT tunes for `usual`."""

    smallest: Size
    usual: Size
    largest: Size
    cell: int = 1  # the side of the pixels under one value of `signs`

    def covers(self, size: Sequence[int]) -> bool:
        return all(
            low <= side <= high for low, side, high in zip(self.smallest, size, self.largest, strict=True)
        )

    def input_shape(self, name: str, size: Size) -> tuple[int, ...]:
        """Return the shape of the input called `name`, for a picture of this size."""
        sides = {"luma": size, "signs": (size[0] // self.cell, size[1] // self.cell), "zoom": (1, 1)}
        if name not in sides:
            raise ModelError(f"a network's inputs are called {', '.join(sides)}, not {name!r}")
        return 1, 1, *sides[name]

    def probe(self, input_names: Sequence[str], size: Size) -> list[np.ndarray]:
        """Return a network's inputs for a made-up picture of this size."""
        signs = np.random.default_rng(0).choice((-1, 1), self.input_shape("signs", size))
        values = {"luma": probe_picture(size), "signs": signs, "zoom": 1.5}
        return [np.full(self.input_shape(name, size), values.get(name), np.float32) for name in input_names]


_PROFILES = {
    "lattice": Profile((32, 32), (432, 768), (2048, 2048)),  # the usual size is a 16:9 frame's working grid
    "lee": Profile((32, 32), (512, 512), (608, 608), 16),  # these two run in tiles, with margins
    "dari": Profile((32, 32), (512, 512), (640, 640), 8),
}


def profile_of(card: Card) -> Profile:
    if card.model not in _PROFILES:
        raise ModelError(f"{card.path}: this lumamark has no code for the model {card.model!r}")
    return _PROFILES[card.model]


def probe_picture(size: Size) -> np.ndarray:
    """Return HxW float32 grey levels: smooth shapes, under grain that grows from faint to coarse."""
    rng = np.random.default_rng(0)
    shapes = cv2.resize(rng.uniform(30, 220, (6, 6)), size[::-1], interpolation=cv2.INTER_CUBIC)
    return (shapes + rng.normal(0, np.geomspace(0.5, 16, size[1]), size)).clip(0, 255).astype(np.float32)


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the difference's root mean square over that of `expected`; infinity for what cannot be compared."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return float("inf")
    wide = expected.astype(np.float64)
    return float(np.sqrt(np.square(actual - wide).sum() / max(np.square(wide).sum(), 1e-30)))

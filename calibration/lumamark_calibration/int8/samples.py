"""Inputs for a model's networks, as stamping and reading would give them, made from photos."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lumamark import GridMarker, Key, Marker
from lumamark.backends.card import Card
from lumamark.backends.profiles import profile_of
from lumamark.errors import InputError
from lumamark.marking.format.grid import working_shape
from lumamark_calibration import attacks
from lumamark_calibration.photos import load_rgb

Feed = dict[str, np.ndarray]  # a network's inputs, by name

MIN_SIDE = 128
_MAX_PHOTOS = 32
_LATTICE_SIDE = 256
_KEY = Key.from_seed(b"calibration")


def feeds(card: Card, photos: Sequence[Path]) -> dict[str, list[Feed]]:
    """Return one feed for each network and photo, from at most 32 photos spread over the list."""
    make = _Lattice(card) if card.model == "lattice" else _Grid(card)
    found: dict[str, list[Feed]] = {}
    for number, path in enumerate(photos[:: -(-len(photos) // _MAX_PHOTOS)]):
        luma = attacks.greyscale(load_rgb(path))
        if min(luma.shape) < MIN_SIDE:
            size = f"{luma.shape[1]}x{luma.shape[0]}"
            raise InputError(f"{path}: the photo is {size}; calibration needs {MIN_SIDE}x{MIN_SIDE}")
        for name, feed in make(luma, np.random.default_rng(number)).items():
            found.setdefault(name, []).append(feed)
    return found


class _Lattice:
    def __init__(self, card: Card) -> None:
        self._marker = Marker(_KEY, card.path, backend="onnxruntime")

    def __call__(self, luma: np.ndarray, rng: np.random.Generator) -> dict[str, Feed]:
        host = _crop(attacks.resize_to(luma, *working_shape(luma.shape)[::-1]), _LATTICE_SIDE, rng)
        copy = _damaged(self._marker.embed(host, rng.bytes(8), check=False), rng)
        zoom = _tensor(rng.uniform(1, 3, (1, 1)))
        return {"gain": {"luma": _tensor(host), "zoom": zoom}, "filter": {"luma": _tensor(copy)}}


class _Grid:
    def __init__(self, card: Card) -> None:
        self._marker = GridMarker(_KEY, card.path, backend="onnxruntime")
        self._signs_shape = profile_of(card).input_shape("signs", (MIN_SIDE, MIN_SIDE))[2:]

    def __call__(self, luma: np.ndarray, rng: np.random.Generator) -> dict[str, Feed]:
        # These models run at any resolution, and a smaller picture is a busier one.
        side = int(min(MIN_SIDE << rng.integers(3), *luma.shape))
        host = _crop(attacks.resize_to(luma, side, side), MIN_SIDE, rng)
        copy = _damaged(self._marker.embed(host, rng.random(self._marker.grid_shape(host)) < 0.5), rng)
        signs = _tensor(rng.choice((-1, 1), self._signs_shape))
        return {"embedder": {"luma": _tensor(host), "signs": signs}, "extractor": {"luma": _tensor(copy)}}


def _crop(luma: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    side = min(side, min(luma.shape) // 32 * 32)
    top, left = (rng.integers(extent - side + 1) for extent in luma.shape)
    return np.ascontiguousarray(luma[top : top + side, left : left + side])


def _damaged(luma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    copies = (luma, attacks.jpeg(luma, 40), attacks.noise(luma, 10, rng), attacks.blur(luma, 1.0))
    return copies[rng.integers(len(copies))]


def _tensor(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[None, None]

"""Honest and forged copies of one photo, each with what the reader made of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lumamark import Key, Marker, Result
from lumamark.errors import InputError
from lumamark_calibration import attacks, scenes
from lumamark_calibration.bench.edits.forgeries import FORGERIES, paste
from lumamark_calibration.bench.edits.honest import HONEST
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.suite import TIERS
from lumamark_calibration.trials import generator

_LONG_SIDE = 1920
_COUNTED_RMS = 10  # grey levels, over the pixels that changed
_PATCHES = 3  # of each kind that has a target, on each photo
_REPEATED = ("pasted, 0.5%", "cloned, 0.5%", "inpainted, 1%")


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    image: np.ndarray
    result: Result  # not found, if the mark was lost
    forged: bool = False
    box: tuple[float, float, float, float] | None = (
        None  # the change's left, top, right and bottom, in `image`
    )


def load(path: Path) -> np.ndarray:
    image = load_rgb(path)
    return attacks.long_side(image, min(_LONG_SIDE, max(image.shape[:2])))


def shared(image: np.ndarray) -> np.ndarray:
    """Return a picture as a chat program passes it on."""
    return attacks.jpeg(attacks.resize(image, 0.7), 75)


def cases_of(image: np.ndarray, other: np.ndarray, seed: str) -> Iterator[Case]:
    """Stamp a photo, and yield its copies. `other` gives the pasted patches."""
    marker = Marker(Key.from_seed(seed.encode()), threads=1)
    marked = marker.embed(image, generator(seed).bytes(8))

    def read(copy: np.ndarray) -> tuple[np.ndarray, Result]:
        try:
            return copy, marker.verify(copy)
        except InputError:  # too little is left
            return copy, Result()

    for group, tier in ({name: TIERS[name] for name in ("everyday", "hard", "extreme")} | HONEST).items():
        for name, attack in tier.items():
            copy = attack(marked, generator(seed, name))
            yield Case(
                group, name, *read(shared(copy) if group in ("everyday", "filters", "frames") else copy)
            )
    for name, forge in FORGERIES.items():
        for number in range(_PATCHES if name in _REPEATED else 1):
            forged = forge(marked, other, generator(seed, name, number))
            changed = (forged != marked).any(2)
            change = cv2.absdiff(attacks.greyscale(forged), attacks.greyscale(marked))[changed].astype(float)
            if change.size and np.sqrt(np.mean(change**2)) >= _COUNTED_RMS:
                x, y, width, height = (0.7 * each for each in cv2.boundingRect(changed.astype(np.uint8)))
                yield Case(name, name, *read(shared(forged)), True, (x, y, x + width, y + height))
    rng, name = generator(seed, "printed"), "pasted, 2%, before a camera"
    yield Case(name, name, *read(scenes.recapture(paste(marked, other, rng, 0.02), rng)), True)

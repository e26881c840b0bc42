"""The attack suite, by tier. A pass is the exact payload, with no hint about the attack or the original size."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from lumamark.errors import InputError
from lumamark_calibration import attacks as a
from lumamark_calibration import scenes

Attack = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # RGB uint8 in; RGB or grey out


def _chain(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return a.jpeg(a.resize(a.crop(a.rotate(image, 12), 0.5, rng), 0.75), 70)


TIERS: dict[str, dict[str, Attack]] = {
    "everyday": {
        "none": lambda image, rng: image,
        "jpeg-90": lambda image, rng: a.jpeg(image, 90),
        "jpeg-70": lambda image, rng: a.jpeg(image, 70),
        "jpeg-50": lambda image, rng: a.jpeg(image, 50),
        "resize-0.5": lambda image, rng: a.resize(image, 0.5),
        "resize-2": lambda image, rng: a.resize(image, 2),
        "640px-jpeg-80": lambda image, rng: a.jpeg(a.long_side(image, 640), 80),
        "crop-50": lambda image, rng: a.crop(image, 0.5, rng),
        "rotate": lambda image, rng: a.rotate(image, rng.uniform(0, 360)),
        "mirror": lambda image, rng: a.mirror(image),
        "blur-1.5": lambda image, rng: a.blur(image, 1.5),
        "noise-10": lambda image, rng: a.noise(image, 10, rng),
        "brighter": lambda image, rng: a.tone(image, brightness=1.3),
        "darker": lambda image, rng: a.tone(image, brightness=0.7),
        "more-contrast": lambda image, rng: a.tone(image, contrast=1.3),
        "less-contrast": lambda image, rng: a.tone(image, contrast=0.7),
        "gamma-1.3": lambda image, rng: a.tone(image, gamma=1.3),
        "gamma-0.7": lambda image, rng: a.tone(image, gamma=0.7),
        "greyscale": lambda image, rng: a.greyscale(image),
        "sharpen": lambda image, rng: a.sharpen(image),
    },
    "hard": {
        "jpeg-30": lambda image, rng: a.jpeg(image, 30),
        "half-jpeg-75": lambda image, rng: a.jpeg(a.resize(image, 0.5), 75),
        "400px-jpeg-80": lambda image, rng: a.jpeg(a.long_side(image, 400), 80),
        "crop-25": lambda image, rng: a.crop(image, 0.25, rng),
        "crop-60-aspect-0.8": lambda image, rng: a.resize(a.crop(image, 0.6, rng), 1, aspect=0.8),
        "chain": _chain,
        "screenshot": scenes.screenshot,
    },
    "extreme": {
        "jpeg-20": lambda image, rng: a.jpeg(image, 20),
        "256px-jpeg-85": lambda image, rng: a.jpeg(a.long_side(image, 256), 85),
        "crop-10": lambda image, rng: a.crop(image, 0.1, rng),
        "crop-25-jpeg-60": lambda image, rng: a.jpeg(a.crop(image, 0.25, rng), 60),
    },
    "recapture": {"simulated-recapture": scenes.recapture},
}
# Harder simulated views than the suite's, run only when named.
GROUPS: dict[str, dict[str, Attack]] = {
    **TIERS,
    "views": {
        "small-print": partial(scenes.recapture, long_side=600),
        "turned-print": partial(scenes.recapture, long_side=850, turn_deg=25),
        "close-up": scenes.close_up,
    },
}


def select(names: list[str] | tuple[str, ...]) -> dict[str, Attack]:
    """Return the attacks with these names. A tier's name stands for all of its attacks."""
    groups = {**GROUPS, **{name: {name: attack} for tier in GROUPS.values() for name, attack in tier.items()}}
    for name in names:
        if name not in groups:
            raise InputError(f"no attack or tier is called {name!r}; choose from {', '.join(groups)}")
    return {name: attack for group in names for name, attack in groups[group].items()}

"""The ways in which recipients' copies leak. Each takes the copies of its culprits, as RGB uint8."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lumamark.pixels.luma import Luma
from lumamark_calibration import attacks as a
from lumamark_calibration import scenes, suite
from lumamark_calibration.bench.threats import AMOUNTS, averaged_tile


@dataclass(frozen=True)
class Leak:
    damage: suite.Attack  # done to the mean of the culprits' copies
    culprits: int = 1
    sequential: bool = False  # the recipients' IDs count up, so that their code words are closely related


def photo_filter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change saturation, tint, each channel's curve and contrast, and darken the corners."""
    colours = image.astype(np.float32) / 255
    grey = colours.mean(2, keepdims=True)
    colours = (grey + rng.uniform(0.5, 1.5) * (colours - grey)) * rng.uniform(0.88, 1.12, 3)
    colours = colours.clip(0, 1) ** rng.uniform(0.75, 1.3, 3)
    colours += rng.uniform(0.2, 0.7) * (colours * colours * (3 - 2 * colours) - colours)
    y, x = (np.linspace(-1, 1, side) ** 2 for side in image.shape[:2])
    return a.to_uint8(255 * colours * (1 - rng.uniform(0.05, 0.2) * (y[:, None] + x))[..., None])


def shared(image: np.ndarray) -> np.ndarray:
    """What passing a picture on does to it."""
    return a.jpeg(a.resize(image, 0.7), 75)


def _trimmed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    top, bottom, left, right = (rng.uniform(0.01, 0.08, 4) * np.repeat(image.shape[:2], 2)).astype(int) + 1
    return image[top:-bottom, left:-right]


def _thumbnail(side: int) -> suite.Attack:
    return lambda image, rng: a.jpeg(photo_filter(a.long_side(_trimmed(image, rng), side), rng), 75)


def _then_shared(damage: Callable[..., np.ndarray]) -> suite.Attack:
    return lambda image, rng: shared(damage(image, rng))


_AVERAGE = _then_shared(_trimmed)

LEAKS = {
    "crop-2": Leak(lambda image, rng: a.jpeg(a.crop(image, 0.02, rng), 80)),
    "crop-2-shared": Leak(_then_shared(lambda image, rng: a.crop(image, 0.02, rng))),
    "thumbnail-256": Leak(_thumbnail(256)),
    "thumbnail-160": Leak(_thumbnail(160)),
    "five": Leak(_AVERAGE, 5),
    "five-sequential": Leak(_AVERAGE, 5, sequential=True),
    "ten": Leak(_AVERAGE, 10),
    "turned-mirrored": Leak(
        _then_shared(lambda image, rng: a.crop(a.rotate(a.mirror(image), rng.uniform(0, 360)), 0.15, rng))
    ),
    "stretched": Leak(_then_shared(lambda image, rng: a.resize(a.crop(image, 0.3, rng), 0.7, aspect=1.6))),
    "screenshot": Leak(_then_shared(lambda image, rng: scenes.screenshot(a.long_side(image, 500), rng))),
    "recapture": Leak(lambda image, rng: scenes.recapture(image, rng, long_side=600, turn_deg=25)),
}


def removals(marked: np.ndarray) -> dict[float, np.ndarray]:
    """Return a picture less each amount of its averaged tile, as in `lumamark bench threats`."""
    luma = Luma.of_image(marked)
    estimate = averaged_tile(marked)(luma)
    return {amount: luma.plus(np.float32(-amount) * estimate) for amount in AMOUNTS}

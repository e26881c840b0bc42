"""What a training patch suffers: real codecs and resizers, a simulated webcam, and an imitation autoencoder.

Geometry is the search's job, so only its losses count. The kinds lie around the point at which a mark is lost.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from lumamark_calibration import attacks
from lumamark_calibration.camera import raycast

_WORKING_LONG_SIDE = 720

Step = Callable[[np.ndarray], np.ndarray]  # HxW uint8, in and out


class Damage(NamedTuple):
    steps: tuple[Step, ...]
    area: float = 1.0  # the share of a picture that this stands for having kept

    def __call__(self, image: np.ndarray) -> np.ndarray:
        for step in self.steps:
            image = step(image)
        return image


def draw(unmarked: np.ndarray, grid_side: int, is_document: bool, rng: np.random.Generator) -> Damage:
    """Draw the damage for a square patch. It does the same to every stamp of that patch."""
    seed = rng.integers(1 << 62)

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def sized(low: float, high: float) -> Step:
        """Resize as if the whole picture were given a long side in this range."""
        side = round(between(low, high) / _WORKING_LONG_SIDE * grid_side)
        return partial(attacks.resize_to, width=side, height=side)

    def jpeg(low: float, high: float) -> Step:
        return partial(attacks.jpeg, quality=round(between(low, high)))

    def seeded(attack: Callable[..., np.ndarray], **options: object) -> Step:
        return lambda image: attack(image, rng=np.random.default_rng(seed), **options)

    blur = partial(attacks.blur, sigma=between(1.0, 2.0))
    shrink, webp = (
        partial(attacks.resize, factor=between(0.6, 0.9)),
        partial(attacks.webp, quality=round(between(10, 60))),
    )
    kinds = (
        (16, Damage((jpeg(16, 35),))),
        (10, Damage((sized(300, 380), jpeg(75, 88)), 0.9)),
        (4, Damage((sized(380, 560), jpeg(55, 80)))),
        (10, Damage((), 0.05)),
        (18, Damage((jpeg(45, 80),), 0.17)),
        (9, Damage((shrink, partial(attacks.blur, sigma=between(0.3, 0.6)), jpeg(60, 80)), 0.25)),
        (3, Damage((seeded(attacks.noise, sigma=between(4, 10)),), 0.5)),
        (2, Damage((blur,), 0.5)),
        (8, Damage((partial(attacks.tone, contrast=between(1.2, 1.5)),), 0.3)),  # which clips shadows
        (26, Damage((sized(440, 760), seeded(_filmed)), 0.9)),
        (
            8,
            Damage(
                (seeded(_redrawn, unmarked=unmarked, pixel=between(0.9, 1.2) * len(unmarked) / grid_side),)
            ),
        ),
        (8, Damage((webp,))),  # whose deblocking is like a video codec's
        (100 * is_document, Damage((sized(900, 1400), jpeg(70, 85), sized(520, 800), jpeg(70, 85)))),
    )
    weights = np.array([weight for weight, _ in kinds])
    return kinds[rng.choice(len(kinds), p=weights / weights.sum())][1]


def _filmed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Print a patch, and hold it before one of many webcams."""
    light = raycast.on_paper(image) * np.float32(rng.uniform(0.7, 1.1))
    if rng.random() < 0.2:
        light = cv2.filter2D(light, -1, raycast.smear(rng.uniform(1.5, 4), rng.uniform(0, np.pi)))
    webcam = raycast.Webcam(
        blur_pixels=rng.uniform(0.6, 1.0),
        electrons=2000 * 4 ** rng.random(),
        denoising_levels=rng.uniform(1, 12),
        sharpening=rng.uniform(0, 0.8),
        quality=int(rng.integers(75, 92)),
    )
    return webcam.develop(light, rng)


def _redrawn(image: np.ndarray, unmarked: np.ndarray, pixel: float, rng: np.random.Generator) -> np.ndarray:
    """Imitate a diffusion model's autoencoder, one of whose pixels spans `pixel` of the patch's.

    Measured on sd-vae-ft-mse: a faint pattern passes as through a blur of 2 pixels, and less of it in texture.
    Half of the picture's own fine detail is kept, and the rest is drawn anew.
    """
    detail = unmarked - attacks.blur(unmarked, 1.5 * pixel)
    energy = attacks.blur(detail * detail, 3 * pixel)
    side = round(len(image) / pixel / 1.5)
    invented = attacks.resize_to(rng.standard_normal((side, side), np.float32), *image.shape)
    mark = attacks.blur(image - unmarked, 1.8 * pixel) / np.sqrt(1 + energy / 150)
    return attacks.to_uint8(unmarked + mark - 0.4 * detail + (0.5 * np.sqrt(energy) + 0.4) * invented)

"""Reading the coarse layer of an uncropped copy."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lumamark.marking.format.coarse import PILOTS, STEPS, CoarseLayout, coefficients, log_aspect
from lumamark.marking.format.polar import CODE_BITS
from lumamark.marking.read import thresholds

_BOX_BLURS = (1, 0, 2)  # a resizer's own blur, in box filters: area, Lanczos, antialiased bilinear
_STRETCHES = np.linspace(-1, 1, 81)  # natural logs


class CoarseGuess(NamedTuple):
    evidence: float
    pose: np.ndarray | None = None  # 2x2: the turn, mirroring or stretch; None if the pilots are too weak
    soft_bits: np.ndarray = np.zeros(CODE_BITS)


def coarse_table(grid: np.ndarray) -> np.ndarray:
    """Return the coefficients that `guess_coarse` takes, which serve every key."""
    return coefficients(grid, _BOX_BLURS)


def guess_coarse(layout: CoarseLayout, table: np.ndarray, grid: np.ndarray) -> CoarseGuess:
    """Find the quarter turn, mirroring, stretch, blur and quantiser step that the pilots agree with best."""
    flips, stretch_waves = _tables(layout)
    values = np.stack([table[:, layout.v, layout.u], table[:, layout.u, layout.v]])[:, :, None] * flips
    log_aspects = log_aspect(grid) * np.array([1, -1])[:, None, None, None, None]
    expected = layout.offsets[CODE_BITS:] + layout.aspect_rates * log_aspects
    pilots = _turns(values[..., None, CODE_BITS:] / STEPS[:, None] - expected) * np.float32(
        (2 / PILOTS) ** 0.5
    )
    scores = pilots.real.sum(-1)  # [transposed, blur, flip, step]
    guesses, bar = scores.size, thresholds.COARSE_SCORE
    if scores.max() < bar:
        scores = (pilots.reshape(-1, PILOTS) @ stretch_waves).real.max(-1).reshape(scores.shape)
        guesses, bar = guesses * len(_STRETCHES), thresholds.COARSE_STRETCHED_SCORE
    evidence = float(scores.max()) ** 2 / 2 - math.log(guesses)
    if scores.max() < bar:
        return CoarseGuess(evidence)
    transposed, blur, flip, step = best = np.unravel_index(scores.argmax(), scores.shape)
    stretch = np.exp(_stretch(layout, pilots[best]) * np.array([0.5, -0.5]))
    pose = np.diag([1 - 2 * (flip & 1), 1 - (flip & 2)] * stretch)
    places = values[transposed, blur, flip] / STEPS[step] - layout.offsets
    return CoarseGuess(evidence, pose[::-1] if transposed else pose, _turns(places[:CODE_BITS]).real)


@lru_cache(maxsize=64)
def _tables(layout: CoarseLayout) -> tuple[np.ndarray, np.ndarray]:
    """Return each mirroring's signs, since it negates odd coefficients, and each stretch's turn of the pilots."""
    flips = np.array([(-1) ** (x * layout.u + y * layout.v) for y in (0, 1) for x in (0, 1)])
    return flips, _turns(np.outer(layout.aspect_rates, _STRETCHES))


def _stretch(layout: CoarseLayout, pilots: np.ndarray) -> float:
    """Return the log of the change in aspect ratio, or 0 if the pilots show none beyond chance."""
    stretches = _STRETCHES[(pilots @ _tables(layout)[1]).real.argmax()] + np.linspace(-0.02, 0.02, 21)
    scores = (pilots @ _turns(np.outer(layout.aspect_rates, stretches))).real
    is_stretched = scores.max() ** 2 > max(pilots.real.sum(), 0) ** 2 + thresholds.STRETCH_GAIN
    return float(stretches[scores.argmax()]) if is_stretched else 0.0


def _turns(places: np.ndarray) -> np.ndarray:
    """Return exp(2 pi i places) in complex64: 1 at whole numbers, and -1 halfway between them."""
    angles = (2 * np.pi * (places - np.rint(places))).astype(np.float32)
    return np.stack([np.cos(angles), np.sin(angles)], -1).view(np.complex64)[..., 0]

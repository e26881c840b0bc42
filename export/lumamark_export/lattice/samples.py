"""Training samples for `lattice`: a patch of working grid, the picture that it lies in, and its damage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark_calibration import attacks, scenes
from lumamark_export.lattice import damage

SIDE = 160
_DOCUMENT_SHARE = 0.07
_DARK_SHARE = 0.15
_ZOOMS = ((1.0, 1.25), (1.25, 2.3), (2.3, 3.0))


@dataclass(frozen=True)
class Sample:
    """One patch, as the embedder sees it and at the size at which it is stamped."""

    host: np.ndarray  # [SIDE, SIDE] float32
    picture: np.ndarray  # float32, `zoom` times the size, with the dither's thresholds added
    zoom: float
    damage: damage.Damage

    def received(self, residual: np.ndarray) -> np.ndarray:
        """Stamp a [SIDE, SIDE] residual, damage the picture, and return the reader's working grid."""
        enlarged = cv2.resize(residual, self.picture.shape[::-1], interpolation=cv2.INTER_LINEAR)
        copy = self.damage(attacks.to_uint8(self.picture + enlarged))
        return attacks.resize_to(copy.astype(np.float32), SIDE, SIDE)


def draw(photos: Sequence[np.ndarray], count: int, rng: np.random.Generator) -> list[Sample]:
    """Draw a picture, its size and its damage, and return so many patches of it."""
    is_document = rng.random() < _DOCUMENT_SHARE
    low, high = _ZOOMS[rng.choice(3, p=(0.2, 0.3, 0.5) if is_document else (0.5, 0.12, 0.38))]
    side, source = round(SIDE * rng.uniform(low, high)), photos[int(rng.integers(len(photos)))]
    exposure = rng.uniform(0.35, 0.7) if rng.random() < _DARK_SHARE else 1.0
    thresholds = np.tile(rng.permutation(16).reshape(4, 4) - 7.5, (side // 4 + 1,) * 2)[:side, :side] / 16
    damage_seed, patches = rng.integers(1 << 62), []
    for _ in range(count):
        picture = np.clip(
            np.rint(_document(side, rng) if is_document else _photo(source, side, exposure, rng)), 0, 255
        )
        host, dithered = attacks.resize_to(picture, SIDE, SIDE), picture + thresholds.astype(np.float32)
        harm = damage.draw(picture, SIDE, is_document, np.random.default_rng(damage_seed))
        patches.append(Sample(host, dithered, side / SIDE, harm))
    return patches


def _photo(source: np.ndarray, side: int, exposure: float, rng: np.random.Generator) -> np.ndarray:
    span = min(round(SIDE * rng.uniform(0.85, 1.3)), *source.shape)
    top, left = (rng.integers(extent - span + 1) for extent in source.shape)
    patch = attacks.resize_to(source[top : top + span, left : left + span].astype(np.float32), SIDE, SIDE)
    patch = np.rot90(patch, int(rng.integers(4))) * (exposure * rng.uniform(0.75, 1.1)) + rng.uniform(-8, 20)
    picture = attacks.resize_to(np.ascontiguousarray(patch, dtype=np.float32), side, side)
    if side > 1.25 * SIDE:  # the grain that a large photo has and an enlarged one lacks
        picture += np.float32(rng.uniform(0, 1.4) ** 2) * rng.standard_normal(picture.shape, dtype=np.float32)
    return picture


def _document(side: int, rng: np.random.Generator) -> np.ndarray:
    """Draw text with blank margins and ruled lines. Half of the pages are pure white, which clips the mark."""
    page = attacks.greyscale(scenes.page(side, side, rng)).astype(np.float32)
    if rng.random() < 0.5:
        page *= 255 / max(page[0, 0], 200)
    paper = float(page[0, 0])
    for _ in range(rng.integers(5)):
        (top, left), (height, width) = rng.integers(side, size=(2, 2)) - [[side // 3], [-side // 3]]
        page[max(top, 0) : top + height, max(left, 0) : left + width] = paper
    if rng.random() < 0.4:
        page[:: rng.integers(25, 90)] = page[:, :: rng.integers(90, 300)] = abs(paper - rng.uniform(20, 120))
    return page

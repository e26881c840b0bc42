"""How Lee's networks train: at a quarter of the paper's width, as they are shipped, or at all of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lumamark_calibration.paper_attacks import Attack
from lumamark_export.papers import lee
from lumamark_export.papers.lee_start import start_linear
from lumamark_export.papers.recipe import GridRecipe

_BODY_FROM = 2 / 3  # of the training

# Table 2 of the paper, as a batch of twelve: each crop draws one of its attacks.
_TABLE_2 = (
    [Attack("none")],
    [Attack("Gaussian filter", 3), Attack("Gaussian filter", 5)],
    [Attack("Gaussian filter", 7), Attack("Gaussian filter", 9)],
    [Attack("average filter", 3)],
    [Attack("average filter", 5)],
    [Attack("median filter", 3), Attack("median filter", 5)],
    [Attack("salt and pepper", 0.1), Attack("Gaussian noise", 0.1)],
    [Attack("sharpening stencil", 5), Attack("sharpening stencil", 9)],
    [Attack("JPEG", 50)],
    [Attack("rotation", degrees) for degrees in (7, 22, 37, 52, 67, 82)],
    [Attack("crop", kept) for kept in (0.5, 0.65, 0.8)],
    [Attack("dropout", kept) for kept in (0.3, 0.5, 0.7, 0.9)],
)
_HARDEST = (
    *[[Attack("median filter", 5)]] * 5,
    [Attack("JPEG", 10), Attack("Gaussian noise", 0.1)],
)
_ATTACKS = list(dict.fromkeys(attack for choices in (*_TABLE_2, *_HARDEST) for attack in choices))


class Lee(GridRecipe):
    default_steps = 1800
    learning_rate = 3e-3
    cell = size_multiple = lee.CELL
    target_psnr = 40.9
    zooms = (0.22, 0.25, 0.25, 0.25, 0.28, 0.28, 0.6)
    runs_as = "lee"
    narrowing = 4

    def __init__(self) -> None:
        super().__init__()
        self.embedder, self.extractor = lee.Embedder(self.narrowing), lee.Extractor(self.narrowing)
        start_linear(self.embedder, self.extractor)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def networks(self) -> tuple[nn.Module, nn.Module]:
        return self.embedder, self.extractor

    def loss(
        self, photos: Sequence[np.ndarray], rng: np.random.Generator, progress: float
    ) -> tuple[Tensor, dict[str, float]]:
        self.embedder.skip_body = progress < _BODY_FROM
        return super().loss(photos, rng, progress)

    def attack_mix(self, rng: np.random.Generator) -> list[tuple[int, Attack]]:
        mix = [choices[rng.integers(len(choices))] for choices in (*_TABLE_2, *_HARDEST)]
        return [(_ATTACKS.index(attack), attack) for attack in mix]


class WideLee(Lee):
    """The paper's own widths, at up to sixteen times the work."""

    narrowing = 1

"""The networks of DARI-Mark. docs/results/papers.md gives the reading of the paper, and the departures."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lumamark_export.papers.layers import GREY_UNIT, block, detail

CELL = 8
POOL = 32  # the side of the paper's training blocks

_WIDTH = CELL * CELL
_ATTENTION_WIDTH = 16
_CARRIER = 2 * CELL + 2  # the coefficient that carries the mark when training starts
_MARGIN = 1.4
_BRANCH_GAIN = 0.2  # of the residual branches
_GATE = 4.0  # large enough for a sign to switch the other sign's channel off


def dct_basis() -> Tensor:
    """Return the orthonormal 8x8 DCT's pictures in row order, [64, 1, 8, 8]."""
    steps = torch.arange(CELL)
    waves = F.normalize(torch.cos(math.pi * steps[:, None] * (steps + 0.5) / CELL))
    return torch.einsum("uy,vx->uvyx", waves, waves).reshape(_WIDTH, 1, CELL, CELL)


class AttendedDct(nn.Module):
    """A 3x3 convolution, channel and spatial attention, and the DCT layer: [N, 1, H, W] to [N, 64, H/8, W/8].

    Channel k of the attention map gives coefficient k of each block.
    """

    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(1, _WIDTH, 3, padding=1)
        self.channel = nn.Sequential(
            nn.Conv2d(_WIDTH, _ATTENTION_WIDTH, 1), nn.ReLU(), nn.Conv2d(_ATTENTION_WIDTH, _WIDTH, 1)
        )
        self.spatial = nn.Conv2d(2, 1, 3, padding=1)
        self.register_buffer("basis", dct_basis(), persistent=False)

    def forward(self, luma: Tensor) -> Tensor:
        features = self.features(detail(luma))
        # Pooling over blocks, not over the picture, lets any picture run in tiles.
        pooled = self.channel(F.max_pool2d(features, POOL)) + self.channel(F.avg_pool2d(features, POOL))
        features = features * F.interpolate(2 * torch.sigmoid(pooled), scale_factor=POOL)
        features = features * (2 * torch.sigmoid(self.spatial(_max_and_mean(features))))
        return F.conv2d(features, self.basis, stride=CELL, groups=_WIDTH)


def _max_and_mean(features: Tensor) -> Tensor:
    """Pool over the channels: [N, 64, H, W] to [N, 2, H, W]."""
    if not torch.jit.is_tracing():
        return torch.cat([features.max(1, keepdim=True).values, features.mean(1, keepdim=True)], 1)
    # ONNX Runtime's reductions across channels would take two thirds of the network's time.
    largest = features
    for half in (32, 16, 8, 4, 2, 1):
        largest = torch.maximum(*largest.split(half, 1))
    return torch.cat([largest, F.conv2d(features, torch.full((1, _WIDTH, 1, 1), 1 / _WIDTH))], 1)


def _two_by_two(side: int, activation: bool = True) -> nn.Sequential:
    """Return a 2x2 unit that looks up and left (`side` 0) or down and right (1)."""
    unit = block(nn.Conv2d(_WIDTH, _WIDTH, 2, bias=False))
    return nn.Sequential(
        nn.ZeroPad2d((1 - side, side, 1 - side, side)), *list(unit)[: 3 if activation else 2]
    )


class Embedder(nn.Module):
    """Luma [N, 1, H, W] and signs [N, 1, H/8, W/8] to a residual in grey levels, [N, 1, H, W]."""

    def __init__(self) -> None:
        super().__init__()
        self.analysis = AttendedDct()
        self.fuse = block(nn.Conv2d(_WIDTH + 1, _WIDTH, 1, bias=False))
        self.pairs = nn.ModuleList(nn.Sequential(_two_by_two(0), _two_by_two(1, False)) for _ in range(2))
        self.merge = nn.Conv2d(_WIDTH, 1, 3, padding=1, bias=False)

    def forward(self, luma: Tensor, signs: Tensor) -> Tensor:
        coefficients = self.fuse(torch.cat([self.analysis(luma), signs], 1))
        for pair in self.pairs:
            coefficients = coefficients + pair(coefficients)
        # The inverse DCT and the 3x3 convolution after it, as one kernel: no 64-channel picture is made.
        basis = self.analysis.basis.transpose(0, 1)
        kernel = F.conv2d(basis, self.merge.weight.transpose(0, 1), padding=2, groups=_WIDTH).transpose(0, 1)
        return F.conv_transpose2d(coefficients, GREY_UNIT * kernel, stride=CELL, padding=1)


class Extractor(nn.Module):
    """Luma [N, 1, H, W] to one score a cell, [N, 1, H/8, W/8], whose sign is the one embedded."""

    def __init__(self) -> None:
        super().__init__()
        self.analysis = AttendedDct()
        self.mix = block(nn.Conv2d(_WIDTH, _WIDTH, 1, bias=False))
        self.pair = nn.Sequential(_two_by_two(0), _two_by_two(1))
        self.third = _two_by_two(0)
        self.score = nn.Conv2d(_WIDTH, 1, 1, bias=False)

    def forward(self, luma: Tensor) -> Tensor:
        mixed = self.mix(self.analysis(luma))
        return self.score(mixed + self.third(mixed + self.pair(mixed)))


def start_linear(embedder: Embedder, extractor: Extractor) -> None:
    """Make the embedder push one DCT coefficient past a margin, and the extractor read it."""
    embedding, reading = embedder.state_dict(), extractor.state_dict()  # these share the networks' memory
    for weights in (embedding, reading):
        weights["analysis.features.weight"].mul_(0.1)[:, 0, 1, 1] = 1
        for name in ("channel.2.weight", "channel.2.bias", "spatial.weight", "spatial.bias"):
            weights[f"analysis.{name}"].zero_()  # even attention
    embedding["pairs.0.1.2.weight"][:] = embedding["pairs.1.1.2.weight"][:] = _BRANCH_GAIN
    reading["pair.1.2.weight"][:] = reading["third.2.weight"][:] = _BRANCH_GAIN
    embedding["merge.weight"].zero_()[0, _CARRIER, 1, 1] = 1

    # Channel 0 carries what is positive through the ReLUs, and channel 1 what is negative.
    fuse, copy, write = (embedding[f"{name}.weight"] for name in ("fuse.0", "pairs.0.0.1", "pairs.0.1.1"))
    mix, score = reading["mix.0.weight"], reading["score.weight"]
    fuse[[0, 1, _CARRIER]] = copy[:2] = write[_CARRIER] = mix[:2] = score[:] = 0
    embedding["fuse.1.bias"][:2] = _MARGIN - _GATE
    for half, sign in enumerate((1, -1)):
        fuse[half, _CARRIER], fuse[half, -1] = -sign, sign * _GATE
        copy[half, half, 1, 1] = 1
        write[_CARRIER, half, 0, 0] = sign / _BRANCH_GAIN
        mix[half, _CARRIER] = score[0, half] = sign

"""The two networks of the `lattice` model. Both take luma in grey levels, [N, 1, H, W], sides multiples of 16."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LAYERS = 3  # differently coloured versions of the tile, each with a gain map of its own
MEAN_SQUARE_LIMIT = 1.95  # grey levels squared: 45 dB, once the coarse layer and dither are added

_PAGE_FACTOR = 1.65
_ENERGY_FLOOR = 0.05
_LOG_SCALE = 4.0
_FILTER_STEP = 0.1  # filters move slowly, as a little leakage of the picture swamps the mark


def _dct_filters(size: int, count: int) -> Tensor:
    """Return the `count` lowest 2-D DCT functions after the constant one, as [count, 1, size, size]."""
    places = torch.arange(size)
    rows = torch.cos(math.pi * places[:, None] * (places + 0.5) / size)
    rows = rows / rows.norm(dim=1, keepdim=True)
    pairs = sorted(((u, v) for u in range(size) for v in range(size)), key=lambda p: math.hypot(*p))
    return torch.stack([torch.outer(rows[u], rows[v]) for u, v in pairs[1 : count + 1]])[:, None]


def _double(maps: Tensor, factor: float = 2.0) -> Tensor:
    return F.interpolate(maps, scale_factor=factor, mode="nearest")


class Analysis(nn.Module):
    """A stride-4 filter bank started from the DCT, and the log energies of learned groups of its outputs."""

    start: Tensor

    def __init__(self, size: int, filters: int, groups: int) -> None:
        super().__init__()
        self.margin = (size - 4) // 2
        self.register_buffer("start", _dct_filters(size, filters))
        self.change = nn.Parameter(torch.zeros_like(self.start))
        distance = torch.arange(filters) * groups // filters - torch.arange(groups)[:, None]
        self.grouping = nn.Parameter(-1.0 - 1.2 * distance.abs().clamp(max=4)[..., None, None])

    def forward(self, luma: Tensor) -> tuple[Tensor, Tensor]:
        filters = self.start + _FILTER_STEP * self.change
        filters = filters - filters.mean((2, 3), keepdim=True)
        padded = F.pad(luma, (self.margin,) * 4, mode="replicate")
        if self.training:  # the same sums, in a form whose gradient is several times quicker on a CPU
            cells = F.pixel_unshuffle(F.pad(padded, (0, 4 - 2 * self.margin) * 2), 4)
            kernels = F.pixel_unshuffle(F.pad(filters, (0, 4 - 2 * self.margin) * 2), 4)
            coefficients = F.conv2d(cells.contiguous(memory_format=torch.channels_last), kernels)
        else:
            coefficients = F.conv2d(padded, filters, stride=4)  # [N, filters, H/4, W/4]
        floor = torch.full_like(self.grouping[:, 0, 0, 0], _ENERGY_FLOOR)
        energies = F.conv2d(coefficients * coefficients, self.grouping.exp(), floor)
        return coefficients, energies.log()


class _Conv(nn.Conv2d):
    """A convolution that keeps the size. `scale` is folded into the weights, so it costs nothing."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, scale: float = 1.0) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)
        self.scale = scale

    def forward(self, maps: Tensor) -> Tensor:
        return self._conv_forward(maps, self.weight * self.scale, self.bias)


class Unscaled(NamedTuple):
    gains: Tensor  # [N, LAYERS, H/4, W/4]
    power: Tensor  # their mean squares, [N, LAYERS, H/16, W/16]
    visibility: Tensor  # the share of the budget that they are predicted to use, [N]
    brightness: Tensor  # the picture's mean grey levels, [N, 1, H/16, W/16]


class GainNetwork(nn.Module):
    """Says how much of each layer of the tile every 4x4 pixels can hide, within the picture's budget."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = Analysis(6, 16, 4)
        self.coarse = Analysis(6, 16, 8)
        self.coarse_in = _Conv(12, 16, 3, 1 / _LOG_SCALE)
        self.conditions = _Conv(3, 16)
        self.coarse_mix = _Conv(16, 16, 3)
        self.fine_in = _Conv(4, 16, 3, 1 / _LOG_SCALE)
        self.fine_mix = _Conv(16, 16)
        self.gain_head = _Conv(16, LAYERS, scale=2.0)
        nn.init.constant_(self.gain_head.get_parameter("bias"), -2.0)
        self.cost_fine = _Conv(16, 16)
        self.cost_mix = _Conv(16, 16, 3)
        self.cost_head = _Conv(16, 2 * LAYERS, scale=2.0)

    def unscaled(self, luma: Tensor, zoom: Tensor) -> Unscaled:
        """`zoom` [N, 1, 1, 1] is the picture's size over the working grid's."""
        _, fine = self.fine(luma)
        quarter = F.avg_pool2d(F.avg_pool2d(luma, 2), 2)  # ONNX Runtime is quicker in two steps
        _, coarse = self.coarse(quarter)
        levels = F.avg_pool2d(quarter, 4) - 127.5  # [N, 1, H/16, W/16]
        clipped = (levels.abs() - 126.5).relu()
        conditions = torch.cat([levels / 128, clipped, 0 * levels + 2 * zoom.log() - 1], 1)
        context = self.coarse_in(torch.cat([coarse, F.avg_pool2d(fine, 4)], 1)) + self.conditions(conditions)
        context = self.coarse_mix(context.relu())
        hidden = self.fine_mix((_double(context, 4.0) + self.fine_in(fine)).relu()).relu()
        # Next to the convolution, ONNX Runtime would take the sigmoid of its 13 channels of padding too.
        gains = 6 - 6 * torch.sigmoid(-self.gain_head(hidden))

        features = self.cost_mix((self.cost_fine(F.avg_pool2d(hidden, 4)) + context).relu()).relu()
        prices = (self.cost_head(features) - 1).exp()
        power = F.avg_pool2d(gains * gains, 4)
        spread = (prices[:, :LAYERS] * power.detach()).sum(1)
        peaked = (prices[:, LAYERS:] * power.detach()).sum(1).square().square()
        visibility = spread.mean((1, 2)) + peaked.mean((1, 2)).sqrt().sqrt()
        return Unscaled(gains, power, visibility, levels + 127.5)


def budget_factor(visibility: Tensor, mean_square: Tensor) -> Tensor:
    """Return the factor on the gains that just meets the tighter of the two limits, smoothly."""
    return (visibility**6 + (mean_square / MEAN_SQUARE_LIMIT) ** 6) ** (-1 / 12)


def page_factor(brightness: Tensor) -> Tensor:
    """Return the factor on the gains, [N], that takes a page of text on pure white past its budget.

    White swallows half of the mark, and JPEG erases the rest from blank paper. A photo with a white sky or backdrop
    has too much that is dark to count.
    """
    light, white = ((brightness - level).clamp(0, 1).mean((1, 2, 3)) for level in (215, 253.5))
    return 1 + (_PAGE_FACTOR - 1) * ((light - 0.75) / 0.1).clamp(0, 1) * ((white - 0.1) / 0.2).clamp(0, 1)


class _Synthesis(nn.Module):
    """Weights a bank's coefficients and turns them back into a picture."""

    start: Tensor
    enlarger: Tensor

    def __init__(self, filters: int, groups: int, width: int) -> None:
        super().__init__()
        self.attention = _Conv(width, filters, scale=2.0)
        self.inverse_energy = _Conv(groups, filters, scale=1 / _LOG_SCALE)
        own_group = F.one_hot(torch.arange(filters) * groups // filters).float()
        self.inverse_energy.weight.data = -_LOG_SCALE * own_group[..., None, None]
        # A transposed 8x8 convolution, written as a 2x2 one onto the 16 places of a cell, which runs faster.
        cells = _dct_filters(8, filters).reshape(filters, 2, 4, 2, 4).permute(2, 4, 0, 1, 3).flip(3, 4)
        self.register_buffer("start", cells.reshape(16, filters, 2, 2).contiguous())
        self.change = nn.Parameter(torch.zeros_like(self.start))
        # Bilinear doubling of the next coarser level's picture, onto the same 16 places.
        taps = (1 - (torch.arange(4)[:, None] / 2 + 0.75 - torch.arange(4)).abs()).clamp(min=0)
        self.register_buffer("enlarger", torch.einsum("ai,bj->abij", taps, taps).reshape(16, 1, 4, 4))

    def forward(
        self, coefficients: Tensor, energies: Tensor, hidden: Tensor, coarser: Tensor | None
    ) -> Tensor:
        weights = torch.sigmoid(self.inverse_energy(energies) + self.attention(hidden))
        cells = F.conv2d(coefficients * weights, 0.25 * (self.start + _FILTER_STEP * self.change), padding=1)
        if coarser is not None:
            cells = cells + F.conv2d(coarser, self.enlarger, stride=2, padding=2)
        return F.pixel_shuffle(cells, 4)[..., 2:-2, 2:-2]


class FilterNetwork(nn.Module):
    """Estimates the tile from a picture, on three octaves. Its output is large where the evidence is good."""

    def __init__(self) -> None:
        super().__init__()
        filters, groups, widths = 32, 16, (16, 32, 32)
        self.analyses = nn.ModuleList(Analysis(8, filters, groups) for _ in widths)
        self.inputs = nn.ModuleList(
            _Conv(groups * (level + 1), width, 3 if level == 0 else 1, 1 / _LOG_SCALE)
            for level, width in enumerate(widths)
        )
        self.mixers = nn.ModuleList(
            _Conv(width, width, 3 if level else 1) for level, width in enumerate(widths)
        )
        self.contexts = nn.ModuleList(_Conv(widths[level + 1], widths[level]) for level in range(2))
        self.syntheses = nn.ModuleList(_Synthesis(filters, groups, width) for width in widths)

    def forward(self, luma: Tensor) -> Tensor:
        levels = []
        seen = None
        for level, analysis in enumerate(self.analyses):
            luma = F.avg_pool2d(luma, 2) if level else luma
            coefficients, energies = analysis(luma)
            seen = energies if seen is None else torch.cat([energies, F.avg_pool2d(seen, 2)], 1)
            levels.append((coefficients, energies, self.inputs[level](seen)))

        estimate = hidden = None
        for level in (2, 1, 0):
            coefficients, energies, features = levels[level]
            if hidden is not None:
                features = features + _double(self.contexts[level](hidden))
            hidden = self.mixers[level](features.relu()).relu()
            estimate = self.syntheses[level](coefficients, energies, hidden, estimate)
        assert estimate is not None
        return estimate

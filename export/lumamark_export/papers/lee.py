"""The networks of Lee et al. `narrowing` divides their widths; docs/results/papers.md lists the other departures."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lumamark_export.papers.layers import GREY_UNIT, block, detail

CELL = 16
PROJECTIONS = 6
PROJECTION_SCALE = 0.1  # slows the learning of these wide filters

_PYRAMID_WIDTHS = (128, 256, 512)
_BODY_WIDTH = 64
_RESIDUAL_LIMIT = 48.0  # grey levels


class Smoothing(nn.Module):
    """The paper's 2x2 average pool of stride 1, with a shortcut round it.

    A pool after every enlargement turns a patch of equal bits into a flat patch, which no reader can see.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.share = nn.Parameter(torch.full((channels, 1, 1), 0.5))

    def forward(self, features: Tensor) -> Tensor:
        pooled = F.avg_pool2d(features, 2, 1, 1)[:, :, 1:, 1:]
        return features + self.share * (pooled - features)


class Embedder(nn.Module):
    """Luma [N, 1, H, W] and signs [N, 1, H/16, W/16] to a residual in grey levels, [N, 1, H, W]."""

    def __init__(self, narrowing: int = 1) -> None:
        super().__init__()
        self.projection = nn.Conv2d(1, PROJECTIONS, 3 * CELL, CELL, CELL, bias=False)
        self.margin = nn.Parameter(torch.tensor(1.7))

        widths = (PROJECTIONS + 2, *(width // narrowing for width in reversed(_PYRAMID_WIDTHS)))
        self.enlargers = nn.ModuleList(
            block(nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False)) for wide, narrow in pairwise(widths)
        )
        self.enlargers.append(nn.Sequential(nn.ConvTranspose2d(widths[-1], 1, 4, 2, 1, bias=False)))
        self.smoothers = nn.ModuleList(Smoothing(width) for width in (*widths[1:], 1))

        width = _BODY_WIDTH // narrowing
        self.skip_body = False  # the body starts at zero, so early training can do without it
        self.host = nn.Conv2d(1, width, 3, padding=1)
        self.body = nn.Sequential(
            *(
                block(nn.Conv2d(inputs, width, 3, padding=1, bias=False))
                for inputs in (width + 1, *[width] * 3)
            ),
            nn.Conv2d(width, 1, 3, padding=1, bias=False),
        )

    def forward(self, luma: Tensor, signs: Tensor) -> Tensor:
        host = detail(luma)
        seen = F.conv2d(host, PROJECTION_SCALE * self.projection.weight, None, CELL, CELL)
        # A cell gets only what the picture's own likeness to the carrier leaves to be done.
        needed = signs * F.relu(self.margin - signs * seen[:, :1])
        mark = torch.cat([needed, signs, seen], 1)
        for enlarge, smooth in zip(self.enlargers, self.smoothers, strict=True):
            mark = smooth(enlarge(mark))
        if not self.skip_body:
            mark = mark + self.body(torch.cat([4 * mark, self.host(host)], 1)) / 8
        return _RESIDUAL_LIMIT * torch.tanh(mark * (GREY_UNIT / _RESIDUAL_LIMIT))


class Extractor(nn.Module):
    """Luma [N, 1, H, W] to one score a cell, [N, 1, H/16, W/16], whose sign is the one embedded."""

    def __init__(self, narrowing: int = 1) -> None:
        super().__init__()
        widths = (1, *(width // narrowing for width in _PYRAMID_WIDTHS))
        self.reducers = nn.Sequential(
            *(block(nn.Conv2d(narrow, wide, 4, 2, 1, bias=False)) for narrow, wide in pairwise(widths)),
            nn.Sequential(nn.Conv2d(widths[-1], 1, 4, 2, 1, bias=False)),
        )

    def forward(self, luma: Tensor) -> Tensor:
        return self.reducers(detail(luma))

"""How the two networks of `lattice` train together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn
from torch.nn import functional as F

from lumamark.marking.format.grid import WORKING_SIDE
from lumamark.marking.format.tile import INNER_RADIUS, OUTER_RADIUS, TILE
from lumamark_export.lattice import samples
from lumamark_export.lattice.networks import LAYERS, FilterNetwork, GainNetwork, budget_factor, page_factor
from lumamark_export.lattice.samples import SIDE
from lumamark_export.lattice.visibility import enlarging_response, masking, visibility
from lumamark_export.trainable import Graph, Trainable

_PICTURES, _PATCHES = 3, 2  # a picture's patches share one budget, so that each gets what it can best use
_BATCH = _PICTURES * _PATCHES
_CROPPED_AREA = 0.3  # a smaller crop may hold either patch alone
_TILTED_SHARE = 0.15
# SSIMULACRA2 minds a small picture's coarse layers more than the model of visibility does, and its finest less.
# So the exported network spends this share of the budget, and then scales each layer: at a zoom of 1, and from 2.5 up.
_TRIMS = ((0.76, 1.0, 1.0, 1.22), (0.95, 1.0, 1.0, 1.0))
_KNOTS = 12
_LAYER_RADII = (8.0, 17.0, 34.0)  # where each layer's spectrum starts out, in cycles a tile
_RESPONSE_BANDS = (0, 9, 15, 23, 33, 64)
_NEEDED_SNR = 260 * SIDE**2 / WORKING_SIDE**2  # a patch's share of what a whole picture needs to read


class Gains(nn.Module):
    """The gain network with the layers' spectra: all that decides the mark's shape and size."""

    radii: Tensor
    knot_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.network = GainNetwork()
        self.register_buffer("radii", torch.arange(INNER_RADIUS, OUTER_RADIUS + 1.0))
        knots = torch.linspace(math.log(INNER_RADIUS), math.log(OUTER_RADIUS), _KNOTS)
        hats = 1 - (self.radii.log() - knots[:, None]).abs() / (knots[1] - knots[0])
        self.register_buffer("knot_weights", hats.clamp(min=0))
        self.log_spectra = nn.Parameter(
            -(((knots - torch.tensor(_LAYER_RADII).log()[:, None]) / 0.5) ** 2) / 3
        )

    def amplitudes(self) -> Tensor:
        """Return [LAYERS, radii]: filters that turn a white tile of unit variance into layers of unit variance."""
        raw = (3 * self.log_spectra).exp() @ self.knot_weights
        return raw / (raw.square() @ (self.radii / self.radii.sum())).sqrt()[:, None]

    def spectra(self) -> Tensor:
        """Return the layers' cross powers in the stamped picture, [LAYERS, LAYERS, radii]."""
        amplitudes = self.amplitudes()
        shares = self.radii / self.radii.sum() * enlarging_response(self.radii / TILE)
        return amplitudes[:, None] * amplitudes * shares

    def mean_square(self, power: Tensor) -> Tensor:
        """Return a bound on the tile's mean square, [N], from the local mean squares of its gains."""
        gains = (power + 1e-8).sqrt()
        mixed = F.conv2d(gains, self.spectra().sum(2)[..., None, None])
        return LAYERS * (mixed * gains).mean((1, 2, 3))

    def forward(self, luma: Tensor, zoom: Tensor) -> Tensor:
        gains, power, predicted, brightness = self.network.unscaled(luma, zoom)
        small, large = zoom.new_tensor(_TRIMS)[..., None, None]
        trims = small + (large - small) * ((zoom - 1) / 1.5).clamp(0, 1)  # [N, 1 + LAYERS, 1, 1]
        factor = budget_factor(predicted / trims[:, 0, 0, 0], self.mean_square(power)) * page_factor(
            brightness
        )
        return gains * (factor[:, None, None, None] * trims[:, 1:])


def _by_picture(values: Tensor) -> Tensor:
    """Give each patch the mean of its picture's, [_BATCH]."""
    return values.reshape(_PICTURES, _PATCHES).mean(1).repeat_interleave(_PATCHES)


class Lattice(Trainable):
    """Spends a fixed visibility on each picture, and maximises the filter's signal-to-noise ratio after damage."""

    default_steps = 32_000
    learning_rate = 2.5e-3
    radius: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.gains = Gains()
        self.filter = FilterNetwork()
        radius = TILE * torch.hypot(torch.fft.fftfreq(SIDE)[:, None], torch.fft.rfftfreq(SIDE))
        self.register_buffer("radius", radius, persistent=False)

    def optimiser(self) -> torch.optim.Optimizer:
        """SOAP (Vyas et al., arXiv 2409.11321) gets as far as Adam does in a third of the steps."""
        return SOAP(self.parameters(), betas=(0.95, 0.99), weight_decay=0, precondition_frequency=20)

    def loss(
        self, photos: Sequence[np.ndarray], rng: np.random.Generator, progress: float
    ) -> tuple[Tensor, dict[str, float]]:
        batch = [sample for _ in range(_PICTURES) for sample in samples.draw(photos, _PATCHES, rng)]
        zoom = self._stack([sample.zoom for sample in batch])
        gains, power, predicted, _ = self.gains.network.unscaled(
            self._stack([sample.host for sample in batch])[:, None], zoom[:, None, None, None]
        )
        costs = self._stack([masking(sample.host, sample.zoom) for sample in batch])
        seen = visibility(gains, self.gains.spectra(), self.gains.radii / TILE, costs, zoom)
        mean_square = self.gains.mean_square(power)
        factor = budget_factor(_by_picture(seen), _by_picture(mean_square))

        ring = (self.radius >= INNER_RADIUS) & (self.radius <= OUTER_RADIUS)
        phases = torch.fft.rfft2(torch.randn(_BATCH, 1, SIDE, SIDE, device=self.device)).sgn()
        ring_share = math.pi * (OUTER_RADIUS**2 - INNER_RADIUS**2) / TILE**2
        spectrum = phases * ring * SIDE / math.sqrt(ring_share)
        index = (self.radius.round() - INNER_RADIUS).clamp(0, OUTER_RADIUS - INNER_RADIUS).long()
        layers = torch.fft.irfft2(spectrum * self.gains.amplitudes()[:, index])  # [N, LAYERS, SIDE, SIDE]
        # Other weights and video streams colour the tile differently, and the filter must read those too.
        tilts = np.exp(rng.normal(0, 0.5, (_BATCH, LAYERS)) * (rng.random((_BATCH, 1)) < _TILTED_SHARE))
        scales = factor[:, None] * self._stack(tilts)
        maps = F.interpolate(gains * scales[..., None, None], scale_factor=4, mode="bilinear")
        residual = (maps * layers).sum(1, keepdim=True)

        # Each patch is stamped with the mark and with its negative. The picture's chance likeness to the tile
        # cancels between the two, which takes most of the noise out of the gradient.
        estimates = torch.fft.irfft2(torch.fft.rfft2(self.filter(self._damaged(batch, residual))) * ring)
        tile = torch.fft.irfft2(spectrum) * math.sqrt(ring_share)  # unit power in each bin of the ring
        signal = ((estimates[:_BATCH] - estimates[_BATCH:]) * tile).sum((1, 2, 3)) / 2
        noise = estimates.square().sum((1, 2, 3)).reshape(2, _BATCH).mean(0) + 1e-3
        area = self._stack([sample.damage.area for sample in batch])
        read_signal, read_noise = (
            torch.where(area < _CROPPED_AREA, x, _by_picture(x)) for x in (signal, noise)
        )
        margin = read_signal * read_signal.abs() / read_noise * area / _NEEDED_SNR

        reading = torch.log1p(2 / (0.3 + margin.clamp(min=-0.1))).mean()
        # Patches are summed by the reader, so the output's size must follow its reliability.
        calibration = F.smooth_l1_loss(((signal.relu() + 3) / (noise + 3)).log(), torch.zeros_like(noise))
        evenness = factor.log().square().mean()
        prediction = (predicted / seen.detach()).log().abs().mean()
        figures = {
            "reading": reading.item(),
            "margin_db": 10 * margin.clamp(min=0.01).log10().mean().item(),
            "visibility": (seen * factor**2).mean().item(),
            "mean_square": (mean_square * factor**2).mean().item(),
            "prediction": prediction.item(),
        }
        return reading + 0.1 * calibration + 0.05 * evenness + 0.2 * prediction, figures

    def _damaged(self, batch: list[samples.Sample], residual: Tensor) -> Tensor:
        """Return the working grids after real damage, for +residual and then -residual: [2N, 1, SIDE, SIDE].

        A codec has no gradient, and passing one straight through hides that it erases weak marks in flat areas.
        So the gradient flows through the response that was measured, by band and by place.
        """
        marks = residual.detach().cpu().numpy()[:, 0]
        plus, minus = (
            self._stack([sample.received(sign * mark) for sample, mark in zip(batch, marks, strict=True)])[
                :, None
            ]
            for sign in (1, -1)
        )
        bands = torch.stack(
            [(self.radius >= low) & (self.radius < high) for low, high in pairwise(_RESPONSE_BANDS)]
        )
        sent = torch.fft.irfft2(torch.fft.rfft2(residual) * bands)
        with torch.no_grad():
            arrived = torch.fft.irfft2(torch.fft.rfft2((plus - minus) / 2) * bands)
            kept, power = (F.avg_pool2d(F.avg_pool2d(sent * x, 8), 3, 1, 1) for x in (arrived, sent))
            response = F.interpolate((kept / (power + 1e-6)).clamp(0, 1.5), scale_factor=8)
        path = (response * (sent - sent.detach())).sum(1, keepdim=True)
        return torch.cat([plus + path, minus - path])

    def _stack(self, values: Sequence[Any] | np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=np.float32)).to(self.device)

    def graphs(self) -> dict[str, Graph]:
        picture = {2: "height", 3: "width"}
        return {
            "gain": Graph(
                self.gains,
                {"luma": picture, "zoom": {}},
                {2: "gain_height", 3: "gain_width"},
                lambda luma: (luma, torch.full((1, 1, 1, 1), 1.5)),
            ),
            "filter": Graph(self.filter, {"luma": picture}, picture, lambda luma: (luma,)),
        }

    def card_settings(self) -> dict[str, Any]:
        amplitudes = self.gains.amplitudes().tolist()
        return {
            "working_side": WORKING_SIDE,
            "layer_amplitudes": [[round(value, 4) for value in layer] for layer in amplitudes],
        }

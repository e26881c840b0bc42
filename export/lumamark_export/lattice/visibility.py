"""A differentiable measure of how visible the mark is, modelled on the luma terms of SSIMULACRA2.

The mark is noise with a known spectrum, so its expected effect at each scale follows from the gain maps
alone, with no sampling noise and no full-size picture.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from lumamark.marking.format import coarse
from lumamark.marking.format.grid import WORKING_SIDE
from lumamark.marking.stamp.coarse import MEAN_SQUARE

_SCALES = 5
_WINDOW_SIGMA = 1.5
_LIGHTNESS_PER_LEVEL = 0.0034
_STABILISER = 0.0009 / _LIGHTNESS_PER_LEVEL**2  # in grey levels squared
_CLIPPED_VARIANCE = 0.6  # the share of a mark's variance that pure white or black takes away
_DITHER_VARIANCE = (1 / 6, 0.01, 0.0, 0.0, 0.0)

# SSIMULACRA2's weights by scale: for the mean and the 4-norm of lost similarity, and of lost detail.
_MEAN_WEIGHTS = (0.0, 0.0, 225.2, 176.4, 0.0)
_PEAK_WEIGHTS = (7.47, 6.68, 19.2, 24.4, 44.8)
_DETAIL_WEIGHTS = (17.4, 1.03, 0.0, 0.29, 17.0)
_PEAK_OVER_EXPECTED = 1.4  # a window holds few samples, so its variance scatters about the expectation
_BUDGET = 0.72  # the weighted sum at which the score is 86.5


def masking(host: np.ndarray, zoom: float) -> np.ndarray:
    """Return the cost of unit error variance at each scale, [5, H/4, W/4], for an HxW float32 working grid."""
    quarter = (host.shape[1] // 4, host.shape[0] // 4)
    costs = []
    for scale in range(_SCALES):
        pixel = 2**scale / zoom
        size = (round(host.shape[1] / pixel), round(host.shape[0] / pixel))
        seen = cv2.resize(host, size, interpolation=cv2.INTER_AREA) if pixel > 1 else host
        sigma = _WINDOW_SIGMA * min(pixel, 1.0)
        variance = cv2.GaussianBlur(seen * seen, (0, 0), sigma) - cv2.GaussianBlur(seen, (0, 0), sigma) ** 2
        cost = 1 / (2 * np.maximum(variance, 0) + _STABILISER)
        costs.append(
            cv2.resize(cost, quarter, interpolation=cv2.INTER_AREA if pixel < 4 else cv2.INTER_LINEAR)
        )
    clipped = cv2.resize(
        (np.abs(host - 127.5) > 127).astype(np.float32), quarter, interpolation=cv2.INTER_AREA
    )
    return np.stack(costs) * (1 - _CLIPPED_VARIANCE * clipped)


def enlarging_response(frequencies: Tensor) -> Tensor:
    """Return the power that bilinear enlarging keeps, at radial frequencies in cycles per working pixel."""
    return (torch.sin(math.pi * frequencies) / (math.pi * frequencies)) ** 4  # ONNX has no sinc


def _kept(frequencies: Tensor, pixel: Tensor) -> Tensor:
    """Return the share of power at each frequency that counts as local variance at each scale, [N, 5, F]."""
    cycles = pixel[..., None] * frequencies
    kept = torch.sinc(cycles * 0.75) ** 4 + 0.002  # box shrinking, averaged over directions
    kept[:, 0] = 1
    return kept * (1 - torch.exp(-((2 * math.pi * _WINDOW_SIGMA * cycles) ** 2)))  # less the local mean


def visibility(gains: Tensor, spectra: Tensor, frequencies: Tensor, costs: Tensor, zoom: Tensor) -> Tensor:
    """Return the share that each picture's tile uses of what the coarse layer and dither leave of the budget.

    gains [N, K, S, S] are square maps; spectra [K, K, F] are the layers' cross powers at `frequencies` [F],
    after enlarging; costs [N, 5, S, S] come from `masking`; zoom and the result are [N].
    """
    pixel = 2.0 ** torch.arange(_SCALES, device=gains.device) / zoom[:, None]  # [N, 5], in working pixels
    index = torch.arange(coarse.INNER_INDEX, coarse.OUTER_INDEX, device=gains.device)
    fixed = _kept(index / (2 * WORKING_SIDE), pixel) @ (MEAN_SQUARE * index / index.sum())
    fixed = (fixed + gains.new_tensor(_DITHER_VARIANCE))[..., None, None].expand_as(costs)

    powers = torch.einsum("nsf,klf->nskl", _kept(frequencies, pixel), spectra)
    variance = torch.einsum("nskl,nklyx->nsyx", powers, gains[:, :, None] * gains[:, None])
    places = torch.arange(gains.shape[-1], device=gains.device)
    window_sigma = (_WINDOW_SIGMA * pixel / 4)[..., None, None]
    window = torch.softmax(-0.5 * ((places[:, None] - places) / window_sigma) ** 2, -1)
    spent = _weighted_loss(fixed, costs)
    return (_weighted_loss(window @ variance @ window.mT + fixed, costs) - spent) / (_BUDGET - spent)


def _weighted_loss(variance: Tensor, costs: Tensor) -> Tensor:
    lost = variance * costs
    peak = _PEAK_OVER_EXPECTED * (lost.square().square().mean((2, 3)) + 1e-30) ** 0.25
    detail = _LIGHTNESS_PER_LEVEL * (variance.square().mean((2, 3)) + 1e-30) ** 0.25
    terms = ((lost.mean((2, 3)), _MEAN_WEIGHTS), (peak, _PEAK_WEIGHTS), (detail, _DETAIL_WEIGHTS))
    return torch.stack([values @ costs.new_tensor(weights) for values, weights in terms]).sum(0)

"""Taking the picture out of an aligned copy, which leaves the mark and the damage.

The original is drawn on the copy's own pixels, and a regression gives it the copy's colour filter and resampling
kernel. What is left is judged in JPEG's blocks, because a JPEG's rounding is no noise to one who has the original:

        one quantiser step          A coefficient that was rounded as the original's would be says little.
    ├──────────●──────────┤  ○      One that was not says which way the mark pushed it.
              copy          original

So a coefficient is an interval, in which the original's value plus logistic noise fell. The regression and the
noise's scale are fitted by that likelihood, and its slope is the locally best detector. A copy that shows no
quantiser has narrow intervals, and the same sums are then a robust matched filter.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark.pixels import plane
from lumamark.pixels.luma import Shape
from lumamark.tracing import blocks
from lumamark.tracing.registration import Pyramid, local_mean

_FITTED_BLOCKS = 500
_ROUNDS = 6
_LOCAL_ROUNDS = 2
_LEAST_SCALE = 0.25  # of the noise, in grey levels; rounding to whole levels alone makes 0.16
_LIGHT_BLOCKS = 7
_GAIN_BLOCKS = 3
_NOISE_BLOCKS = 3
_NOISE_PRIOR = 4.0

_RADII = np.hypot(*np.divmod(np.arange(blocks.SIDE**2), blocks.SIDE)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Slopes:
    """Derivatives of each coefficient's log-likelihood."""

    mean: np.ndarray
    curvature: np.ndarray  # by the mean; never too small, so that Newton's steps stay short
    scale: np.ndarray  # by the logarithm of the noise's scale

    @classmethod
    def of(cls, error: np.ndarray, steps: np.ndarray, log_scale: np.ndarray) -> _Slopes:
        inverse = 1 / (np.exp(log_scale.clip(-5, 5)) + np.float32(_LEAST_SCALE))
        centre, half = error * inverse, steps / 2 * inverse
        low, high = np.tanh((centre - half) / 2), np.tanh((centre + half) / 2)
        pull = (low + high) / 2
        bend = np.maximum((2 - low * low - high * high) / 4, np.abs(pull) / (np.abs(centre) + 1e-3))
        spread = centre * pull + half * ((high - low) / 2 - 1 / np.tanh(half))
        return cls(pull * inverse, bend * inverse * inverse, spread.clip(max=8))


def weighted_residual(
    copy: np.ndarray, colours: Pyramid, luma: Pyramid, matrix: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """Return what a copy's luma has and its original lacks, each part weighed by its worth as evidence.

    The copy's sides are multiples of 8. `inside` is 1 where it shows the original.
    """
    shown = blocks.to_blocks(inside).min(2)
    if not shown.any():
        return np.zeros_like(copy)
    seen = blocks.transform(blocks.to_blocks(copy - 128))
    steps = blocks.quantiser(seen[shown > 0])
    terms = _terms(colours, luma, matrix, copy.shape)
    plain = blocks.transform(blocks.to_blocks(128 * terms[0]))
    signs = _signs_of_noise(plain)

    places = np.flatnonzero(shown)
    rows, columns = np.divmod(places[:: len(places) // _FITTED_BLOCKS + 1], shown.shape[1])
    samples = np.array(
        [term.reshape(len(shown), 8, -1, 8)[rows, :, columns].reshape(-1, 64) for term in terms]
    )
    shares, noise = _fit(seen[rows, columns], steps, blocks.transform(samples), signs[:, rows, columns])
    drawn = np.zeros_like(copy)
    for share, term in zip(shares, terms, strict=True):
        cv2.scaleAdd(term, float(share), drawn, drawn)
    expected = blocks.transform(blocks.to_blocks(drawn.clip(-128, 127)))
    log_scale = np.tensordot(noise, signs, 1)

    def around(values: np.ndarray, side: int) -> np.ndarray:
        return local_mean(values * shown, side)

    for _ in range(_LOCAL_ROUNDS):  # uneven light, local contrast, and captions
        slopes = _Slopes.of(seen - expected, steps, log_scale)
        light = around(slopes.mean[..., 0], _LIGHT_BLOCKS) / (
            around(slopes.curvature[..., 0], _LIGHT_BLOCKS) + 1e-4
        )
        expected[..., 0] += light
        texture = expected[..., 1:]
        pull, bend = (slopes.mean[..., 1:] * texture).sum(2), (slopes.curvature[..., 1:] * texture**2).sum(2)
        texture *= 1 + (around(pull, _GAIN_BLOCKS) / (around(bend, _GAIN_BLOCKS) + 10))[..., None]
        pull, bend = slopes.scale.sum(2), (slopes.scale**2).sum(2)
        log_scale += (around(pull, _NOISE_BLOCKS) / (around(bend, _NOISE_BLOCKS) + _NOISE_PRIOR))[..., None]
    slopes = _Slopes.of(seen - expected, steps, log_scale)
    return blocks.to_pixels(slopes.mean * _transmission(expected, plain, shown) * shown[..., None])


def _fit(
    seen: np.ndarray, steps: np.ndarray, terms: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of each term in [N, 64] coefficients, and that of each sign in the noise's log-scale."""
    steps, seen = np.tile(steps, len(seen)), seen.ravel()
    terms, signs = terms.reshape(len(terms), -1), signs.reshape(len(signs), -1)

    def newton(columns: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        matrix = ((columns * curvature) @ columns.T).astype(float)
        matrix += np.diag(1e-5 * np.diag(matrix) + 1e-3)
        return np.linalg.solve(matrix, columns @ slope).astype(np.float32)

    shares, noise = newton(terms, seen, np.ones_like(seen)), np.zeros(len(signs), np.float32)
    noise[0] = np.log(np.abs(seen - shares @ terms).mean() / 2 + 0.1)
    for _ in range(_ROUNDS):
        slopes = _Slopes.of(seen - shares @ terms, steps, noise @ signs)
        shares += newton(terms, slopes.mean, slopes.curvature)
        noise += newton(signs, slopes.scale, np.maximum(slopes.scale**2, np.abs(slopes.scale)))
    return shares, noise


def _signs_of_noise(plain: np.ndarray) -> np.ndarray:
    """Return what foretells a coefficient's noise, [count, *plain.shape]: its frequency, and the texture there."""
    radius = np.log1p(_RADII) - 1.5
    texture = np.log(np.mean(plain[..., 1:] ** 2, 2, keepdims=True) + 1) / 4
    own = np.log(plain**2 + 9) / 4 * (_RADII > 0)
    return np.array(
        np.broadcast_arrays(np.float32(1), radius, radius**2, _RADII == 0, texture, texture * radius, own)
    )


def _transmission(expected: np.ndarray, plain: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Return how much of the mark each coefficient should have kept: as much as of the picture."""
    both, own = expected * plain * shown[..., None], plain * plain * shown[..., None]
    both[..., 0], own[..., 0] = both[..., 1] + both[..., 8], own[..., 1] + own[..., 8]
    by_frequency = (both.sum((0, 1)) / (own.sum((0, 1)) + 1e-3)).clip(0, 3)
    by_place = (both.sum(2) + 30) / (own @ by_frequency + 30)
    return by_frequency * by_place.clip(0, 2)[..., None]


def _terms(colours: Pyramid, luma: Pyramid, matrix: np.ndarray, shape: Shape) -> list[np.ndarray]:
    """Return pictures of which some sum is the copy. The first is the original's luma, from -1 to 1."""
    height, width = shape
    doubled = (2 * height, 2 * width)
    fine = luma.seen(matrix @ plane.resize_matrix(doubled, shape), doubled, cv2.INTER_CUBIC)
    fine = cv2.copyMakeBorder(fine / 128 - 1, 4, 4, 4, 4, cv2.BORDER_REPLICATE)
    # The sums of fine samples at each distance from a pixel's centre span every symmetric kernel.
    across = [
        fine[:, 4 - d : 4 - d + 2 * width : 2] + fine[:, 5 + d : 5 + d + 2 * width : 2] for d in range(4)
    ]
    grey, *taps = (
        (across[dx][4 - dy : 4 - dy + 2 * height : 2] + across[dx][5 + dy : 5 + dy + 2 * height : 2]) / 4
        for dx, dy in itertools.product(range(4), repeat=2)
        if dx + dy <= 4
    )
    blue, red = cv2.split(colours.seen(matrix, shape))
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in (width, height)))
    square = grey * grey
    tones = [grey, np.ones_like(grey), square, square * grey, square * square, square * square * grey]
    tints = [colour * each for colour in (blue, red) for each in (1, grey, square, colour)] + [blue * red]
    light = [place * each for place in (x, y, x * x + y * y) for each in (1, grey)]
    slips = [slope * each for slope in np.gradient(grey) for each in (1, x, y)]
    return tones + tints + light + slips + [tap - grey for tap in taps]

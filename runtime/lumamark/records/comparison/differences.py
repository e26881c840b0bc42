"""Where an aligned copy differs from a thumbnail by more than coding and filters explain.

The thumbnail is first made to look like the copy: by a tone curve, smooth light, a blur, and what the copy's own
colours say of a colour filter. What is left is judged in two bands, each against the noise that this copy shows
elsewhere. An edit brings or takes away detail. A shadow or a recoloured object changes only the shade.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, reduce

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander

from lumamark.records.comparison.glimpse import luma_of
from lumamark.records.comparison.placing import degrees
from lumamark.records.comparison.structure import Window, blur

SQUARE_LEVELS = 64  # how much lighter or darker `smallest_square` is

_FINE_SIGMA, _COARSE_SIGMA, _WINDOW_SIGMA = 0.8, 3.0, 2.5  # in samples
_GAIN = 1.3  # by which a filter may change the contrast of one place more than the others'
# What every copy is allowed: a variance in grey levels, and a share of the detail that is there.
_DETAIL_FLOOR, _DETAIL_SHARE, _SHADE_FLOOR = 0.25, 0.002, 16.0
# The most that a copy's own noise may add, in the order of `_noise`. Past this, it differs everywhere.
_MOST_NOISE = np.array([2.0, 6.0, 0.03, 0.2])
_CLIPPED_SHARE = 0.15  # of the detail near where tones were clipped
_RETONED_LEVELS = 2.5
_GRAIN_KNEE = 8.0  # the variance of fine texture beyond which WebP's error grows no more

_FIT_POINTS = 3000
_FIT_ROUNDS = 4
_LIGHT_DEGREE = 4
_TONE_KNOTS = (-0.7, -0.35, 0, 0.35, 0.7)  # from black at -1 to white at 1


@dataclass(frozen=True, eq=False)
class Differences:
    expected: np.ndarray  # the thumbnail as this copy should show it
    detail: np.ndarray  # squared difference over squared noise
    shade: np.ndarray  # likewise
    noise: np.ndarray  # the variance that `detail` allows for, in the thumbnail's grey levels
    shade_noise: float
    uneven_light: float  # rms, as a share of white
    retoned: bool  # its shades were changed as a whole
    grey: bool


def differences(thumbnail: np.ndarray, copy: np.ndarray, window: Window, trust: np.ndarray) -> Differences:
    """Compare float32 luma with a float32 copy, grey or RGB. `trust`, from 0 to 1, is where they look alike."""
    luma, inside = luma_of(copy), window.inside > 0
    expected, uneven_light = _imitate(thumbnail, copy, (trust + 1e-6) * window.inside)
    ours, theirs = window.mean(expected, _FINE_SIGMA), window.mean(luma, _FINE_SIGMA)
    grain = window.mean((luma - theirs) ** 2, _WINDOW_SIGMA)
    our_shade, their_shade = window.mean(ours, _COARSE_SIGMA), window.mean(theirs, _COARSE_SIGMA)
    ours, theirs = ours - our_shade, theirs - their_shade
    our_energy, their_energy, product = (
        window.mean(each, _WINDOW_SIGMA) for each in (ours**2, theirs**2, ours * theirs)
    )
    gain = (product / (our_energy + 1e-3)).clip(1 / _GAIN, _GAIN)
    error = their_energy - 2 * gain * product + gain**2 * our_energy
    texture = (our_energy + their_energy) / 2
    causes = [np.ones_like(grain), grain / (grain + _GRAIN_KNEE), texture, _colour_edges(copy, luma)]
    noise = _noise(error, causes, inside) + _DETAIL_FLOOR + _DETAIL_SHARE * texture
    noise += _CLIPPED_SHARE * our_energy * _clipped(copy, expected - thumbnail)
    # The fit may stray in a corner that has no structure. A place that still has its recorded shade is unchanged.
    as_recorded = window.mean(luma - thumbnail, _COARSE_SIGMA) ** 2
    shade = np.minimum((their_shade - our_shade) ** 2, as_recorded)
    retoned = bool(np.quantile(as_recorded[inside][::7], 0.95) > _RETONED_LEVELS**2)
    grey = copy.ndim == 2 or bool(np.ptp(copy[inside][::7], axis=1).mean() < 2)
    usual_shade = float(np.median((their_shade - our_shade)[inside][::7] ** 2))
    contrast = (expected[inside].var() + 1) / (thumbnail[inside].var() + 1)
    shade_noise = _SHADE_FLOOR + 4 * min(usual_shade, _SHADE_FLOOR)
    shade *= inside / np.float32(shade_noise)
    return Differences(
        expected,
        error / noise * inside,
        shade,
        noise / contrast,
        shade_noise / contrast,
        uneven_light,
        retoned,
        grey,
    )


def smallest_square(found: Differences, inside: np.ndarray, bars: tuple[float, float]) -> float | None:
    """Return the side in samples of a square, `SQUARE_LEVELS` off in shade, that passes a bar in 9 places of 10."""
    sides, *errors = _square_errors()
    # A square raises the noise that it is judged by.
    noises = 2 * np.quantile(found.noise[inside][::7], 0.9), 1.5 * found.shade_noise
    reached = (
        float(np.interp(bar * noise, error, sides))
        for bar, noise, error in zip(bars, noises, errors, strict=True)
        if bar * noise <= error[-1]
    )
    return min(reached, default=None)


@cache
def _square_errors() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return sides, and the squared error that a square of each leaves in either band."""
    sides, errors = np.arange(1, 17), []
    for side in sides:
        fine = blur(np.pad(np.full((side, side), SQUARE_LEVELS, np.float32), 20), _FINE_SIGMA)
        coarse = blur(fine, _COARSE_SIGMA)
        errors.append((blur((fine - coarse) ** 2, _WINDOW_SIGMA).max(), coarse.max() ** 2))
    detail, shade = np.maximum.accumulate(errors).T
    return sides, detail, shade


def _imitate(thumbnail: np.ndarray, copy: np.ndarray, trust: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the thumbnail in the copy's tones, and how uneven the light is.

    The fit is by iteratively reweighted least squares, with Tukey's weights.
    """
    luma, tone = luma_of(copy), thumbnail / 128 - 1
    soft = blur(tone, 0.8)
    plain = [
        tone - soft,
        soft - blur(tone, 2.0),
        tone**2,
        *(np.maximum(tone - knot, 0) ** 2 for knot in _TONE_KNOTS),
    ]
    blue, red = ((copy[..., channel] - luma) / 128 if copy.ndim == 3 else 0 * luma for channel in (2, 0))
    colours = [blue, red, blue * tone, red * tone, *map(np.abs, (blue, red, blue + red, blue - red))]
    y, x = (
        legvander((2 * np.arange(side) + 1) / side - 1, _LIGHT_DEGREE).astype(np.float32)
        for side in luma.shape
    )
    i, j = degrees(_LIGHT_DEGREE)

    usable = np.flatnonzero(trust)
    chosen = usable[np.linspace(0, len(usable) - 1, min(len(usable), _FIT_POINTS)).astype(int)]
    light = y[:, i].T[:, chosen // len(x)] * x[:, j].T[:, chosen % len(x)]
    terms = np.vstack(
        [light, light * tone.take(chosen), *(each.take(chosen) for each in (*plain, *colours))], dtype=float
    )
    unevenness = np.where(i + j, 0.3, 1e-3)
    stiffness = (
        np.concatenate([unevenness, unevenness, [0.01] * len(plain), [0.1] * len(colours)])
        * len(chosen)
        / _FIT_POINTS
    )
    # At first only tones and even light are free, so that the other terms do not learn an edit.
    firmness = 100 * stiffness
    firmness[-len(colours) :] = 1e6
    seen, recorded, prior = (each.take(chosen) for each in (luma, thumbnail, trust))
    roughness, weights = 1 + 40 * np.sqrt(blur(plain[0] ** 2, 1.5).take(chosen)), prior
    for _ in range(_FIT_ROUNDS):
        weighted = terms * weights
        fit = np.linalg.solve(weighted @ terms.T + np.diag(firmness), weighted @ (seen - recorded))
        guess = recorded + fit @ terms
        errors = np.abs(guess.clip(0, 255) - seen) / roughness
        scale = 7 * np.median(errors[prior >= prior.max() / 2]) + 6
        weights = (
            prior * np.maximum(1 - (errors / scale) ** 2, 0) ** 2 * (np.abs(guess - 127.5) < 128.5) + 1e-6
        )
        firmness = stiffness

    offset, gain, rest = np.split(fit.astype(np.float32), [len(i), 2 * len(i)])
    uneven = offset[1:] @ terms[1 : len(i)] + gain[1:] @ terms[len(i) + 1 : 2 * len(i)]
    expected = thumbnail + (y[:, i] * offset) @ x[:, j].T + (y[:, i] * gain) @ x[:, j].T * tone
    for share, term in zip(rest, (*plain, *colours), strict=True):
        expected += share * term
    return expected.clip(0, 255), float(uneven.std()) / 255


def _colour_edges(copy: np.ndarray, luma: np.ndarray) -> np.ndarray:
    """Return the energy of the edges between colours, which a colour filter turns into edges between shades."""
    if copy.ndim == 2:
        return np.zeros_like(luma)
    edges = (
        blur(each, _FINE_SIGMA) - blur(each, _COARSE_SIGMA)
        for each in (copy[..., 0] - luma, copy[..., 2] - luma)
    )
    return blur(np.sum([each**2 for each in edges], axis=0), _WINDOW_SIGMA)


def _clipped(copy: np.ndarray, push: np.ndarray) -> np.ndarray:
    """Return up to 1 near where a change of tones pushed a colour against black or white."""
    channels = cv2.split(copy)
    brightest, darkest = reduce(np.maximum, channels), reduce(np.minimum, channels)
    burnt = (brightest > 245) & (push > 8) | (darkest < 10) & (push < -8)
    return np.minimum(3 * blur(burnt.astype(np.float32), _WINDOW_SIGMA), 1)


def _noise(error: np.ndarray, causes: list[np.ndarray], inside: np.ndarray) -> np.ndarray:
    """Return the error that is usual for each place: a share of each cause.

    The shares are fitted by the multiplicative updates of Itakura-Saito NMF, with outliers clipped.
    """
    chosen = np.flatnonzero(inside)
    chosen = chosen[:: len(chosen) // _FIT_POINTS + 1]
    seen, terms = error.take(chosen), np.array([cause.take(chosen) for cause in causes], float)
    fit = np.array([0.1, 0.3, 0.002, 0.005])
    fit *= max(np.quantile(seen / (fit @ terms), 0.4), 1e-3)
    for _ in range(8):
        usual = fit @ terms + 0.02
        fit *= (terms @ (seen.clip(0, 3 * usual) / usual**2) + 1e-6) / (terms @ (1 / usual) + 1e-6)
    return np.tensordot(np.minimum(fit, _MOST_NOISE).astype(np.float32), causes, 1)

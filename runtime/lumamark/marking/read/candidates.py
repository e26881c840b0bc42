"""Guesses at how the tile lies in a view: first from where the pilots' power is, then from their phases.

A *size* is the tile's in a view, as a multiple of its 128 pixels. A *map* is 2x2, and takes the pilots'
frequencies on the tile to those in the view.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lumamark.marking.format.tile import FIRST_PILOT_RADIUS, OUTER_RADIUS, TILE, Carrier
from lumamark.marking.read import thresholds
from lumamark.marking.read.scoring import Shifts, best_of_shapes, best_peaks, sum_runs, sum_separable
from lumamark.marking.read.spectrum import Spectrum, Spiral
from lumamark.pixels.plane import affine

Sizes = tuple[float, float]  # the least and the greatest

_STEP_PIXELS = 2.0  # one step of the search moves the view's far side by this much
_GAPS = np.array([(0, 0), (0.5, 0), (0, 0.5), (0.5, 0.5)])  # a bin, and the places between it and the next
# Quarter turns and mirroring, up to a half turn.
_POSES = np.array([[[1, 0], [0, 1]], [[-1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1], [1, 0]]])


class Family(float, enum.Enum):
    """The kinds of geometry, with the natural log of how many distinct hypotheses each holds."""

    UPRIGHT = 15.5  # scale, with quarter turns and mirroring
    TURNED = 21.0  # scale and any angle
    STRETCHED = 20.5  # upright, with two scales
    TILTED = 22.5  # scale and any angle, in any of a window's straightenings
    SKEWED = 25.0  # stretched and turned, or any affine map of a window
    REPEATING = 14.5  # one of a few affine maps that the view's autocorrelation suggests
    FRAMED = 16.0  # upright, with two scales that keep the area, as if the view showed the whole picture


@dataclass(frozen=True)
class Candidate:
    to_view: np.ndarray  # 3x3, from the tiled plane to the view
    family: Family
    score: float  # the pilots' agreement, in standard deviations of chance

    @property
    def evidence(self) -> float:
        """Roughly the log odds that this is a mark, and not the best of many chance alignments."""
        return self.score**2 / 2 - self.family


def _no_stretch(step: float) -> np.ndarray:
    return np.eye(2)[None]


def _axis_stretches(step: float) -> np.ndarray:
    amounts = np.arange(-thresholds.TURNED_STRETCH_REACH, thresholds.TURNED_STRETCH_REACH, 2 * step)
    return np.exp(amounts[:, None] * (0.5, -0.5))[..., None] * np.eye(2)


def _all_stretches(step: float) -> np.ndarray:
    reach = round(thresholds.SKEW_REACH / 2 / step)
    pairs = itertools.product(range(-reach, reach + 1), repeat=2)
    amounts = [(step * a, step * b) for a, b in pairs if math.hypot(a, b) <= reach]
    return np.array([math.hypot(1, a, b) * np.eye(2) + [[a, b], [b, -a]] for a, b in amounts])


class _Sweep(NamedTuple):
    """Every size and angle of some shapes of tile. A guess is a shape, and a shift along the spiral."""

    spiral: Spiral
    shapes: np.ndarray  # [N, 2, 2]: stretches that keep the area, each also mirrored
    starts: np.ndarray  # [N, PILOTS]: where the pilots lie on the spiral at a shift of 0
    scales: int  # half turns of shift
    largest: float  # the size at a shift of 0

    def maps(self, shape: np.ndarray, shift: np.ndarray) -> np.ndarray:
        half_turns = shift / self.spiral.angles
        turn = np.exp(half_turns * self.spiral.step + 1j * np.pi * (half_turns % 1)) / self.largest
        rotations = (turn.conj()[:, None] * np.array([1, 1j])).view(float).reshape(-1, 2, 2)
        return rotations @ self.shapes[shape]

    def best(self, spectrum: Spectrum) -> np.ndarray:
        """Return each shape's top sum of peaks and its shift, [N, 2]."""
        best = np.empty((len(self.shapes), 2), np.int64)
        total = np.empty(self.scales * self.spiral.angles, np.int16)
        best_of_shapes(spectrum.along(self.spiral), self.starts, total, best)
        return best


@lru_cache(maxsize=512)
def _sweep(carrier: Carrier, step: float, sizes: Sizes, stretches: Callable[[float], np.ndarray]) -> _Sweep:
    shapes = stretches(step)
    shapes = np.concatenate([shapes, shapes * (-1, 1)])
    stretch = float(np.linalg.norm(shapes, 2, (1, 2)).max()) * math.exp(step)
    scales, angles = math.ceil(math.log(sizes[1] / sizes[0]) / step) + 1, 2 * round(math.pi / step / 2)
    turns = math.ceil(math.log(OUTER_RADIUS / FIRST_PILOT_RADIUS * stretch**2) / step) + scales + 1
    x, y = (shapes @ carrier.pilot_bins.T).transpose(1, 0, 2)
    rays = np.rint((np.arctan2(y, x) / math.pi + 0.5) * angles) % angles
    rings = np.rint(np.log(np.hypot(x, y) * stretch / FIRST_PILOT_RADIUS) / step - rays / angles)
    spiral = Spiral(FIRST_PILOT_RADIUS / TILE / stretch / sizes[1], step, angles, turns)
    return _Sweep(spiral, shapes, (rings * angles + rays).astype(np.int64), scales, sizes[1])


def turned(spectrum: Spectrum, carrier: Carrier, sizes: Sizes = thresholds.SIZES) -> Candidate:
    """Search size, angle and mirroring. Upright copies are the common ones, so they need less evidence."""
    is_small = spectrum.side < thresholds.SMALL_SIDE
    sweep = _sweep(carrier, (0.7 if is_small else 1) * _STEP_PIXELS / spectrum.side, sizes, _no_stretch)
    angles = sweep.spiral.angles
    scores = np.empty((2, sweep.scales, angles), np.int16)
    for starts, total in zip(sweep.starts, scores.reshape(2, -1), strict=True):
        sum_runs(spectrum.along(sweep.spiral), starts, total)
    quarter_turns = np.ascontiguousarray(scores[..., :: angles // 2].transpose(0, 2, 1)).reshape(4, 1, -1)
    pose, _, scale = best_peaks(quarter_turns, 12).T
    upright = sweep.maps(pose // 2, scale * angles + pose % 2 * (angles // 2))
    shape, scale, angle = best_peaks(scores, 20).T
    free = sweep.maps(shape, scale * angles + angle)
    return _confirm(spectrum, carrier, {Family.UPRIGHT: upright, Family.TURNED: free})


def skewed(spectrum: Spectrum, carrier: Carrier) -> Candidate:
    """Search for a picture that was stretched and then turned."""
    sweep = _sweep(carrier, 1.7 * _STEP_PIXELS / spectrum.side, thresholds.SIZES, _axis_stretches)
    return _confirm_shapes(spectrum, carrier, sweep)


def any_affine(spectrum: Spectrum, carrier: Carrier, sizes: Sizes = thresholds.SIZES) -> Candidate:
    """Search every affine map, which only a small window can afford."""
    sweep = _sweep(carrier, 1.4 * _STEP_PIXELS / spectrum.side, sizes, _all_stretches)
    return _confirm_shapes(spectrum, carrier, sweep)


def _confirm_shapes(spectrum: Spectrum, carrier: Carrier, sweep: _Sweep) -> Candidate:
    tops, shifts = sweep.best(spectrum).T
    shapes = np.argsort(-tops, kind="stable")[:20]
    return _confirm(spectrum, carrier, {Family.SKEWED: sweep.maps(shapes, shifts[shapes])})


def repeating(spectrum: Spectrum, carrier: Carrier) -> Candidate:
    """Find any affine map of a strong mark from the two shifts at which the view repeats itself."""
    sides = spectrum.repeats / TILE  # [N, 2, 2], with a lattice's two shifts as columns
    maps = np.linalg.inv(sides[:, None] @ _POSES).transpose(0, 1, 3, 2).reshape(-1, 2, 2)
    return _confirm(spectrum, carrier, {Family.REPEATING: maps})


def among(spectra: Sequence[Spectrum], carrier: Carrier, sizes: Sizes) -> tuple[int, Candidate]:
    """Search size, angle and mirroring in several straightenings of one window. Return the best and its index."""
    sweep = _sweep(carrier, 1.1 * _STEP_PIXELS / spectra[0].side, sizes, _no_stretch)
    tops, shifts = np.concatenate([sweep.best(spectrum) for spectrum in spectra]).T
    ranked = np.argsort(-tops, kind="stable")[:24]
    maps = sweep.maps(ranked % 2, shifts[ranked])
    frequencies = _frequencies(carrier, maps)
    samples = [spectra[index].sample(each) for index, each in zip(ranked // 2, frequencies, strict=True)]
    values, noise = map(np.array, zip(*samples, strict=True))
    best, found = _best(values, noise, carrier, maps, [Family.TILTED] * len(maps), spectra[0].centre)
    return int(ranked[best] // 2), found


def stretched(
    spectrum: Spectrum, carrier: Carrier, sizes: Sizes = thresholds.STRETCHED_SIZES, *, framed: bool = False
) -> Candidate:
    """Search separate horizontal and vertical sizes, with quarter turns and mirroring.

    A `framed` view probably shows one whole picture, so sizes that keep its area need less evidence.
    """
    step = 1.2 * _STEP_PIXELS / spectrum.side
    scales = np.exp(np.arange(-math.log(sizes[1]), -math.log(sizes[0]), step), dtype=np.float32)
    height, width = spectrum.peaks.shape
    u, v = (_POSES @ carrier.pilot_bins.T / TILE).astype(np.float32).transpose(1, 0, 2)  # [poses, PILOTS]
    columns = (np.abs(u * 2 * width)[..., None] * scales + 0.5).astype(np.uint32)
    rows = ((v * np.sign(u) * height)[..., None] * scales + (height // 2 + 0.5)).clip(0, height - 1)
    columns[columns >= width] = 0
    scores = np.zeros((len(_POSES), len(scales), len(scales)), np.int16)
    sum_separable(spectrum.peaks, rows.astype(np.uint32), columns, np.empty(len(scales), np.uint8), scores)

    def maps(chosen: np.ndarray, count: int) -> np.ndarray:
        pose, row, column = best_peaks(chosen, count).T
        return np.stack([scales[column], scales[row]], 1)[..., None] * _POSES[pose]

    families = {Family.STRETCHED: maps(scores, 20)}
    if framed:
        areas = scales[:, None] * scales * np.float32(sizes[0] * sizes[1])
        families[Family.FRAMED] = maps(scores * (np.abs(areas - 1) < 2 * step), 8)
    return _confirm(spectrum, carrier, families)


def data_evidence(spectrum: Spectrum, candidate: Candidate, carrier: Carrier) -> float:
    """Return the log odds that the data bins add to a guess, since a mark makes them louder than the gaps between them.

    The search chose the guess for its pilots alone, so chance has no hold on this.
    """
    to_tile = np.linalg.inv(candidate.to_view[:2, :2])
    if spectrum.side**2 * abs(np.linalg.det(to_tile)) < thresholds.DATA_TILES * TILE**2:
        return 0.0
    values, noise = spectrum.sample((carrier.data_bins + _GAPS[:, None]) / TILE @ to_tile)
    powers = np.minimum(values.real**2 + values.imag**2, thresholds.PILOT_CAP**2 * noise)
    excess = powers[0].sum() - powers[1:].sum() / 3
    score = excess / math.sqrt(4 / 3 * np.square(noise[0], dtype=float).sum() + 1e-30)
    return float(thresholds.DATA_SCORE * (score - thresholds.DATA_SCORE / 2))


def pilot_score(spectrum: np.ndarray, carrier: Carrier) -> float:
    """Return the pilots' agreement with the spectrum of a folded tile, in standard deviations of chance."""
    return float((_standardised(*carrier.pilot_values(spectrum), carrier) @ carrier.pilots.conj()).real)


def _standardised(values: np.ndarray, noise: np.ndarray, carrier: Carrier) -> np.ndarray:
    """Cap and scale the values at the pilots' places, [..., PILOTS], so that their agreement is a score."""
    capped = values * np.minimum(1, thresholds.PILOT_CAP * np.sqrt(noise) / (np.abs(values) + 1e-20))
    return capped / np.sqrt(noise @ np.abs(carrier.pilots) ** 2 / 2 + 1e-30)[..., None]


def is_unturned(maps: np.ndarray) -> np.ndarray:
    """Return which of these matrices neither turn nor mirror."""
    return (maps[..., 0, 0] > 0) & (maps[..., 1, 1] > 0) & (maps[..., 0, 1] == 0)


def _frequencies(carrier: Carrier, maps: np.ndarray) -> np.ndarray:
    return carrier.pilot_bins / TILE @ maps.transpose(0, 2, 1)


def _confirm(spectrum: Spectrum, carrier: Carrier, guesses: dict[Family, np.ndarray]) -> Candidate:
    """Keep the best of each family's maps, [N, 2, 2], by the pilots' phases."""
    maps = np.concatenate(list(guesses.values()))
    families = [family for family, own in guesses.items() for _ in own]
    if not families:
        return Candidate(np.eye(3), next(iter(guesses)), 0.0)
    values, noise = spectrum.sample(_frequencies(carrier, maps))
    return _best(values, noise, carrier, maps, families, spectrum.centre)[1]


def _best(
    values: np.ndarray,
    noise: np.ndarray,
    carrier: Carrier,
    maps: np.ndarray,
    families: list[Family],
    centre: np.ndarray,
) -> tuple[int, Candidate]:
    """Find the best shift for each map, given its pilots' values and noise. Return the best map's index too."""
    values = _standardised(values, noise, carrier)
    # A half turn leaves the power where it was, and conjugates the values.
    options = (np.concatenate([values, values.conj()]) * carrier.pilots.conj()).astype(np.complex64)
    maps = np.concatenate([maps, -maps])
    priors = thresholds.UNTURNED_PRIOR * is_unturned(maps) - np.array(families * 2, float)
    scores = _shifts(carrier).tops(options)
    best = int(np.argmax(scores**2 / 2 + priors))
    index = best % len(families)
    is_hopeless = scores[best] ** 2 / 2 - families[index] < thresholds.HOPELESS_EVIDENCE
    score, shift = (float(scores[best]), np.zeros(2)) if is_hopeless else _shifts(carrier).best(options[best])
    (a, b), (c, d) = maps[best].tolist()
    linear = np.array([[d, -c], [-b, a]]) / (a * d - b * c)  # the transposed inverse
    return index, Candidate(affine(linear, centre + linear @ shift), families[index], score)


@lru_cache(maxsize=64)
def _shifts(carrier: Carrier) -> Shifts:
    return Shifts(carrier.pilot_bins)

"""Guesses at how the tile lies in a view: first from where the pilots' power is, then from their phases."""

from __future__ import annotations

import enum
import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lumamark.marking.format.tile import TILE, Carrier
from lumamark.marking.read.scoring import best_of_shapes, best_peaks, sum_polar, sum_separable, top_scores
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.read.thresholds import (
    PILOT_CAP,
    SCALE_REACH,
    SKEW_REACH,
    STRETCH_REACH,
    TURNED_STRETCH_REACH,
    UNTURNED_PRIOR,
)
from lumamark.pixels.plane import affine

_STEP_PIXELS = 2.0  # one step of the search moves the view's far side by this much
_WINDOW_STEP_PIXELS = 2.8
# Quarter turns and mirroring, up to a half turn.
_POSES = np.array([[[1, 0], [0, 1]], [[-1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1], [1, 0]]])


class Family(enum.Enum):
    """The kinds of geometry, with the natural log of how many distinct hypotheses each holds."""

    UPRIGHT = 15.5  # scale, with quarter turns and mirroring
    TURNED = 21.0  # scale and any angle
    STRETCHED = 20.5  # upright, with two scales
    SKEWED = 25.0  # stretched and turned, or any affine map of a window
    FRAMED = 16.0  # upright, with two scales that keep the area, as if the view showed the whole picture


@dataclass(frozen=True)
class Candidate:
    to_view: np.ndarray  # 3x3, from the tiled plane to the view
    family: Family
    score: float  # the pilots' agreement, in standard deviations of chance

    @property
    def evidence(self) -> float:
        """Roughly the log odds that this is a mark, and not the best of many chance alignments."""
        return self.score**2 / 2 - self.family.value


class _Polar:
    """The log-polar spectrum, and where each pilot lies on it for each shape of tile.

    Shapes are 2x2 stretches, each also mirrored. On the log-polar spectrum, scaling and turning are shifts.
    """

    def __init__(self, spectrum: Spectrum, carrier: Carrier, step: float, shapes: np.ndarray) -> None:
        self._step, self._reach = step, round(SCALE_REACH / step)
        self.scales = 2 * self._reach + 1
        self.angles = 2 * round(math.pi / step / 2)  # over a half turn
        self._shapes = np.concatenate([shapes, shapes * (-1, 1)])
        pilots = carrier.pilot_bins / TILE @ self._shapes.transpose(0, 2, 1)  # [shapes, PILOTS, 2]
        log_radii = np.log(np.hypot(pilots[..., 0], pilots[..., 1]))
        self.radius_offsets = np.rint((log_radii - log_radii.min()) / step).astype(np.int64)
        half_turns = np.arctan2(pilots[..., 1], pilots[..., 0]) / math.pi + 0.5
        self.angle_offsets = np.rint(half_turns * self.angles).astype(np.int64) % self.angles

        steps = np.arange(-self._reach, self.radius_offsets.max() + self._reach + 1)
        self.peaks = spectrum.polar_peaks(np.exp(log_radii.min() + step * steps), self.angles)

    def scores(self) -> np.ndarray:
        """Return the pilots' summed power, [shapes, scales, angles]."""
        scores = np.zeros((len(self._shapes), self.scales, self.angles), np.float32)
        sum_polar(self.peaks, self.radius_offsets, self.angle_offsets, scores)
        return scores

    def maps(self, shape: np.ndarray, scale: np.ndarray, angle: np.ndarray) -> np.ndarray:
        """Return the maps of the pilots' frequencies, [N, 2, 2], that these indices stand for."""
        turn = angle * math.pi / self.angles
        rotations = np.stack([np.cos(turn), -np.sin(turn), np.sin(turn), np.cos(turn)], 1).reshape(-1, 2, 2)
        sizes = np.exp((scale - self._reach) * self._step)
        return rotations @ self._shapes[shape] * sizes[:, None, None]


def turned(spectrum: Spectrum, carrier: Carrier) -> Candidate:
    """Search scale, angle and mirroring. Upright copies are the common ones, so they need less evidence."""
    polar = _Polar(spectrum, carrier, _STEP_PIXELS / spectrum.side, np.eye(2)[None])
    scores = polar.scores()
    quarter_turn = polar.angles // 2
    upright_scores = scores[..., ::quarter_turn].transpose(0, 2, 1).reshape(4, 1, -1)
    pose, _, scale = best_peaks(np.ascontiguousarray(upright_scores), 8).T
    upright = _confirm(
        spectrum, carrier, polar.maps(pose // 2, scale, pose % 2 * quarter_turn), Family.UPRIGHT
    )
    free = _confirm(spectrum, carrier, polar.maps(*best_peaks(scores, 20).T), Family.TURNED)
    return max(upright, free, key=lambda candidate: candidate.evidence)


def skewed(spectrum: Spectrum, carrier: Carrier) -> Candidate:
    """Search for a picture that was stretched and then turned."""
    step = 1.5 * _STEP_PIXELS / spectrum.side
    stretches = np.exp(
        np.arange(-TURNED_STRETCH_REACH, TURNED_STRETCH_REACH, 2 * step)[:, None] * (0.5, -0.5)
    )
    polar = _Polar(spectrum, carrier, step, stretches[..., None] * np.eye(2))
    return _confirm(spectrum, carrier, polar.maps(*best_peaks(polar.scores(), 32).T), Family.SKEWED)


def any_affine(spectrum: Spectrum, carrier: Carrier) -> Candidate:
    """Search every affine map, which only a small window can afford."""
    step = _WINDOW_STEP_PIXELS / spectrum.side
    polar = _Polar(spectrum, carrier, step, _stretches(round(SKEW_REACH / 2 / step), step))
    # [first radius, two half turns, scales], so that each pilot adds one unbroken run to a shape's scores
    levels = np.rint(32 * np.tile(polar.peaks, 2)).astype(np.int16)
    slabs = np.ascontiguousarray(sliding_window_view(levels, polar.scales, axis=0))
    starts = (polar.radius_offsets * 2 * polar.angles + polar.angle_offsets) * polar.scales
    tops, places = best_of_shapes(slabs.ravel(), starts, polar.angles * polar.scales)
    shapes = np.argsort(-tops, kind="stable")[:16]
    angle, scale = np.divmod(places[shapes], polar.scales)
    return _confirm(spectrum, carrier, polar.maps(shapes, scale, angle), Family.SKEWED)


@lru_cache(maxsize=8)
def _stretches(reach: int, step: float) -> np.ndarray:
    """Return stretches that keep the area, in every direction and by up to `reach` steps, [N, 2, 2]."""
    pairs = itertools.product(range(-reach, reach + 1), repeat=2)
    amounts = [(step * a, step * b) for a, b in pairs if math.hypot(a, b) <= reach]
    return np.array([math.hypot(1, a, b) * np.eye(2) + [[a, b], [b, -a]] for a, b in amounts])


def stretched(spectrum: Spectrum, carrier: Carrier, *, framed: bool = False) -> Candidate:
    """Search separate horizontal and vertical scales, with quarter turns and mirroring.

    A `framed` view probably shows one whole picture, so scales that keep its area need less evidence.
    """
    step = _STEP_PIXELS / spectrum.side
    scales = np.exp(np.arange(-STRETCH_REACH, STRETCH_REACH, step))
    pilots = carrier.pilot_bins @ _POSES.transpose(0, 2, 1) / TILE  # [poses, PILOTS, 2]
    pilots *= np.sign(pilots[..., :1])
    places = np.rint(spectrum.locate(pilots[:, :, None] * scales[:, None]))  # [poses, PILOTS, scales, 2]
    height, width = spectrum.peaks.shape
    columns, rows = places[..., 0].clip(0, width - 1), places[..., 1].clip(0, height - 1)
    scores = np.zeros((len(_POSES), len(scales), len(scales)), np.float32)
    sum_separable(spectrum.peaks, rows.astype(np.uint32), columns.astype(np.uint32), scores)

    def best(among: np.ndarray, count: int, family: Family) -> Candidate:
        pose, row, column = best_peaks(among, count).T
        return _confirm(
            spectrum, carrier, np.stack([scales[column], scales[row]], 1)[..., None] * _POSES[pose], family
        )

    found = [best(scores, 20, Family.STRETCHED)]
    if framed:
        found.append(best(scores * (np.abs(np.log(scales[:, None] * scales)) < 2 * step), 8, Family.FRAMED))
    return max(found, key=lambda candidate: candidate.evidence)


def pilot_score(spectrum: np.ndarray, carrier: Carrier) -> float:
    """Return the pilots' agreement with the spectrum of a folded tile, in standard deviations of chance."""
    return float((_standardised(*carrier.pilot_values(spectrum), carrier) @ carrier.pilots.conj()).real)


def _standardised(values: np.ndarray, noise: np.ndarray, carrier: Carrier) -> np.ndarray:
    """Cap and scale the values at the pilots' places, [..., PILOTS], so that their agreement is a score."""
    capped = values * np.minimum(1, PILOT_CAP * np.sqrt(noise) / (np.abs(values) + 1e-20))
    return capped / np.sqrt(noise @ np.abs(carrier.pilots) ** 2 / 2 + 1e-30)[..., None]


def _confirm(spectrum: Spectrum, carrier: Carrier, maps: np.ndarray, family: Family) -> Candidate:
    """Find the best shift for each map of the pilots' frequencies, [N, 2, 2], and keep the best by their phases."""
    if not len(maps):
        return Candidate(np.eye(3), family, 0.0)
    values = _standardised(*spectrum.sample(carrier.pilot_bins / TILE @ maps.transpose(0, 2, 1)), carrier)
    # A half turn leaves the power where it was, and conjugates the values.
    options = (np.concatenate([values, values.conj()]) * carrier.pilots.conj()).astype(np.complex64)
    maps = np.concatenate([maps, -maps])
    scores = top_scores(options, carrier.shift_waves, carrier.pilot_bins[:, 0] & 1)
    unturned = (maps[:, 0, 0] > 0) & (maps[:, 1, 1] > 0) & (maps[:, 0, 1] == 0)
    best = int(np.argmax(scores**2 / 2 + UNTURNED_PRIOR * unturned))
    score, shift = _best_shift(carrier, options[best])
    linear = np.linalg.inv(maps[best]).T
    return Candidate(affine(linear, spectrum.centre + linear @ shift), family, score)


def _best_shift(carrier: Carrier, weighted: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the largest agreement of the weighted pilots with a shifted tile, and that (x, y) shift."""
    along_x, along_y = carrier.shift_waves
    surface = ((along_y * weighted) @ along_x.T).real
    y, x = divmod(int(surface.argmax()), TILE)
    peak = float(surface[y, x])
    agreement, shift = peak, []
    for line, place in ((surface[y], x), (surface[:, x], y)):
        before, after = float(line[place - 1]), float(line[(place + 1) % TILE])
        offset = _top_of_parabola(before, peak, after)
        agreement += offset * (after - before) / 4
        shift.append(place + offset)
    return agreement, np.array(shift)


def _top_of_parabola(before: float, peak: float, after: float) -> float:
    """Return where a peak lies between its neighbours, from -0.5 to 0.5."""
    return min(max((after - before) / (2 * abs(2 * peak - before - after) + 1e-20), -0.5), 0.5)

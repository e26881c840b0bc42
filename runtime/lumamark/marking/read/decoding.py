"""From a view and a guess at its geometry to a payload whose tag checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lumamark.marking.format.tile import Carrier
from lumamark.marking.read import thresholds
from lumamark.marking.read.alignment import Fit, Freedom, fold, fold_aligned
from lumamark.marking.read.candidates import Candidate, Family, pilot_score
from lumamark.marking.read.checks import Checks, Decoded
from lumamark.marking.read.views import View, Views
from lumamark.pixels.plane import apply, corners_of, stretch_of, translation

_MAX_REDRAWN_PIXELS = 1_000_000

_FREEDOM = {
    Family.UPRIGHT: Freedom.SCALE,
    Family.TURNED: Freedom.SIMILARITY,
    Family.STRETCHED: Freedom.STRETCH,
    Family.SKEWED: Freedom.AFFINE,
}


class Guess(NamedTuple):
    """Where one key's tile may lie in one view."""

    view: View
    candidate: Candidate
    carrier: Carrier

    def note(self, checks: Checks, views: Views) -> None:
        """Enter it in the trace."""
        linear = (
            stretch_of(self.view.to_picture, corners_of(self.view.shape).mean(0))
            @ self.candidate.to_view[:2, :2]
        )
        checks.note(self.candidate.evidence, linear / views.nominal_zoom)


class Reading(NamedTuple):
    """A decoded mark, and where its tile lies."""

    decoded: Decoded
    carrier: Carrier
    view: View
    to_view: np.ndarray  # 3x3, from the tiled plane to the view


def read_aligned(view: View, carrier: Carrier, checks: Checks) -> Reading | None:
    """Read a view whose pixels are those of the working grid that was stamped."""
    return _read_folded(fold_aligned(view.estimate), view, np.eye(3), carrier, checks)


def with_rivals(reading: Reading, carriers: Sequence[Carrier], checks: Checks) -> list[Reading]:
    """Add other fleets' marks that lie as this one does, as they do if one picture was stamped twice."""
    readings, spectrum = {reading.carrier.key.id: reading}, None
    for carrier in carriers:
        if carrier.key.id not in readings:
            spectrum = fold(reading.view.estimate, reading.to_view) if spectrum is None else spectrum
            if rival := _read_folded(spectrum, reading.view, reading.to_view, carrier, checks):
                readings[carrier.key.id] = rival
    return list(readings.values())


def _read_folded(
    spectrum: np.ndarray, view: View, to_view: np.ndarray, carrier: Carrier, checks: Checks
) -> Reading | None:
    score = pilot_score(spectrum, carrier)
    checks.note(max(score, 0) ** 2 / 2)
    decoded = score >= thresholds.ALIGNED_SCORE and checks.decode(carrier.soft_bits(spectrum), carrier.key)
    return Reading(decoded, carrier, view, to_view) if decoded else None


def read_at_once(guess: Guess, checks: Checks) -> Reading | None:
    """Refine a candidate and read it, spending little time and few tag checks."""
    view, candidate, carrier = guess
    to_view, _ = Fit(view.estimate, candidate.to_view, carrier).refined(_FREEDOM[candidate.family])
    return _read(view, to_view, carrier, checks, thorough=False)


def read_patiently(guess: Guess, checks: Checks, views: Views) -> Reading | None:
    """Read a candidate with long lists, then allowing for perspective, then from a freshly filtered view."""
    view, candidate, carrier = guess
    fit = Fit(view.estimate, candidate.to_view, carrier)
    to_view, score = fit.refined(_FREEDOM[candidate.family])
    convincing = (
        max(candidate.evidence, score**2 / 2 - candidate.family.value) > thresholds.CONVINCING_EVIDENCE
    )
    bent, bent_score = fit.refined(Freedom.PERSPECTIVE)
    is_bent = bent_score**2 > score**2 + thresholds.BENT_GAIN
    if is_bent:
        to_view, score = bent, bent_score
    reading = _read(view, to_view, carrier, checks, thorough=convincing and not is_bent)
    if reading or not (convincing or is_bent):
        return reading

    # The filter does best at the tile's own size, and each straightening lets the fit reach further.
    for _ in range(3):
        redrawn = _redraw(view, to_view, views)
        if redrawn is None:
            return None
        (view, to_view), new_score = redrawn, score
        if is_bent:
            to_view, new_score = Fit(view.estimate, to_view, carrier).refined(Freedom.PERSPECTIVE)
        improving = new_score > score + thresholds.REDRAW_GAIN
        reading = _read(view, to_view, carrier, checks, thorough=convincing and not improving)
        if reading or not improving:
            return reading
        score = new_score
    return None


def _read(
    view: View, to_view: np.ndarray, carrier: Carrier, checks: Checks, thorough: bool
) -> Reading | None:
    decoded = checks.decode(carrier.soft_bits(fold(view.estimate, to_view)), carrier.key, thorough)
    return Reading(decoded, carrier, view, to_view) if decoded else None


def _redraw(view: View, to_view: np.ndarray, views: Views) -> tuple[View, np.ndarray] | None:
    """Return the same part of the picture with the tile at its own size and shape, and the tile's map into it."""
    # The tile keeps its angle, so that the new view is no larger than it need be.
    to_tile = np.linalg.inv(to_view)
    left, _, right = np.linalg.svd(stretch_of(to_tile, corners_of(view.shape).mean(0)))
    turn = np.eye(3)
    turn[:2, :2] = (left @ right).T
    corners = apply(turn @ to_tile, corners_of(view.shape))
    width, height = np.ptp(corners, axis=0)
    if not (min(width, height) >= thresholds.MIN_VIEW_SIDE and width * height <= _MAX_REDRAWN_PIXELS):
        return None
    guess = translation(-0.5 - corners.min(0)) @ turn
    return views.warped(
        view.to_picture @ to_view @ np.linalg.inv(guess), (round(height), round(width))
    ), guess

"""From a view and a guess at its geometry to a payload whose tag checks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lumamark.marking.lattice.alignment import Fit, Freedom, fold, fold_aligned
from lumamark.marking.lattice.candidates import Candidate, Family
from lumamark.marking.lattice.tile import Carrier
from lumamark.marking.lattice.views import View, Views
from lumamark.marking.payload import Decoded, Verdict
from lumamark.marking.plane import apply, corners_of, stretch_of, translation

_MIN_ALIGNED_SCORE = 3.0  # a readable mark's pilots score about 7
_CONVINCING_EVIDENCE = 3.0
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


@dataclass(frozen=True)
class Reading:
    """A decoded mark, and where its tile lies."""

    decoded: Decoded
    carrier: Carrier
    view: View
    to_view: np.ndarray  # 3x3, from the tiled plane to the view


def read_aligned(view: View, carrier: Carrier, verdict: Verdict) -> Reading | None:
    """Read a view whose pixels are those of the working grid that was stamped."""
    spectrum = fold_aligned(view.estimate)
    if carrier.pilot_score(spectrum) < _MIN_ALIGNED_SCORE:
        return None
    decoded = verdict.decode(carrier.soft_bits(spectrum), carrier.key)
    return Reading(decoded, carrier, view, np.eye(3)) if decoded else None


def read_at_once(guess: Guess, verdict: Verdict) -> Reading | None:
    """Refine a candidate and read it, spending little time and few tag checks."""
    view, candidate, carrier = guess
    to_view, _ = Fit(view.estimate, candidate.to_view, carrier).refined(_FREEDOM[candidate.family])
    return _read(view, to_view, carrier, verdict, thorough=False)


def read_patiently(guess: Guess, verdict: Verdict, views: Views) -> Reading | None:
    """Read a candidate with long lists, then allowing for perspective, then from a freshly filtered view."""
    view, candidate, carrier = guess
    fit = Fit(view.estimate, candidate.to_view, carrier)
    to_view, score = fit.refined(_FREEDOM[candidate.family])
    convincing = max(candidate.evidence, score**2 / 2 - candidate.family.value) > _CONVINCING_EVIDENCE
    bent, bent_score = fit.refined(Freedom.PERSPECTIVE)
    is_bent = bent_score**2 > score**2 + 14  # more than its further parameters gain from noise
    if is_bent:
        to_view, score = bent, bent_score
    reading = _read(view, to_view, carrier, verdict, thorough=convincing and not is_bent)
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
        improving = new_score > score + 0.7
        reading = _read(view, to_view, carrier, verdict, thorough=convincing and not improving)
        if reading or not improving:
            return reading
        score = new_score
    return None


def _read(
    view: View, to_view: np.ndarray, carrier: Carrier, verdict: Verdict, thorough: bool
) -> Reading | None:
    decoded = verdict.decode(carrier.soft_bits(fold(view.estimate, to_view)), carrier.key, thorough)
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
    if not (min(width, height) >= 32 and width * height <= _MAX_REDRAWN_PIXELS):
        return None
    guess = translation(-0.5 - corners.min(0)) @ turn
    return views.warped(
        view.to_picture @ to_view @ np.linalg.inv(guess), (round(height), round(width))
    ), guess

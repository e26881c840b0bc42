"""From a view and a guess at its geometry to a payload whose tag checks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.marking.bend import Bend
from lumamark.marking.format.grid import scaled
from lumamark.marking.format.tile import Carrier
from lumamark.marking.read import thresholds
from lumamark.marking.read.alignment import BLOCK, Fit, Freedom, block_centres, fold, fold_aligned
from lumamark.marking.read.bands import soft_bits
from lumamark.marking.read.candidates import Candidate, Family, pilot_score
from lumamark.marking.read.checks import Checks, Decoded, Lead
from lumamark.marking.read.growth import Surface, grow
from lumamark.marking.read.views import View, Views
from lumamark.pixels.plane import affine, apply, corners_of, resize_matrix, stretch_of

_MAX_REDRAWN_PIXELS = 2_000_000
_SAME_AREA = 0.15  # the filter does as well on a tile whose area is this near to its own
_MARGIN = 24  # around the centres of a surface's blocks

_FREEDOM = {
    Family.UPRIGHT: Freedom.SCALE,
    Family.TURNED: Freedom.SIMILARITY,
    Family.STRETCHED: Freedom.STRETCH,
    Family.FRAMED: Freedom.STRETCH,
    Family.REPEATING: Freedom.AFFINE,
    Family.TILTED: Freedom.AFFINE,
    Family.SKEWED: Freedom.AFFINE,
}


class Guess(NamedTuple):
    """Where one key's tile may lie in one view."""

    view: View
    candidate: Candidate
    carrier: Carrier

    def note(self, checks: Checks, views: Views) -> None:
        """Enter it in the trace."""
        checks.note(self.candidate.evidence, _linear(self.view, self.candidate.to_view) / views.nominal_zoom)


class Reading(NamedTuple):
    """A decoded mark, and where its tile lies."""

    decoded: Decoded
    carrier: Carrier
    view: View
    to_view: np.ndarray  # 3x3, from the tiled plane to the view


def read_aligned(view: View, carriers: Sequence[Carrier], checks: Checks) -> Reading | None:
    """Read a view whose pixels are those of the working grid that was stamped."""
    spectrum = fold_aligned(view.estimate)
    return next(
        filter(None, (_read_folded(spectrum, view, np.eye(3), each, checks) for each in carriers)), None
    )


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
    decoded = score >= thresholds.ALIGNED_SCORE and checks.decode(soft_bits(spectrum, carrier), carrier.key)
    return Reading(decoded, carrier, view, to_view) if decoded else None


def read_at_once(guess: Guess, checks: Checks) -> Reading | None:
    """Refine a candidate and read it, spending little time and few tag checks."""
    view, candidate, carrier = guess
    to_view, _ = Fit(view.estimate, candidate.to_view, carrier).refined(_FREEDOM[candidate.family])
    decoded = checks.decode(soft_bits(fold(view.estimate, to_view), carrier), carrier.key, thorough=False)
    return Reading(decoded, carrier, view, to_view) if decoded else None


def at_own_size(guess: Guess, views: Views) -> Guess:
    """Return the same guess in a view that is filtered anew, at the size of tile that the filter knows best."""
    view, candidate, carrier = guess
    shape = scaled(view.shape, math.sqrt(abs(np.linalg.det(candidate.to_view))))
    to_old = resize_matrix(shape, view.shape)
    candidate = replace(candidate, to_view=np.linalg.inv(to_old) @ candidate.to_view)
    return Guess(views.warped(view.to_picture @ to_old, shape), candidate, carrier)


def read_patiently(guess: Guess, checks: Checks, views: Views, hurried: bool = False) -> Reading | None:
    """Read a candidate with long lists, then follow it over a tilted or curled print, and straighten that."""
    view, candidate, carrier = guess
    chances, patch, surface = float(candidate.family), corners_of(view.shape), None
    to_view, score = Fit(view.estimate, candidate.to_view, carrier).refined(_FREEDOM[candidate.family])
    # Any key's tile fills every bin, so another fleet's passes for this one until its neighbours are the noise.
    spectrum = fold(view.estimate, to_view)
    if pilot_score(spectrum, carrier) < thresholds.FOLDED_SCORE:
        return None
    evidence = max(candidate.evidence, score**2 / 2 - chances)
    is_settled = False
    if view.whole:
        to_whole = np.linalg.inv(view.whole.to_picture) @ view.to_picture
        view, to_view, patch = view.whole, to_whole @ to_view, apply(to_whole, patch)
    elif evidence > thresholds.CONVINCING_EVIDENCE:
        if reading := _follow_up(guess, spectrum, to_view, checks):
            return reading
        in_view = block_centres(scaled(view.shape, BLOCK))
        surface = Surface(in_view, apply(np.linalg.inv(to_view), in_view), False, score**2 / 2)
        is_settled = abs(abs(np.linalg.det(to_view)) - 1) < _SAME_AREA

    if hurried and evidence < thresholds.HURRIED_EVIDENCE:
        return None

    # The filter does best at the tile's own size, and each straightening lets the map reach further.
    bar = surface.gain + thresholds.BENT_GAIN if surface else chances + thresholds.GROWN_EVIDENCE
    for _ in range(thresholds.REDRAWS):
        grown = grow(view.estimate, to_view, patch, carrier)
        if grown and grown.gain > bar:
            surface, bar = grown, grown.gain * thresholds.REDRAW_GAIN
        elif is_settled:  # drawing it again would change nothing
            return None
        redrawn = surface and _redraw(view, surface, views)
        if not redrawn:
            return None
        (view, to_view), patch = redrawn, corners_of(redrawn[0].shape)
        reading = _follow_up(guess._replace(view=view), fold(view.estimate, to_view), to_view, checks)
        if reading or surface is not grown:
            return reading
        surface = None
    return None


def _follow_up(guess: Guess, spectrum: np.ndarray, to_view: np.ndarray, checks: Checks) -> Reading | None:
    """Read a refined guess with long lists, and remember it in case nothing reads."""
    view, candidate, carrier = guess
    evidence = max(pilot_score(spectrum, carrier), 0) ** 2 / 2 - candidate.family
    checks.lead = max(checks.lead, Lead(evidence, math.sqrt(abs(np.linalg.det(_linear(view, to_view))))))
    decoded = checks.decode(soft_bits(spectrum, carrier), carrier.key)
    return Reading(decoded, carrier, view, to_view) if decoded else None


def _linear(view: View, to_view: np.ndarray) -> np.ndarray:
    """Return how an affine map turns and stretches the tile in the picture, at the view's middle."""
    return stretch_of(view.to_picture, corners_of(view.shape).mean(0)) @ to_view[:2, :2]


def _redraw(view: View, surface: Surface, views: Views) -> tuple[View, np.ndarray] | None:
    """Return a view of the surface alone, flat and with the tile at its own size, and the tile's map into it."""
    in_picture = view.locate(surface.in_view)
    # Quarter turns and mirroring are kept, so that the view's top left corner is the copy's.
    linear = np.linalg.lstsq(surface.on_plane - surface.on_plane.mean(0), in_picture, rcond=None)[0].T
    is_upright = abs(linear[0, 0] * linear[1, 1]) >= abs(linear[0, 1] * linear[1, 0])
    pose = np.sign(linear) * np.eye(2)[:: 1 if is_upright else -1]
    places = surface.on_plane @ pose.T
    width, height = np.ptp(places, axis=0) + 2 * _MARGIN
    if min(width, height) < 2 * BLOCK or width * height > _MAX_REDRAWN_PIXELS:
        return None
    to_view = affine(pose, np.rint(_MARGIN - places.min(0)))
    places = apply(to_view, surface.on_plane)
    to_picture = cv2.findHomography(places, in_picture)[0]
    shape = round(height), round(width)
    if to_picture is None or (corners_of(shape) @ to_picture[2, :2]).min() < -0.8:  # near the horizon
        return None
    flat = apply(np.linalg.inv(to_picture), in_picture)
    bend = Bend.between(places, flat, _MARGIN) if surface.is_bent or view.bend else None
    redrawn = views.warped(to_picture, shape, bend)
    redrawn.is_redrawn = True
    return redrawn, to_view

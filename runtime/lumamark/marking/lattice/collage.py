"""Reading every mark in a picture that holds several."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lumamark.cores import map_ahead
from lumamark.marking.lattice import candidates
from lumamark.marking.lattice.decoding import Guess, Reading, read_at_once
from lumamark.marking.lattice.report import marked_corners
from lumamark.marking.lattice.tile import Carrier
from lumamark.marking.lattice.views import View, Views
from lumamark.marking.payload import Verdict
from lumamark.marking.plane import apply, translation

_WINDOW = 576
_FINEST_STEP = -5  # half octaves: about forty photos in one frame
_MIN_ZOOM = 0.35  # a photo shown about 250 px wide
_MAX_VIEW_PIXELS = 12_000_000
_MIN_BLANKED_PIXELS = 1024  # of a window, for it to be worth another look
_TRY_ABOVE = 3.0  # evidence

Found = tuple[Reading, np.ndarray]  # with its (x, y) corners in the picture


def find_all(views: Views, carriers: Sequence[Carrier], verdict: Verdict, threads: int) -> list[Found]:
    """Slide a window over ever finer views, and blank each mark once it is read, so that weaker ones show."""
    found: list[Found] = []
    for step in range(2, _FINEST_STEP - 1, -1):
        zoom = views.nominal_zoom * 2 ** (step / 2)
        if zoom < _MIN_ZOOM or math.prod(views.shape) / zoom**2 > _MAX_VIEW_PIXELS:
            break
        _read_view(views.at_zoom(zoom), carriers, verdict, threads, found)
    return _without_repeats(found)


def _read_view(
    whole: View, carriers: Sequence[Carrier], verdict: Verdict, threads: int, found: list[Found]
) -> None:
    """Add one view's marks to `found`. The view is blanked in place, and not even made if all of it is taken."""
    free = np.ones(whole.shape, np.uint8)
    _blank(free, whole, found)
    places = [place for place in _windows(whole) if _has_content(free[place])]
    if not places:
        return
    _blank(whole.estimate, whole, found)

    def look(job: tuple[int, View]) -> tuple[int, list[Guess]]:
        return job[0], _guesses(job[1], carriers)

    jobs = ((len(found), _window(whole, place)) for place in places)
    for place, (known, guesses) in zip(places, map_ahead(look, jobs, threads), strict=True):
        if known < len(found):  # the window was copied before the latest mark was blanked
            guesses = _guesses(_window(whole, place), carriers)
        # Many windows share one allowance of tag checks, so none may spend it on long lists.
        while reading := next(filter(None, (read_at_once(guess, verdict) for guess in guesses)), None):
            found.append((reading, marked_corners(reading, whole)))
            before = np.count_nonzero(whole.estimate[place])
            _blank(whole.estimate, whole, found[-1:])
            if np.count_nonzero(whole.estimate[place]) >= before - _MIN_BLANKED_PIXELS:
                break
            guesses = _guesses(_window(whole, place), carriers)


def _windows(view: View) -> Iterator[tuple[slice, slice]]:
    tops, lefts = (
        np.linspace(0, max(side - _WINDOW, 0), max(math.ceil(2 * side / _WINDOW) - 1, 1)).astype(int)
        for side in view.shape
    )
    for top in tops:
        for left in lefts:
            yield slice(top, top + _WINDOW), slice(left, left + _WINDOW)


def _window(view: View, place: tuple[slice, slice]) -> View:
    return View.of(
        view.estimate[place].copy(), view.to_picture @ translation((place[1].start, place[0].start))
    )


def _has_content(window: np.ndarray) -> bool:
    return bool(np.count_nonzero(window) >= 0.1 * window.size)


def _guesses(view: View, carriers: Sequence[Carrier]) -> list[Guess]:
    """Return the guesses about a window that are worth reading."""
    if not _has_content(view.estimate):
        return []
    pairs = itertools.product((candidates.turned, candidates.stretched), carriers)
    guesses = (Guess(view, guesser(view.spectrum, carrier), carrier) for guesser, carrier in pairs)
    return [guess for guess in guesses if guess.candidate.evidence > _TRY_ABOVE]


def _blank(values: np.ndarray, view: View, found: Sequence[Found]) -> None:
    """Clear these marks' regions in an array of the view's shape."""
    for _, corners in found:
        polygon = np.rint(apply(np.linalg.inv(view.to_picture), corners)).astype(np.int32)
        cv2.fillConvexPoly(values, polygon, (0,))


def _without_repeats(found: Sequence[Found]) -> list[Found]:
    """Keep one entry for each key and payload, with the largest region, in reading order."""
    largest: dict[tuple[str, bytes], Found] = {}
    for reading, corners in sorted(found, key=lambda entry: cv2.contourArea(entry[1].astype(np.float32))):
        largest[reading.carrier.key.id, reading.decoded.payload] = reading, corners
    return sorted(largest.values(), key=lambda entry: entry[1].mean(0) @ (1, 8))

"""Reading every mark in a picture that holds several."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lumamark.cores import map_ahead
from lumamark.marking.format.tile import Carrier
from lumamark.marking.read import candidates
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.decoding import Guess, Reading, at_own_size, read_at_once, with_rivals
from lumamark.marking.read.report import marked_corners
from lumamark.marking.read.thresholds import (
    COLLAGE_SIZES,
    COLLAGE_STEPS,
    CONVINCING_EVIDENCE,
    GROWN_EVIDENCE,
    MIN_COLLAGE_ZOOM,
    STRETCHED_INSET_SIZES,
)
from lumamark.marking.read.views import View, Views
from lumamark.pixels.plane import apply, translation

_WINDOW = 480
_STRIDE = 320  # at most
_MAX_VIEW_PIXELS = 12_000_000
_MIN_BLANKED_PIXELS = 1024  # of a window, for it to be worth another look

Found = tuple[Reading, np.ndarray]  # with its (x, y) corners in the picture


def find_all(views: Views, carriers: Sequence[Carrier], checks: Checks, threads: int) -> list[Found]:
    """Slide a window over ever finer views, and blank each mark once it is read, so that weaker ones show."""
    found: list[Found] = []
    checks.trace.begin("collage")
    for step in COLLAGE_STEPS:
        zoom = max(views.nominal_zoom * 2 ** (step / 2), MIN_COLLAGE_ZOOM)
        if math.prod(views.shape) / zoom**2 > _MAX_VIEW_PIXELS:
            break
        # Two keys may each have marked the whole picture, one before a crop and one after it.
        for group in [[carrier] for carrier in carriers] if step >= 0 else [carriers]:
            found += _read_view(views, views.at_zoom(zoom), group, checks, threads, found)
        if zoom == MIN_COLLAGE_ZOOM:
            break
    checks.trace.begin(None)
    return _without_repeats(found)


def _read_view(
    views: Views, whole: View, carriers: Sequence[Carrier], checks: Checks, threads: int, earlier: list[Found]
) -> list[Found]:
    """Return one view's marks outside the regions in which these keys have one. It is not made if there is no room."""
    free, found = np.ones(whole.shape, np.uint8), list[Found]()
    _blank(
        free,
        whole,
        [entry for entry in earlier if any(entry[0].carrier.key.id == c.key.id for c in carriers)],
    )
    places = [place for place in _windows(whole) if _has_content(free[place])]

    def window(place: tuple[slice, slice]) -> View:
        corner = translation((place[1].start, place[0].start))
        return View.of(whole.estimate[place] * free[place], whole.to_picture @ corner)

    def look(job: tuple[int, View]) -> tuple[int, list[Guess]]:
        return job[0], _guesses(job[1], carriers)

    jobs = ((len(found), window(place)) for place in places)
    for place, (known, guesses) in zip(places, map_ahead(look, jobs, threads), strict=True):
        if known < len(found):  # the window was copied before the latest mark was blanked
            guesses = _guesses(window(place), carriers)
        for guess in guesses:
            guess.note(checks, views)
        while reading := next(filter(None, (_read(guess, checks, views) for guess in guesses)), None):
            corners = marked_corners(reading, View.of(whole.estimate * free, whole.to_picture))
            found += [(each, corners) for each in with_rivals(reading, carriers, checks)]
            before = np.count_nonzero(free[place])
            _blank(free, whole, found[-1:])
            if np.count_nonzero(free[place]) >= before - _MIN_BLANKED_PIXELS:
                break
            guesses = _guesses(window(place), carriers)
    return found


def _read(guess: Guess, checks: Checks, views: Views) -> Reading | None:
    """Many windows share one allowance of tag checks, so none may spend it on long lists."""
    reading = read_at_once(guess, checks)
    if reading or guess.candidate.evidence < GROWN_EVIDENCE:
        return reading
    return read_at_once(at_own_size(guess, views), checks)


def _windows(view: View) -> Iterator[tuple[slice, slice]]:
    tops, lefts = (
        np.linspace(0, max(side - _WINDOW, 0), max(math.ceil((side - _WINDOW) / _STRIDE), 0) + 1).astype(int)
        for side in view.shape
    )
    for top in tops:
        for left in lefts:
            yield slice(top, top + _WINDOW), slice(left, left + _WINDOW)


def _has_content(window: np.ndarray) -> bool:
    return bool(np.count_nonzero(window) >= 0.1 * window.size)


def _guesses(view: View, carriers: Sequence[Carrier]) -> list[Guess]:
    """Return the guesses about a window that are worth reading."""
    if not _has_content(view.estimate):
        return []
    guessers = ((candidates.turned, COLLAGE_SIZES), (candidates.stretched, STRETCHED_INSET_SIZES))
    guesses = (
        Guess(view, guesser(view.spectrum, each, sizes), each)
        for guesser, sizes in guessers
        for each in carriers
    )
    return [guess for guess in guesses if guess.candidate.evidence > CONVINCING_EVIDENCE]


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

"""The order in which a reader looks for the tile: cheap stages first, and more only when they fail.

    luma --> view --> spectrum --> guess --> fit --> fold --> soft bits --> list decoding --> checker
           (views)   (spectrum) (candidates)  (alignment)      (bands)               (checks)
              ^                               |
              +---- straighten <---- grow <---+      (decoding, growth)

A view is the filter network's estimate of the mark at one size, within one outline, or in a window. The
pilots' power in its spectrum suggests scales and angles; their phases confirm one and give the shift. A fit
refines that map, the view is folded onto one tile, and its bits are decoded. A guess that holds only in part
of a view, since the print is tilted or curled, is grown from there. `Reader` calls this for a picture or a pool.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from lumamark.cores import map_ahead
from lumamark.marking.format.grid import nominal_zoom, scaled
from lumamark.marking.format.tile import Carrier
from lumamark.marking.read import candidates, thresholds
from lumamark.marking.read.candidates import Candidate
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.decoding import (
    Guess,
    Reading,
    read_aligned,
    read_at_once,
    read_patiently,
    with_rivals,
)
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.read.views import View, Views
from lumamark.pixels.plane import between, corners_of

Guesser = Callable[[Spectrum, Carrier], Candidate]


class _Step(NamedTuple):
    view: View
    carrier: Carrier
    guesser: Guesser


class Search:
    """One picture's search. Its stages yield attempts, None for a failure, and run only when reached."""

    def __init__(self, views: Views, carriers: Sequence[Carrier], checks: Checks, threads: int) -> None:
        self._views, self._carriers, self._checks, self._threads = views, carriers, checks, threads

    def run(self, search: str) -> list[Reading]:
        """Return the first mark that reads, with any of other keys that lie in the same way."""
        reading = next(filter(None, self._aligned()), None)
        if not reading and search != "none":
            stages = self._stages(search)
            # Threads only guess ahead. Guesses are read in order, so the result is that of one thread.
            with closing(map_ahead(_guess, self._steps(stages.values()), self._threads)) as guesses:
                attempts = (
                    attempt for name in stages for attempt in self._read(name, guesses, search == "quick")
                )
                reading = next(filter(None, attempts), None)
        return with_rivals(reading, self._carriers, self._checks) if reading else []

    def _aligned(self) -> Iterator[Reading | None]:
        self._checks.trace.begin("uncropped tile")
        # A small picture was either stamped at its own size or is a thumbnail of a larger one.
        for zoom in dict.fromkeys(
            (self._views.working_zoom, max(self._views.nominal_zoom, thresholds.MIN_ZOOM))
        ):
            for carrier in self._carriers:
                yield read_aligned(self._views.at_zoom(zoom), carrier, self._checks)

    def _stages(self, search: str) -> dict[str, tuple[Iterable[View], Guesser]]:
        crops, outlined = thresholds.CROP_STEPS, self._outlined()
        first = {"crop, turn, mirror": (self._pyramid(crops), candidates.turned)}
        if search == "quick":
            return {**first, "stretch": (self._pyramid((0, 1)), candidates.stretched)}
        framed = partial(candidates.stretched, framed=True)
        return {
            **first,
            "clearest outline": (itertools.chain.from_iterable(itertools.islice(outlined, 1)), framed),
            "stretch": (self._pyramid(crops), candidates.stretched),
            "windows": (self._windows(), candidates.any_affine),
            "other outlines": (itertools.chain.from_iterable(outlined), framed),
            "inset": (self._pyramid((-1,)), candidates.turned),
            "stretch and turn": (self._pyramid((0, 1, 2)), candidates.skewed),
            "small inset": (self._pyramid((-2,)), candidates.stretched),
            "small inset, turned": (self._pyramid((-2,)), candidates.turned),
        }

    def _steps(self, stages: Iterable[tuple[Iterable[View], Guesser]]) -> Iterator[_Step | None]:
        """Yield each stage's steps, and None after them."""
        for views, guesser in stages:
            for view in views:
                yield from (_Step(view, carrier, guesser) for carrier in self._carriers)
            yield None

    def _pyramid(self, steps: Sequence[int]) -> Iterator[View]:
        for step in steps:
            zoom = self._views.nominal_zoom * 2 ** (step / 2)
            fits = zoom >= (thresholds.MIN_INSET_ZOOM if step < 0 else thresholds.MIN_ZOOM)
            if fits and min(scaled(self._views.shape, zoom)) >= thresholds.MIN_VIEW_SIDE:
                yield self._views.at_zoom(zoom)

    def _windows(self) -> Iterator[View]:
        for step, count in thresholds.WINDOWS.items():
            for view in self._pyramid((step,)):
                yield from view.windows(thresholds.WINDOW_SIDE, count)

    def _outlined(self) -> Iterator[list[View]]:
        """Straighten what looks like a picture within the frame, to the size at which it would be stamped.

        With each comes its middle, if its sides are bowed: that much of a curled print is nearly flat.
        """
        for corners, bows, _ in self._views.outlines():
            top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)
            seen = (math.ceil((left + right) / 2), math.ceil((top + bottom) / 2))
            shape = scaled(seen, nominal_zoom(seen))
            view = self._views.warped(between(corners_of(shape), corners), shape)
            width, height = np.where(bows > thresholds.BOWED_PIXELS, thresholds.BOWED_SHARE, 1) * shape[::-1]
            middle = view.part(corners_of(shape).mean(0), (round(height), round(width)))
            yield [view] if middle.shape == shape else [middle, view]

    def _read(self, stage: str, guesses: Iterator[Guess | None], hurried: bool) -> Iterator[Reading | None]:
        """Give each of a stage's guesses a quick try, and the best a patient one.

        A strong mark half matches in views of the wrong size, so patience waits until all have been seen.
        """
        self._checks.trace.begin(stage)
        best: Guess | None = None
        while guess := next(guesses):
            guess.note(self._checks, self._views)
            if guess.view.whole:  # a part holds too few bits to read, and what lies around it soon tells
                if guess.candidate.evidence > thresholds.LOCAL_EVIDENCE:
                    yield read_patiently(guess, self._checks, self._views)
            elif guess.candidate.evidence > thresholds.QUICK_EVIDENCE:
                yield read_at_once(guess, self._checks)
                if best is None or guess.candidate.evidence > best.candidate.evidence:
                    best = guess
        if best and best.candidate.evidence > thresholds.PATIENT_EVIDENCE:
            yield read_patiently(best, self._checks, self._views, hurried)


def _guess(step: _Step | None) -> Guess | None:
    return step and Guess(step.view, step.guesser(step.view.spectrum, step.carrier), step.carrier)

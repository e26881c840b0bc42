"""The order in which a reader looks for the tile: cheap stages first, and more only when they fail.

    luma --> view --> spectrum --> guess --> fit --> fold --> soft bits --> list decoding --> checker
           (views)   (spectrum) (candidates)  (alignment)      (bands)               (checks)
              ^                               |
              +---- straighten <---- grow <---+      (decoding, growth)

A view is the filter network's estimate of the mark at one size, within one outline, or in a window. The
pilots' power in its spectrum suggests sizes and angles; their phases confirm one and give the shift. A fit
refines that map, the view is folded onto one tile, and its bits are decoded. A guess that holds only in part
of a view, since the print is tilted or curled, is grown from there. `Reader` calls this for a picture or a pool.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from lumamark.cores import map_ahead
from lumamark.marking.format.grid import nominal_zoom, scaled
from lumamark.marking.format.tile import Carrier
from lumamark.marking.read import candidates, pinhole, thresholds
from lumamark.marking.read.candidates import Candidate, Family
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.decoding import (
    Guess,
    Reading,
    read_aligned,
    read_at_once,
    read_patiently,
    with_rivals,
)
from lumamark.marking.read.outline import Outline
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.read.tilts import tilted_guesses
from lumamark.marking.read.views import View, Views
from lumamark.pixels.plane import between, corners_of

Guesser = Callable[[Spectrum, Carrier], Candidate]
Step = Callable[[], Guess]  # searches one view for every key, and returns the best guess


class Search:
    """One picture's search. Its stages yield attempts, None for a failure, and run only when reached."""

    def __init__(self, views: Views, carriers: Sequence[Carrier], checks: Checks, threads: int) -> None:
        self._views, self._carriers, self._checks, self._threads = views, carriers, checks, threads

    def run(self, search: str) -> list[Reading]:
        """Return the first mark that reads, with any of other keys that lie in the same way."""
        reading = next(filter(None, self._aligned()), None)
        if not reading and search != "none":
            stages = self._stages(search)
            steps = (step for stage in stages.values() for step in itertools.chain(stage, [None]))
            # Threads only guess ahead. Guesses are read in order, so the result is that of one thread.
            with closing(map_ahead(lambda step: step and step(), steps, self._threads)) as guesses:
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
            yield read_aligned(self._views.at_zoom(zoom), self._carriers, self._checks)

    def _stages(self, search: str) -> dict[str, Iterable[Step]]:
        crops, inset = thresholds.CROP_STEPS, [thresholds.INSET_STEP]
        turned = itertools.chain(
            self._steps(self._pyramid(crops[:1]), partial(candidates.turned, sizes=thresholds.FIRST_SIZES)),
            self._steps(self._pyramid(crops[1:]), candidates.turned),
        )
        first = {"crop, turn, mirror": turned}
        if search == "quick":
            return {**first, "stretch": self._steps(self._pyramid((0, 1)), candidates.stretched)}
        turned_inset = partial(candidates.turned, sizes=thresholds.INSET_SIZES)
        stretched_inset = partial(candidates.stretched, sizes=thresholds.STRETCHED_INSET_SIZES)
        return {
            **first,
            "clearest outline": self._outlined(slice(1), 1.0),
            "stretch": self._steps(self._pyramid(crops), candidates.stretched),
            # A tilt can pass for a shear, and would give a rougher map of it.
            "repeats": self._steps(self._pyramid((0, 1, 2)), candidates.repeating),
            "close-up": self._tilted(0, thresholds.CLOSE_WINDOW),
            "other outlines": self._outlined(slice(1, None), thresholds.RIVAL_SIZE),
            "inset": self._steps(self._pyramid(inset), turned_inset, stretched_inset),
            "tilted inset": self._tilted(thresholds.INSET_STEP, thresholds.INSET_WINDOW),
            "windows": self._windows(),
            "stretch and turn": self._steps(self._pyramid((0, 1, 2)), candidates.skewed),
        }

    def _steps(self, views: Iterable[View], *guessers: Guesser) -> Iterator[Step]:
        def step(view: View, guesser: Guesser) -> Guess:
            return _best(Guess(view, guesser(view.spectrum, each), each) for each in self._carriers)

        return (partial(step, view, guesser) for view in views for guesser in guessers)

    def _pyramid(self, steps: Sequence[float]) -> Iterator[View]:
        for step in steps:
            zoom = self._views.nominal_zoom * 2 ** (step / 2)
            fits = zoom >= (thresholds.MIN_INSET_ZOOM if step < 0 else thresholds.MIN_ZOOM)
            if fits and min(scaled(self._views.shape, zoom)) >= thresholds.MIN_VIEW_SIDE:
                yield self._views.at_zoom(zoom)

    def _windows(self) -> Iterator[Step]:
        for step, pixel, count in thresholds.WINDOWS:
            span, (least, most) = round(pixel * thresholds.WINDOW_SIDE), thresholds.SIZES
            guesser = partial(candidates.any_affine, sizes=(least / pixel, most / pixel))
            for view in self._pyramid((step,)):
                windows = (view.part(centre, span, pixel) for centre in view.centres(span, count))
                yield from self._steps(windows, guesser)

    def _tilted(self, step: float, window: thresholds.Window) -> Iterator[Step]:
        def guess(view: View) -> Guess:
            # Where a print may fill only part of the frame, the wall can look more promising than it does.
            span = round(window.side * window.pixel)
            centre = corners_of(view.shape).mean(0) if step < 0 else next(view.centres(span, 1))
            return _best(tilted_guesses(view, centre, window, self._carriers))

        return (partial(guess, view) for view in self._pyramid((step,)))

    def _outlined(self, ranks: slice, size: float) -> Iterator[Step]:
        """Search what look like pictures within the frame, straightened so that a whole one's tile has this size."""
        least, most = thresholds.STRETCHED_SIZES
        framed = partial(candidates.stretched, sizes=(size * least, size * most), framed=True)
        for outline in self._views.outlines()[ranks]:
            yield from self._steps(self._flattened(outline, size), framed)

    def _flattened(self, outline: Outline, size: float) -> Iterator[View]:
        corners, middles, clarity = outline
        top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)
        seen = (math.ceil((left + right) / 2), math.ceil((top + bottom) / 2))
        if nominal_zoom(seen) < thresholds.MIN_OUTLINE_ZOOM or clarity < thresholds.MIN_CLARITY:
            return
        shape = scaled(seen, nominal_zoom(seen) / size)
        to_picture = between(corners_of(shape), corners)
        curls = pinhole.curls(to_picture, shape, middles, self._views.shape)
        yield self._views.warped(to_picture, shape, next(curls, None))
        if clarity > thresholds.CURLED_CLARITY:
            yield from (self._views.warped(to_picture, shape, bend) for bend in curls)

    def _read(self, stage: str, guesses: Iterator[Guess | None], hurried: bool) -> Iterator[Reading | None]:
        """Give each of a stage's guesses a quick try, and the best a patient one.

        A strong mark half matches in views of the wrong size, so patience waits until all have been seen.
        """
        self._checks.trace.begin(stage)
        luck = thresholds.LUCK_OF_KEYS * math.log(len(self._carriers))
        best, most = None, -math.inf
        while guess := next(guesses):
            guess.note(self._checks, self._views)
            evidence = _weighed(guess) - luck
            if evidence > most:
                best, most = guess, evidence
            if not guess.view.whole and evidence > thresholds.QUICK_EVIDENCE:  # a window holds too few bits
                yield read_at_once(guess, self._checks)
        if best and most > (thresholds.LOCAL_EVIDENCE if best.view.whole else thresholds.PATIENT_EVIDENCE):
            yield read_patiently(best, self._checks, self._views, hurried)


def _weighed(guess: Guess) -> float:
    """Return a guess's evidence, with the odds of a plain crop, and of its data bins if the pilots leave doubt."""
    view, candidate, carrier = guess
    evidence, (least, most) = candidate.evidence, thresholds.DOUBTFUL_EVIDENCE
    is_plain = candidate.family is Family.UPRIGHT and candidates.is_unturned(candidate.to_view)
    if is_plain and view.spectrum.side < thresholds.SMALL_SIDE:
        evidence += thresholds.UNTURNED_PRIOR
    # A window cannot resolve those bins, and a repeat was chosen for their power.
    if least < evidence < most and not view.whole and candidate.family is not Family.REPEATING:
        evidence += candidates.data_evidence(view.spectrum, candidate, carrier)
    return evidence


def _best(guesses: Iterable[Guess]) -> Guess:
    return max(guesses, key=lambda guess: guess.candidate.evidence)

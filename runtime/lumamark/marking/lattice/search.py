"""The order in which a reader looks for a mark: cheap steps first, and more only when they fail."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from lumamark.cores import map_ahead
from lumamark.marking.lattice import candidates
from lumamark.marking.lattice.candidates import Candidate
from lumamark.marking.lattice.decoding import Guess, Reading, read_aligned, read_at_once, read_patiently
from lumamark.marking.lattice.grid_size import nominal_zoom, scaled
from lumamark.marking.lattice.outline import find_outlines
from lumamark.marking.lattice.spectrum import Spectrum
from lumamark.marking.lattice.tile import Carrier
from lumamark.marking.lattice.views import View, Views
from lumamark.marking.payload import Verdict
from lumamark.marking.plane import apply, between, corners_of, resize_matrix

Guesser = Callable[[Spectrum, Carrier], Candidate]

_CROP_STEPS = (0, 1, 2, 3, 4)  # half octaves: a crop to 4% of the area enlarges the tile five times
_MIN_VIEW_SIDE = 32
_MIN_ZOOM = 0.2
_MIN_INSET_ZOOM = 0.45
_FLAT_SIDE = 320  # over so few pixels, a close-up's perspective is nearly affine
_OUTLINES = 6
_TRY_AT_ONCE = -1.0  # evidence
_TRY_AT_ALL = 0.5


class _Step(NamedTuple):
    view: View
    carrier: Carrier
    guesser: Guesser


class Search:
    """One picture's search. Its steps yield attempts, None for a failure, and run only when reached."""

    def __init__(self, views: Views, carriers: Sequence[Carrier], verdict: Verdict, threads: int) -> None:
        self._views = views
        self._carriers = carriers
        self._verdict = verdict
        self._threads = threads

    def run(self, effort: str) -> Reading | None:
        """Return the first mark that reads. `effort` is "none", "quick" or "full"."""
        if (reading := next(filter(None, self._aligned()), None)) or effort == "none":
            return reading
        # Threads only guess ahead. Guesses are read in order, so the result is that of one thread.
        with closing(map_ahead(_guess, self._steps(effort), self._threads)) as guesses:
            return next(filter(None, self._read(guesses)), None)

    def _aligned(self) -> Iterator[Reading | None]:
        # A small picture was either stamped at its own size or is a thumbnail of a larger one.
        nominal = self._views.nominal_zoom
        for zoom in dict.fromkeys((max(nominal, 1.0), max(nominal, _MIN_ZOOM))):
            for carrier in self._carriers:
                yield read_aligned(self._views.at_zoom(zoom), carrier, self._verdict)

    def _steps(self, effort: str) -> Iterator[_Step | None]:
        """Yield each round's steps, and None after them."""
        rounds = [(self._pyramid(_CROP_STEPS), candidates.turned)]
        if effort == "full":
            outlined = self._outlined()
            rounds += [
                (itertools.islice(outlined, 1), candidates.stretched),  # nine prints in ten end here
                (self._pyramid(_CROP_STEPS), candidates.stretched),
                (self._pyramid((-1,)), candidates.turned),
                (outlined, candidates.stretched),
                (self._pyramid((0, 1, 2)), candidates.repeating),
                (self._pyramid((-2,)), candidates.turned),
                (self._pyramid((-2,)), candidates.stretched),
                (self._pyramid((0, 1, 2)), candidates.skewed),
                ((view.middle(_FLAT_SIDE) for view in self._pyramid((0, 1))), candidates.sheared),
            ]
        for views, guesser in rounds:
            for view in views:
                yield from (_Step(view, carrier, guesser) for carrier in self._carriers)
            yield None

    def _pyramid(self, steps: Sequence[int]) -> Iterator[View]:
        for step in steps:
            zoom = self._views.nominal_zoom * 2 ** (step / 2)
            fits = zoom >= (_MIN_INSET_ZOOM if step < 0 else _MIN_ZOOM)
            if fits and min(scaled(self._views.shape, zoom)) >= _MIN_VIEW_SIDE:
                yield self._views.at_zoom(zoom)

    def _outlined(self) -> Iterator[View]:
        """Straighten what looks like a picture within the frame, to the size at which it would be stamped."""
        grid = self._views.grid(self._views.nominal_zoom)
        to_picture = resize_matrix((grid.shape[0], grid.shape[1]), self._views.shape)
        for outline in find_outlines(grid, _OUTLINES):
            corners = apply(to_picture, outline)
            top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)
            seen = (math.ceil((left + right) / 2), math.ceil((top + bottom) / 2))
            shape = scaled(seen, nominal_zoom(seen))
            yield self._views.warped(between(corners_of(shape), corners), shape)

    def _read(self, guesses: Iterable[Guess | None]) -> Iterator[Reading | None]:
        """Give each guess a quick try, and the best of each round a patient one.

        A strong mark half matches in views of the wrong size, so patience waits until all have been seen.
        """
        best: Guess | None = None
        for guess in guesses:
            if guess is None:
                if best and best.candidate.evidence > _TRY_AT_ALL:
                    yield read_patiently(best, self._verdict, self._views)
                best = None
            elif guess.candidate.evidence > _TRY_AT_ONCE:
                yield read_at_once(guess, self._verdict)
                if best is None or guess.candidate.evidence > best.candidate.evidence:
                    best = guess


def _guess(step: _Step | None) -> Guess | None:
    return step and Guess(step.view, step.guesser(step.view.spectrum, step.carrier), step.carrier)

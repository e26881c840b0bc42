"""When to search a run of frames, and its first mark."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lumamark.marking.lattice.scheme import lattice_of
from lumamark.marking.lattice.views import Views
from lumamark.marking.luma import Luma
from lumamark.marking.marker import MIN_VERIFY_SIDE, Marker, check_search, check_size
from lumamark.marking.payload import Verdict
from lumamark.marking.result import Result
from lumamark.video.pooling import PicturePool

SAMPLES_PER_S = 8  # neighbouring frames share their picture and their codec's errors, so they add little

_FULL_SEARCH_EVERY_S = 3


class Sample(NamedTuple):
    start_s: float
    end_s: float
    picture: np.ndarray

    def luma(self) -> Luma:
        return check_size(Luma.of_image(self.picture), MIN_VERIFY_SIDE)


def effort_for(pooled: int, search: str) -> str | None:
    """Return how hard to search a pool of this many samples: soon after it starts, and then once a second."""
    if pooled % (_FULL_SEARCH_EVERY_S * SAMPLES_PER_S) == SAMPLES_PER_S:
        return search
    if pooled in (1, 2, 4) or pooled % SAMPLES_PER_S == 0:
        return "none" if search == "none" else "quick"
    return None


def first_mark(marker: Marker, samples: Iterable[Sample], search: str) -> Result:
    """Return the first mark whose tag checks, and take no more samples."""
    scheme, effort, sample = lattice_of(marker), None, None
    pool = PicturePool(scheme.filter, check_search(search))
    for sample in samples:
        pool.add(Views(sample.luma(), scheme.filter))
        effort = effort_for(pool.frames, search)
        if effort and (result := scheme.read_views(pool.views(), effort, Verdict())):
            return result
        # Where the mark moves, as when a print is filmed, one frame shows more than the sum of many.
        if effort == "full" and (result := marker.verify(sample.picture)):
            return result
    return scheme.read_views(pool.views(), search, Verdict()) if sample and effort != search else Result()

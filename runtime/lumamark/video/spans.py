"""Which stretches of a run of frames carry which ID."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lumamark.marking import payload as payload_code
from lumamark.marking.lattice.alignment import fold
from lumamark.marking.lattice.decoding import Reading
from lumamark.marking.lattice.scheme import LatticeScheme, describe, lattice_of
from lumamark.marking.lattice.views import Views
from lumamark.marking.luma import Luma
from lumamark.marking.marker import Marker, check_search
from lumamark.marking.payload import Verdict
from lumamark.marking.result import Result
from lumamark.video.pooling import MEMORY_FRAMES, PicturePool, finest_grid, stand_in, unit
from lumamark.video.timeline import SAMPLES_PER_S, Sample, effort_for

# Of the bar that a frame's agreement must pass, in standard deviations of chance.
_PRESENCE_RANGE = (1.5, 4.0)
_LOST_AFTER_SAMPLES = 6


@dataclass(frozen=True)
class Span:
    """A stretch of a video that carries one ID."""

    start_s: float
    end_s: float
    result: Result


class _Kept(NamedTuple):
    start_s: float
    end_s: float
    luma: Luma


def find_spans(marker: Marker, samples: Iterable[Sample], search: str) -> Iterator[Span]:
    """Pool samples until a mark reads, follow that mark from frame to frame until it is gone, and start again."""
    scheme = lattice_of(marker)
    check_search(search)
    queue = _Queue(scheme, samples)
    held: Span | None = None
    while found := _next_mark(scheme, queue, search):
        span = _follow(scheme, queue, *found)
        same = held and (held.result.payload, held.result.key_id) == (span.result.payload, span.result.key_id)
        if held and same and span.start_s - held.end_s < 2 / SAMPLES_PER_S:
            span = Span(held.start_s, span.end_s, held.result)
        elif held:
            yield held
        held = span
    if held:
        yield held


class _Queue:
    """Samples in order, shrunk to what a search needs, some of which may be handed back."""

    def __init__(self, scheme: LatticeScheme, samples: Iterable[Sample]) -> None:
        self._scheme, self._samples = scheme, iter(samples)
        self._returned: deque[_Kept] = deque()

    def take(self) -> _Kept | None:
        if self._returned:
            return self._returned.popleft()
        if (sample := next(self._samples, None)) is None:
            return None
        views = Views(sample.luma(), self._scheme.filter)
        return _Kept(sample.start_s, sample.end_s, stand_in(finest_grid(views), views.shape))

    def hand_back(self, samples: list[_Kept]) -> None:
        self._returned.extendleft(reversed(samples))


def _next_mark(
    scheme: LatticeScheme, queue: _Queue, search: str
) -> tuple[Reading, Result, list[_Kept]] | None:
    """Return the next mark, with the samples that it was read from."""
    pool = PicturePool(scheme.filter, search)
    recent: deque[_Kept] = deque(maxlen=MEMORY_FRAMES)
    while True:
        if sample := queue.take():
            recent.append(sample)
            pool.add(Views(sample.luma, scheme.filter))
        effort = effort_for(pool.frames, search) if sample else search
        if recent and effort:
            views = pool.views()
            if reading := scheme.search(views, effort, Verdict()):
                return reading, describe(reading, views), list(recent)[-pool.frames :]
        if sample is None:
            return None


def _follow(
    scheme: LatticeScheme, queue: _Queue, reading: Reading, result: Result, pooled: list[_Kept]
) -> Span:
    """Find the run of samples around the pooled ones in which the decoded code word is present."""
    code_signs = payload_code.encode(reading.decoded.payload, reading.carrier.key)

    def agreement(sample: _Kept) -> float:
        if sample.luma.shape != pooled[0].luma.shape:
            return 0.0
        view = Views(sample.luma, scheme.filter).warped(reading.view.to_picture, reading.view.shape)
        return float(unit(reading.carrier.soft_bits(fold(view.estimate, reading.to_view))) @ code_signs)

    agreements = np.array([agreement(sample) for sample in pooled])
    bar = float(np.clip(np.percentile(agreements, 90) / 2, *_PRESENCE_RANGE))
    votes = np.clip(agreements / bar - 1, -1, 1)
    totals = np.concatenate([[0], votes.cumsum()])
    runs = ((a, b) for b in range(1, len(totals)) for a in range(b))
    first, stop = max(runs, key=lambda run: totals[run[1]] - totals[run[0]])

    # A cumulative sum rides over a few faint frames, and the span ends where that sum was highest.
    queue.hand_back(pooled[stop:])
    end_s, doubt = pooled[stop - 1].end_s, 0.0
    doubtful: list[_Kept] = []
    while doubt < _LOST_AFTER_SAMPLES and len(doubtful) < MEMORY_FRAMES and (sample := queue.take()):
        doubtful.append(sample)
        doubt -= min(agreement(sample) / bar - 1, 1)
        if doubt < 0:
            end_s, doubt, doubtful = sample.end_s, 0.0, []
    queue.hand_back(doubtful)
    return Span(pooled[first].start_s, end_s, result)

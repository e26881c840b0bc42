"""Which stretches of a run of frames carry which ID."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lumamark.marking.read.frames import SAMPLES_PER_S, StreamReader
from lumamark.marking.read.thresholds import MEMORY_FRAMES, PRESENCE_AGREEMENT
from lumamark.marking.read.views import Views, stand_in
from lumamark.marking.result import Result, Span

_LOST_AFTER_SAMPLES = 6


class Sample(NamedTuple):
    start_s: float
    end_s: float
    views: Views


def find_spans(reader: StreamReader, samples: Iterable[Sample]) -> Iterator[Span]:
    """Pool samples until a mark reads, follow that mark from frame to frame until it is gone, and start again."""
    source, returned, pooled = iter(samples), deque[Sample](), deque[Sample](maxlen=MEMORY_FRAMES)

    def take() -> Sample | None:
        return returned.popleft() if returned else next(source, None)

    def frames() -> Iterator[Views]:
        pooled.clear()
        for sample in iter(take, None):
            views = sample.views
            pooled.append(sample._replace(views=stand_in(views.finest_grid(), views.shape, views.network)))
            yield views

    held: Span | None = None
    while result := reader.first_mark(frames()):
        span, unused = _follow(reader, result, list(pooled), iter(take, None))
        returned.extendleft(reversed(unused))
        same = held and (held.result.payload, held.result.key_id) == (result.payload, result.key_id)
        if held and same and span.start_s - held.end_s < 2 / SAMPLES_PER_S:
            span = Span(held.start_s, span.end_s, held.result)
        elif held:
            yield held
        held = span
    if held:
        yield held


def _follow(
    reader: StreamReader, result: Result, pooled: list[Sample], later: Iterator[Sample]
) -> tuple[Span, list[Sample]]:
    """Return the run of samples around the pooled ones in which a mark is present, and those taken after it."""

    def agreement(sample: Sample) -> float:
        return reader.presence(sample.views, result) if sample.views.shape == pooled[-1].views.shape else 0.0

    agreements = np.array([agreement(sample) for sample in pooled])
    bar = float(np.clip(np.percentile(agreements, 90) / 2, *PRESENCE_AGREEMENT))
    totals = np.concatenate([[0], np.clip(agreements / bar - 1, -1, 1).cumsum()])
    runs = ((a, b) for b in range(1, len(totals)) for a in range(b))
    first, stop = max(runs, key=lambda run: totals[run[1]] - totals[run[0]])

    # A cumulative sum rides over a few faint frames, and the span ends where that sum was highest.
    end_s, doubt, waiting = pooled[stop - 1].end_s, 0.0, iter(pooled[stop:])
    doubtful: list[Sample] = []
    for sample in itertools.chain(waiting, later):
        doubtful.append(sample)
        doubt -= min(agreement(sample) / bar - 1, 1)
        if doubt < 0:
            end_s, doubt, doubtful = sample.end_s, 0.0, []
        if doubt >= _LOST_AFTER_SAMPLES or len(doubtful) == MEMORY_FRAMES:
            break
    return Span(pooled[first].start_s, end_s, result), [*doubtful, *waiting]

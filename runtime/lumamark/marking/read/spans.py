"""Which stretches of a run of frames carry which ID."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from lumamark.marking.read.frames import SAMPLES_PER_S, Sample, StreamReader
from lumamark.marking.read.thresholds import MEMORY_FRAMES, PRESENCE_AGREEMENT
from lumamark.marking.read.views import stand_in
from lumamark.marking.result import Result, Span

_LOST_AFTER_SAMPLES = 6
_CHALLENGE_SAMPLES = 4
_KNOWN_MARKS = 4  # the latest, which a codec may have kept
# In agreement, for another ID to take over. What a codec has kept of an earlier one neither rises nor leads.
_RIVAL_RISE, _RIVAL_LEAD = 6.0, 3.0


def first_span(reader: StreamReader, samples: Iterable[Sample]) -> Span | None:
    """Return the first mark, with the samples that gave it. No later one is taken."""
    result, pooled = _first_mark(reader, samples)
    if not result:
        return None
    first, stop = _present(_agreements(reader, result, pooled))[:2] if len(pooled) > 1 else (0, 1)
    return Span(pooled[first].start_s, pooled[stop - 1].end_s, result)


def find_spans(reader: StreamReader, challenger: StreamReader, samples: Iterable[Sample]) -> Iterator[Span]:
    """Pool samples until a mark reads, follow that mark from frame to frame until it is gone, and start again.

    An ID seems present where another is if their code words are alike, or if a codec keeps a still scene from one to
    the other. `challenger`, which should search briefly, reads each half second that is followed, and another ID that
    comes up there takes over.
    """
    source, returned = iter(samples), deque[Sample]()

    def take() -> Sample | None:
        return returned.popleft() if returned else next(source, None)

    held: Span | None = None
    rival, known = None, deque[Result](maxlen=_KNOWN_MARKS)
    while (found := rival or _first_mark(reader, iter(take, None)))[0]:
        known.append(found[0])
        span, rival, unused = _follow(reader, challenger, list(known), found[1], iter(take, None))
        returned.extendleft(reversed(unused))
        if held and _are_same(held.result, span.result) and span.start_s - held.end_s < 2 / SAMPLES_PER_S:
            span = Span(held.start_s, span.end_s, held.result)
        elif held:
            yield held
        held = span
    if held:
        yield held


def _first_mark(reader: StreamReader, samples: Iterable[Sample]) -> tuple[Result, list[Sample]]:
    pooled = deque[Sample](maxlen=MEMORY_FRAMES)

    def frames() -> Iterator[Sample]:
        for sample in samples:
            views = sample.views
            pooled.append(sample._replace(views=stand_in(views.finest_grid(), views.shape, views.network)))
            yield sample

    return reader.first_mark(frames()), list(pooled)


def _are_same(one: Result, other: Result) -> bool:
    return (one.payload, one.key_id) == (other.payload, other.key_id)


def _agreements(
    reader: StreamReader, result: Result, samples: list[Sample], like: Sample | None = None
) -> np.ndarray:
    """`result` was read in frames of the size of `like`, by default the last sample."""
    shape = (like or samples[-1]).views.shape
    return np.array(
        [reader.presence(each.views, result) if each.views.shape == shape else 0.0 for each in samples]
    )


def _present(agreements: np.ndarray) -> tuple[int, int, float]:
    """Return the first and the stop of the run in which a mark is present, and the bar for that."""
    bar = float(np.clip(np.percentile(agreements, 90) / 2, *PRESENCE_AGREEMENT))
    totals = np.concatenate([[0], np.clip(agreements / bar - 1, -1, 1).cumsum()])
    runs = ((a, b) for b in range(1, len(totals)) for a in range(b))
    return *max(runs, key=lambda run: totals[run[1]] - totals[run[0]]), bar


def _follow(
    reader: StreamReader,
    challenger: StreamReader,
    known: list[Result],
    pooled: list[Sample],
    later: Iterator[Sample],
) -> tuple[Span, tuple[Result, list[Sample]] | None, list[Sample]]:
    """Return the run around the pooled samples that holds the last `known` mark; a rival with its own; and the rest."""
    result = known[-1]
    first, stop, bar = _present(_agreements(reader, result, pooled))
    recent = deque([pooled[stop - 1]], maxlen=3 * _CHALLENGE_SAMPLES)  # the span's last samples
    doubtful: list[Sample] = []
    doubt, unchallenged, waiting, rival = 0.0, 0, iter(pooled[stop:]), None

    def challenge() -> Result | None:
        taken = list(recent)[-min(unchallenged, _CHALLENGE_SAMPLES) :]
        read = challenger.rival((each.views for each in taken), known)
        if not read or _are_same(read, result):
            return None
        theirs = _agreements(reader, read, list(recent))
        has_come = theirs[-1] - theirs.min() > _RIVAL_RISE or lead(read, taken[-1:])[0] < -_RIVAL_LEAD
        return read if has_come else None

    def lead(rival: Result, samples: list[Sample]) -> np.ndarray:
        return _agreements(reader, result, samples, pooled[-1]) - _agreements(reader, rival, samples)

    # A cumulative sum rides over a few faint frames, and the span ends where that sum was highest.
    for sample in itertools.chain(waiting, later):
        doubtful.append(sample)
        doubt -= min(_agreements(reader, result, [sample], pooled[-1])[0] / bar - 1, 1)
        if doubt < 0:
            recent.extend(doubtful)
            doubt, doubtful, unchallenged = 0.0, [], unchallenged + len(doubtful)
        if unchallenged >= _CHALLENGE_SAMPLES:
            rival, unchallenged = challenge(), 0
        if rival or doubt >= _LOST_AFTER_SAMPLES or len(doubtful) == MEMORY_FRAMES:
            break
    kept, taken_over = list(recent), None
    if rival := rival or (challenge() if unchallenged else None):
        leads = lead(rival, kept)
        ours = int((leads[:-1] - (leads.max() + leads[-1]) / 2).cumsum().argmax()) + 1
        kept, taken_over = kept[:ours], (rival, kept[ours:])
    return Span(pooled[first].start_s, kept[-1].end_s, result), taken_over, [*doubtful, *waiting]

"""A quick look along a whole recording, for the offsets at which parts of a copy may lie."""

from __future__ import annotations

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.placing import Placed

_FEATURES = 48
_BASIS_FRAMES = 160
_SAMPLE_S = 0.1
_JUMPS = (
    0.8,
    4.0,
    30.0,
)  # in the log of a squared distance: a path for short pieces, and two for still scenes
_BLOCK = 1 << 22  # distances at a time
_MAX_SLOTS = 1 << 20
_SLOPE_SAMPLES = 600


class Search:
    """Frames as a few principal components of the recording, so that its small moving parts count."""

    def __init__(self, placed: Placed) -> None:
        ours, theirs = (each.reshape(len(each), -1) for each in (placed.cells, placed.recorded.cells))
        some = theirs[np.linspace(0, len(theirs) - 1, _BASIS_FRAMES).astype(int)].astype(np.float64)
        centred = some - some.mean(0)
        basis = np.linalg.eigh(centred @ centred.T)[1][:, -_FEATURES:].T @ centred
        basis = (basis / (UNIT * np.linalg.norm(basis, axis=1, keepdims=True) + 1)).astype(np.float32).T
        mean = some.mean(0).astype(np.float32)

        def features(frames: np.ndarray) -> np.ndarray:
            return np.vstack([(frames[at : at + 4096] - mean) @ basis for at in range(0, len(frames), 4096)])

        self._samples = np.unique(np.floor(placed.times_s[:-1] / _SAMPLE_S), return_index=True)[1]
        self._times_s = placed.times_s[self._samples]
        self._ours, self._theirs = features(ours)[self._samples], features(theirs)
        self._floor = 0.05 * placed.shown.sum()

    def offsets(self, starts_s: np.ndarray) -> list[tuple[float, float, float]]:
        """Return (offset, start, end) for each part of the best paths. `starts_s` are the recorded frames' times."""
        span_s = starts_s[-1] - starts_s[0]
        step_s = max(span_s / max(len(starts_s) - 1, 1), (self._times_s[-1] + span_s) / _MAX_SLOTS, 0.004)
        frames = nearest(starts_s, starts_s[0] + step_s * np.arange(round(span_s / step_s) + 1))
        slots = np.rint(self._times_s / step_s).astype(int)
        theirs, rows = self._theirs[frames], max(_BLOCK // len(frames), 1)
        shape = len(_JUMPS), len(frames) + slots[-1]
        totals, since = np.full(shape, np.inf, np.float32), np.zeros(shape, np.int32)
        bests = np.zeros((len(_JUMPS), len(slots), 2), np.int64)
        for first in range(0, len(slots), rows):
            costs = np.log(self._distances(self._ours[first : first + rows], theirs))
            for path, jump in enumerate(_JUMPS):
                follow(costs, slots[-1] - slots, first, jump, totals[path], since[path], bests[path])
        parts = []
        for path_bests in bests:
            sample = len(slots) - 1
            while sample >= 0:
                state, jumped = path_bests[sample]
                offset_s = starts_s[0] + (state - slots[-1]) * step_s
                parts.append((float(offset_s), float(self._times_s[jumped]), float(self._times_s[sample])))
                sample = jumped - 1
        return parts

    def speed(self, starts_s: np.ndarray) -> float | None:
        """Return how fast the recording's clock runs beside the copy's, by frames that have one clear match."""
        middle = max(len(self._ours) - _SLOPE_SAMPLES, 0) // 2
        ours, times_s = (each[middle : middle + _SLOPE_SAMPLES] for each in (self._ours, self._times_s))
        places, clear = np.zeros(len(ours)), np.zeros(len(ours), bool)
        for index, sample in enumerate(ours):
            distances = self._distances(sample[None], self._theirs)[0]
            places[index], clear[index] = (
                starts_s[distances.argmin()],
                distances.min() < np.median(distances) / 4,
            )
        first, second = np.triu_indices(len(ours), 1)
        apart_s = times_s[second] - times_s[first]
        usable = clear[first] & clear[second] & (apart_s > 0.25)
        slopes, apart_s = ((places[second] - places[first]) / apart_s)[usable], apart_s[usable]
        if not (apart_s < 1.2).any() or (speed := float(np.median(slopes[apart_s < 1.2]))) <= 0:
            return None
        for reach_s in (3.0, 10.0, 60.0):  # longer pairs are more exact, if no cut lies between
            fits = (apart_s < reach_s) & (np.abs(slopes / speed - 1) * apart_s < 0.15)
            speed = float(np.average(slopes[fits], weights=apart_s[fits] ** 2)) if fits.any() else speed
        return speed

    def _distances(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        squares = np.einsum("ij,ij->i", theirs, theirs) - 2 * ours @ theirs.T
        squares += np.einsum("ij,ij->i", ours, ours)[:, None]
        return np.maximum(squares, 0, out=squares) + np.float32(self._floor)


def nearest(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the member that is nearest to each value."""
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)


@fast_kernel
def follow(
    costs: np.ndarray,
    places: np.ndarray,
    first: int,
    jump: float,
    totals: np.ndarray,
    since: np.ndarray,
    bests: np.ndarray,
) -> None:
    """Take Viterbi's steps for samples from `first` on. A sample's `costs` are those of the states from its place on.

    A path stays in its state or jumps from the best, so a state keeps only its last jump, in `since`. `bests` gets
    each sample's best state and that jump. `totals` count from the best, and start at infinity.
    """
    width, most = costs.shape[1], np.float32(jump)
    for row in range(len(costs)):
        sample = first + row
        total, began, cost = totals[places[sample] :][:width], since[places[sample] :][:width], costs[row]
        for state in range(width):
            began[state] = sample if total[state] > most else began[state]
            total[state] = min(total[state], most) + cost[state]
        best = 0
        for state in range(width):
            if total[state] < total[best]:
                best = state
        bests[sample, 0], bests[sample, 1], least = places[sample] + best, began[best], total[best]
        for state in range(width):
            total[state] -= least

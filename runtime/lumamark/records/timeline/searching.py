"""A quick look along a whole recording, for the offsets at which parts of a copy may lie."""

from __future__ import annotations

import numpy as np

from lumamark.records.timeline.chain import UNIT
from lumamark.records.timeline.placing import Placed

_FEATURES = 48
_BASIS_FRAMES = 160
_SAMPLE_S = 0.1
_JUMP = 1.0  # in the log of a squared distance. Low, since a wrong offset here costs only time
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
        """Return (offset, start, end) for each part of the best path. `starts_s` are the recorded frames' times."""
        span_s = starts_s[-1] - starts_s[0]
        step_s = max(span_s / len(starts_s), (self._times_s[-1] + span_s) / _MAX_SLOTS, 0.004)
        frames = nearest(starts_s, starts_s[0] + step_s * np.arange(round(span_s / step_s) + 1))
        slots = np.rint(self._times_s / step_s).astype(int)
        theirs, last = self._theirs[frames], slots[-1]
        # Viterbi, where a state is an offset. A path stays or jumps from the best, so each keeps only its last jump.
        totals, since = np.zeros(len(frames) + last, np.float32), np.zeros(len(frames) + last, np.int32)
        bests, rows, previous, lowest = [], max(_BLOCK // len(frames), 1), 0, 0.0
        for first in range(0, len(slots), rows):
            costs = np.log(self._distances(self._ours[first : first + rows], theirs))
            costs -= costs.min(1, keepdims=True)
            for sample, cost in enumerate(costs, first):
                window = np.s_[last - slots[sample] : last - slots[sample] + len(frames)]
                total, began = totals[window], since[window]
                if sample:
                    total[: slots[sample] - previous] = (
                        np.inf
                    )  # these offsets have only now reached the recording
                    jumps = total > lowest + _JUMP
                    total[jumps], began[jumps] = lowest + _JUMP, sample
                total += cost
                best = int(total.argmin())
                lowest, previous = float(total[best]), slots[sample]
                bests.append((starts_s[0] + (best - slots[sample]) * step_s, int(began[best])))
        parts, sample = [], len(slots) - 1
        while sample >= 0:
            offset_s, jumped = bests[sample]
            parts.append((float(offset_s), float(self._times_s[jumped]), float(self._times_s[sample])))
            sample = jumped - 1
        return parts[::-1]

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

"""Dividing a run of summaries where the scene is cut, or its motion changes.

Packed together, a calm second would be as rough as the wild one beside it, and too rough to show a splice.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

_CUT_LEVELS, _CUT_RATIO = 6.0, 3.0  # a frame's mean change, and its ratio to those around it
_MAX_CUTS = 8
_CALM_LEVELS = 0.3  # added to each change, since noise is no motion
_LEAST_FRAMES = 8  # on each side of a change of motion
_CHANGE = 1.0  # in the mean log of the motion, for a shot to be divided
_ROUGHNESS = 0.5  # a shot's step grows as this power of its motion
_MEAN_STEP = 0.6  # at most


class Shot(NamedTuple):
    """Its steps are multiples of one that the budget sets."""

    frames: int
    mean_step: float  # for each block's mean
    step: float


def shots_of(cells: np.ndarray) -> list[Shot]:
    """Divide [frames, rows, columns]."""
    changes = np.abs(np.diff(cells.reshape(len(cells), -1), axis=0)).mean(1)  # from each frame to the next
    around = np.pad(changes, 1)
    leaps = changes - np.maximum(_CUT_LEVELS, _CUT_RATIO * np.minimum(around[2:], around[:-2]))
    leaps[changes < 1.5 * np.maximum(around[2:], around[:-2])] = 0
    cuts = [each + 1 for each in np.argsort(leaps)[-_MAX_CUTS:] if leaps[each] > 0]
    motion, shots = np.log(changes + _CALM_LEVELS), []
    for first, stop in itertools.pairwise([0, *sorted(cuts), len(cells)]):
        shots += _divided(motion[first : stop - 1])
    return shots


def _divided(motion: np.ndarray) -> list[Shot]:
    """Divide the frames between which these are the log changes."""
    before = np.arange(_LEAST_FRAMES, len(motion) - _LEAST_FRAMES)
    if len(before):
        sums, after = motion.cumsum()[before - 1], len(motion) - before
        gaps = np.abs(sums / before - (motion.sum() - sums) / after)
        best = int((gaps * np.sqrt(before * after)).argmax())
        if gaps[best] > _CHANGE:
            return _divided(motion[: before[best]]) + _divided(motion[before[best] + 1 :])
    step = float(np.exp(_ROUGHNESS * motion.mean())) if len(motion) else 3.0
    return [Shot(len(motion) + 1, min(step, _MEAN_STEP), step)]

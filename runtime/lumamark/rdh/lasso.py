"""The LASSO predictor's training: sliding Gram sums and coordinate descent, in exact integers.

Arrays end in an axis of a row's targets, or of its blocks, which are four columns wide. The two targets that a row
has in a block share their weights. Blocks are trained a strip at a time, whose sums then stay in the cache.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lumamark.errors import InputError
from lumamark.jit import exact_kernel
from lumamark.pixels.aligned import aligned_zeros
from lumamark.pixels.lanes import cast, full, last, least, load, most, prefetch, running_sums, store, sum_runs

REACH = 3
WEIGHT_BITS = 12
BLOCK_COLUMNS = 4
_WEIGHT_LIMIT = 4 << WEIGHT_BITS
_FEATURE_LIMIT = 1023  # keeps the Gram sums of the largest window within int32
_ACTIVITY_FLOOR = 64
PENALTY = 16384
_THRESHOLD = PENALTY << WEIGHT_BITS
_RIDGE = 32768  # keeps the weights defined and small in flat areas
_STRIP = 128  # blocks
_SUMMED = 16  # blocks at once; also the most by which a window is wider than a block
_SUMMED_TARGETS = 2 * _SUMMED
_FITTED = 32

# The neighbours that a reader knows, nearest first: all of the other parity, and earlier ones of its own.
OFFSETS = sorted(
    (
        (dy, dx)
        for dy in range(-REACH, REACH + 1)
        for dx in range(-REACH, REACH + 1)
        if dy * dy + dx * dx <= 13 and ((dy + dx) % 2 or (dy, dx) < (0, 0))
    ),
    key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, offset),
)
SUPPORT_RANGE = range(4, len(OFFSETS) + 1)
WINDOW_RANGE = range(1, 33)


@dataclass(frozen=True)
class Lasso:
    """The predictor's size: `support` pixels (the paper's N), trained on `window` rows (its L)."""

    support: int = 26
    window: int = 17

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("support", self.support, SUPPORT_RANGE),
            ("window", self.window, WINDOW_RANGE),
        ):
            if not isinstance(value, int) or value not in allowed:
                raise InputError(
                    f"{name} is a whole number from {allowed[0]} to {allowed[-1]}, not {value!r}"
                )

    def trainer(self, taps: int, width: int) -> Trainer:
        """Start training afresh, for one pass over rows of `width` samples."""
        return Trainer(taps, width, self.window)


class Trainer:
    """Fits each row's weights to the rows above. The scan reads `weights` and fills the other two arrays."""

    def __init__(self, taps: int, width: int, window: int) -> None:
        self.blocks = -(-width // BLOCK_COLUMNS)
        strips, radius = -(-self.blocks // _STRIP), window // BLOCK_COLUMNS
        room = strips * _STRIP + _SUMMED  # which also keeps rows from sharing the cache's sets
        self.weights = aligned_zeros((taps, room), np.int32)
        self.features = aligned_zeros((taps + 1, 2 * room), np.int32)  # the last is the target itself
        self.activities = np.zeros(2 * room, np.int32)
        # Each row starts with `radius` blocks of zeros, so that a block's window starts at the block's own index.
        self._history = aligned_zeros((window + 1, taps + 1, 2 * room), np.int16)
        self._sums = aligned_zeros((strips, (taps + 1) * (taps + 2) // 2, _STRIP), np.int32)
        self._totals = aligned_zeros((taps + 1, _STRIP + 2 * _SUMMED), np.int32)
        self._fitted, self._radius = aligned_zeros((taps, _FITTED), np.float64), radius

    @property
    def gram(self) -> np.ndarray:
        """Each block's sums of products, as [the lower triangle row by row, block]."""
        return np.hstack(list(self._sums))

    def learn(self, row: int, targets: int) -> None:
        """Take in the row just scanned, which has so many targets, and fit the weights for the next."""
        depth = len(self._history)
        newest, oldest = self._history[row % depth], self._history[(row + 1) % depth]
        _normalise(self.features, self.activities, targets, 2 * self._radius, newest)
        _train(
            newest, oldest, self.blocks, self._radius, self._totals, self._sums, self._fitted, self.weights
        )


@exact_kernel
def _normalise(
    features: np.ndarray, gains: np.ndarray, targets: int, margin: int, scaled: np.ndarray
) -> None:
    """Divide each sample by its activity, so that one penalty suits all textures and bit depths.

    `gains` comes in as the activities.
    """
    for target in range(targets):
        gains[target] = np.int32(2.0**31 / (gains[target] + _ACTIVITY_FLOOR))
    for tap in range(len(features)):
        raw, out = features[tap], scaled[tap, margin:]
        for target in range(targets):
            value = np.int32((raw[target] * gains[target] + (1 << 20)) >> 21)
            out[target] = max(-_FEATURE_LIMIT, min(_FEATURE_LIMIT, value))
        out[targets] = 0  # the row that was here before may have had one more


@exact_kernel
def _train(
    new: np.ndarray,
    old: np.ndarray,
    blocks: int,
    radius: int,
    totals: np.ndarray,
    sums: np.ndarray,
    fitted: np.ndarray,
    weights: np.ndarray,
) -> None:
    for strip in range(len(sums)):
        first = strip * _STRIP
        count = min(_STRIP, blocks - first)
        _slide(new, old, first, count, radius, totals, sums[strip])
        for block in range(0, count, _FITTED):
            _descend(sums[strip], block, fitted, weights, first + block)


@exact_kernel
def _slide(
    new: np.ndarray,
    old: np.ndarray,
    first: int,
    count: int,
    radius: int,
    totals: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Move a strip's sums down a row. Each block's reach `radius` blocks to either side."""
    length = new.shape[1]
    for j in range(len(new)):
        for k in range(j + 1):
            total = full(_SUMMED, np.int32(0))  # running sums, which may wrap harmlessly
            for block in range(0, count + 2 * radius, _SUMMED):
                at_j, at_k = j * length + 2 * (first + block), k * length + 2 * (first + block)
                entering = cast(load(new, at_j, _SUMMED_TARGETS), np.int32) * load(new, at_k, _SUMMED_TARGETS)
                leaving = cast(load(old, at_j, _SUMMED_TARGETS), np.int32) * load(old, at_k, _SUMMED_TARGETS)
                running = running_sums(sum_runs(entering, _SUMMED) - sum_runs(leaving, _SUMMED))
                store(totals, k * totals.shape[1] + _SUMMED + block, total + running)
                total = total + last(running)
                prefetch(gram, (j * (j + 1) // 2 + k) * _STRIP + block)
        for k in range(j + 1):
            for block in range(0, count, _SUMMED):
                at, before = (
                    (j * (j + 1) // 2 + k) * _STRIP + block,
                    k * totals.shape[1] + _SUMMED - 1 + block,
                )
                change = load(totals, before + 2 * radius + 1, _SUMMED) - load(totals, before, _SUMMED)
                store(gram, at, load(gram, at, _SUMMED) + change)


@exact_kernel
def _descend(gram: np.ndarray, block: int, fitted: np.ndarray, weights: np.ndarray, place: int) -> None:
    """Run one sweep of coordinate descent from the previous row's weights. More sweeps predict no better.

    Every sum is a whole number below 2**52, so floats hold it exactly, and their quotient is the integers'.
    """
    taps, room = weights.shape
    for j in range(taps):
        store(fitted, j * _FITTED, load(weights, j * room + place, _FITTED))
    for j in range(taps):
        row = j * (j + 1) // 2
        target = load(gram, (taps * (taps + 1) // 2 + j) * _STRIP + block, _FITTED)
        pull, pair = cast(target, np.float64) * (1 << WEIGHT_BITS), row + j
        for k in range(j + 1, taps):
            pair += k
            pull = pull - load(fitted, k * _FITTED, _FITTED) * load(gram, pair * _STRIP + block, _FITTED)
        for k in range(j):  # the newest weight comes last, so that less waits for its division
            pull = pull - load(fitted, k * _FITTED, _FITTED) * load(gram, (row + k) * _STRIP + block, _FITTED)
        energy = cast(load(gram, (row + j) * _STRIP + block, _FITTED), np.float64) + _RIDGE
        shrunk = pull - most(least(pull, _THRESHOLD), -_THRESHOLD)
        weight = cast(most(least(shrunk / energy, _WEIGHT_LIMIT), -_WEIGHT_LIMIT), np.int32)
        store(fitted, j * _FITTED, weight)
        store(weights, j * room + place, weight)

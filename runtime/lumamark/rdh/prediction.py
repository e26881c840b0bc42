"""The checkerboard passes: each target's prediction and class, from what a reader knows at that point."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lumamark.jit import exact_kernel
from lumamark.pixels.lanes import cast, doubled, evens, full, load, store
from lumamark.rdh.expansion import undo_sample
from lumamark.rdh.lasso import OFFSETS, REACH, WEIGHT_BITS, Lasso, Trainer

CLASSES = 128
_CLASSES_PER_OCTAVE = 6
_FRACTION_BITS = WEIGHT_BITS + 2  # features are in quarters of a grey level
_NEAR_LIMIT = 2
_LEFT_TAP = OFFSETS.index((0, -2))  # the one neighbour that a reader restores within the row
_SPAN, _TARGETS, _BLOCKS = 32, 16, 8  # a vector's samples, and what they hold
_NO_BITS = np.zeros(0, np.uint8)
_NO_RUNS = np.zeros((0, 2), np.int64)

# floor(6 log2(n)) below 256, and the bit lengths that bring larger numbers down to there.
_LOGARITHMS = np.array([0] + [(n**_CLASSES_PER_OCTAVE).bit_length() - 1 for n in range(1, 256)], np.uint8)
_BIT_LENGTHS = np.repeat(np.arange(17, dtype=np.uint8), [1] + [1 << bits for bits in range(16)])


@dataclass(frozen=True)
class Targets:
    """One pass's samples in raster order: uint16 values, int32 guesses (see `locate`) and uint8 classes."""

    values: np.ndarray
    guesses: np.ndarray
    classes: np.ndarray


class Canvas:
    """A working copy of a band of rows, as padded planes. Pass 2c + p has channel c's samples of parity p."""

    def __init__(self, band: np.ndarray) -> None:
        self.height, self.width, channels = band.shape
        self.top = int(np.iinfo(band.dtype).max)
        self.passes = 2 * channels
        shape = (channels, self.height + 2 * REACH, self.width + 2 * REACH)
        self._samples = np.zeros(math.prod(shape) + _SPAN, np.uint16)  # the last vector reads past the planes
        self._planes = self._samples[:-_SPAN].reshape(shape)
        self._inside = self._planes[:, REACH:-REACH, REACH:-REACH]
        self._inside[...] = band.transpose(2, 0, 1)

    def copy_to(self, band: np.ndarray) -> None:
        """Write the samples into `band`, shaped like the one that they came from."""
        for channel, plane in enumerate(self._inside):
            band[..., channel] = plane

    def count(self, number: int) -> int:
        """Return the number of targets in a pass."""
        return (self.height * self.width + 1 - number % 2) // 2

    def predict(self, number: int, lasso: Lasso | None) -> Targets:
        """Predict a pass, with the rhombus if `lasso` is None."""
        return self._scan(number, lasso, _NO_RUNS, self.count(number), _NO_BITS, 0)[0]

    def undo(
        self, number: int, lasso: Lasso | None, runs: np.ndarray, start: int, stack: np.ndarray, depth: int
    ) -> int:
        """Restore a pass from target `start` on, pushing its bits onto `stack`. Returns the new depth."""
        return self._scan(number, lasso, runs, start, stack, depth)[1]

    def store(self, number: int, values: np.ndarray) -> None:
        """Replace a pass's samples."""
        plane = self._inside[number // 2]
        upper, lower = plane[0::2, number % 2 :: 2], plane[1::2, 1 - number % 2 :: 2]
        paired = len(lower) * self.width  # two rows hold `width` targets between them
        pairs = values[:paired].reshape(-1, self.width)
        upper[: len(lower)], lower[...] = np.hsplit(pairs, [upper.shape[1]])
        upper[len(lower) :] = values[paired:].reshape(-1, upper.shape[1])

    def _pad(self, parity: int) -> None:
        """Fill the margins from the nearest samples that this pass leaves alone: a mirror shows targets."""
        planes, inside = self._planes, self._inside
        for margin, edge, inner in ((slice(0, REACH), 0, 1), (slice(-REACH, None), -1, -2)):
            is_target = (np.arange(self.height) + edge % self.width) % 2 == parity
            column = np.where(is_target, inside[:, :, inner], inside[:, :, edge])
            planes[:, REACH:-REACH, margin] = column[:, :, None]
        for margin, edge, inner in ((slice(0, REACH), 0, 1), (slice(-REACH, None), -1, -2)):
            is_target = (np.arange(self.width) + edge % self.height) % 2 == parity
            row = np.where(is_target, inside[:, inner], inside[:, edge])
            planes[:, margin] = row[:, None, np.arange(-REACH, self.width + REACH).clip(0, self.width - 1)]

    def _taps(self, channel: int, lasso: Lasso | None) -> np.ndarray:
        """Return (offset of the sample, offset of the rhombus that centres it) in the flattened planes."""
        plane, stride = self._planes[0].size, self._planes.shape[2]
        if lasso is None:
            return np.zeros((0, 2), np.int64)
        own = [(dy * stride + dx, 0) for dy, dx in OFFSETS[: lasso.support]]
        # The other colours' errors at the same pixel tell much about this one's.
        others = [((other - channel) * plane,) * 2 for other in range(len(self._planes)) if other != channel]
        return np.array(own + others, np.int64)

    def _scan(
        self, number: int, lasso: Lasso | None, runs: np.ndarray, start: int, stack: np.ndarray, depth: int
    ) -> tuple[Targets, int]:
        channel, parity = divmod(number, 2)
        self._pad(parity)
        taps = self._taps(channel, lasso)
        trainer = lasso.trainer(len(taps), self.width) if lasso else Trainer(0, 0, 0)
        found = tuple(np.empty(self.count(number), dtype) for dtype in (np.uint16, np.int32, np.uint8))
        stride = self._planes.shape[2]
        layout = (channel * self._planes[0].size + REACH * stride + REACH, stride, parity, self.top)
        shifts, spreads = np.zeros(len(trainer.activities), np.int64), np.zeros(stride, np.int64)
        model = (
            shifts,
            trainer.weights,
            trainer.features,
            trainer.activities,
            bool(lasso and lasso.support > _LEFT_TAP),
        )
        rows_at_once = 1 if lasso else self.height
        for row in range(0, self.height, rows_at_once):
            first = (row + parity) % 2
            count = (self.width + 1 - first) // 2
            if lasso:
                at = layout[0] + row * stride + first
                _weigh(self._samples, at, stride, count, taps, trainer.weights, trainer.features, shifts)
            rows = (row, row + rows_at_once)
            depth = _scan_rows(
                self._samples, layout, rows, model, spreads, found, (runs, start, stack, depth)
            )
            if lasso:
                trainer.learn(row, count)
        return Targets(*found), depth


@exact_kernel
def _alternate(samples: np.ndarray, at: int) -> Any:
    return cast(evens(load(samples, at, _SPAN)), np.int32)


@exact_kernel
def _rhombi(samples: np.ndarray, at: int, stride: int) -> Any:
    across = _alternate(samples, at - 1) + _alternate(samples, at + 1)
    return across + _alternate(samples, at - stride) + _alternate(samples, at + stride)


@exact_kernel
def _weigh(
    samples: np.ndarray,
    origin: int,
    stride: int,
    count: int,
    taps: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """Take the features of a row's targets, and by how much the weights shift each estimate from its rhombus."""
    for target in range(0, count, _TARGETS):
        at = origin + 2 * target
        cross, shift = _rhombi(samples, at, stride), full(_TARGETS, 0.0)  # exact, being below 2**52
        for tap in range(len(taps)):
            centre = _rhombi(samples, at + taps[tap, 1], stride) if taps[tap, 1] else cross
            feature = _alternate(samples, at + taps[tap, 0]) * 4 - centre
            store(features, tap * features.shape[1] + target, feature)
            weight = doubled(load(weights, tap * weights.shape[1] + (target >> 1), _BLOCKS))
            shift = shift + cast(feature, np.float64) * weight
        store(shifts, target, shift)


@exact_kernel
def _read(samples: np.ndarray, at: int) -> Any:
    return np.int64(samples[np.uint64(at)])  # an unsigned index spares the check for a negative one


@exact_kernel
def _rhombus(samples: np.ndarray, at: int, stride: int) -> int:
    return (
        _read(samples, at - stride)
        + _read(samples, at - 1)
        + _read(samples, at + 1)
        + _read(samples, at + stride)
    )


@exact_kernel
def _roughness(samples: np.ndarray, at: int, stride: int) -> int:
    """Sum the diagonal differences within the rhombus, and from it to the next ring out."""
    north, south = _read(samples, at - stride), _read(samples, at + stride)
    west, east = _read(samples, at - 1), _read(samples, at + 1)
    inner = abs(north - west) + abs(north - east) + abs(south - west) + abs(south - east)
    outer = 0
    for side in (-1, 1):
        outer += abs(north - _read(samples, at - 2 * stride + side))
        outer += abs(south - _read(samples, at + 2 * stride + side))
        outer += abs(west - _read(samples, at - 2 + side * stride))
        outer += abs(east - _read(samples, at + 2 + side * stride))
    return 4 * inner + 2 * outer


@exact_kernel
def _classify(activity: int) -> int:
    """Return a class from 0 up, on a logarithmic scale that spans 8-bit skies and 16-bit noise."""
    lifted = activity + 16
    octaves = np.int64(_BIT_LENGTHS[lifted >> 8])
    return _LOGARITHMS[lifted >> octaves] + _CLASSES_PER_OCTAVE * (octaves - 4)


@exact_kernel
def _guess(estimate: int, top: int) -> int:
    """Round a fixed-point estimate, and put the even ranks on the side that faces away from it."""
    nearest = (estimate + (1 << _FRACTION_BITS - 1)) >> _FRACTION_BITS
    upwards = estimate <= nearest << _FRACTION_BITS
    if nearest <= _NEAR_LIMIT or nearest >= top - _NEAR_LIMIT:
        upwards = nearest <= _NEAR_LIMIT  # inwards, so that clipped areas carry bits and need no flags
    return 2 * nearest + upwards


@exact_kernel
def _scan_rows(
    samples: np.ndarray,
    layout: tuple,
    rows: tuple,
    model: tuple,
    spreads: np.ndarray,
    found: tuple,
    undo: tuple,
) -> int:
    """Predict and classify the targets of some rows, restoring those from index `start` on as it goes.

    Writer and reader both run this loop. `spreads` holds each column's latest smoothed prediction error.
    """
    origin, stride, parity, top = layout
    shifts, weights, features, activities, has_left_tap = model
    values, guesses, classes = found
    runs, start, stack, depth = undo
    width = stride - 2 * REACH
    index = (rows[0] * width + 1 - parity) // 2
    for y in range(rows[0], rows[1]):
        restored = 0  # what the target before gained
        for x in range((y + parity) & 1, width, 2):
            at = origin + y * stride + x
            target = np.uint64(x >> 1)
            cross = _rhombus(samples, at, stride)
            estimate = cross << WEIGHT_BITS
            if len(weights):
                estimate += shifts[target]
                if has_left_tap:
                    features[_LEFT_TAP, target] += 4 * restored
                    estimate += 4 * restored * weights[_LEFT_TAP, np.uint64(x >> 2)]
            estimate = max(0, min(top << _FRACTION_BITS, estimate))
            guess = _guess(estimate, top)

            column = x + REACH
            spread = _read(spreads, column - 2) + _read(spreads, column - 1) + _read(spreads, column + 1)
            spread += (_read(spreads, column) + _read(spreads, column + 3)) >> 1
            activity = (5 * spread >> 4) + _roughness(samples, at, stride)
            kind = _classify(activity)

            value = marked = _read(samples, at)
            if index >= start and runs[kind, 1]:
                value, depth = undo_sample(value, guess, runs[kind, 0], runs[kind, 1], top, stack, depth)
                samples[at] = value
            restored = value - marked
            error = abs((value << _FRACTION_BITS) - estimate) >> (_FRACTION_BITS - 6)
            spreads[column] = (12 * error + 5 * spread) >> 5  # 3/8 of this error, 5/8 of the mean
            values[index], guesses[index], classes[index] = value, guess, kind
            index += 1
            if len(weights):
                features[len(weights), target] = 4 * value - cross
                activities[target] = activity
        for margin in range(REACH):
            spreads[margin] = spreads[REACH]
            spreads[stride - 1 - margin] = spreads[stride - 1 - REACH]
    return depth

"""The paper's plain embedding, and the least-squares predictors that it compares with.

The kernels are the product's. What differs is the plan: one pair of thresholds for a whole pass, applied to
the samples whose rhombus has a local variance below a third threshold, as in Sachnev et al.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lumamark.rdh.expansion import LEVELS, embed_pass
from lumamark.rdh.lasso import WEIGHT_BITS, Lasso, Trainer
from lumamark.rdh.planning import Histograms
from lumamark.rdh.prediction import CLASSES, Canvas, Targets
from lumamark.rdh.stack import Stack

HEADER_BITS = 34  # for each pass, as in Sachnev et al.
_UNIT_ACTIVITY = 960  # the activity at which the trainer leaves a sample's scale as it is


class _LeastSquaresTrainer(Trainer):
    weighted = False

    def learn(self, row: int, targets: int) -> None:
        if not self.weighted:
            self.activities[...] = _UNIT_ACTIVITY
        super().learn(row, targets)
        taps = len(self.weights)
        sums = self.gram[:, : self.blocks]
        pairs = np.zeros((taps + 1, taps + 1), np.intp)
        pairs[np.tril_indices(taps + 1)] = np.arange(len(sums))
        gram = sums.T.astype(np.float64)[:, np.maximum(pairs, pairs.T)]
        # The rhombus's four features sum to zero, so the system is singular without a trace of ridge.
        solved = np.linalg.solve(gram[:, :taps, :taps] + np.eye(taps), gram[:, :taps, taps:])
        self.weights[:, : self.blocks] = np.rint(solved[..., 0].T * (1 << WEIGHT_BITS))


@dataclass(frozen=True)
class LeastSquares(Lasso):
    """The LASSO's support and window with no penalty, solved exactly; `weighted` keeps its normalisation."""

    weighted: bool = False

    def trainer(self, taps: int, width: int) -> Trainer:
        trainer = _LeastSquaresTrainer(taps, width, self.window)
        trainer.weighted = self.weighted
        return trainer


def embed_plainly(
    picture: np.ndarray, predictor: Lasso | None, payloads: Sequence[int]
) -> list[np.ndarray | None]:
    """Return a grey picture with each number of random bits in it, or None where they do not fit."""
    first = _predict(picture, 0, predictor)
    results = []
    for bits in payloads:
        halfway = _embed_half(picture, 0, first, bits // 2)
        if halfway is not None:
            halfway = _embed_half(halfway, 1, _predict(halfway, 1, predictor), bits - bits // 2)
        results.append(halfway)
    return results


def parity_mask(shape: tuple[int, ...], parity: int) -> np.ndarray:
    """Return where a pass's targets lie."""
    return np.indices(shape).sum(axis=0) % 2 == parity


def _predict(picture: np.ndarray, parity: int, predictor: Lasso | None) -> Targets:
    """Predict a pass, and class its targets by the quantile of their local variance."""
    padded = np.pad(picture.astype(np.float32), 1, "reflect")
    ring = np.stack([padded[:-2, 1:-1], padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2]])
    variance = np.abs(ring - np.roll(ring, 1, axis=0)).var(axis=0)[parity_mask(picture.shape, parity)]
    edges = np.quantile(variance, np.arange(1, CLASSES) / CLASSES)
    targets = Canvas(picture[..., None]).predict(parity, predictor)
    return replace(targets, classes=np.searchsorted(edges, variance).astype(np.uint8))


def _embed_half(picture: np.ndarray, parity: int, targets: Targets, bits: int) -> np.ndarray | None:
    bits += HEADER_BITS
    histograms = Histograms(targets, 255)
    supply, errors = histograms.bits.cumsum(axis=0), histograms.errors.cumsum(axis=0)
    usable = (supply >= bits) & (LEVELS[:, 0] == 0)
    error_per_bit = np.where(usable, errors / np.maximum(supply, 1), np.inf)
    payload = np.random.default_rng(parity).integers(0, 2, bits, np.uint8)
    for choice in np.argsort(error_per_bit, axis=None)[: usable.sum()]:
        last, level = np.unravel_index(choice, usable.shape)
        runs = np.zeros((CLASSES, 2), np.int64)
        runs[: histograms.classes[last] + 1] = LEVELS[level]
        values, stack = targets.values.copy(), Stack(payload)
        stack.reserve(len(values))
        left_over, _ = embed_pass(
            values, targets.guesses, targets.classes, runs, 255, stack.bits, stack.depth
        )
        if not left_over:
            marked = picture.copy()
            marked[parity_mask(picture.shape, parity)] = values
            return marked
    return None

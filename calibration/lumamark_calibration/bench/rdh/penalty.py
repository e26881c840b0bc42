"""The kernel's fixed penalty beside the paper's choice by BIC, which scikit-learn makes pixel by pixel."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoLarsIC

from lumamark.rdh.lasso import BLOCK_COLUMNS, OFFSETS, PENALTY, REACH, Lasso, Trainer
from lumamark.rdh.prediction import Canvas
from lumamark_calibration.bench.rdh.plain import parity_mask
from lumamark_calibration.bench.report import table

Point = tuple[int, int]

_DEFAULT = Lasso()
_SUPPORT = np.array(OFFSETS[: _DEFAULT.support])
_MARGIN = _DEFAULT.window + REACH + 1


def sample_points(picture: np.ndarray, count: int) -> list[Point]:
    """Return targets of the first pass, far enough from the edges to have a whole window."""
    rng = np.random.default_rng(0)
    ys, xs = (rng.integers(_MARGIN, side - _MARGIN, count) for side in picture.shape)
    return [(int(y), int(x + (x + y) % 2)) for y, x in zip(ys, xs, strict=True)]


def paper_problem(picture: np.ndarray, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the paper's training supports, their targets, and the support of `point`.

    Of the 2L(L+1) earlier pixels, it drops those whose support holds a value that a reader lacks.
    """
    reach = _DEFAULT.window
    steps = np.array(
        [(dy, dx) for dy in range(-reach, 1) for dx in range(-reach, reach + 1) if (dy, dx) < (0, 0)]
    )
    dy, dx = (steps[:, None] + _SUPPORT).transpose(2, 0, 1)
    known = (((dy + dx) % 2 == 1) | (dy < 0) | ((dy == 0) & (dx < 0))).all(axis=1)
    y, x = point
    supports, targets = picture[y + dy[known], x + dx[known]], picture[tuple((point + steps[known]).T)]
    return supports.astype(float), targets.astype(float), picture[tuple((point + _SUPPORT).T)].astype(float)


def fit_by_bic(supports: np.ndarray, targets: np.ndarray, *, intercept: bool = True) -> LassoLarsIC:
    """Fit the LASSO at the penalty that BIC chooses."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):  # flat areas are degenerate
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LassoLarsIC("bic", fit_intercept=intercept).fit(supports, targets)


class _WatchedTrainer(Trainer):
    """Keeps, for some points, the normalised window and the weights that the kernel predicts them with."""

    seen: dict[Point, tuple[np.ndarray, np.ndarray]]
    points: tuple[Point, ...]

    def learn(self, row: int, targets: int) -> None:
        super().learn(row, targets)
        for y, x in self.points:
            if y == row + 1:
                block = x // BLOCK_COLUMNS
                rows = np.delete(self._history, y % len(self._history), axis=0)
                window = rows[..., 2 * block : 2 * (block + 2 * self._radius + 1)].swapaxes(1, 2)
                self.seen[y, x] = (
                    window.reshape(-1, window.shape[2]).astype(float),
                    self.weights[:, block].copy(),
                )


@dataclass(frozen=True)
class _Watched(Lasso):
    points: tuple[Point, ...] = ()
    seen: dict[Point, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def trainer(self, taps: int, width: int) -> Trainer:
        trainer = _WatchedTrainer(taps, width, self.window)
        trainer.points, trainer.seen = self.points, self.seen
        return trainer


def _predictions(picture: np.ndarray, predictor: Lasso | None) -> np.ndarray:
    predicted = np.zeros(picture.shape)
    predicted[parity_mask(picture.shape, 0)] = Canvas(picture[..., None]).predict(0, predictor).guesses >> 1
    return predicted


def report(pictures: Mapping[str, np.ndarray], samples: int) -> str:
    """Tabulate each method's error and sparseness on the same pixels."""
    errors, kept, penalties = [], [], []
    for picture in pictures.values():
        watched = _Watched(points=tuple(sample_points(picture, samples)))
        kernel, rhombus = _predictions(picture, watched), _predictions(picture, None)
        for point in watched.points:
            supports, targets, support = paper_problem(picture, point)
            literal = fit_by_bic(supports, targets)
            window, weights = watched.seen[point]
            same_window = fit_by_bic(window[:, :-1], window[:, -1], intercept=False)
            mean = support[:4].mean()
            by_bic = [mean + same_window.coef_ @ (support - mean), literal.predict(support[None])[0]]
            predicted = np.rint([kernel[point], *by_bic, rhombus[point]]).clip(0, 255)
            errors.append(np.abs(predicted - picture[point]))
            kept.append(np.append(np.count_nonzero([weights, same_window.coef_, literal.coef_], axis=1), 4))
            penalties.append(same_window.alpha_ * len(window))

    names = ("kernel: fixed penalty", "BIC, on the kernel's window", "BIC, on the paper's window", "rhombus")
    rows = []
    for name, error, weights_kept in zip(names, np.transpose(errors), np.mean(kept, axis=0), strict=True):
        excess = error - np.array(errors)[:, 0]
        standard_error = excess.std(ddof=1) / np.sqrt(len(excess))
        rows.append(
            [
                name,
                f"{error.mean():.2f}",
                f"{excess.mean():+.2f} ± {standard_error:.2f}",
                f"{weights_kept:.1f}",
            ]
        )
    low, median, high = np.quantile(penalties, (0.25, 0.5, 0.75))
    return (
        table([f"{len(errors):,} pixels", "Mean absolute error", "Above the kernel's", "Weights kept"], rows)
        + f"\nThe fixed penalty is {PENALTY:,}. BIC's median is {median:,.0f}, "
        + f"its quartiles {low:,.0f} and {high:,.0f}."
    )

"""Bringing a copy onto its recording's grid, and the recording to the copy's shades.

A mark gives the turn and the scale between the two. A few frames give the rest, where the copy is cropped or has bars.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from lumamark.marking.format.grid import working_shape
from lumamark.marking.result import Result
from lumamark.pixels.luma import Shape
from lumamark.pixels.plane import affine, apply, corners_of, resize_matrix, stretch_of, translation
from lumamark.records.timeline.chain import UNIT, Recorded
from lumamark.records.timeline.details import detail_levels
from lumamark.records.timeline.footage import DETAIL_STEPS, FINE, Footage
from lumamark.records.timeline.summaries import block_of

_TRIED, _SLID = (20, 20_000), (8, 1000)  # frames of the copy, and of the recording
_WHOLE_STRETCH = 0.02  # by which a mark's map may differ from a plain resize
_WHOLE_CELLS = 0.06  # the same for the frames' own corners
_LEAST_SHOWN = 0.1
_SAME_LEVELS = 4.0  # the RMS difference of a frame that needs no change of shade
_CLIPPED_SHARE = 0.003  # of a cell's squared error, that clipping adds to a block's
_LEAST_GAIN = 0.1  # in the log of a misfit, for a curve of brightness to be believed
_RELATED = 0.75  # the correlation below which a frame is taken for other footage
_ALIKE = 0.93  # the correlation of a frame that is used for a fit


class Blocks(NamedTuple):
    """The mean of each block's shown cells, as int16 [frames, blocks]."""

    ours: np.ndarray
    theirs: np.ndarray
    noise: np.ndarray  # about each recorded frame's RMS error in them, in grey levels


@dataclass(frozen=True)
class Placed:
    """A copy and its recording on one grid. Cells are int16 in `UNIT`s, and 0 where the copy does not show them."""

    times_s: np.ndarray
    cells: np.ndarray  # [frames, rows, columns]
    recorded: Recorded
    shown: np.ndarray  # [rows, columns] bool
    to_copy: np.ndarray  # from the grid to the copy's pixels
    is_whole: bool  # the copy is the whole frame, with nothing around it
    is_certain: bool  # and the mark says so too
    is_exact: bool  # its samples lay on the grid, so none was interpolated
    footage: Footage
    shades: np.ndarray  # the table that took the recorded cells to the copy's

    @cached_property
    def blocks(self) -> Blocks:
        rows, columns = map(block_of, self.shown.shape)
        names = (rows[:, None] * (columns[-1] + 1) + columns).ravel()
        members = names[:, None] == np.arange(names[-1] + 1)
        sizes, members = members.sum(0), members & self.shown.reshape(-1, 1)
        counts = np.maximum(members.sum(0), 1)
        kept = counts / sizes >= 0.6 * (counts / sizes).max()
        weights = (members / counts)[:, kept].astype(np.float32)
        ours, theirs = (
            np.vstack(
                [
                    part @ weights
                    for part in np.split(each.reshape(len(each), -1), range(1024, len(each), 1024))
                ]
            )
            for each in (self.cells, self.recorded.cells)
        )
        # Only a whole block's mean is exact, and only until its rough cells are held between black and white.
        partial = np.mean((1 / counts - 1 / sizes)[kept]) + _CLIPPED_SHARE
        whole = np.square(self.recorded.steps[:, 0]) / (12 * sizes.mean())
        noise = np.sqrt(whole + partial * np.square(self.recorded.noise))
        return Blocks(np.rint(ours).astype(np.int16), np.rint(theirs).astype(np.int16), noise)

    @cached_property
    def _to_details(self) -> np.ndarray:
        rows, columns = self.footage.details.shape[1:]
        return resize_matrix(self.footage.shape, (rows, columns)) @ self.to_copy

    @property
    def zoom(self) -> float:
        """By what factor, at most, the copy's own cells differ in size from the recording's."""
        return float(np.exp(np.abs(np.log(np.linalg.svd(self._to_details[:2, :2])[1])).max()))

    def details(self, frames: np.ndarray) -> np.ndarray:
        """Return the copy's detail in these frames, on the grid, in grey levels."""
        size, flags = self.shown.shape[::-1], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        maps = detail_levels(self.footage.details[frames] / np.float32(DETAIL_STEPS))
        if self.is_exact:
            return maps
        return np.array(
            [
                cv2.warpPerspective(
                    each, self._to_details, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
                )
                for each in maps
            ]
        )


def place(footage: Footage, recorded: Recorded, result: Result) -> Placed:
    """Lay a copy on the grid. `recorded`'s cells are changed in place."""
    grid = (recorded.cells.shape[1], recorded.cells.shape[2])
    trial, (whole, seen) = (
        _Trial(footage, recorded, _TRIED),
        _maps(footage.shape, recorded.shape, grid, result),
    )
    to_copy = whole
    if seen is not None:
        to_copy = _slid(_Trial(footage, recorded, _SLID), seen)
        to_copy = max(whole, trial.refined(to_copy), key=lambda each: trial.score(each, trial.inside(each)))
    if to_copy is whole:  # a crop of a few pixels hardly shows in the mark
        refined = trial.refined(whole)
        moved = np.abs(apply(np.linalg.inv(whole) @ refined, corners_of(grid)) - corners_of(grid)).max()
        if moved > _WHOLE_CELLS:
            before, after = (1 - trial.score(each, trial.inside(refined)) for each in (whole, refined))
            to_copy = refined if after < 0.85 * before else whole
    is_whole = to_copy is whole
    shown = np.ones(grid, bool) if is_whole else trial.inside(to_copy)
    shades = trial.shades(to_copy, shown)
    cells = _resampled(footage.samples, to_copy, grid, footage.shape)
    cells *= shown
    for start in range(0, len(recorded.cells), 1024):
        part = recorded.cells[start : start + 1024]
        np.multiply(shades[part], shown, out=part)
    is_exact = _to_samples(footage.samples, to_copy, grid, footage.shape) is None
    return Placed(
        footage.times_s,
        cells,
        recorded,
        shown,
        to_copy,
        is_whole,
        is_whole and seen is None,
        is_exact,
        footage,
        shades,
    )


def _maps(copy: Shape, original: Shape, grid: Shape, result: Result) -> tuple[np.ndarray, np.ndarray | None]:
    """Return two maps from the grid to the copy's pixels, centre to centre.

    One is a resize with any quarter turn or mirror. The other is the mark's, if that differs.
    """
    assert result.homography is not None
    working, middle = working_shape(original), corners_of(copy).mean(0)
    seen = stretch_of(result.homography, apply(np.linalg.inv(result.homography), middle))
    upright = abs(seen[0, 0] * seen[1, 1]) >= abs(seen[0, 1] * seen[1, 0])
    whole = (
        np.sign(seen)
        * (np.eye(2) if upright else 1 - np.eye(2))
        * np.array(copy[::-1])[:, None]
        / working[::-1]
    )
    maps = [
        affine(each, middle - each @ corners_of(working).mean(0)) @ resize_matrix(grid, working)
        for each in (whole, seen)
    ]
    is_resized = result.whole or np.abs(np.linalg.solve(whole, seen) - np.eye(2)).max() < _WHOLE_STRETCH
    return maps[0], None if is_resized else maps[1]


class _Trial:
    """Some of a copy's frames, and some of its recording's, to try maps on."""

    def __init__(self, footage: Footage, recorded: Recorded, counts: tuple[int, int]) -> None:
        self._ours = footage.samples[
            np.unique(np.linspace(0, len(footage.samples) - 1, counts[0]).astype(int))
        ]
        self._theirs = recorded.cells[:: -(-len(recorded.cells) // counts[1])]
        self.shape, self.grid = footage.shape, (self._theirs.shape[1], self._theirs.shape[2])

    def inside(self, to_copy: np.ndarray) -> np.ndarray:
        """Return the cells that lie in the copy, but for the grid's rim, which bars around the picture would blur."""
        corners = apply(to_copy, np.mgrid[: self.grid[1] + 1, : self.grid[0] + 1].T - 0.5) + 0.5
        inside = ((corners >= 0) & (corners <= self.shape[::-1])).all(2)
        shown = inside[1:, 1:] & inside[1:, :-1] & inside[:-1, 1:] & inside[:-1, :-1]
        shown[[0, -1]] = shown[:, [0, -1]] = False
        return shown

    def score(self, to_copy: np.ndarray, shown: np.ndarray) -> float:
        if shown.mean() < _LEAST_SHOWN:
            return -1.0
        return float(np.quantile(self._likeness(to_copy, shown)[1].max(1), 0.8))

    def pairs(self, to_copy: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return which of our frames are like a recorded one, and the shown cells of those and of ours."""
        ours, likeness = self._likeness(to_copy, shown)
        theirs = self._theirs[:, shown].astype(np.float32)
        squares = _squares(ours, theirs)
        alike = squares.min(1) < shown.sum() * (_SAME_LEVELS * UNIT) ** 2
        if alike.mean() >= 0.25:  # correlation would pair a plain scene with itself at another exposure
            bests = squares.argmin(1)
        else:
            alike, bests = likeness.max(1) >= max(_ALIKE, 4 * likeness.max() - 3.01), likeness.argmax(1)
        return alike, theirs[bests[alike]].astype(np.int16), ours[alike]

    def shades(self, to_copy: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """Return the curve under which the frames fit best. Rough summaries and wrong pairs suggest curves too."""
        (ours, likeness), theirs = self._likeness(to_copy, shown), self._theirs[:, shown]
        best, is_ours = np.arange(255 * UNIT + 1, dtype=np.int16), likeness.max(1) >= _RELATED
        if not is_ours.any():
            return best
        ours, likeness = ours[is_ours], likeness[is_ours]

        def nearest(shades: np.ndarray) -> tuple[float, np.ndarray]:
            squares = _squares(ours, shades[theirs].astype(np.float32))
            return float(np.log(squares.min(1) / shown.sum() + UNIT**2 / 4).mean()), squares.argmin(1)

        least, same = nearest(best)
        alike = likeness.max(1) >= max(_ALIKE, 4 * likeness.max() - 3.01)
        # A plain scene correlates with itself at another exposure, and may be nearest to that under another curve.
        for shades in _shades(theirs[same], ours), _shades(theirs[likeness.argmax(1)[alike]], ours[alike]):
            if (misfit := nearest(shades)[0]) < least - _LEAST_GAIN:
                best, least = shades, misfit
        return best

    def refined(self, to_copy: np.ndarray) -> np.ndarray:
        """Fit a shift and two scales by Gauss-Newton steps, reweighted so that an edit does not pull them."""
        middle = corners_of(self.grid).mean(0)

        def nudge(cells: np.ndarray) -> np.ndarray:
            return affine(np.diag(1 + cells[2:] / middle), cells[:2] - cells[2:])

        for _ in range(4):
            if (shown := self.inside(to_copy)).mean() < _LEAST_SHOWN:
                break
            alike, theirs, ours = self.pairs(to_copy, shown)
            if not alike.any():
                break
            slopes = [
                (
                    self._cells(to_copy @ nudge(0.2 * unit), shown, alike)
                    - self._cells(to_copy @ nudge(-0.2 * unit), shown, alike)
                )
                / 0.4
                for unit in np.eye(4)
            ]
            terms = np.stack([*slopes, ours, np.full(ours.shape, 128 * UNIT)], -1).reshape(-1, 6)
            step = _robust_fit(terms, (theirs - ours).ravel(), len(terms) * UNIT**2)[:4].clip(-0.5, 0.5)
            to_copy = to_copy @ nudge(step)
            if np.abs(step).max() < _WHOLE_CELLS / 3:
                break
        return to_copy

    def _cells(self, to_copy: np.ndarray, shown: np.ndarray, frames: Any = np.s_[:]) -> np.ndarray:
        return _resampled(self._ours[frames], to_copy, self.grid, self.shape)[:, shown].astype(np.float32)

    def _likeness(self, to_copy: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ours = self._cells(to_copy, shown)
        return ours, _normal(ours) @ _normal(self._theirs[:, shown].astype(np.float32)).T


def _slid(trial: _Trial, centred: np.ndarray) -> np.ndarray:
    """Try each place that a crop may have in the frame, or the frame within bars: coarsely, and then near the best."""
    extent = np.ptp(apply(np.linalg.inv(centred), corners_of(trial.shape)), axis=0)
    reach = np.minimum(np.abs(extent - trial.grid[::-1]) / 2, trial.grid[::-1])
    best, step = centred, np.maximum(reach / 6, 1.0)
    for counts in (np.ceil(reach / step), (1, 1), (1, 1)):
        shifts = itertools.product(*(np.arange(-count, count + 1) for count in counts))
        maps = [best @ translation(step * shift) for shift in shifts]
        best, step = max(maps, key=lambda each: trial.score(each, trial.inside(each))), step / 2
    return best


def _to_samples(samples: np.ndarray, to_copy: np.ndarray, grid: Shape, copy: Shape) -> np.ndarray | None:
    """Return the map from the grid, made finer, to a copy's samples, or None if they are the same."""
    fine, given = (FINE * grid[0], FINE * grid[1]), (samples.shape[1], samples.shape[2])
    matrix = resize_matrix(copy, given) @ to_copy @ resize_matrix(fine, grid)
    return None if fine == given and np.allclose(matrix, np.eye(3)) else matrix


def _resampled(samples: np.ndarray, to_copy: np.ndarray, grid: Shape, copy: Shape) -> np.ndarray:
    matrix, fine = _to_samples(samples, to_copy, grid, copy), (FINE * grid[1], FINE * grid[0])
    cells, flags = np.empty((len(samples), *grid), np.int16), cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    for frame, out in zip(samples, cells, strict=True):
        frame = frame * np.float32(UNIT)
        if matrix is not None:
            frame = cv2.warpPerspective(frame, matrix, fine, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        out[:] = cv2.resize(frame, grid[::-1], interpolation=cv2.INTER_AREA) + 0.5
    return cells


def _squares(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the squared distance of each of our frames from each of theirs."""
    ours, theirs = ours - (mean := ours.mean(0)), theirs - mean
    return np.maximum(np.square(ours).sum(1)[:, None] + np.square(theirs).sum(1) - 2 * ours @ theirs.T, 0)


def _normal(frames: np.ndarray) -> np.ndarray:
    centred = frames - frames.mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1)


def _shades(recorded: np.ndarray, copied: np.ndarray) -> np.ndarray:
    """Return a table of one smooth curve for the whole copy, as a wrong range or another gamma gives."""
    top = 255 * UNIT
    levels = np.arange(top + 1)
    usable = (copied > 2 * UNIT) & (copied < top - 2 * UNIT)
    terms = np.polynomial.chebyshev.chebvander(levels * (2 / top) - 1, 3)
    fit = _robust_fit(terms[recorded[usable]], copied[usable] - recorded[usable], 1.0)
    return np.rint(levels + terms @ fit).clip(0, top).astype(np.int16)


def _robust_fit(terms: np.ndarray, values: np.ndarray, damping: float) -> np.ndarray:
    weights, ridge = np.ones(len(values)), damping * np.eye(terms.shape[1])
    for _ in range(4):
        weighted = terms.T * weights
        fit = np.linalg.solve(weighted @ terms + ridge, weighted @ values)
        errors = np.abs(values - terms @ fit)  # which are large throughout where the summaries are rough
        weights = 1 / (1 + np.square(errors / max(2 * UNIT, 4 * np.median(errors) if len(errors) else 0)))
    return fit

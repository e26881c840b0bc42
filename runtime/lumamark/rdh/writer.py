"""Hiding: choose a band of rows, share the bits between the passes, and embed them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.cores import map_ahead
from lumamark.rdh.errors import CapacityError
from lumamark.rdh.expansion import embed_pass
from lumamark.rdh.header import PASS_BITS, Header, colour_of, digest, field, low_bits, set_low_bits
from lumamark.rdh.lasso import Lasso
from lumamark.rdh.planning import Histograms, share_out
from lumamark.rdh.prediction import Canvas, Targets
from lumamark.rdh.stack import Stack, pack_payload

# A wider band has more smooth samples to choose from, and takes longer. Past two million, time counts more.
_SAMPLES_PER_BIT = 32
_LEAN_SAMPLES_PER_BIT = 6
_LEAN_FROM_SAMPLES = 1 << 21
_MIN_BAND_ROWS = 32
_MIN_BAND_SAMPLES = 1 << 16
_BAND_GROWTH = 4
_GENTLE_ERROR = 0.002  # a band's mean squared error over its top value, above which a wider one is tried
_PROBED_COLUMNS = 64
_MIN_SHARE_BITS = 400  # a pass with less to carry is not worth its plan
_PLAN_ROOM_BITS = (48, 768)
_EAGERNESS = (1.0, 1.15)  # how much more than their shares the early passes take, try by try
_REPLANS = 12


@dataclass(frozen=True)
class _Attempt:
    canvas: Canvas
    header: list[int]
    squared_error: float
    left_over: int  # bits that found no place


class Writer:
    """Hides data in one picture, given as contiguous (height, width, channels) pixels."""

    def __init__(
        self, pixels: np.ndarray, *, sealed: bool = False, look: int | None = None, threads: int = 1
    ) -> None:
        self._pixels, self._threads = pixels, threads
        self._colour = colour_of(pixels)
        self._sealed, self._look = sealed, look
        self._height = len(pixels)
        self._row_samples = self._colour[0].size
        self._plan_room = int(np.clip(1.5 * math.sqrt(self._colour.size), *_PLAN_ROOM_BITS))
        longest = Header(sealed, Lasso(), range(0), look).bits(self._height)
        self._fixed_bits = len(longest) + PASS_BITS + self._colour.size.bit_length()
        # The header's rows are outside every band, so writing it disturbs no prediction.
        self._body = range(-(-(self._fixed_bits + self._plan_room) // self._row_samples), self._height)
        self._first_passes: dict[Lasso | None, Future[Targets]] = {}  # of the whole body
        self._usable = len(self._body) >= 2 and pixels.shape[1] >= 2

    @one_blas_thread
    def write(self, data: bytes, predictors: Sequence[Lasso | None]) -> np.ndarray:
        """Return the least changed picture that any predictor gives, with its check and seal left blank."""
        if self._usable and 8 * len(data) <= self._colour.size:
            payload = pack_payload(digest(self._pixels), data)
            for rows, shares, eagerness, rivals in self._strategies(
                len(payload) + self._fixed_bits, predictors[-1]
            ):
                trying = partial(self._attempt, payload, rows, shares, eagerness)
                attempts = map_ahead(
                    trying, predictors[:rivals], min(self._threads, len(predictors[:rivals]))
                )
                best = min(attempts, key=lambda attempt: (attempt.left_over, attempt.squared_error))
                if not best.left_over:
                    marked = self._pixels.copy()
                    best.canvas.copy_to(colour_of(marked)[rows.start : rows.stop])
                    set_low_bits(marked, 0, np.array(best.header, np.uint8))
                    return marked
        capacity = min(self.capacity(predictors[0]), len(data) - 1)
        size = f"this {self._pixels.shape[1]}x{self._height} picture"
        what, needs = ("the seal's record", "a seal") if self._sealed else ("the data", "the header")
        if capacity < 0:
            raise CapacityError(f"{size} can hold 0 bytes: it is too small or too noisy for {needs}")
        raise CapacityError(f"{what} is {len(data):,} bytes, but {size} can hold {capacity:,}", capacity)

    @one_blas_thread
    def capacity(self, lasso: Lasso | None) -> int:
        """Return the bytes that fit: negative if not even the header does."""
        if not self._usable:
            return -1
        size = self._colour.size // 8
        shares = np.ones(2 * self._colour.shape[2])
        attempt = self._attempt(pack_payload(b"", bytes(size)), self._body, shares, math.inf, lasso)
        # Each pass's bits disturb the next pass's predictions, so other data meets slightly other overflows.
        margin = 32 + 2 * math.isqrt(self._colour.size)
        return size + (-attempt.left_over - margin) // 8

    def _strategies(
        self, demand: int, slowest: Lasso | None
    ) -> Iterator[tuple[range, np.ndarray, float, int | None]]:
        """Yield (band, each pass's share, eagerness, how many predictors to try), ever more forceful."""
        samples = min(_SAMPLES_PER_BIT * demand, _LEAN_FROM_SAMPLES)
        samples = max(samples, _LEAN_SAMPLES_PER_BIT * demand, _MIN_BAND_SAMPLES)
        count = max(-(-samples // self._row_samples), _MIN_BAND_ROWS)
        rows = range(0)
        while rows != self._body:
            rows = self._smoothest_rows(count)
            count *= _BAND_GROWTH
            if self._threads > 1 and slowest and rows == self._body:
                self._start_first_pass(slowest)
            canvas = Canvas(self._colour[rows.start : rows.stop])
            passes = [Histograms(canvas.predict(number, None), canvas.top) for number in range(canvas.passes)]
            shares, squared_error = share_out(passes, demand)
            gentle = squared_error <= _GENTLE_ERROR * canvas.top * len(rows) * self._row_samples
            if shares.sum() >= demand and (gentle or rows == self._body):
                shares[shares < min(_MIN_SHARE_BITS, shares.max() / 2)] = 0
                for eagerness in _EAGERNESS:
                    yield rows, shares, eagerness, None
        yield self._body, np.ones(canvas.passes), math.inf, 1  # as `capacity` does

    def _start_first_pass(self, lasso: Lasso) -> None:
        """Predict it while the plan is made. Every later pass, and every row, needs the one before."""
        helper = ThreadPoolExecutor(1, "lumamark")
        self._first_passes[lasso] = helper.submit(
            lambda: Canvas(self._colour[self._body.start :]).predict(0, lasso)
        )
        helper.shutdown(wait=False)

    def _smoothest_rows(self, count: int) -> range:
        if count >= len(self._body):
            return self._body
        rows, step = self._colour[self._body.start - 1 :], -(-self._pixels.shape[1] // _PROBED_COLUMNS)
        left, right = (rows[:, columns].astype(np.float32) for columns in np.s_[:-1:step, 1::step])
        roughness = np.abs(left[1:] - left[:-1]) + np.abs(left[1:] - right[1:])
        smoothness = np.cumsum((1 / (1 + roughness)).sum(axis=(1, 2)), dtype=np.float64)
        start = self._body.start + 1 + int((smoothness[count:] - smoothness[:-count]).argmax())
        return range(start, start + count)

    def _attempt(
        self, payload: np.ndarray, rows: range, shares: np.ndarray, eagerness: float, lasso: Lasso | None
    ) -> _Attempt:
        canvas = Canvas(self._colour[rows.start : rows.stop])
        fixed = Header(self._sealed, lasso, rows, self._look).bits(self._height)
        stack = Stack(payload)
        stack.push(low_bits(self._pixels, len(fixed)))
        numbers = np.flatnonzero(shares).tolist()
        record: list[int] = []  # of the latest pass: goes onto the stack, or into the header after the last
        squared_error = 0.0
        for number in numbers:
            stack.push([1, *record] if record else [0])
            early = self._first_passes.pop(lasso, None) if number == 0 else None
            targets = early.result() if early else canvas.predict(number, lasso)
            portion = 1.0 if number == numbers[-1] else eagerness * shares[number] / shares[number:].sum()
            values, record, stack, done = self._run_pass(
                number, targets, canvas.top, stack, portion, len(fixed)
            )
            canvas.store(number, values)
            change = np.subtract(values, targets.values, dtype=np.float32)
            squared_error += float(change @ change)
            if done:
                return _Attempt(canvas, fixed + record, squared_error, 0)
        return _Attempt(canvas, [], squared_error, stack.depth + len(record))

    def _run_pass(
        self, number: int, targets: Targets, top: int, stack: Stack, portion: float, record_at: int
    ) -> tuple[np.ndarray, list[int], Stack, bool]:
        """Embed all of `stack` if `portion` is 1 or more and it fits, or else that portion of it.

        Returns the new values, the pass's record, what is left of the stack, and whether this ends the work.
        """
        histograms = Histograms(targets, top)
        start_bits = len(targets.values).bit_length()

        def embed(runs: np.ndarray, displaced: np.ndarray | list[int]) -> tuple[np.ndarray, list[int], Stack]:
            values, rest = (
                targets.values.copy(),
                Stack(stack.bits[: stack.depth], len(displaced) + len(targets.values)),
            )
            rest.push(displaced)
            rest.depth, start = embed_pass(
                values, targets.guesses, targets.classes, runs, top, rest.bits, rest.depth
            )
            return values, field(number, PASS_BITS) + field(start, start_bits), rest

        demand = stack.depth * min(portion, 1.0)
        plan, supply = histograms.plan(demand, self._plan_room)
        for replan in range(_REPLANS if portion >= 1 else 0):
            # The last pass's record goes into the header, so it also carries the bits that this displaces.
            record_bits = PASS_BITS + start_bits + len(plan.bits())
            left_over = stack.depth + record_bits - supply
            if left_over <= 0:
                displaced = low_bits(self._pixels, record_at + record_bits)[record_at:]
                values, record, rest = embed(plan.runs(), displaced)
                if not rest.depth:
                    return values, record + plan.bits(), rest, True
                left_over = rest.depth
            if supply < demand:
                break
            demand = supply + left_over * (1 + replan * replan)
            plan, supply = histograms.plan(demand, self._plan_room)
        values, record, rest = embed(plan.runs(), [])
        return values, record + plan.bits(), rest, False

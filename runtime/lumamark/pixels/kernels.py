"""The two full-resolution steps: shrink to a grid; enlarge a residual and add it.

A picture arrives as a flat array with a row stride. Its rows are taken a vector at a time, and the last vector
of a row steps back to end where the row does, so at least `MIN_ROW` samples must follow the start of each row.
Reading several rows side by side defeats a processor's own prefetching, so the next ones are asked for in order.
Both kernels do the rows from `band[0]` up to `band[1]`, so that threads can share a picture.
"""

from __future__ import annotations

import numpy as np

from lumamark.jit import exact_kernel, fast_kernel
from lumamark.pixels.lanes import (
    RUN,
    cast,
    full,
    high_product,
    least,
    load,
    load_runs,
    most,
    prefetch,
    store,
    sum_runs,
    widened,
)

RESIDUAL_STEPS = 256  # a residual is held in int16, in these steps of an 8-bit grey level
RESIDUAL_LIMIT = 60.0  # grey levels; twice this, in steps, must fit in int16
MIN_ROW = 64
PIECE = 16  # samples that are enlarged at once, from one pair of the residual's values
DITHER_SIDE = 8
DITHER_ROW = 128  # samples: a vector, from any place in eight pixels

_BLOCK = RUN * RUN


@fast_kernel
def shrink(
    samples: np.ndarray,
    stride: int,
    row_taps: tuple[np.ndarray, np.ndarray],
    column_runs: tuple[np.ndarray, np.ndarray, int],
    scratch: tuple[np.ndarray, np.ndarray, int],
    out: np.ndarray,
    band: tuple[int, int],
) -> None:
    """Average luma by area into `out`, which is at least RUN wide.

    row_taps: (the first source row [n], the shares from there on [n, taps]). column_runs: for each group of
    RUN outputs, several rounds of (where their runs of samples start, the weights), and the number of rounds.
    scratch: (zeros for a row and the runs past its end, room for a row's taps, the row's length).
    """
    first_rows, row_shares = row_taps
    starts, weights, rounds = column_runs
    mixed, taken, length = scratch
    for y in range(band[0], band[1]):
        count = 0
        for tap in range(row_shares.shape[1]):
            taken[count] = tap
            count += row_shares[y, tap] != 0
        top = np.int64(first_rows[y]) * stride
        ahead = top + (np.int64(taken[count - 1]) + 1) * stride
        for start in range(0, length, MIN_ROW):
            x = min(start, length - MIN_ROW)
            total = full(MIN_ROW, np.float32(0))
            for index in range(count):
                place = taken[index]
                prefetch(samples, ahead)
                ahead += MIN_ROW
                row = load(samples, top + np.int64(place) * stride + x, MIN_ROW)
                total = total + cast(row, np.float32) * row_shares[y, place]
            store(mixed, x, total)

        line, at = out[y], 0
        for x in range(0, len(line), RUN):
            products = full(_BLOCK, np.float32(0))
            for _ in range(rounds):
                products = products + load_runs(mixed, starts, at) * load(weights, at * RUN, _BLOCK)
                at += RUN
            store(line, min(x, len(line) - RUN), sum_runs(products, RUN))


@exact_kernel
def add(
    source: np.ndarray,
    target: np.ndarray,
    strides: tuple[int, int],
    residual: np.ndarray,
    row_taps: tuple[np.ndarray, np.ndarray],
    pieces: tuple[np.ndarray, np.ndarray, np.ndarray],
    vectors: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    coding: tuple[int, int, int, int],
    scratch: np.ndarray,
    band: tuple[int, int],
) -> None:
    """Write `source` plus the bilinearly enlarged, dithered residual to `target`, which may be `source`.

    row_taps: (first index, Q15 fraction). `pieces` and `vectors` are as in `taps`. scratch: three int16 rows, and
    a PIECE more. coding: (bits dropped from a residual step, padding bits, lowest, highest).
    """
    first_rows, row_fractions = row_taps
    cells, piece_starts, fractions = pieces
    starts, phases, masks, dither = vectors
    dropped, padding, lowest, highest = coding
    upper, lower, fixed = scratch[0], scratch[1], scratch[2]
    width, top = residual.shape[1], band[0]
    for held in range(np.int64(first_rows[top]) - 1, first_rows[band[1] - 1] + 1):
        upper, lower = lower, upper
        row = residual[min(held + 1, len(residual) - 1)]
        for x in range(width):
            limited = min(max(row[x], np.float32(-RESIDUAL_LIMIT)), np.float32(RESIDUAL_LIMIT))
            fixed[x] = np.int32(limited * np.float32(RESIDUAL_STEPS))
        fixed[width] = fixed[width - 1]
        for piece in range(len(cells)):  # each writes over the end of the one before
            cell, start = cells[piece], piece_starts[piece]
            left, fraction = full(PIECE, fixed[cell]), load(fractions, start, PIECE)
            step = full(PIECE, fixed[np.uint64(cell + 1)]) - left
            # A Q16 fraction of a half or more reads as negative, which takes away one whole step.
            store(lower, start, left + high_product(step, fraction) + (step & fraction >> 15))

        # All the rows between these two of the residual are done together, while that stays in registers.
        end = top
        while end < band[1] and first_rows[end] == held:
            end += 1
        ahead = 0
        for vector in range(len(starts)):
            x, mask = starts[vector], load(masks, vector * MIN_ROW, MIN_ROW)
            above, below = load(upper, x, MIN_ROW) & mask, load(lower, x, MIN_ROW) & mask
            rise = below - above
            for y in range(top, end):
                weight = np.int16(row_fractions[np.uint64(y)] >> 8 << 9)  # Q7, as Q16
                thresholds = load(dither, (y % DITHER_SIDE) * DITHER_ROW + phases[vector], MIN_ROW)
                level = (below if weight < 0 else above) + high_product(rise, weight) + thresholds
                prefetch(source, end * strides[0] + ahead)
                prefetch(target, end * strides[1] + ahead)
                ahead += MIN_ROW
                old = widened(load(source, y * strides[0] + x, MIN_ROW))
                new = old + (level >> dropped - padding & -1 << padding)
                # A sample that lies outside the legal range is never pushed further out, nor pulled in.
                store(target, y * strides[1] + x, least(most(new, least(old, lowest)), most(old, highest)))
        top = end

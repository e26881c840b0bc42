"""The two full-resolution steps: shrink to a grid; enlarge a residual and add it.

A picture arrives as a flat array with a row stride, since Numba vectorises only what it knows is contiguous.
Indices are unsigned so that they need no test for wrapping.
"""

from __future__ import annotations

import numpy as np

from lumamark.jit import exact_kernel, fast_kernel

RESIDUAL_STEPS = 256  # a residual is held in int16, in these steps of an 8-bit grey level
RESIDUAL_LIMIT = 60.0  # grey levels; twice this, in steps, must fit in int16


@fast_kernel
def shrink(
    samples: np.ndarray,
    row_stride: int,
    width: int,
    step: int,
    weights: np.ndarray,
    row_taps: tuple[np.ndarray, np.ndarray],
    column_taps: tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """Average luma by area into `out`. A pixel is `step` samples, of which `weights` covers the first 1 or 3.

    Taps are (the first source index [n], the shares from there on [n, taps]) for each output place.
    """
    first_rows, row_shares = row_taps
    first_columns, column_shares = column_taps
    length = (width - 1) * step + len(weights)
    mixed = np.empty(length, np.float32)
    luma = np.zeros(width + column_shares.shape[1], np.float32)
    for y in range(out.shape[0]):
        mixed[:] = 0
        for tap in range(row_shares.shape[1]):
            share = row_shares[y, tap]
            if share:
                row = samples[(first_rows[y] + tap) * row_stride :]
                for i in range(length):
                    mixed[i] += share * np.float32(row[i])
        if len(weights) == 1:
            _take_grey(mixed, step, weights[0], luma[:width])
        elif step == 3:
            for x in range(width):
                luma[x] = (
                    weights[0] * mixed[3 * x] + weights[1] * mixed[3 * x + 1] + weights[2] * mixed[3 * x + 2]
                )
        else:
            for x in range(width):
                luma[x] = (
                    weights[0] * mixed[4 * x] + weights[1] * mixed[4 * x + 1] + weights[2] * mixed[4 * x + 2]
                )
        _apply_taps(luma, first_columns, column_shares, out[y])


@fast_kernel
def _take_grey(mixed: np.ndarray, step: int, weight: float, luma: np.ndarray) -> None:
    if step == 1:
        for x in range(len(luma)):
            luma[x] = weight * mixed[x]
    else:
        for x in range(len(luma)):
            luma[x] = weight * mixed[np.uint64(step * x)]


@fast_kernel
def _apply_taps(source: np.ndarray, firsts: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    """Taps come in threes, so that the innermost loop has a fixed length and unrolls."""
    out[:] = 0
    for tap in range(0, shares.shape[1], 3):
        a, b, c = source[tap:], source[tap + 1 :], source[tap + 2 :]
        for x in range(len(out)):
            first = firsts[x]
            out[x] += (
                shares[x, tap] * a[first] + shares[x, tap + 1] * b[first] + shares[x, tap + 2] * c[first]
            )


@exact_kernel
def _enlarge_row(
    residual: np.ndarray, taps: tuple[np.ndarray, np.ndarray], step: int, colours: int, out: np.ndarray
) -> None:
    """Enlarge one row of the residual, in fixed point, onto the samples that carry luma."""
    firsts, fractions = taps
    fixed = np.empty(len(residual) + 1, np.int16)
    for x in range(len(residual)):
        level = min(max(residual[x], np.float32(-RESIDUAL_LIMIT)), np.float32(RESIDUAL_LIMIT))
        fixed[x] = np.int32(level * np.float32(RESIDUAL_STEPS))
    fixed[-1] = fixed[-2]
    # Gathering is the one step that cannot be vectorised, so it fetches a value and its rise as one word.
    segments, gathered = np.empty(len(residual), np.int32), np.empty(len(firsts), np.int32)
    for x in range(len(residual)):
        segments[x] = fixed[x] << 16 | (fixed[x + 1] - fixed[x]) & 0xFFFF
    for x in range(len(firsts)):
        gathered[x] = segments[firsts[x]]
    values = out if step == 1 else np.empty(len(firsts), np.int16)
    for x in range(len(firsts)):
        rise = np.int32(np.int32(np.int16(gathered[x])) * np.int32(fractions[x]))
        values[x] = (gathered[x] >> 16) + (rise >> 15)

    if colours == 3 and step == 3:
        for x in range(len(firsts)):
            out[3 * x] = out[3 * x + 1] = out[3 * x + 2] = values[x]
    elif step > 1:
        for colour in range(colours):
            for x in range(len(firsts)):
                out[np.uint64(x * step + colour)] = values[x]


@exact_kernel
def add(
    source: np.ndarray,
    target: np.ndarray,
    strides: tuple[int, int, int],
    colours: int,
    residual: np.ndarray,
    row_taps: tuple[np.ndarray, np.ndarray],
    column_taps: tuple[np.ndarray, np.ndarray],
    dither: np.ndarray,
    coding: tuple[int, int, int, int],
) -> None:
    """Write `source` plus the bilinearly enlarged, dithered residual to `target`, which may be `source`.

    strides: of the source's rows, the target's rows and the pixels. Taps: (first index, Q15 fraction).
    dither: [8, row length] int16. coding: (bits dropped from a residual step, padding bits, lowest, highest).
    """
    source_stride, target_stride, step = strides
    first_rows, row_fractions = row_taps
    length = dither.shape[1]
    upper, lower = np.zeros(length, np.int16), np.zeros(length, np.int16)
    change = np.empty(length, np.int16)
    # 8-bit rows drop their bits as they add, which saves a pass.
    dropped = 0 if source.itemsize == 1 else coding[0]
    held = -2
    for y in range(len(first_rows)):
        wanted = int(first_rows[y])
        if wanted != held:
            if wanted == held + 1:
                upper, lower = lower, upper
            else:
                _enlarge_row(residual[wanted], column_taps, step, colours, upper)
            _enlarge_row(residual[min(wanted + 1, len(residual) - 1)], column_taps, step, colours, lower)
            held = wanted
        _quantise(upper, lower, row_fractions[y], dither[y & 7], dropped, change)
        _add_row(source[y * source_stride :], change, coding, target[y * target_stride :])


@exact_kernel
def _quantise(
    upper: np.ndarray, lower: np.ndarray, fraction: int, dither: np.ndarray, dropped: int, change: np.ndarray
) -> None:
    # Numba widens all integers to 64 bits. The casts, and shifts by constants alone, keep the lanes narrow.
    weight = np.int16(fraction >> 8)  # Q7; the rise is split in two, so that each product fits in 16 bits
    for i in range(len(change)):
        rise = np.int16(lower[i] - upper[i])
        change[i] = upper[i] + (rise >> 7) * weight + (np.int16((rise & 127) * weight) >> 7) + dither[i]
    if dropped:
        factor = np.int32(256 >> dropped)
        for i in range(len(change)):
            change[i] = np.int32(np.int32(change[i]) * factor) >> 8


@exact_kernel
def _add_row(
    source: np.ndarray, change: np.ndarray, coding: tuple[int, int, int, int], target: np.ndarray
) -> None:
    """Add within the legal range. A sample that lies outside it is never pushed further out, nor pulled in."""
    _, padding, lowest, highest = coding
    if source.itemsize == 1:
        low, high = np.int16(lowest), np.int16(highest)
        for i in range(len(change)):
            old = np.int16(source[i])
            change[i] = min(max(np.int16(old + (change[i] >> 8)), min(old, low)), max(old, high))
        for i in range(len(change)):  # a loop of its own, as `target` may be `source`
            target[i] = change[i]
    else:
        wide_low, wide_high, unit = np.int32(lowest), np.int32(highest), np.int32(1 << padding)
        for i in range(len(change)):
            wide = np.int32(source[i])
            moved = np.int32(wide + np.int32(np.int32(change[i]) * unit))
            change[i] = min(max(moved, min(wide, wide_low)), max(wide, wide_high))
        for i in range(len(change)):
            target[i] = change[i]

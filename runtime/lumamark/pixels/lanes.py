"""Vectors of a fixed length, for kernels that Numba's loop vectoriser cannot find by itself.

They are LLVM's own vectors, which it splits over whatever registers a processor has: AVX-512, AVX2 or NEON.
Each function's body says what it does, and is what runs if compiling is off. Nothing checks bounds. Lanes take
`+ - * / & >>` with other lanes or with a number, which is first cast to their type. Integers count as signed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

RUN = 8  # lanes in each of the runs of `load_runs`, and the number of runs
LOWERED_BY = "lumamark.pixels.lanes_code"


def load(array: np.ndarray, at: Any, count: int) -> Any:
    """Return `count` values of a contiguous array, taken as flat. The count is a constant."""
    return array.reshape(-1)[int(at) : int(at) + count].copy()


def store(array: np.ndarray, at: Any, values: Any) -> None:
    """Write lanes into a contiguous array, taken as flat, cast to its type."""
    array.reshape(-1)[int(at) : int(at) + len(values)] = values


def prefetch(array: np.ndarray, at: Any) -> None:
    """Ask for a place to be brought into the cache. It may lie outside the array."""


def full(count: int, value: Any) -> Any:
    return np.full(count, value)


def cast(values: Any, dtype: Any) -> Any:
    """Convert between integers, or between integers and floats."""
    return values.astype(dtype)


def widened(values: Any) -> Any:
    """Return unsigned integers as signed ones of twice the width."""
    return values.astype(f"i{2 * values.itemsize}")


def high_product(values: Any, factor: Any) -> Any:
    """Return the top 16 bits of the products of int16 lanes."""
    return (values.astype(np.int32) * factor >> 16).astype(np.int16)


def least(values: Any, others: Any) -> Any:
    return np.minimum(values, others)


def most(values: Any, others: Any) -> Any:
    return np.maximum(values, others)


def load_runs(array: np.ndarray, starts: np.ndarray, at: Any) -> Any:
    """Join the runs of `array` that begin at `starts[at : at + RUN]`."""
    return np.concatenate([load(array, start, RUN) for start in load(starts, at, RUN)])


def sum_runs(values: Any, count: int) -> Any:
    """Cut lanes into `count` runs, whose length is a power of two, and sum each. The count is a constant."""
    return values.reshape(count, -1).sum(1, values.dtype)


def running_sums(values: Any) -> Any:
    return values.cumsum(dtype=values.dtype)


def last(values: Any) -> Any:
    """Return the last lane in every lane."""
    return np.full_like(values, values[-1])


def evens(values: Any) -> Any:
    return values[::2]


def doubled(values: Any) -> Any:
    return values.repeat(2)

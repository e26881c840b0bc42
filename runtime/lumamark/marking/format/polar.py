"""The error-correcting code: a polar code of 1,024 bits, with a list decoder. Part of the format."""

from __future__ import annotations

from functools import cache

import numpy as np

from lumamark.jit import fast_kernel

_STAGES = 10
CODE_BITS = 1 << _STAGES

# 1000 * 2^(j/4): what bit j of a position's index adds to its reliability.
_BIT_WEIGHTS = (1000, 1189, 1414, 1682, 2000, 2378, 2828, 3364, 4000, 4757)


@cache
def message_positions(count: int) -> np.ndarray:
    """Return the `count` most reliable positions, in rising order. The others hold zeros."""
    index_bits = np.arange(CODE_BITS)[:, None] >> np.arange(_STAGES) & 1
    return np.sort(np.argsort(index_bits @ np.array(_BIT_WEIGHTS), kind="stable")[-count:])


def encode(message: np.ndarray) -> np.ndarray:
    """Turn message bits into CODE_BITS bits, uint8."""
    word = np.zeros((1, CODE_BITS), np.uint8)
    word[0, message_positions(len(message))] = message
    _transform(word)
    return word[0]


def decode(soft_bits: np.ndarray, count: int, list_size: int) -> np.ndarray:
    """Return up to `list_size` likely messages of `count` bits as rows, the likeliest first.

    `soft_bits` is positive for a 0, in proportion to its certainty, on any scale.
    """
    # Stage s of the tree lies at [2^s, 2^(s+1)) of a row. Paths share rows, so a fork copies only row numbers.
    soft, hard = (np.empty((list_size, 2 * CODE_BITS), dtype) for dtype in (np.float32, np.uint8))
    soft[0, CODE_BITS:] = soft_bits
    rows = np.zeros((2, list_size, 2, _STAGES + 1), np.int64)  # per path: its row in `soft` and in `hard`
    penalties, forks = np.zeros(list_size, np.float32), np.empty(2 * list_size, np.float32)
    paths = _list_decode(
        soft, hard, _schedule(count), *rows, penalties, forks, np.empty(2 * list_size, np.int64)
    )
    words, penalties = hard[:paths, CODE_BITS:].copy(), penalties[:paths]
    _transform(words)  # the transform is its own inverse
    return words[np.argsort(penalties, kind="stable")][:, message_positions(count)]


@cache
def _schedule(count: int) -> np.ndarray:
    """Cut the positions into the largest aligned runs with no message bit before their last place.

    Such a run's coded bits are all equal, so it is decided in one step. Rows are (start, stage, has a bit).
    """
    is_message = np.zeros(CODE_BITS, bool)
    is_message[message_positions(count)] = True
    runs, start = [], 0
    while start < CODE_BITS:
        stage = 0
        while start % (2 << stage) == 0 and not is_message[start : start + (2 << stage) - 1].any():
            stage += 1
        runs.append((start, stage, is_message[start + (1 << stage) - 1]))
        start += 1 << stage
    return np.array(runs, np.int64)


@fast_kernel
def _transform(words: np.ndarray) -> None:
    for word in words:
        for stage in range(_STAGES):
            half = 1 << stage
            for start in range(0, CODE_BITS, 2 * half):
                for i in range(start, start + half):
                    word[i] ^= word[i + half]


@fast_kernel
def _descend(parent: np.ndarray, left_bits: np.ndarray, is_right: bool, child: np.ndarray) -> None:
    """Work out a node's soft bits from its parent's, and from its left sibling's decided bits."""
    first, second = parent[: len(child)], parent[len(child) :]
    if is_right:
        for i in range(len(child)):
            child[i] = second[i] - first[i] if left_bits[i] else second[i] + first[i]
    else:
        for i in range(len(child)):
            weaker = min(abs(first[i]), abs(second[i]))
            child[i] = weaker if (first[i] < 0) == (second[i] < 0) else -weaker


@fast_kernel
def _list_decode(
    soft: np.ndarray,
    hard: np.ndarray,
    schedule: np.ndarray,
    rows: np.ndarray,
    old_rows: np.ndarray,
    penalties: np.ndarray,
    forks: np.ndarray,
    ranked: np.ndarray,
) -> int:
    """Successive-cancellation list decoding. Returns how many paths survive, with their code words in `hard`."""
    paths = 1
    for run in range(len(schedule)):
        start, stage, has_bit = schedule[run, 0], schedule[run, 1], schedule[run, 2]
        top = stage
        while top < _STAGES - 1 and not start >> top & 1:
            top += 1
        for path in range(paths):
            for s in range(top, stage - 1, -1):
                parent = soft[rows[path, 0, s + 1], 2 << s : 4 << s]
                left_bits = hard[rows[path, 1, s], 1 << s : 2 << s]
                _descend(parent, left_bits, start >> s & 1 == 1, soft[path, 1 << s : 2 << s])
                rows[path, 0, s] = path
            if_zero = if_one = penalties[path]
            for value in soft[path, 1 << stage : 2 << stage]:
                if_zero += max(-value, np.float32(0))
                if_one += max(value, np.float32(0))
            forks[2 * path], forks[2 * path + 1] = if_zero, if_one
            penalties[path], ranked[path] = if_zero, 0

        if has_bit:
            _smallest_first(forks, 2 * paths, ranked)
            paths = 2 * paths if 2 * paths < len(soft) else len(soft)
            rows, old_rows = old_rows, rows
            for path in range(paths):
                fork = ranked[path]
                penalties[path] = forks[fork]
                for kind in range(2):
                    for s in range(_STAGES + 1):
                        rows[path, kind, s] = old_rows[fork >> 1, kind, s]

        # Climb while this run ends a right child, and keep the finished node's bits for its sibling.
        top = stage
        while start >> top & 1:
            top += 1
        for path in range(paths):
            node = hard[path, 1 << top : 2 << top]
            node[len(node) - (1 << stage) :] = ranked[path] & 1
            for s in range(stage, top):
                left_bits = hard[rows[path, 1, s], 1 << s : 2 << s]
                left, right = node[len(node) - (2 << s) :], node[len(node) - (1 << s) :]
                for i in range(1 << s):
                    left[i] = left_bits[i] ^ right[i]
            rows[path, 1, top] = path
    return paths


@fast_kernel
def _smallest_first(values: np.ndarray, count: int, order: np.ndarray) -> None:
    """An insertion sort: forks arrive nearly in order, and it compiles far faster than `np.argsort`."""
    for new in range(count):
        place = new
        while place and values[order[place - 1]] > values[new]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = new

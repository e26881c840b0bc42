"""The audio index as rows: for each key, the positions in the catalogue at which it occurs.

A recording has some 13,000 keys, and to rewrite a row for each would be slow. So the rows form a buffer tree
over the keys' leading bits: new postings go to the top level, and a row that grows too large is emptied
into the level below. A lookup reads one row of each level for a key. Postings only ever move down, and it reads
downwards, so it misses none while another program writes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from operator import itemgetter

import numpy as np

from lumamark.audio.index import KEY_BITS, Postings
from lumamark.jit import exact_kernel
from lumamark.records.database import Database, Row

POSITION_BITS = 32
_LEVEL_BITS = (8, 13, 18)
_POSTING = np.dtype([("key", "<u2"), ("position", "<u4")])  # the row says what the key's other bits are
_FULL_BYTES = 4000  # so that a row fits a page
_ROWS_AT_ONCE = 500
# A common key says little and costs much, so a lookup leaves the largest rows unread once it has read this
# much, and half of its rows.
_BUDGET_BYTES_PER_KEY = 4000
_BYTES_AT_ONCE = 2_000_000
_TABLE = "lumamark_audio_postings"


def packed(keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return postings as `insert` takes them."""
    return keys.astype(np.int64) << POSITION_BITS | positions


def insert(database: Database, postings: np.ndarray) -> None:
    """Add packed postings, inside a transaction that holds the lock."""
    upsert = f"INSERT INTO {_TABLE} VALUES (?, ?) ON CONFLICT (node) DO UPDATE SET postings = "
    postings.sort()
    for bits in _LEVEL_BITS[:-1]:
        nodes, _ = _split(postings, bits)
        kept = [
            _unpacked(node, data, bits)
            for some in _listed(nodes)
            for node, data in database.execute(f"SELECT node, postings FROM {_TABLE} WHERE node IN ({some})")
        ]
        postings = np.concatenate((postings, *kept))
        postings.sort()
        nodes, edges = _split(postings, bits)
        full = np.diff(edges) * _POSTING.itemsize > _FULL_BYTES
        for some in _listed(nodes[full]):
            database.execute(f"DELETE FROM {_TABLE} WHERE node IN ({some})")
        sinking = np.repeat(full, np.diff(edges))
        for rows in _rows(postings[~sinking], bits):
            database.execute_many(f"{upsert}excluded.postings", rows)
        postings = postings[sinking]
    for rows in _rows(postings, _LEVEL_BITS[-1]):
        database.execute_many(
            f"{upsert}CAST({_TABLE}.postings || excluded.postings AS {database.blob})", rows
        )


def read(database: Database, keys: np.ndarray) -> Postings:
    """Return the postings of int64 keys, which are in order and each there once."""
    return gathered(_fetch(database, keys), keys)


def gathered(batches: Iterable[tuple[int, list[Row]]], keys: np.ndarray) -> Postings:
    """Pick the keys' postings from batches of (node, postings), each with its level's number of bits."""
    numbers, positions = [np.zeros(0, np.int32)], [np.zeros(0, np.uint32)]
    for bits, rows in batches:
        nodes, blobs = np.array(list(map(itemgetter(0), rows)), np.int64), list(map(itemgetter(1), rows))
        sizes = np.array(list(map(len, blobs)), np.int64) // _POSTING.itemsize
        words = np.frombuffer(b"".join(blobs), "<u2", 3 * sizes.sum()).reshape(-1, 3)
        lows, highs = (
            np.searchsorted(keys, (nodes + step - (1 << bits)) << (KEY_BITS - bits)) for step in (0, 1)
        )
        its_numbers, its_positions = _select(words, sizes, lows, highs, keys)
        numbers.append(its_numbers.copy())  # which frees the room that they did not need
        positions.append(its_positions.copy())
    return Postings(*_grouped(np.concatenate(numbers), np.concatenate(positions), len(keys)))


def _fetch(database: Database, keys: np.ndarray) -> Iterator[tuple[int, list[Row]]]:
    def select(columns: str, some: str) -> list[Row]:
        return database.query(f"SELECT node, {columns} FROM {_TABLE} WHERE node IN ({some})")

    *upper, (bits, leaves) = (
        (bits, np.unique(1 << bits | keys >> (KEY_BITS - bits))) for bits in _LEVEL_BITS
    )
    for its_bits, nodes in upper:
        for some in _listed(nodes):
            yield its_bits, select("postings", some)
    large, spent_bytes = [], 0
    for some in _listed(leaves):
        rows = select(
            f"CASE WHEN length(postings) <= {_FULL_BYTES} THEN postings END, length(postings)", some
        )
        large += [(size, node) for node, data, size in rows if data is None]
        small = list(filter(itemgetter(1), rows))
        spent_bytes += sum(map(itemgetter(2), small))
        yield bits, small
    sizes, nodes = np.array(sorted(large), np.int64).reshape(-1, 2).T
    totals = sizes.cumsum()
    budget_bytes = _BUDGET_BYTES_PER_KEY * len(keys) - spent_bytes
    count = max(int(np.searchsorted(totals, budget_bytes)), len(large) - len(leaves) // 2)
    for group in np.split(nodes[:count], np.flatnonzero(np.diff(totals[:count] // _BYTES_AT_ONCE)) + 1):
        for some in _listed(group):
            yield bits, select("postings", some)


def _split(postings: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of one level that sorted postings fall in, and where each one's begin and the last end."""
    edges = np.searchsorted(postings, np.arange((1 << bits) + 1) << (POSITION_BITS + KEY_BITS - bits))
    used = np.flatnonzero(np.diff(edges))
    return 1 << bits | used, np.append(edges[used], len(postings))


def _rows(postings: np.ndarray, bits: int) -> Iterator[list[Row]]:
    nodes, edges = _split(postings, bits)
    for first in range(0, len(nodes), _ROWS_AT_ONCE):
        some = edges[first : first + _ROWS_AT_ONCE + 1]
        words = postings[some[0] : some[-1]]
        stored = np.empty(len(words), _POSTING)
        stored["key"], stored["position"] = words >> POSITION_BITS, words  # each keeps its low bits
        data, cuts = stored.tobytes(), ((some - some[0]) * _POSTING.itemsize).tolist()
        pieces = (data[start:stop] for start, stop in pairwise(cuts))
        yield list(zip(nodes[first : first + _ROWS_AT_ONCE].tolist(), pieces, strict=True))


def _unpacked(node: int, data: bytes, bits: int) -> np.ndarray:
    stored = np.frombuffer(data, _POSTING, len(data) // _POSTING.itemsize)
    leading = (node - (1 << bits)) << (KEY_BITS - bits) & ~0xFFFF
    return packed(stored["key"].astype(np.int64) | leading, stored["position"])


def _listed(nodes: np.ndarray) -> Iterator[str]:
    """Yield lists for SQL's IN. As text they cost a tenth of what bound values do in PostgreSQL."""
    for first in range(0, len(nodes), _ROWS_AT_ONCE):
        yield ",".join(map(str, nodes[first : first + _ROWS_AT_ONCE].tolist()))


@exact_kernel
def _select(
    words: np.ndarray, sizes: np.ndarray, lows: np.ndarray, highs: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pick from rows of `sizes` postings those of each row's `keys[low:high]`: their keys' numbers and positions."""
    numbers, positions = np.empty(len(words) + 1, np.int32), np.empty(len(words) + 1, np.uint32)
    number_of = np.zeros(1 << 16, np.int32)  # plus 1
    count = start = 0
    for row in range(len(sizes)):
        for number in range(lows[row], highs[row]):
            number_of[keys[number] & 0xFFFF] = number + 1
        for i in range(start, start + sizes[row]):
            found = number_of[words[i, 0]]
            numbers[count], positions[count] = found - 1, np.int64(words[i, 1]) | np.int64(words[i, 2]) << 16
            count += found > 0
        for number in range(lows[row], highs[row]):
            number_of[keys[number] & 0xFFFF] = 0
        start += sizes[row]
    return numbers[:count], positions[:count]


@exact_kernel
def _grouped(numbers: np.ndarray, positions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort positions by their keys' numbers. Returns where each of `count` keys starts, and the positions."""
    starts, grouped = np.zeros(count + 2, np.int64), np.empty(len(positions), np.uint32)
    for number in numbers:
        starts[number + 2] += 1
    for number in range(count):
        starts[number + 2] += starts[number + 1]
    for i in range(len(numbers)):
        grouped[starts[numbers[i] + 1]] = positions[i]
        starts[numbers[i] + 1] += 1
    return starts[:-1], grouped

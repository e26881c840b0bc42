"""Timestamps for a registry's records: one for each batch, which is a list of their digests."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from functools import lru_cache

from lumamark.errors import TimestampError
from lumamark.records.database import Database
from lumamark.records.rows import KEY
from lumamark.timestamps import TimestampAuthority, existed_by

BATCH_RECORDS = 4096  # a million records take 245 requests, and checking one reads 131 kB

_DOMAIN = b"lumamark/batch/1\0"
_DIGEST_BYTES = 32
_INSERT_BATCH = "INSERT INTO lumamark_batches VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
_INSERT_MEMBER = "INSERT INTO lumamark_batched VALUES (?, ?) ON CONFLICT DO NOTHING"


def timestamp_new_records(database: Database, authority: TimestampAuthority) -> Iterator[tuple[int, str]]:
    """Timestamp the records that are in no batch. Yield each batch's size and time, once it is stored."""
    query = (
        f"SELECT {KEY} FROM lumamark_records AS r WHERE ({KEY}) > (?, ?, ?, ?) AND NOT EXISTS "
        f"(SELECT 1 FROM lumamark_batched AS b WHERE b.digest = r.digest) ORDER BY {KEY} LIMIT {BATCH_RECORDS}"
    )
    after = (b"",) * 4
    while rows := database.query(query, *after):
        message = _DOMAIN + b"".join(row[3] for row in rows)
        response = authority.stamp(message)
        _store(database, message, response)
        yield len(rows), existed_by(response, message, authority.roots)
        after = rows[-1]


def copy_batches(source: Database, target: Database) -> None:
    """Copy them all, inside the target's transaction."""
    query = "SELECT batch, message, response FROM lumamark_batches WHERE batch > ? ORDER BY batch LIMIT 1"
    after = b""
    while rows := source.query(query, after):
        after, message, response = rows[0]
        _insert(target, message, response)


class Batches:
    """Says when records existed, on the word of the authorities under `roots` alone."""

    def __init__(self, database: Database, roots: str, on_problem: Callable[[str], None]) -> None:
        self._database, self._roots, self._on_problem = database, roots, on_problem
        self._checked = lru_cache(maxsize=16)(self._check)

    def existed_by(self, digest: bytes) -> str | None:
        """Return the earliest time that a sound timestamp gives for a record."""
        names = self._database.query("SELECT batch FROM lumamark_batched WHERE digest = ?", digest)
        batches = (self._checked(name) for (name,) in names)
        return min((time for digests, time in batches if digest in digests), default=None)

    def _check(self, name: bytes) -> tuple[frozenset[bytes], str]:
        query = "SELECT message, response FROM lumamark_batches WHERE batch = ?"
        for message, response in self._database.query(query, name):
            try:
                if message.startswith(_DOMAIN):
                    return frozenset(_digests(message)), existed_by(response, message, self._roots)
            except TimestampError as error:
                self._on_problem(f"{self._database.name}: batch {name.hex()[:16]}: {error}")
        return frozenset(), ""


def _store(database: Database, message: bytes, response: bytes) -> None:
    database.run(lambda: _insert(database, message, response), write=True)


def _insert(database: Database, message: bytes, response: bytes) -> None:
    name = hashlib.sha256(message).digest()[:16]
    database.execute(_INSERT_BATCH, name, message, response)
    database.execute_many(_INSERT_MEMBER, [(digest, name) for digest in _digests(message)])


def _digests(message: bytes) -> list[bytes]:
    return [message[at : at + _DIGEST_BYTES] for at in range(len(_DOMAIN), len(message), _DIGEST_BYTES)]

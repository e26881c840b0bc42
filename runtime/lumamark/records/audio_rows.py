"""The rows of audio certificates: their signed records, and copying them. It needs none of the audio code."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from lumamark.records.database import Database, Row
from lumamark.records.fields import PUBLIC_FIELDS
from lumamark.records.lines import RecordError, canonical
from lumamark.signing import SIGNATURE_BYTES, PublicKey, SigningKey

COLUMNS = "start, stop, digest, signer, received_us, source, private, public, certificate"
INSERT = "INSERT INTO lumamark_audio VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
INSERT_BASIS = "INSERT INTO lumamark_audio_bases VALUES (?, ?) ON CONFLICT DO NOTHING"
_PUBLIC, _PRIVATE = b"lumamark audio record 1 public\0", b"lumamark audio record 1 private\0"

Parts = tuple[bytes | None, bytes | None]  # the private part, and the public one


def signed_parts(digest: bytes, fields: Mapping[str, str], path: str | None, signer: SigningKey) -> Parts:
    """Sign the two parts of a certificate's record apart, so that the public one stands alone."""

    def part(domain: bytes, **members: object) -> bytes:
        body = canonical(members)
        return signer.sign(domain + digest + body) + body

    public = {name: value for name, value in fields.items() if name in PUBLIC_FIELDS}
    private = {name: value for name, value in fields.items() if name not in PUBLIC_FIELDS}
    return part(_PRIVATE, fields=private, path=path), part(_PUBLIC, fields=public)


def checked_parts(digest: bytes, parts: Parts, signer: PublicKey) -> tuple[dict[str, str], str | None]:
    """Return the fields and the path in those parts that are there."""
    fields: dict[str, str] = {}
    path = None
    for domain, part in zip((_PRIVATE, _PUBLIC), parts, strict=True):
        if part is not None:
            if not signer.verifies(part[:SIGNATURE_BYTES], domain + digest + part[SIGNATURE_BYTES:]):
                raise RecordError("its record is damaged or altered: the signature does not check")
            members = json.loads(part[SIGNATURE_BYTES:])
            fields, path = fields | members["fields"], members.get("path", path)
    return dict(sorted(fields.items())), path


def count_audio(database: Database) -> int:
    """Return how many certificates a registry has."""
    if not database.run(database.has_audio, write=False):
        return 0
    return database.query("SELECT count(*) FROM lumamark_audio")[0][0]


def pages(database: Database, table: str, columns: str) -> Iterator[list[Row]]:
    """Read a table in order of its first column, which is a number, in queries that keep no writer waiting."""
    key = columns.partition(",")[0]
    after = -1
    while rows := database.query(
        f"SELECT {columns} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT 200", after
    ):
        yield rows
        after = rows[-1][0]


def copy_audio(source: Database, target: Database, private: bool) -> int:
    """Copy the certificates and their index, inside the target's transaction. Returns how many there are.

    Another program may add meanwhile. Certificates go first, and the index is read downwards, so none of their
    postings is missed. The postings of later ones may come along, and point at nothing.
    """
    if not count_audio(source):
        return 0
    target.begin_audio()
    count = 0
    for rows in pages(source, "lumamark_audio", COLUMNS):
        count += target.execute_many(
            INSERT, rows if private else [(*r[:5], None, None, *r[7:]) for r in rows]
        )
    target.execute_many(INSERT_BASIS, source.query("SELECT sha256, basis FROM lumamark_audio_bases"))
    for rows in pages(source, "lumamark_audio_postings", "node, postings"):
        target.execute_many("INSERT INTO lumamark_audio_postings VALUES (?, ?)", rows)
    return count

"""A record as a row of the registry's table."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from lumamark.records.database import Row
from lumamark.records.kept_manifest import manifest_id_of
from lumamark.records.lines import DAMAGE, Line, RecordError, canonical, parse_line
from lumamark.records.lookup import hash_prefix
from lumamark.records.members import private_part
from lumamark.records.record import Record

KEY = "id, commitment, output, digest"
HAS_KEY = f"({KEY}) = (?, ?, ?, ?)"
COLUMNS = f"{KEY}, received_us, device, source, private, public"
INSERT = f"INSERT INTO lumamark_records ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
INSERT_C2PA = "INSERT INTO lumamark_c2pa VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"


def key_of(record: Record) -> Row:
    line = record.line
    return record.payload, bytes.fromhex(line["commitment"]), hash_prefix(line.get("sha256")), record.digest


def rest_of(record: Record) -> Row:
    """Return the columns after `received_us`."""
    line = record.line
    private = private_part(line)
    return (
        record.certificate and record.certificate.number,
        hash_prefix(line.get("source_sha256")) or None,
        canonical(private) if private else None,
        canonical({name: value for name, value in line.items() if name not in private}),
    )


def c2pa_rows(rows: Iterable[Row]) -> list[Row]:
    """Return the index's rows for those of these records' rows that keep a C2PA manifest."""
    found = []
    for row in rows:
        with suppress(*DAMAGE):  # whoever reads the record says so
            if b'"c2pa":' in row[-1] and (name := manifest_id_of(json.loads(row[-1]))):
                found.append((name, *row[:4]))
    return found


def joined(public: bytes, private: bytes | None) -> Line:
    """Return a row's line, which is still to be checked."""
    try:
        return parse_line(public) | json.loads(private or b"{}")
    except DAMAGE:
        raise RecordError("is damaged") from None

"""A record as a row of the registry's table."""

from __future__ import annotations

import json

from lumamark.records.database import Row
from lumamark.records.lines import DAMAGE, Line, RecordError, canonical, parse_line
from lumamark.records.lookup import hash_prefix
from lumamark.records.record import PRIVATE, Record

KEY = "id, commitment, output, digest"
HAS_KEY = f"({KEY}) = (?, ?, ?, ?)"
COLUMNS = f"{KEY}, received_us, device, source, private, public"
INSERT = f"INSERT INTO lumamark_records ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"


def key_of(record: Record) -> Row:
    line = record.line
    return record.payload, bytes.fromhex(line["commitment"]), hash_prefix(line.get("sha256")), record.digest


def rest_of(record: Record) -> Row:
    """Return the columns after `received_us`."""
    line = record.line
    private = {name: line[name] for name in PRIVATE if name in line}
    return (
        record.certificate and record.certificate.number,
        hash_prefix(line.get("source_sha256")) or None,
        canonical(private) if private else None,
        canonical({name: value for name, value in line.items() if name not in private}),
    )


def joined(public: bytes, private: bytes | None) -> Line:
    """Return a row's line, which is still to be checked."""
    try:
        return parse_line(public) | json.loads(private or b"{}")
    except DAMAGE:
        raise RecordError("is damaged") from None

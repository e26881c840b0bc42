"""The fleet's signed word that a device, or one ID, is no longer to be trusted."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from lumamark.keys import Key
from lumamark.records.database import Database
from lumamark.records.lines import DAMAGE, canonical

INSERT_REVOCATION = "INSERT INTO lumamark_revocations VALUES (?, ?) ON CONFLICT DO NOTHING"

_DOMAIN = b"lumamark/revocation/1\0"
_SUBJECTS_PER_QUERY = 500


def subject_of(key_id: str, what: int | bytes) -> str:
    """Name a fleet's device, or one of its IDs."""
    return f"{key_id}/device/{what}" if isinstance(what, int) else f"{key_id}/id/{what.hex()}"


def signed_revocation(fleet: Key, subject: str, since_us: int) -> bytes:
    """Distrust the subject's records that a registry received from this Unix time on."""
    body = {"format": "lumamark-revocation", "version": 1, "subject": subject, "since_us": since_us}
    signature = fleet.fleet_signer("revokes").sign(_DOMAIN + canonical(body))
    return canonical(body | {"signature": signature.hex()})


def revoked_since_us(database: Database, key: Key, subject: str) -> int | None:
    """Return the earliest time from which the fleet has revoked a subject, if it has."""
    authority = key.checked_authority()

    def since_us(text: bytes) -> int:
        with suppress(*DAMAGE):
            body = json.loads(text)
            signature = bytes.fromhex(body.pop("signature"))
            if authority.verifies(signature, _DOMAIN + canonical(body)) and body["subject"] == subject:
                return body["since_us"]
        # To pass over it would be to trust the device again.
        return database.fail(f"the revocation of {subject} was altered or forged")

    rows = database.query("SELECT body FROM lumamark_revocations WHERE subject = ?", subject)
    return min((since_us(body) for (body,) in rows), default=None)


def claimed_since_us(database: Database, subjects: Sequence[str]) -> dict[str, int]:
    """Read revocations without a key, inside a transaction. A false one can only make a receipt later."""
    found: dict[str, int] = {}
    for start in range(0, len(subjects), _SUBJECTS_PER_QUERY):
        some = subjects[start : start + _SUBJECTS_PER_QUERY]
        query = (
            f"SELECT subject, body FROM lumamark_revocations WHERE subject IN ({', '.join('?' * len(some))})"
        )
        for subject, body in database.execute(query, *some):
            try:
                found[subject] = max(found.get(subject, 0), int(json.loads(body)["since_us"]))
            except DAMAGE:
                database.fail(f"the revocation of {subject} is damaged")
    return found

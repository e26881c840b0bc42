"""The fleet's signed word that a device, or one ID, is no longer to be trusted."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from lumamark.keys import Key
from lumamark.records.lines import DAMAGE, RecordError, canonical

_HEAD = {"format": "lumamark-revocation", "version": 1}
_DOMAIN = b"lumamark/revocation/1\0"


def subject_of(key_id: str, what: int | bytes) -> str:
    """Name a fleet's device, or one of its IDs."""
    return f"{key_id}/device/{what}" if isinstance(what, int) else f"{key_id}/id/{what.hex()}"


@dataclass(frozen=True)
class Revocation:
    subject: str
    since_us: int  # records that the registry received from this Unix time on are not trusted

    def signed_by(self, fleet: Key) -> bytes:
        body = _HEAD | asdict(self)
        signature = fleet.fleet_signer("revokes").sign(_DOMAIN + canonical(body))
        return canonical(body | {"signature": signature.hex()})

    @classmethod
    def checked(cls, text: bytes, key: Key, subject: str) -> Revocation:
        """Return a revocation of `subject`, if the fleet signed it."""
        assert key.authority is not None
        try:
            body = json.loads(text)
            signature = bytes.fromhex(body.pop("signature"))
            if key.authority.verifies(signature, _DOMAIN + canonical(body)) and body["subject"] == subject:
                return cls(subject, body["since_us"])
        except DAMAGE:
            pass
        raise RecordError(f"the revocation of {subject} was altered or forged")

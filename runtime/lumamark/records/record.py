"""What a stamper signs about one capture. docs/formats/records.md specifies it.

A record is one JSON object, in three parts:

    public    signed: ID, time, certificate, title and author, and a commitment to the ID's tag
    sealed    signed, and encrypted under the carrier, the ID and its tag: the thumbnail. So it opens for
              the stamper's key, or for a reader who holds a copy of the picture
    private   paths and other fields. Only their salted hash is signed, so they can be left out

A video's record names its timelines in place of a thumbnail. Each piece of one is a line of its own, which is signed
and sealed in the same way, and has no private part.
"""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from lumamark.errors import InputError
from lumamark.keys import DEVICE_BYTES, Certificate, Key
from lumamark.marking.format.payload import check_payload
from lumamark.marking.format.payload import tag as tag_of
from lumamark.records.fields import PUBLIC_FIELDS, check_fields
from lumamark.records.kept_manifest import KeptManifest
from lumamark.records.lines import DAMAGE, FORMAT, Line, RecordError, canonical
from lumamark.records.members import NONCE_BYTES, PRIVATE, is_well_formed, private_part
from lumamark.records.thumbnail import Thumbnail
from lumamark.signing import PublicKey
from lumamark.times import utc_text

DOMAIN = b"lumamark/record/2\0"
_RANDOM_BYTES = NONCE_BYTES + 16  # and the salt


def commitment(key: Key, payload: bytes, tag: bytes, timeline: str | None = None) -> bytes:
    """Return the hash by which a record vouches for a tag, and does not tell it. A timeline's pieces have their own."""
    part = f"timeline/{timeline}" if timeline else "commitment"
    return key.stream(f"record/{part}/{payload.hex()}/{tag.hex()}", 16)


def device_of(payload: bytes) -> int | None:
    """Return the device whose key can stamp this ID."""
    return int.from_bytes(payload[:DEVICE_BYTES], "big") if len(payload) >= DEVICE_BYTES else None


def _cipher(key: Key, payload: bytes, tag: bytes, part: str) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(key.stream(f"record/{part}/{payload.hex()}/{tag.hex()}", 32))


@dataclass(frozen=True, eq=False)
class Record:
    """What a stamper signed about one picture or video."""

    line: Line = field(repr=False)

    @classmethod
    def sign(
        cls,
        key: Key,
        payload: bytes,
        thumbnail: Thumbnail | None,
        fields: Mapping[str, str] | None = None,
        *,
        sha256: str | None = None,
        path: str | None = None,
        source: str | None = None,
        source_sha256: str | None = None,
        video: Line | None = None,
        c2pa: KeptManifest | None = None,
    ) -> Record:
        """Record a stamp, as of now. `sha256` and `path` are the output's. A version 1 device key cannot sign.

        `video` has a video's `timelines`, and a live recording's `start_ms`.
        """
        payload = check_payload(payload, key)
        facts = {
            "time": utc_text(),
            "path": path,
            "source": source,
            "source_sha256": source_sha256,
            "sha256": sha256,
            **(c2pa.members() if c2pa else {}),
        }
        line = _compose(
            key, payload, thumbnail, check_fields(fields), facts, secrets.token_bytes(_RANDOM_BYTES)
        )
        return cls(line | (video or {}))._issued_by(key)

    @classmethod
    def sign_piece(cls, key: Key, payload: bytes, facts: Line, data: bytes) -> Record:
        """Seal and sign a piece of a timeline. `facts` say which piece it is."""
        tag, nonce = tag_of(payload, key), secrets.token_bytes(NONCE_BYTES)
        assert tag is not None
        sealed = _cipher(key, payload, tag, "piece").encrypt(nonce, data, None)
        line = {
            **_opening(key, payload),
            "time": utc_text(),
            "commitment": commitment(key, payload, tag, facts["timeline"]).hex(),
            "nonce": nonce.hex(),
            "piece": {**facts, "data": base64.b64encode(sealed).decode()},
        }
        return cls(line)._issued_by(key)

    @classmethod
    def checked(cls, line: Line, key: Key) -> Record:
        """Return the record of a line, if `key`'s fleet or the device of its ID signed it."""
        if is_unsigned(line):
            raise RecordError("is unsigned, and only the fleet key adopts such a line")
        record = cls._shaped(line, key)
        signer = key.checked_authority()
        if certificate := record.certificate:
            if not _certifies(signer, certificate):
                raise RecordError("has a certificate that the fleet did not issue")
            if certificate.number != device_of(record.payload):
                raise RecordError(f"is signed by device {certificate.number}, which does not own its ID")
            signer = PublicKey(certificate.public_key)
        if not signer.verifies(bytes.fromhex(line["signature"]), DOMAIN + record.digest):
            raise RecordError("does not match its signature: it was altered or forged")
        return record

    @classmethod
    def unchecked(cls, line: Line, key: Key) -> Record:
        """Take a line of either version at its word, with no signer. `key` must be able to stamp its ID."""
        if line["version"] == 1:
            line = _from_version_1(line, key)
        bare = {
            name: value for name, value in line.items() if name not in ("signature", "certificate", "adopted")
        }
        record = cls._shaped(bare, key)
        tag = tag_of(record.payload, key)
        if tag is None or not record.commits_to(key, tag):
            raise RecordError("is unsigned, and does not commit to the tag of its ID")
        return record

    def adopted_by(self, fleet: Key) -> Record:
        """Return an unsigned record with the fleet's signature. The same line always gives the same record."""
        fleet.fleet_signer("adopts unsigned lines")
        return Record({**self.line, "adopted": True})._signed_by(fleet)

    @property
    def payload(self) -> bytes:
        """The ID."""
        return bytes.fromhex(self.line["id"])

    @property
    def key_id(self) -> str:
        return self.line["key_id"]

    @property
    def time(self) -> str:
        """When it was stamped, in UTC, by the stamper's own clock."""
        return self.line["time"]

    @property
    def fields(self) -> dict[str, str]:
        """The public fields, and the private ones if this copy of the record has them."""
        return {**self.line.get("private_fields", {}), **self.line.get("fields", {})}

    @property
    def piece(self) -> Line | None:
        """Which piece of which timeline this is, if it is one."""
        return self.line.get("piece")

    @property
    def path(self) -> str | None:
        """The output's name, if there was a file. Private."""
        return self.line.get("path")

    @cached_property
    def certificate(self) -> Certificate | None:
        """That of the device that signed."""
        return Certificate.from_json(self.line["certificate"]) if "certificate" in self.line else None

    @property
    def signer(self) -> str | None:
        """Who signed: "device"; "fleet", as it stamped; "adopted", the fleet, for an unsigned line; or None."""
        if "signature" not in self.line:
            return None
        return "device" if self.certificate else "adopted" if self.line.get("adopted") else "fleet"

    @property
    def answerable_device(self) -> int | None:
        """The device whose revocation covers this record: any that could have written it."""
        return None if self.signer == "fleet" else device_of(self.payload)

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 of all that is signed. It is the same with and without the private part."""
        signed = {
            name: value for name, value in self.line.items() if name not in PRIVATE and name != "signature"
        }
        return hashlib.sha256(canonical(signed)).digest()

    def commits_to(self, key: Key, tag: bytes) -> bool:
        timeline = self.piece["timeline"] if self.piece else None
        return commitment(key, self.payload, tag, timeline).hex() == self.line["commitment"]

    def thumbnail(self, key: Key, tag: bytes | None = None) -> Thumbnail | None:
        """Unseal the thumbnail; a video has none. A key that cannot stamp this ID needs the `tag` of a copy."""
        if "thumbnail" not in self.line:
            return None
        tag = tag or tag_of(self.payload, key)
        if tag is None:
            raise InputError("a thumbnail opens only for the fleet key, its device's key, or a copy's mark")
        part, data = self.line["thumbnail"], self.unsealed("thumbnail", key, tag)
        return Thumbnail(tuple(self.line["size"]), tuple(part["size"]), part["format"], data)

    def unsealed(self, part: str, key: Key, tag: bytes) -> bytes:
        """Return the `data` of the "thumbnail" or the "piece"."""
        try:
            nonce, data = bytes.fromhex(self.line["nonce"]), base64.b64decode(self.line[part]["data"])
            return _cipher(key, self.payload, tag, part).decrypt(nonce, data, None)
        except (InvalidTag, *DAMAGE):
            raise InputError(f"the {part} is damaged") from None

    def to_bytes(self) -> bytes:
        """Return the line of a manifest, with its newline."""
        return json.dumps(self.line).encode() + b"\n"

    def _issued_by(self, key: Key) -> Record:
        if key.certificate:
            self.line["certificate"] = key.certificate.to_json()
        return self._signed_by(key)

    def _signed_by(self, key: Key) -> Record:
        if signer := key.signer:
            self.line["signature"] = signer.sign(DOMAIN + self.digest).hex()
        return self

    @classmethod
    def _shaped(cls, line: Line, key: Key) -> Record:
        """Check all but the signature."""
        record = cls(line)
        try:
            well_formed = is_well_formed(line)
            whole = not private_part(line) or _private_hash(line) == line["private_sha256"]
            _ = record.certificate, record.digest  # each may raise
        except DAMAGE:
            well_formed = False
        if not well_formed:
            raise RecordError("is damaged")
        if line["key_id"] != key.id:
            raise RecordError(f"is of fleet {line['key_id']}, and needs one of its keys")
        if not whole:
            raise RecordError("has private members that were altered")
        return record


def is_unsigned(line: Line) -> bool:
    """Say whether a line makes no claim to a signer. One that has lost only its signature is damaged."""
    if line["version"] == 2 and "signature" not in line and ("certificate" in line or "adopted" in line):
        raise RecordError("has lost its signature")
    return line["version"] == 1 or "signature" not in line


@lru_cache(maxsize=1 << 15)  # a device sends the same certificate with each record
def _certifies(authority: PublicKey, certificate: Certificate) -> bool:
    return authority.verifies(certificate.signature, certificate.message)


def _private_hash(line: Line) -> str:
    return hashlib.sha256(canonical(private_part(line))).hexdigest()


def _opening(key: Key, payload: bytes) -> Line:
    return {"format": FORMAT, "version": 2, "id": payload.hex(), "key_id": key.id}


def _compose(
    key: Key, payload: bytes, thumbnail: Thumbnail | None, fields: dict[str, str], facts: Line, random: bytes
) -> Line:
    tag, nonce, salt = tag_of(payload, key), random[:NONCE_BYTES], random[NONCE_BYTES:]
    if tag is None:
        raise RecordError("is unsigned, and has another device's ID")
    line: dict[str, Any] = {
        **_opening(key, payload),
        **facts,
        "fields": {name: value for name, value in fields.items() if name in PUBLIC_FIELDS},
        "private_fields": {name: value for name, value in fields.items() if name not in PUBLIC_FIELDS},
        "salt": salt.hex(),
    }
    line["private_sha256"] = _private_hash(line)
    line["commitment"] = commitment(key, payload, tag).hex()
    if thumbnail is None:
        return line
    sealed = _cipher(key, payload, tag, "thumbnail").encrypt(nonce, thumbnail.data, None)
    return line | {
        "size": list(thumbnail.picture_size),
        "nonce": nonce.hex(),
        "thumbnail": {
            "format": thumbnail.format,
            "size": list(thumbnail.size),
            "data": base64.b64encode(sealed).decode(),
        },
    }


def _from_version_1(line: Line, key: Key) -> Line:
    try:
        payload, stored = bytes.fromhex(line["id"]), line["fingerprint"]
        cells = base64.b64decode(stored["cells"], validate=True)
        thumbnail = Thumbnail(tuple(stored["size"]), tuple(stored["grid"]), "fingerprint", cells)
        facts = {name: line[name] for name in ("key_id", "time", "path", "source", "source_sha256")}
        random = key.stream(
            f"record/adoption/{hashlib.sha256(canonical([facts, stored])).hexdigest()}", _RANDOM_BYTES
        )
    except DAMAGE:
        raise RecordError("is damaged") from None
    return _compose(key, payload, thumbnail, {}, {**facts, "sha256": None}, random)

"""The keys of a fleet. docs/formats/mark.md and docs/formats/records.md specify the derivations.

    fleet key ──┬── device key: stamps its own IDs, and signs with a key that the fleet has certified
                └── reader key: holds no secret but the carrier, and believes only signed records

Everything is derived from the fleet key's two secrets, so a key that is issued again is the same key.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lumamark.errors import InputError, KeyFileError
from lumamark.storage import StrPath, read_file, write_file

if TYPE_CHECKING:
    from lumamark.signing import PublicKey, SigningKey

DEVICE_BYTES = 4
MAX_NAME_LENGTH = 100
_NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{{0,{MAX_NAME_LENGTH}}}")
_SECRET_BYTES = 32
_RANDOM_ID_BYTES = 8
_FILE_FORMAT = "lumamark-key"
_FILE_LIMIT_BYTES = 1 << 16


def _derive(secret: bytes, label: bytes) -> bytes:
    return hmac.digest(secret, b"lumamark/1/" + label, "sha256")


@lru_cache(maxsize=16)
def _signing_key(seed: bytes) -> SigningKey:
    from lumamark.signing import SigningKey

    return SigningKey.from_seed(seed)


@dataclass(frozen=True)
class Certificate:
    """The fleet's word that a signing key is that of the device with this number and name."""

    number: int
    name: str | None
    public_key: bytes = field(repr=False)
    signature: bytes = field(default=b"", repr=False)

    @property
    def message(self) -> bytes:
        """What the fleet's authority signs."""
        number = self.number.to_bytes(DEVICE_BYTES, "big")
        return b"lumamark/certificate/1\0" + number + self.public_key + (self.name or "").encode()

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "public_key": self.public_key.hex(), "signature": self.signature.hex()}

    @classmethod
    def from_json(cls, value: Any) -> Certificate:
        """Raises ValueError, KeyError or TypeError for a value of another shape."""
        public_key, signature = bytes.fromhex(value["public_key"]), bytes.fromhex(value["signature"])
        if len(public_key) != _SECRET_BYTES:
            raise ValueError("not an Ed25519 key")
        return cls(check_device_number(value["number"]), check_name(value["name"]), public_key, signature)


@dataclass(frozen=True)
class Key:
    """A fleet's secret, or a share of it. Make one with `generate`, `load`, `for_device` or `for_reader`.

    Keys are equal if they stamp the same marks.
    """

    _carrier: bytes = field(repr=False)
    _tag_secret: bytes = field(repr=False)  # a fleet's root of all tag keys, a device's one tag key, or empty
    device: int | None = None
    # A fleet key derives these, and a version 1 device key has none of them.
    _authority: bytes = field(default=b"", repr=False, compare=False)
    _signing_seed: bytes = field(default=b"", repr=False, compare=False)
    certificate: Certificate | None = field(default=None, repr=False, compare=False)

    @classmethod
    def generate(cls) -> Key:
        """Make a new fleet key."""
        return cls(secrets.token_bytes(_SECRET_BYTES), secrets.token_bytes(_SECRET_BYTES))

    @classmethod
    def from_seed(cls, seed: bytes) -> Key:
        """Derive a fleet key, which is only as secret as `seed`. For repeatable measurements."""
        return cls(_derive(seed, b"seed/carrier"), _derive(seed, b"seed/tag"))

    def for_device(self, number: int, name: str | None = None) -> Key:
        """Return a key that stamps only payloads that start with `number`, as 4 big-endian bytes.

        It signs its records as that device. `name` is public: every reader of its pictures is told it.
        """
        from lumamark.signing import SigningKey

        prefix = check_device_number(number).to_bytes(DEVICE_BYTES, "big")
        if number == self.device and name is None:
            return self
        authority = self.fleet_signer("makes device keys")
        seed = _derive(self._tag_secret, b"signing/" + prefix)
        claim = (number, check_name(name), SigningKey.from_seed(seed).public_key.raw)
        certificate = Certificate(*claim, authority.sign(Certificate(*claim).message))
        tag_key = _derive(self._tag_secret, b"device/" + prefix)
        return Key(self._carrier, tag_key, number, authority.public_key.raw, seed, certificate)

    def for_reader(self) -> Key:
        """Return a key that reads the IDs that have a signed record, and can neither stamp nor sign."""
        return Key(self._carrier, b"", None, self.fleet_signer("makes reader keys").public_key.raw)

    def stand_in(self) -> Key:
        """Return a key with this carrier and a new tag secret. The fleet accepts none of its marks."""
        return Key(self._carrier, secrets.token_bytes(_SECRET_BYTES))

    @property
    def kind(self) -> str:
        """One of "fleet", "device" and "reader"."""
        return "device" if self.device is not None else "fleet" if self._tag_secret else "reader"

    @cached_property
    def id(self) -> str:
        """A public name for the fleet, the same for all its keys."""
        return _derive(self._carrier, b"id")[:4].hex()

    @property
    def prefix(self) -> bytes:
        """The bytes that every payload of this key starts with: none for a fleet key."""
        return b"" if self.device is None else self.device.to_bytes(DEVICE_BYTES, "big")

    @property
    def signer(self) -> SigningKey | None:
        """What signs this key's records. A reader key and a version 1 device key have nothing."""
        seed = _derive(self._tag_secret, b"authority") if self.kind == "fleet" else self._signing_seed
        return _signing_key(seed) if seed else None

    @cached_property
    def authority(self) -> PublicKey | None:
        """What checks the fleet's signatures. A version 1 device key has nothing."""
        from lumamark.signing import PublicKey

        if self.kind == "fleet":
            return self.fleet_signer("derives the authority").public_key
        return PublicKey(self._authority) if self._authority else None

    def checked_authority(self) -> PublicKey:
        """Return `authority`, or refuse a key that cannot check signatures."""
        if self.authority is None:
            raise InputError(
                f"the key of device {self.device} is from before signed records, and cannot use a registry; "
                "issue it again with `lumamark keygen --device`"
            )
        return self.authority

    def fleet_signer(self, does: str) -> SigningKey:
        """Return the fleet's authority, or refuse another kind of key by saying what only the fleet key `does`."""
        if self.kind != "fleet" or self.signer is None:
            this = "a reader key" if self.device is None else f"the key of device {self.device}"
            raise InputError(f"this is {this}; only the fleet key {does}")
        return self.signer

    def check_stamps(self) -> None:
        """Refuse a reader key."""
        if self.kind == "reader":
            raise InputError("a reader key cannot stamp; that needs a device key or the fleet key")

    def check_reads_alone(self) -> None:
        """Refuse a reader key, for a search with no records."""
        if self.kind == "reader":
            raise InputError(
                "a reader key reads only IDs that have a record: give it a registry or a manifest"
            )

    def random_payload(self) -> bytes:
        """Return a random 8-byte ID that this key can stamp."""
        self.check_stamps()
        return self.prefix + secrets.token_bytes(_RANDOM_ID_BYTES - len(self.prefix))

    def stream(self, label: str, size: int) -> bytes:
        """Return `size` pseudo-random bytes of the carrier, the same for the whole fleet."""
        return hashlib.shake_256(_derive(self._carrier, b"stream/" + label.encode())).digest(size)

    def numbers(self, label: str, count: int) -> np.ndarray:
        """Return `stream` read as `count` big-endian 32-bit numbers, in int64."""
        return np.frombuffer(self.stream(label, 4 * count), ">u4").astype(np.int64)

    def tag_key(self, payload: bytes) -> bytes | None:
        """Return the key that tags `payload`, or None for another device's payload, and in a reader key."""
        if self.kind == "fleet":
            return _derive(self._tag_secret, b"device/" + payload[:DEVICE_BYTES])
        return self._tag_secret if self.kind == "device" and payload.startswith(self.prefix) else None

    def save(self, path: StrPath) -> None:
        """Write a file that only its owner can read. An existing file is never overwritten."""
        record: dict[str, Any] = {
            "format": _FILE_FORMAT,
            "version": 2 if self._authority else 1,
            "device": self.device,
            "carrier": self._carrier.hex(),
            "tag": self._tag_secret.hex(),
        }
        if self._authority:
            record["authority"] = self._authority.hex()
            record["signing"] = self._signing_seed.hex()
            record["certificate"] = self.certificate and self.certificate.to_json()
        record["check"] = self._checksum()
        write_file(path, json.dumps(record, indent=2).encode() + b"\n", private=True)

    @classmethod
    def load(cls, path: StrPath) -> Key:
        """Read a file that `save` wrote."""
        data = read_file(path, _FILE_LIMIT_BYTES, "key file")
        if b"-----BEGIN" in data and _FILE_FORMAT.encode() not in data:
            raise KeyFileError(f"{path}: this is a signing key; marks need the file from `lumamark keygen`")
        try:
            record = json.loads(data)
            if record["format"] != _FILE_FORMAT:
                raise ValueError("another format")
            if record["version"] not in (1, 2):
                raise KeyFileError(f"{path}: not a version 1 or 2 key file; a later lumamark may read it")
            parts: list[Any] = [
                bytes.fromhex(record["carrier"]),
                bytes.fromhex(record["tag"]),
                record["device"],
            ]
            if record["version"] == 2:
                parts += [bytes.fromhex(record["authority"]), bytes.fromhex(record["signing"])]
                parts.append(Certificate.from_json(record["certificate"]) if record["certificate"] else None)
            key = cls(*parts)
            intact = record["check"] == key._checksum()
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise KeyFileError(f"{path}: not a lumamark key file, or a damaged one") from error
        if not intact:
            raise KeyFileError(f"{path}: the key file is damaged: its checksum does not match")
        return key

    def _checksum(self) -> str:
        parts = [self._carrier, self._tag_secret, self.prefix, self._authority, self._signing_seed]
        if self.certificate:
            parts += [self.certificate.message, self.certificate.signature]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:8]


def check_device_number(number: object) -> int:
    if type(number) is not int or not 0 <= number < 1 << 8 * DEVICE_BYTES:
        raise InputError(f"a device number is a whole number from 0 to 4294967295, not {number!r}")
    return number


def check_name(name: object) -> str | None:
    """Return a device's name, or None for none."""
    if name is not None and not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InputError(f"a device's name is one line of at most {MAX_NAME_LENGTH} characters, not {name!r}")
    return name or None


def as_keys(given: Key | Sequence[Key]) -> tuple[Key, ...]:
    """Return one key or a list of them as a tuple with no repeats."""
    keys: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not keys or not all(isinstance(key, Key) for key in keys):
        raise InputError("this needs a Key or a list of them, from Key.generate() or Key.load(path)")
    return tuple(dict.fromkeys(keys))


def keys_in_environment() -> tuple[Key, ...]:
    """Load the files that LUMAMARK_KEY names, if any."""
    return tuple(map(Key.load, filter(None, os.environ.get("LUMAMARK_KEY", "").split(os.pathsep))))

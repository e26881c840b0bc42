"""The secret that stamps and reads robust marks. docs/format.md specifies the derivations."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lumamark.errors import InputError, KeyFileError
from lumamark.storage import StrPath, read_file, write_file

DEVICE_BYTES = 4
_SECRET_BYTES = 32
_RANDOM_ID_BYTES = 8
_FILE_FORMAT = "lumamark-key"
_FILE_VERSION = 1
_FILE_LIMIT_BYTES = 1 << 16


def _derive(secret: bytes, label: bytes) -> bytes:
    return hmac.digest(secret, b"lumamark/1/" + label, "sha256")


@dataclass(frozen=True)
class Key:
    """A fleet's secret, or one device's share of it. Make one with `generate`, `load` or `for_device`."""

    _carrier: bytes = field(repr=False)
    _tag_secret: bytes = field(repr=False)  # a fleet's root of all tag keys, or a device's one tag key
    device: int | None = None

    @classmethod
    def generate(cls) -> Key:
        """Make a new fleet key."""
        return cls(secrets.token_bytes(_SECRET_BYTES), secrets.token_bytes(_SECRET_BYTES))

    @classmethod
    def from_seed(cls, seed: bytes) -> Key:
        """Derive a fleet key, which is only as secret as `seed`. For repeatable measurements."""
        return cls(_derive(seed, b"seed/carrier"), _derive(seed, b"seed/tag"))

    def for_device(self, number: int) -> Key:
        """Return a key that stamps and reads only payloads that start with `number`, as 4 big-endian bytes."""
        if not isinstance(number, int) or not 0 <= number < 1 << 8 * DEVICE_BYTES:
            raise InputError(f"a device number is a whole number from 0 to 4294967295, not {number!r}")
        tag_key = self.tag_key(number.to_bytes(DEVICE_BYTES, "big"))
        if tag_key is None:
            raise InputError(f"this is the key of device {self.device}; only the fleet key makes device keys")
        return Key(self._carrier, tag_key, number)

    @property
    def id(self) -> str:
        """A public name for the fleet, the same for its device keys."""
        return _derive(self._carrier, b"id")[:4].hex()

    @property
    def prefix(self) -> bytes:
        """The bytes that every payload of this key starts with: none for a fleet key."""
        return b"" if self.device is None else self.device.to_bytes(DEVICE_BYTES, "big")

    def random_payload(self) -> bytes:
        """Return a random 8-byte ID that this key can stamp."""
        return self.prefix + secrets.token_bytes(_RANDOM_ID_BYTES - len(self.prefix))

    def stream(self, label: str, size: int) -> bytes:
        """Return `size` pseudo-random bytes of the carrier, the same for the whole fleet."""
        return hashlib.shake_256(_derive(self._carrier, b"stream/" + label.encode())).digest(size)

    def numbers(self, label: str, count: int) -> np.ndarray:
        """Return `stream` read as `count` big-endian 32-bit numbers, in int64."""
        return np.frombuffer(self.stream(label, 4 * count), ">u4").astype(np.int64)

    def tag_key(self, payload: bytes) -> bytes | None:
        """Return the key that tags `payload`, or None if the payload is another device's."""
        if self.device is None:
            return _derive(self._tag_secret, b"device/" + payload[:DEVICE_BYTES])
        return self._tag_secret if payload.startswith(self.prefix) else None

    def save(self, path: StrPath) -> None:
        """Write a file that only its owner can read. An existing file is never overwritten."""
        record = {
            "format": _FILE_FORMAT,
            "version": _FILE_VERSION,
            "device": self.device,
            "carrier": self._carrier.hex(),
            "tag": self._tag_secret.hex(),
            "check": self._checksum(),
        }
        write_file(path, json.dumps(record, indent=2).encode() + b"\n", private=True)

    @classmethod
    def load(cls, path: StrPath) -> Key:
        """Read a file that `save` wrote."""
        data = read_file(path, _FILE_LIMIT_BYTES, "key file")
        if b"-----BEGIN" in data:
            raise KeyFileError(f"{path}: this is a signing key; marks need the file from `lumamark keygen`")
        try:
            record = json.loads(data)
            if (record["format"], record["version"]) != (_FILE_FORMAT, _FILE_VERSION):
                raise KeyFileError(
                    f"{path}: not a version {_FILE_VERSION} key file; a later lumamark may read it"
                )
            key = cls(bytes.fromhex(record["carrier"]), bytes.fromhex(record["tag"]), record["device"])
            intact = record["check"] == key._checksum()
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise KeyFileError(f"{path}: not a lumamark key file, or a damaged one") from error
        if not intact:
            raise KeyFileError(f"{path}: the key file is damaged: its checksum does not match")
        return key

    def _checksum(self) -> str:
        return hashlib.sha256(self._carrier + self._tag_secret + self.prefix).hexdigest()[:8]


def as_keys(given: Key | Sequence[Key]) -> tuple[Key, ...]:
    """Return one key or a list of them as a tuple with no repeats."""
    keys: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not keys or not all(isinstance(key, Key) for key in keys):
        raise InputError("this needs a Key or a list of them, from Key.generate() or Key.load(path)")
    return tuple(dict.fromkeys(keys))


def keys_in_environment() -> tuple[Key, ...]:
    """Load the files that LUMAMARK_KEY names, if any."""
    return tuple(map(Key.load, filter(None, os.environ.get("LUMAMARK_KEY", "").split(os.pathsep))))

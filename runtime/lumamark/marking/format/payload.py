"""Payload, length and keyed tag, to coded bits and back. Part of the format, and shared by all models."""

from __future__ import annotations

import hmac

import numpy as np

from lumamark.errors import InputError
from lumamark.keys import Key
from lumamark.marking.format import polar

MAX_PAYLOAD_BYTES = 32
TAG_BITS = 40
_FIELD_BYTES = (8, 16, 32)
MESSAGE_BITS = tuple(1 + 8 * size + TAG_BITS for size in _FIELD_BYTES)

_FORMAT_VERSION = 1


def check_payload(payload: object, key: Key) -> bytes:
    """Return `payload` as bytes if `key` can stamp it."""
    key.check_stamps()
    if not isinstance(payload, bytes | bytearray | memoryview):
        raise InputError(f"a payload is bytes, not {type(payload).__name__}; encode text first")
    data = bytes(payload)
    if not 1 <= len(data) <= MAX_PAYLOAD_BYTES:
        raise InputError(f"the payload is {len(data)} bytes; it must be 1 to {MAX_PAYLOAD_BYTES}")
    if not data.startswith(key.prefix):
        raise InputError(
            f"the key of device {key.device} stamps only IDs that start with {key.prefix.hex()}, "
            f"not {data.hex()}"
        )
    return data


def tag(payload: bytes, key: Key) -> bytes | None:
    """Return a payload's tag, or None if this key cannot compute it."""
    tag_key = key.tag_key(payload)
    if tag_key is None:
        return None
    return hmac.digest(tag_key, bytes([_FORMAT_VERSION, len(payload)]) + payload, "sha256")[: TAG_BITS // 8]


def encode(payload: bytes, key: Key) -> np.ndarray:
    """Return the 1,024 coded bits of a payload that `key` can stamp, as float32: +1 for a 0, -1 for a 1."""
    own_tag = tag(check_payload(payload, key), key)
    assert own_tag is not None
    return code_signs(bytes(payload), own_tag)


def code_signs(payload: bytes, tag: bytes) -> np.ndarray:
    """As `encode`, with the tag given."""
    size = next(size for size in _FIELD_BYTES if size >= len(payload))
    short = len(payload) < size
    field = payload.ljust(size - 1, b"\0") + bytes([len(payload)]) if short else payload
    message = np.concatenate([[short], np.unpackbits(np.frombuffer(field + tag, np.uint8))])
    return 1 - 2 * polar.encode(message).astype(np.float32)


def parse(message: np.ndarray) -> tuple[bytes, bytes] | None:
    """Return the payload and the tag that decoded bits claim, or None if no stamper writes such bits."""
    packed = np.packbits(message[1:]).tobytes()
    field, claimed = packed[: -TAG_BITS // 8], packed[-TAG_BITS // 8 :]
    if not message[0]:
        return field, claimed
    length = field[-1]
    smaller_size = max((size for size in _FIELD_BYTES if size < len(field)), default=0)
    is_padded = smaller_size < length < len(field) and not any(field[length:-1])
    return (field[:length], claimed) if is_padded else None

"""Seals: an Ed25519 signature over the pixels, and a small record, hidden reversibly."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from lumamark.errors import InputError, LimitError
from lumamark.rdh import reader
from lumamark.rdh.errors import LookChangedError, NoSealError, OtherSignerError, RestoreError, VersionError
from lumamark.rdh.header import LOOK_BITS, SEAL_BYTES, digest, strip_check, write_check
from lumamark.rdh.hiding import as_pixels
from lumamark.rdh.writer import Writer
from lumamark.signing import SIGNATURE_BYTES, PublicKey, SigningKey

MAX_RECORD_BYTES = 1 << 16
_CONTEXT = b"lumamark/seal/1"


Look = Mapping[str, str]


class Shown(Protocol):
    """Pixels with what decides how they are shown, as a `files.Picture` has them."""

    @property
    def pixels(self) -> np.ndarray: ...

    def look(self) -> Look: ...


@dataclass(frozen=True, eq=False)
class Verdict:
    """What a file's seal shows. With a `reason`, it does not hold."""

    signer: str | None  # the ID of the key that signed the samples, known or not
    reason: str | None = None
    record: dict[str, Any] | None = None
    covers_look: bool = False  # a seal of a bare array says nothing of how it is shown
    original: np.ndarray | None = field(default=None, repr=False)

    @property
    def found(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        return self.found

    def as_json(self) -> dict[str, Any]:
        if not self.found:
            return {"found": False, "reason": self.reason, "signer": self.signer}
        return {"found": True, "signer": self.signer, "record": self.record, "covers_look": self.covers_look}


def seal(
    image: np.ndarray, signer: SigningKey, record: Mapping[str, Any], *, look: Look | None = None
) -> np.ndarray:
    """Return a copy of `image` that `signer` has signed, together with `record`.

    `image` is as for `rdh.hide`. `record` is a dict of JSON values, such as device, time and note;
    anyone can read it. The signature covers the sealed pixels, and so the original and the record too.
    With `look`, the `Picture.look()` of the file that will hold the result, it also covers how they are shown.
    """
    pixels = as_pixels(image)
    if not isinstance(signer, SigningKey):
        raise InputError(f"sealing needs a SigningKey, not {type(signer).__name__}")
    writer = Writer(pixels, sealed=True, look=None if look is None else _look_digest(look))
    # A seal changes too few samples for the LASSO's better predictions to be worth their time.
    sealed = writer.write(_encode(record), [None])
    sealed_digest = digest(sealed)
    write_check(sealed, sealed_digest, signer.public_key.raw + signer.sign(_CONTEXT + sealed_digest))
    return sealed.reshape(image.shape)


def unseal(
    sealed: np.ndarray, public_key: PublicKey, *, look: Look | None = None
) -> tuple[np.ndarray, dict[str, Any]]:
    """Check that the owner of `public_key` sealed exactly these pixels. Return the original and the record.

    Raises `rdh.NoSealError` if there is no seal or any sample has changed, `rdh.OtherSignerError` if the
    seal is intact but another key's, and `rdh.LookChangedError` if it covers another look than `look`.
    Nothing is decoded before the signature has checked.
    """
    verdict = _open(sealed, [public_key], look)
    assert verdict.original is not None and verdict.record is not None
    return verdict.original, verdict.record


def judge_seal(picture: Shown, signers: Sequence[PublicKey]) -> Verdict:
    """Say whether one of `signers` sealed this file's pixels, to be shown as they now are."""
    try:
        return _open(picture.pixels, signers, picture.look())
    except (OtherSignerError, LookChangedError) as error:
        return Verdict(error.signer_id, str(error))
    except NoSealError as error:
        return Verdict(None, str(error))


def _open(sealed: np.ndarray, signers: Sequence[PublicKey], look: Look | None) -> Verdict:
    pixels = as_pixels(sealed, copy=True)
    for key in signers:
        if not isinstance(key, PublicKey):
            raise InputError(f"unsealing needs a PublicKey (signer.public_key), not {type(key).__name__}")
    sealed_digest, found = strip_check(pixels) or (b"", b"")
    signer = PublicKey(found[:-SIGNATURE_BYTES])
    if len(found) != SEAL_BYTES or not signer.verifies(found[-SIGNATURE_BYTES:], _CONTEXT + sealed_digest):
        raise NoSealError("no seal: the picture has none, or was changed after it was sealed")
    if signer not in signers:
        known = " or ".join(dict.fromkeys(key.id for key in signers))
        raise OtherSignerError(f"sealed by another signer: key {signer.id}, not {known}", signer.id)
    try:
        sealed_look = reader.read_header(pixels)[0].look
        record = json.loads(reader.read(pixels))
        _encode(record)  # holds another program's seal to the same rules
    except VersionError:
        raise
    except (RestoreError, ValueError, RecursionError) as error:
        raise NoSealError("the seal is signed, but its record is damaged") from error
    if look is not None and sealed_look not in (None, _look_digest(look)):
        raise LookChangedError(
            "seal broken: the samples are intact, but their orientation, colour profile, colour tags, inks or "
            "extra channels were changed after they were sealed",
            signer.id,
        )
    return Verdict(signer.id, None, record, sealed_look is not None, pixels.reshape(sealed.shape))


def _look_digest(look: Look) -> int:
    text = "".join(f"{name}={look[name]}\n" for name in sorted(look))
    return int.from_bytes(
        hashlib.sha256(b"lumamark/seal/look" + text.encode()).digest()[: LOOK_BITS // 8], "big"
    )


def _encode(record: Mapping[str, Any]) -> bytes:
    if not isinstance(record, Mapping):
        raise InputError(f"a record is a dict, such as {{'device': 'gate-3'}}, not {type(record).__name__}")
    try:
        data = json.dumps(dict(record), ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"a record may hold only JSON values: {error}") from error
    if len(data) > MAX_RECORD_BYTES:
        raise LimitError(f"a record may be at most {MAX_RECORD_BYTES:,} bytes as JSON, not {len(data):,}")
    if json.loads(data) != dict(record):
        raise InputError("the record would not read back the same: use strings as keys, and lists for tuples")
    return data

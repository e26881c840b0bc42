"""Signing a C2PA manifest that holds a mark's ID as a soft binding."""

from __future__ import annotations

import hashlib
import io
import secrets
import zlib
from typing import Any

from lumamark.errors import FileError, KeyFileError
from lumamark.provenance.binding import (
    ALGORITHM,
    LABEL,
    PEM_LIMIT_BYTES,
    Binding,
    c2pa_library,
    offline_context,
    read_binding,
)
from lumamark.storage import StrPath, read_file
from lumamark.version import __version__

_BYTES_BEFORE_LABEL = 33  # two box headers, a UUID and a flag
_CURVE_HASH_BITS = {"secp256r1": 256, "secp384r1": 384, "secp521r1": 512}


class Credentials:
    """A signer's certificate chain and private key, from PEM files: ECDSA, Ed25519 or RSA."""

    def __init__(self, certificate: StrPath, private_key: StrPath) -> None:
        from cryptography import x509
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

        c2pa_library()
        try:
            chain = x509.load_pem_x509_certificates(read_file(certificate, PEM_LIMIT_BYTES, "certificate"))
        except ValueError as error:
            raise KeyFileError(f"{certificate}: not a PEM certificate chain") from error
        try:
            key = serialization.load_pem_private_key(read_file(private_key, PEM_LIMIT_BYTES, "key"), None)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise KeyFileError(f"{private_key}: not a PEM private key without a password") from error
        if key.public_key() != chain[0].public_key():
            raise KeyFileError(f"{private_key}: not the key of the first certificate in {certificate}")
        if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVE_HASH_BITS:
            self._algorithm = f"ES{_CURVE_HASH_BITS[key.curve.name]}"
        elif isinstance(key, ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey):
            self._algorithm = "PS256" if isinstance(key, rsa.RSAPrivateKey) else "ED25519"
        else:
            raise KeyFileError(f"{private_key}: C2PA takes only P-256, P-384, P-521, Ed25519 and RSA keys")
        self._key: Any = key
        self._chain = b"".join(each.public_bytes(serialization.Encoding.PEM) for each in chain).decode()

    def sign(self, data: bytes, format: str, payload: bytes, parent: bytes, parent_format: str) -> bytes:
        """Return a marked file with a manifest that binds `payload`, and that has been read back."""
        try:
            signed = self._sign(data, format, payload, parent, parent_format)
        except c2pa_library().C2paError as error:
            raise FileError(f"cannot sign a C2PA manifest: {error}") from error
        check = read_binding(signed, format, [payload]) or Binding("unread", problem="it is not in the file")
        if check.binding != "matches" or check.state == "invalid":
            raise FileError(f"the signed C2PA manifest does not validate: {check.problem or check.binding}")
        return signed

    def _sign(self, data: bytes, format: str, payload: bytes, parent: bytes, parent_format: str) -> bytes:
        # The standard wants the ID as a CBOR byte string, which c2pa-python's JSON input cannot express. So
        # a text of the same length is signed, and then the text, its hash and the signature are replaced.
        c2pa, mime = c2pa_library(), f"image/{format}"
        placeholder = secrets.token_hex(len(payload))[: len(payload)]
        binding = {"alg": ALGORITHM, "blocks": [{"scope": {}, "value": placeholder}]}
        definition = {
            "claim_generator_info": [{"name": "lumamark", "version": __version__}],
            "assertions": [{"label": LABEL, "data": binding, "created": True}],
        }
        signatures: list[tuple[bytes, bytes]] = []

        def sign_claim(claim: bytes) -> bytes:
            signatures.append((claim, self._signature(claim)))
            return signatures[-1][1]

        output = io.BytesIO()
        with (
            offline_context() as context,
            c2pa.Signer.from_callback(
                sign_claim, c2pa.C2paSigningAlg[self._algorithm], self._chain
            ) as signer,
            c2pa.Builder(definition, context=context) as builder,
        ):
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
            builder.add_ingredient({"relationship": "parentOf"}, f"image/{parent_format}", io.BytesIO(parent))
            builder.add_action({"action": "c2pa.watermarked.bound"})
            store = builder.sign(signer, mime, io.BytesIO(data), output)

        start = store.rindex(LABEL.encode() + b"\0") - _BYTES_BEFORE_LABEL
        box = store[start + 8 : start + int.from_bytes(store[start : start + 4], "big")]
        fixed_box = box.replace(_cbor_value(3, placeholder.encode()), _cbor_value(2, payload))
        digests = hashlib.sha256(box).digest(), hashlib.sha256(fixed_box).digest()
        claim, signature = signatures[-1]
        fixed = store.replace(box, fixed_box).replace(*digests)
        fixed = fixed.replace(signature, self._signature(claim.replace(*digests)))
        return _replace_store(output.getvalue(), format, store, fixed)

    def _signature(self, message: bytes) -> bytes:
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

        if self._algorithm == "ED25519":
            return self._key.sign(message)
        digest = getattr(hashes, f"SHA{self._algorithm[2:]}")()
        if self._algorithm == "PS256":
            return self._key.sign(message, padding.PSS(padding.MGF1(digest), digest.digest_size), digest)
        numbers = utils.decode_dss_signature(self._key.sign(message, ec.ECDSA(digest)))
        return b"".join(number.to_bytes((self._key.curve.key_size + 7) // 8, "big") for number in numbers)


def _replace_store(data: bytes, format: str, old: bytes, new: bytes) -> bytes:
    """Swap a file's manifest store for another of the same length."""
    if format == "png":
        old, new = (store + zlib.crc32(b"caBX" + store).to_bytes(4, "big") for store in (old, new))
    if format != "jpeg":
        return data.replace(old, new)
    # JPEG cuts the store into segments in a row. Each repeats the store's 8-byte header, after 12 of its own.
    patched, segment, done = bytearray(data), data.index(old[:64]) - 12, 8
    while done < len(new):
        size = int.from_bytes(data[segment + 2 : segment + 4], "big") - 18
        patched[segment + 20 : segment + 20 + size] = new[done : done + size]
        segment, done = segment + 20 + size, done + size
    return bytes(patched)


def _cbor_value(major_type: int, content: bytes) -> bytes:
    """Return the CBOR of the key "value" and a string of under 256 bytes."""
    size = [len(content)] if len(content) < 24 else [24, len(content)]
    return b"evalue" + bytes([major_type << 5 | size[0], *size[1:]]) + content

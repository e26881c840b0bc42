"""Ed25519 keys for records, seals and audio certificates. Their files are standard PEM."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from lumamark.errors import KeyFileError
from lumamark.storage import StrPath, read_file, write_file

SIGNATURE_BYTES = 64
_FILE_LIMIT_BYTES = 1 << 16


@dataclass(frozen=True)
class PublicKey:
    """Checks a `SigningKey`'s signatures, and can make none."""

    raw: bytes

    @property
    def id(self) -> str:
        """A short name for the signer."""
        return hashlib.sha256(self.raw).hexdigest()[:16]

    def verifies(self, signature: bytes, message: bytes) -> bool:
        """Say whether this key's owner signed `message`."""
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def save(self, path: StrPath) -> None:
        """Write SubjectPublicKeyInfo PEM. An existing file is never overwritten."""
        from cryptography.hazmat.primitives import serialization

        pem = Ed25519PublicKey.from_public_bytes(self.raw).public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        write_file(path, pem)

    @classmethod
    def load(cls, path: StrPath) -> PublicKey:
        """Read an Ed25519 public key in PEM."""
        from cryptography.hazmat.primitives import serialization

        try:
            key = serialization.load_pem_public_key(read_file(path, _FILE_LIMIT_BYTES, "public key file"))
        except (ValueError, UnsupportedAlgorithm) as error:
            raise KeyFileError(
                f"{path}: not a public key in PEM; `lumamark keygen --signing` writes one, ending in .pub"
            ) from error
        if not isinstance(key, Ed25519PublicKey):
            raise KeyFileError(f"{path}: a public key of another kind than Ed25519")
        return cls(key.public_bytes_raw())


class SigningKey:
    """Signs seals and audio certificates. A `Key` derives its own, for records."""

    def __init__(self, private_key: Ed25519PrivateKey) -> None:
        self._private_key = private_key
        self.public_key = PublicKey(private_key.public_key().public_bytes_raw())

    @classmethod
    def generate(cls) -> SigningKey:
        """Make a new key."""
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def from_seed(cls, seed: bytes) -> SigningKey:
        """Return the key whose private half is these 32 bytes."""
        return cls(Ed25519PrivateKey.from_private_bytes(seed))

    def sign(self, message: bytes) -> bytes:
        """Return the 64-byte signature of `message`."""
        return self._private_key.sign(message)

    def save(self, path: StrPath) -> None:
        """Write PKCS#8 PEM that only its owner can read. An existing file is never overwritten."""
        from cryptography.hazmat.primitives import serialization

        pem = self._private_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_file(path, pem, private=True)

    @classmethod
    def load(cls, path: StrPath) -> SigningKey:
        """Read an unencrypted Ed25519 private key in PEM."""
        from cryptography.hazmat.primitives import serialization

        data = read_file(path, _FILE_LIMIT_BYTES, "signing key file")
        try:
            key = serialization.load_pem_private_key(data, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise KeyFileError(
                f"{path}: not an unencrypted private key in PEM; `lumamark keygen --signing` writes one"
            ) from error
        if not isinstance(key, Ed25519PrivateKey):
            raise KeyFileError(f"{path}: a private key of another kind than Ed25519")
        return cls(key)

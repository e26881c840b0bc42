"""Signing a C2PA manifest that holds a mark's ID as a soft binding."""

from __future__ import annotations

import hashlib
import io
import mmap
import secrets
from copy import copy
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from lumamark.errors import FileError, InputError, KeyFileError, TimestampError, needs_extra
from lumamark.provenance import stores
from lumamark.provenance.binding import (
    ALGORITHM,
    LABEL,
    PEM_LIMIT_BYTES,
    VIDEO_TYPES,
    Binding,
    Trust,
    c2pa_library,
    media_type,
    offline_context,
    opened,
    read_binding,
)
from lumamark.provenance.origin import Origin
from lumamark.records.kept_manifest import KeptManifest
from lumamark.storage import StrPath, atomic_output, read_file
from lumamark.version import __version__

if TYPE_CHECKING:
    from lumamark.timestamps import TimestampAuthority

_CURVE_HASH_BITS = {"secp256r1": 256, "secp384r1": 384, "secp521r1": 512}
_COSE_SIGN1 = 18
_LEAST_PAD_BYTES = 256  # from here to 65,535, CBOR takes the same room to state a length


class Credentials:
    """A signer's certificate chain and private key, from PEM files: ECDSA, Ed25519 or RSA.

    With an `origin`, a manifest says that the file was created here. Without one, its source is its parent.
    With a `timestamp_authority`, each signature is timestamped. Threads may share it.
    """

    def __init__(
        self,
        certificate: StrPath,
        private_key: StrPath,
        *,
        origin: Origin | None = None,
        timestamp_authority: TimestampAuthority | None = None,
    ) -> None:
        from cryptography import x509
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

        c2pa_library()
        _cbor()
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
        start, end = chain[0].not_valid_before_utc, chain[0].not_valid_after_utc
        if not start <= datetime.now(timezone.utc) <= end:
            raise KeyFileError(f"{certificate}: valid only from {start:%F %T} to {end:%F %T} UTC")
        if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVE_HASH_BITS:
            self._algorithm = f"ES{_CURVE_HASH_BITS[key.curve.name]}"
        elif isinstance(key, ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey):
            self._algorithm = "PS256" if isinstance(key, rsa.RSAPrivateKey) else "ED25519"
        else:
            raise KeyFileError(f"{private_key}: C2PA takes only P-256, P-384, P-521, Ed25519 and RSA keys")
        self.origin, self._authority = origin, timestamp_authority
        self._key: Any = key
        self._chain = b"".join(each.public_bytes(serialization.Encoding.PEM) for each in chain).decode()

    @staticmethod
    def check_container(container: str) -> None:
        if container not in VIDEO_TYPES:
            raise InputError(f"a video with a C2PA manifest is an MP4 or a MOV file, not {container}")

    def with_origin(self, origin: Origin) -> Credentials:
        """Return the same signer, for files that came to be in another way."""
        other = copy(self)
        other.origin = origin
        return other

    def sign(
        self, data: bytes, format: str, payload: bytes, parent: bytes | None = None, parent_format: str = ""
    ) -> bytes:
        """Return a marked file with a manifest that binds `payload`, and that has been read back."""
        return self.sign_and_keep(data, format, payload, parent, parent_format)[0]

    def sign_and_keep(
        self,
        data: bytes | Path,
        format: str,
        payload: bytes,
        parent: bytes | Path | None = None,
        parent_format: str = "",
    ) -> tuple[bytes, KeptManifest]:
        """Also return the manifest, for a record. A video at a path is signed there, and no bytes are returned."""
        if self.origin is None and parent is None:
            raise InputError("a C2PA manifest needs the file's source as its parent, or else an origin")
        earlier = self.origin and parent and read_binding(parent, parent_format, ())
        if earlier and earlier.state:
            raise InputError(
                "it has a C2PA manifest, so it was not created here; sign it with no source type"
            )
        facts = (format, payload, None if self.origin else parent, parent_format)
        if isinstance(data, Path):
            with atomic_output(data, overwrite=True) as scratch, scratch.open("r+b") as output:
                draft = self._draft(data, output, *facts)
                output.flush()
                with mmap.mmap(output.fileno(), 0) as mapped:
                    stores.swap(mapped, format, draft[0], store := self._finished(*draft, payload))
                self._check(scratch, format, payload)
            return b"", stores.kept(store)
        draft = self._draft(data, memory := io.BytesIO(), *facts)
        if format == "jpeg":
            from lumamark.media.images.jpeg_trailer import with_room

            # The index of a gain map is signed too, so it must allow for the store beforehand.
            start, size = stores.jpeg_start(memory.getvalue(), draft[0]), len(memory.getvalue()) - len(data)
            if (roomy := with_room(data, start, size)) != data:
                draft = self._draft(roomy, memory := io.BytesIO(), *facts)
        signed = bytearray(memory.getvalue())
        stores.swap(signed, format, draft[0], store := self._finished(*draft, payload))
        self._check(data := bytes(signed), format, payload)
        return data, stores.kept(store)

    def _check(self, signed: bytes | Path, format: str, payload: bytes) -> None:
        roots = self._authority.roots if self._authority else None
        check = read_binding(signed, format, [payload], Trust(None, roots)) or Binding(
            "unread", problem="it is missing"
        )
        if check.binding != "matches" or check.objects:
            raise FileError(f"the signed C2PA manifest does not validate: {check.problem or check.binding}")
        if self._authority and not check.existed_by:
            raise TimestampError(f"{self._authority.name}: C2PA does not accept this authority's timestamps")

    def _draft(
        self,
        data: bytes | Path,
        output: BinaryIO,
        format: str,
        payload: bytes,
        parent: bytes | Path | None,
        parent_format: str,
    ) -> tuple[bytes, bytes]:
        """Write a signed file. Return its store, and what the signature covers.

        The standard wants the ID and the pad as CBOR byte strings, which c2pa-python's JSON cannot express. So
        the draft has texts of the same lengths, and `_finished` replaces them.
        """
        c2pa = c2pa_library()
        created, assertions = self.origin.statements() if self.origin else (None, [])
        binding = _soft_binding(secrets.token_hex(len(payload))[: len(payload)], "")
        definition = {
            "claim_generator_info": [{"name": "lumamark", "version": __version__}],
            "assertions": [{"label": LABEL, "data": binding}, *assertions],
        }
        messages: list[bytes] = []

        def sign_claim(message: bytes) -> bytes:
            messages.append(message)
            return self._signature(message)

        try:
            with (
                offline_context() as context,
                c2pa.Signer.from_callback(
                    sign_claim, c2pa.C2paSigningAlg[self._algorithm], self._chain
                ) as signer,
                c2pa.Builder(definition, context=context) as builder,
                opened(data) as source,
            ):
                if parent is None:
                    builder.add_action(created)
                else:
                    builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
                    with opened(parent) as file:
                        builder.add_ingredient({"relationship": "parentOf"}, media_type(parent_format), file)
                builder.add_action({"action": "c2pa.watermarked.bound"})
                return builder.sign(signer, media_type(format), source, output), messages[-1]
        except c2pa.C2paError as error:
            raise FileError(f"cannot sign a C2PA manifest: {error}") from error

    def _finished(self, draft: bytes, message: bytes, payload: bytes) -> bytes:
        """Return a store of the draft's length, with the true binding, and signed again."""
        manifest = stores.last_child(draft)
        box = stores.child(stores.child(manifest, "c2pa.assertions"), LABEL)[stores.HEADER_BYTES :]
        binding = _cbor().dumps(_soft_binding(payload, b""))
        true_box = box[: -len(binding)] + binding
        digests = hashlib.sha256(box).digest(), hashlib.sha256(true_box).digest()
        cose = stores.last_child(stores.child(manifest, "c2pa.signature"))[stores.HEADER_BYTES :]
        true_cose = self._cose(cose, self._signature(message.replace(*digests)))
        return draft[: -len(manifest)] + manifest.replace(box, true_box).replace(*digests).replace(
            cose, true_cose
        )

    def _cose(self, draft: bytes, signature: bytes) -> bytes:
        """Return a COSE_Sign1 of the draft's length. A timestamp takes its room from the pad.

        The library could fetch one, but only of the draft's signature. This way it never needs the network.
        """
        cbor = _cbor()
        protected = cbor.loads(draft).value[0]
        headers: dict[str, Any] = {"pad": bytes(_LEAST_PAD_BYTES)}
        if self._authority:
            from lumamark.timestamps import token_of

            response = self._authority.stamp(
                cbor.dumps(["CounterSignature", protected, b"", cbor.dumps(signature)])
            )
            headers = {"sigTst2": {"tstTokens": [{"val": token_of(response)}]}, **headers}
        cose = cbor.CBORTag(_COSE_SIGN1, [protected, headers, None, signature])
        if (spare := len(draft) - len(cbor.dumps(cose))) < 0:
            raise TimestampError(f"the timestamp is {-spare:,} bytes too large for a C2PA manifest")
        headers["pad"] += bytes(spare)
        return cbor.dumps(cose)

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


def _soft_binding(value: bytes | str, pad: bytes | str) -> dict[str, Any]:
    return {"alg": ALGORITHM, "blocks": [{"scope": {}, "value": value}], "pad": pad}


def _cbor() -> Any:
    with needs_extra("c2pa"):
        import cbor2
    return cbor2

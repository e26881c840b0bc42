"""Reading the ID that a C2PA manifest holds as a soft binding. Nothing here uses the network."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from lumamark.errors import FileError, KeyFileError, MissingExtraError, needs_extra
from lumamark.media.video import containers
from lumamark.storage import read_file

_FAMILY = "org.lumamark."
ALGORITHM = f"{_FAMILY}1"
PEM_LIMIT_BYTES = 1 << 22
LABEL = "c2pa.soft-binding"
STORE_BOX = b"jumdc2pa"
STORE_TYPE = "application/c2pa"
VIDEO_TYPES = {"mp4": "video/mp4", "mov": "video/quicktime"}
_VIDEO_HEAD_BYTES = 1 << 20  # a store comes before the tracks
# What a store lacks when it is apart from its file, and from its parents.
_FAULTS_WHEN_APART = {
    "assertion.dataHash.mismatch",
    "assertion.bmffHash.mismatch",
    "ingredient.manifest.missing",
}
_UNTRUSTED = "signingCredential.untrusted"
_OUR_ASSERTIONS = [LABEL, "c2pa.actions", "c2pa.ingredient", "c2pa.metadata"]  # "created", and not "gathered"
# What a signer's certificate may be for: C2PA claims, documents or email. The library knows only the last.
_KEY_PURPOSES = "1.3.6.1.4.1.62558.2.1\n1.3.6.1.5.5.7.3.36\n1.3.6.1.5.5.7.3.4\n"


@dataclass(frozen=True)
class Trust:
    """PEM text of the roots that vouch for signers, and of those that vouch only for timestamps."""

    signers: str | None = field(default=None, repr=False)
    timestamps: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Binding:
    """What a file's C2PA manifest says of its mark."""

    binding: (
        str  # "matches" the pixels' mark, "differs" from it, "none" (it binds no lumamark ID) or "unread"
    )
    # "trusted"; "valid", which is intact but from a signer that nobody vouched for; or "invalid": the file has
    # changed, the manifest is damaged, or its certificate has expired.
    state: str | None = None
    payload: str | None = None  # the ID that it binds, in hex
    signer: str | None = (
        None  # the certificate's common name. It means something only if `state` is "trusted"
    )
    problem: str | None = None  # why the manifest is invalid or unread, such as a missing extra
    manifest_id: str | None = None  # its label
    source_type: str | None = None  # how the file was created, by the signer's word
    made_by: str | None = None  # the camera or the program, likewise
    made_at: str | None = None  # and the time
    existed_by: str | None = None  # by the word of a trusted timestamp authority

    @property
    def objects(self) -> bool:
        """Whether the manifest speaks against the file."""
        return self.binding == "differs" or self.state == "invalid"


def c2pa_library() -> ModuleType:
    with needs_extra("c2pa"):
        import c2pa
    return c2pa


def offline_context(trust_anchors: str | None = None) -> Any:
    c2pa = c2pa_library()
    settings = {
        "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
        # Checking a CAWG identity fetches its issuer's key from a did:web host that the picture names.
        "core": {"decode_identity_assertions": False, "allowed_network_hosts": []},
        "builder": {
            "thumbnail": {"enabled": False},  # the parent's would be an unmarked copy
            "created_assertion_labels": _OUR_ASSERTIONS,
        },
        "trust": {"trust_config": _KEY_PURPOSES}
        | ({"trust_anchors": trust_anchors} if trust_anchors else {}),
    }
    try:
        return c2pa.Context.from_dict(settings)
    except c2pa.C2paError as error:  # which must not be blamed on a file's manifest
        raise KeyFileError(f"cannot use the roots to trust: {error}") from error


def media_type(format: str) -> str:
    """Name a picture's format or a video's container to the library."""
    if format in containers.MEDIA_TYPES:
        return VIDEO_TYPES.get(format) or containers.MEDIA_TYPES[format]
    return {"pdf": "application/pdf", "": "application/octet-stream"}.get(format, f"image/{format}")


@contextmanager
def opened(data: bytes | Path) -> Iterator[BinaryIO]:
    try:
        with io.BytesIO(data) if isinstance(data, bytes) else data.open("rb") as file:
            yield file
    except OSError as error:
        raise FileError(f"cannot read this file: {error.strerror}") from error


def read_binding(
    data: bytes | Path,
    format: str,
    payloads: Sequence[bytes | None],
    trust: Trust | str | None = None,
) -> Binding | None:
    """Compare a file's C2PA manifest with the marks in its pixels. Return None if it has no manifest."""
    with opened(data) as file:
        is_video = isinstance(data, Path) or format in containers.MEDIA_TYPES
        if STORE_BOX not in (file.read(_VIDEO_HEAD_BYTES) if is_video else data):  # type: ignore[operator]
            return None
        return _read(file, media_type(format), payloads, trust)


def read_store(store: bytes, payload: bytes, trust: Trust | str | None) -> Binding:
    """Judge a manifest that was recovered for a copy, whose bytes it does not sign."""
    return _read(io.BytesIO(store), STORE_TYPE, [payload], trust)


def _read(file: BinaryIO, kind: str, payloads: Sequence[bytes | None], trust: Trust | str | None) -> Binding:
    anchors, clocks = (trust.signers, trust.timestamps) if isinstance(trust, Trust) else (trust, None)
    try:
        c2pa = c2pa_library()
    except MissingExtraError as error:
        return Binding("unread", problem=str(error))

    def validated(*roots: str | None) -> dict[str, Any]:
        file.seek(0)
        with (
            offline_context("\n".join(filter(None, roots))) as context,
            c2pa.Reader(kind, file, context=context) as reader,
        ):
            return json.loads(reader.json())

    def is_trusted(store: dict[str, Any]) -> bool:
        return "signingCredential.trusted" in _codes(store, "success")

    try:
        store = validated(anchors, clocks)
        # The library has one list of roots for both jobs, and a timestamp authority's must not vouch for a signer.
        trusted = is_trusted(store) and (
            not clocks or is_trusted(validated(anchors)) or not is_trusted(validated(clocks))
        )
        return _summary(store, payloads, trusted, kind == STORE_TYPE)
    except (c2pa.C2paError, KeyError, TypeError, ValueError, AttributeError) as error:
        absent = kind != STORE_TYPE and str(error).startswith(("ManifestNotFound", "Remote", "NotSupported"))
        return Binding("unread", None if absent else "invalid", problem=str(error))


def _codes(store: dict[str, Any], kind: str) -> list[str]:
    return [
        each["code"] for each in store.get("validation_results", {}).get("activeManifest", {}).get(kind, ())
    ]


def _summary(store: dict[str, Any], payloads: Sequence[bytes | None], trusted: bool, apart: bool) -> Binding:
    faults = dict.fromkeys(status["code"] for status in store.get("validation_status", ()))
    if apart:
        faults = dict.fromkeys(code for code in faults if code not in _FAULTS_WHEN_APART)
        sound = faults.keys() <= {_UNTRUSTED} and "claimSignature.validated" in _codes(store, "success")
    else:
        sound = store.get("validation_state") in ("Valid", "Trusted")
    state = "invalid" if not sound else "trusted" if trusted else "valid"
    problem = None if sound else ", ".join(code for code in faults if code != _UNTRUSTED) or _UNTRUSTED
    if "signingCredential.expired" in faults and "timeStamp.untrusted" in _codes(store, "informational"):
        problem = f"{problem}; it has a timestamp, from an authority that is not among the trusted roots"

    manifest = store["manifests"][store["active_manifest"]]
    bindings = _assertions(manifest, LABEL)
    ours = {alg for binding in bindings if str(alg := binding.get("alg")).startswith(_FAMILY)}
    if ours and ALGORITHM not in ours:
        later = f"its binding is {min(ours)}; a later lumamark may read it"
        return Binding("unread", state, problem=problem or later)
    bound = [
        base64.b64decode(block["value"]) if isinstance(block["value"], str) else bytes(block["value"])
        for binding in bindings
        if binding.get("alg") == ALGORITHM
        for block in binding["blocks"]
    ]
    matching = [value for value in bound if value in payloads]
    signature = manifest.get("signature_info", {})
    timestamped = sound and "timeStamp.trusted" in _codes(store, "success")
    return Binding(
        "matches" if matching else "differs" if bound else "none",
        state,
        (matching or bound)[0].hex() if bound else None,
        signature.get("common_name"),
        problem,
        store["active_manifest"],
        *(_creation(manifest) if sound else (None, None, None)),
        signature["time"].replace("+00:00", "Z") if timestamped else None,
    )


def _assertions(manifest: dict[str, Any], label: str) -> list[Any]:
    return [each["data"] for each in manifest.get("assertions", ()) if each["label"].startswith(label)]


def _creation(manifest: dict[str, Any]) -> tuple[str | None, str | None, str | None]:
    """Return the source type, the maker and the time."""
    actions = (action for each in _assertions(manifest, "c2pa.actions") for action in each.get("actions", ()))
    created: dict[str, Any] = next(
        (action for action in actions if action.get("action") == "c2pa.created"), {}
    )
    agent = created.get("softwareAgent")
    if isinstance(agent, dict):
        agent = " ".join(str(agent[part]) for part in ("name", "version") if agent.get(part))
    return (
        (created.get("digitalSourceType") or "").rpartition("/")[2] or None,
        agent or None,
        created.get("when"),
    )


def read_trust_anchors(path: str) -> str:
    """Return the PEM text of the authorities to trust."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        roots = x509.load_pem_x509_certificates(read_file(path, PEM_LIMIT_BYTES, "certificate list"))
    except ValueError as error:
        raise KeyFileError(f"{path}: holds no PEM certificate, or a damaged one") from error
    return b"".join(root.public_bytes(Encoding.PEM) for root in roots).decode()

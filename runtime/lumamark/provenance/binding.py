"""Reading the ID that a C2PA manifest holds as a soft binding. Nothing here uses the network."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from lumamark.errors import KeyFileError, MissingExtraError, needs_extra
from lumamark.storage import read_file

_FAMILY = "org.lumamark."
ALGORITHM = f"{_FAMILY}1"
PEM_LIMIT_BYTES = 1 << 22
LABEL = "c2pa.soft-binding"
STORE_BOX = b"jumdc2pa"
# What a signer's certificate may be for: C2PA claims, documents or email. The library knows only the last.
_KEY_PURPOSES = "1.3.6.1.4.1.62558.2.1\n1.3.6.1.5.5.7.3.36\n1.3.6.1.5.5.7.3.4\n"


@dataclass(frozen=True)
class Binding:
    """What a file's C2PA manifest says of its mark."""

    binding: str  # "matches", "differs", "none" (it binds no lumamark ID) or "unread"
    state: str | None = None  # "trusted", "valid" (intact, but from an unknown signer) or "invalid"
    payload: str | None = None  # the ID that it binds, in hex
    signer: str | None = None
    problem: str | None = None

    @property
    def objects(self) -> bool:
        """Whether the manifest speaks against the file."""
        return self.binding == "differs" or self.state == "invalid"


def c2pa_library() -> ModuleType:
    with needs_extra("c2pa"):
        import c2pa
    return c2pa


def offline_context(trust_anchors: str | None = None) -> Any:
    return c2pa_library().Context.from_dict(
        {
            "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
            # Checking a CAWG identity fetches its issuer's key from a did:web host that the picture names.
            "core": {"decode_identity_assertions": False, "allowed_network_hosts": []},
            "builder": {"thumbnail": {"enabled": False}},  # the parent's would be an unmarked copy
            "trust": {"trust_config": _KEY_PURPOSES}
            | ({"trust_anchors": trust_anchors} if trust_anchors else {}),
        }
    )


def read_binding(
    data: bytes, format: str, payloads: Sequence[bytes | None], trust_anchors: str | None = None
) -> Binding | None:
    """Compare a file's C2PA manifest with the marks in its pixels. Return None if it has no manifest."""
    if STORE_BOX not in data:
        return None
    try:
        c2pa = c2pa_library()
    except MissingExtraError as error:
        return Binding("unread", problem=str(error))
    try:
        with (
            offline_context(trust_anchors) as context,
            c2pa.Reader(f"image/{format}", io.BytesIO(data), context=context) as reader,
        ):
            store = json.loads(reader.json())
        state = store.get("validation_state", "invalid").lower()
        manifest = store["manifests"][store["active_manifest"]]
        bindings = [each["data"] for each in manifest["assertions"] if each["label"].startswith(LABEL)]
        ours = {alg for binding in bindings if str(alg := binding.get("alg")).startswith(_FAMILY)}
        if ours and ALGORITHM not in ours:
            return Binding(
                "unread", state, problem=f"its binding is {min(ours)}; a later lumamark may read it"
            )
        bound = [
            base64.b64decode(block["value"]) if isinstance(block["value"], str) else bytes(block["value"])
            for binding in bindings
            if binding.get("alg") == ALGORITHM
            for block in binding["blocks"]
        ]
    except (c2pa.C2paError, KeyError, TypeError, ValueError, AttributeError) as error:
        absent = str(error).startswith(("ManifestNotFound", "Remote", "NotSupported"))
        return Binding("unread", None if absent else "invalid", problem=str(error))
    matching = [value for value in bound if value in payloads]
    codes = dict.fromkeys(status["code"] for status in store.get("validation_status", ()))
    return Binding(
        "matches" if matching else "differs" if bound else "none",
        state,
        (matching or bound)[0].hex() if bound else None,
        manifest.get("signature_info", {}).get("common_name"),
        ", ".join(codes) if state == "invalid" else None,
    )


def read_trust_anchors(path: str) -> str:
    """Return the PEM text of the authorities to trust."""
    text = read_file(path, PEM_LIMIT_BYTES, "certificate list").decode(errors="replace")
    if "-----BEGIN CERTIFICATE-----" not in text:
        raise KeyFileError(f"{path}: holds no PEM certificate")
    return text

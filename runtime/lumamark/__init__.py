"""Invisible watermarks at camera speed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy
from lumamark.errors import LumamarkError
from lumamark.version import __version__ as __version__

if TYPE_CHECKING:
    from lumamark import audio, files, folders, logo, provenance, rdh, records, timestamps, video
    from lumamark.camera import Camera
    from lumamark.keys import Key
    from lumamark.marking.grid import GridMarker
    from lumamark.marking.marker import Marker
    from lumamark.marking.result import Geometry, Result
    from lumamark.rdh.sealing import seal, unseal
    from lumamark.signing import PublicKey, SigningKey
    from lumamark.tracing.tracer import trace

__all__ = [
    "Camera",
    "Geometry",
    "GridMarker",
    "Key",
    "LumamarkError",
    "Marker",
    "PublicKey",
    "Result",
    "SigningKey",
    "audio",
    "files",
    "folders",
    "logo",
    "provenance",
    "rdh",
    "records",
    "seal",
    "timestamps",
    "trace",
    "unseal",
    "video",
]

_HOMES = {
    "Camera": "camera",
    "Geometry": "marking.result",
    "GridMarker": "marking.grid",
    "Key": "keys",
    "Marker": "marking.marker",
    "PublicKey": "signing",
    "Result": "marking.result",
    "SigningKey": "signing",
    "seal": "rdh.sealing",
    "trace": "tracing.tracer",
    "unseal": "rdh.sealing",
    **dict.fromkeys(
        ("audio", "files", "folders", "logo", "provenance", "rdh", "records", "timestamps", "video")
    ),
}
__getattr__ = lazy.loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return list(__all__)

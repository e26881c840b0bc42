"""How a file came to be, for a manifest that starts its history."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lumamark.errors import InputError
from lumamark.times import utc_text

_SOURCE_TYPE_BASE = "http://cv.iptc.org/newscodes/digitalsourcetype/"
_CAPTURES = ("digitalCapture", "computationalCapture")
SOURCE_TYPES = (
    *_CAPTURES,
    *(
        "trainedAlgorithmicMedia",
        "compositeWithTrainedAlgorithmicMedia",
        "algorithmicMedia",
        "dataDrivenMedia",
    ),
    *("digitalCreation", "screenCapture", "virtualRecording", "negativeFilm", "positiveFilm", "print"),
    *("composite", "compositeCapture", "compositeSynthetic", "humanEdits", "algorithmicallyEnhanced"),
)
_MAX_NAME_CHARACTERS = 200
_NAMESPACES = {"tiff": "http://ns.adobe.com/tiff/1.0/", "exif": "http://ns.adobe.com/exif/1.0/"}


@dataclass(frozen=True)
class Origin:
    """One of IPTC's digital source types, and the camera or program that made the file. A capture needs all four."""

    source_type: str
    maker: str | None = None
    model: str | None = None
    version: str | None = None

    def __post_init__(self) -> None:
        if self.source_type not in SOURCE_TYPES:
            raise InputError(f"a source type is one of {', '.join(SOURCE_TYPES)}, not {self.source_type!r}")
        names = (self.maker, self.model, self.version)
        for name in names:
            if name is not None and not (
                isinstance(name, str)
                and name.strip()
                and name.isprintable()
                and len(name) <= _MAX_NAME_CHARACTERS
            ):
                raise InputError(
                    f"a maker, a model or a version is 1 to {_MAX_NAME_CHARACTERS} printable characters"
                )
        if self.source_type in _CAPTURES and not all(names):
            raise InputError(
                "a capture's manifest names the camera: give its maker, its model and its version"
            )
        if self.version and not (self.maker or self.model):
            raise InputError("a version needs the maker or the model whose version it is")

    def statements(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Return the action `c2pa.created` as of now, and the assertions that go with it."""
        now = utc_text()
        action: dict[str, Any] = {
            "action": "c2pa.created",
            "digitalSourceType": _SOURCE_TYPE_BASE + self.source_type,
            "when": now,
        }
        if name := " ".join(filter(None, (self.maker, self.model))):
            action["softwareAgent"] = {"name": name} | ({"version": self.version} if self.version else {})
        if self.source_type not in _CAPTURES:
            return action, []
        camera = {"tiff:Make": self.maker, "tiff:Model": self.model, "tiff:Software": self.version}
        data = {"@context": _NAMESPACES, **camera, "exif:DateTimeOriginal": now}
        return action, [{"label": "c2pa.metadata", "kind": "Json", "data": data}]

"""A model's card: its ONNX files, their checksums, its settings and how it was trained."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lumamark.errors import FileError, ModelError
from lumamark.storage import StrPath, read_file

CARD_NAME = "card.json"
CARD_FORMAT = 1
_MODEL_VERSION = 1  # of every model so far, and of a card that states none
PRECISIONS = ("fp32", "fp16", "int8")
SHIPPED = Path(__file__).parent.parent / "models"
_LIMIT_BYTES = 1 << 30


@dataclass(frozen=True)
class Card:
    """A loaded card. `model` names the code that runs it."""

    path: Path
    model: str
    networks: dict[str, tuple[str, str]]  # name: (file beside the card, SHA-256)
    settings: dict[str, Any]
    precision: str = "fp32"  # the lowest that any layer computes in; inputs and outputs are always float32

    @classmethod
    def load(cls, model: StrPath) -> Card:
        """Load a shipped model by name, or a user's own from its card or the card's folder."""
        shipped = sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD_NAME}"))
        path = SHIPPED / model if model in shipped else Path(model)
        if path.is_dir():
            path /= CARD_NAME
        if not path.exists():
            raise ModelError(f"{model}: neither a shipped model ({', '.join(shipped)}) nor a model card")
        try:
            record = json.loads(_read(path))
            if record["format"] != CARD_FORMAT:
                raise ModelError(
                    f"{path}: card format {record['format']!r}; this lumamark reads {CARD_FORMAT}"
                )
            for version in (part.get("version", _MODEL_VERSION) for part in (record, record["settings"])):
                if version != _MODEL_VERSION:
                    raise ModelError(
                        f"{path}: version {version!r} of {record['model']}; this lumamark runs {_MODEL_VERSION}"
                    )
            networks = {name: (str(e["file"]), str(e["sha256"])) for name, e in record["networks"].items()}
            # The tools name files after them.
            if odd := [name for name in networks if not name.isidentifier()]:
                raise ModelError(f"{path}: a network cannot be called {odd[0]!r}")
            if (precision := record.get("precision", "fp32")) not in PRECISIONS:
                raise ModelError(f"{path}: the precision {precision!r} is none of {', '.join(PRECISIONS)}")
            return cls(path, str(record["model"]), networks, dict(record["settings"]), precision)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{path}: not a model card, or a damaged one") from error

    def setting(self, name: str) -> Any:
        """Return a setting that the model cannot run without."""
        if name not in self.settings:
            raise ModelError(f"{self.path}: the card is damaged: it lacks the setting {name!r}")
        return self.settings[name]

    def read_network(self, name: str) -> bytes:
        """Return an ONNX file's bytes, checked against the card."""
        if name not in self.networks:
            raise ModelError(f"{self.path}: the card lists no {name!r} network")
        file, checksum = self.networks[name]
        data = _read(self.path.parent / file)
        if hashlib.sha256(data).hexdigest() != checksum:
            raise ModelError(
                f"{self.path.parent / file}: the model is damaged: it does not match its card's checksum"
            )
        return data


def _read(path: Path) -> bytes:
    try:
        return read_file(path, _LIMIT_BYTES, "model file")
    except FileError as error:
        raise ModelError(str(error)) from error

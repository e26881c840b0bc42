"""What a trace found, and its JSON form."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from lumamark.records.listing import Listing
from lumamark.tracing.suspects import Evidence

_OF_A_RECORD = ("status", "path", "device", "time", "fields", "signer", "received")


@dataclass(frozen=True)
class Recipient:
    """An ID whose mark is in the copy."""

    key_id: str  # of the fleet
    evidence: Evidence
    records: tuple[Listing, ...]  # of this ID and this original, each "listed" or "revoked"

    @property
    def payload(self) -> bytes:
        return self.evidence.payload

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.payload.hex(),
            "key_id": self.key_id,
            "layer": self.evidence.layer,
            "score": round(self.evidence.score, 1),
            "chance": self.evidence.chance,
            "records": [{name: asdict(each)[name] for name in _OF_A_RECORD} for each in self.records],
        }


@dataclass(frozen=True, eq=False)
class Exhibit:
    """One of the two pictures."""

    sha256: str  # of its file
    pixels: np.ndarray = field(repr=False)  # upright, and perhaps reduced
    size: tuple[int, int]  # (width, height), as a viewer shows it
    shared: list[list[float]] | None = (
        None  # (x, y) corners of the part that both show, from the top left edge
    )
    page: int | None = None

    def as_json(self) -> dict[str, Any]:
        place = {"page": self.page} if self.page else {}
        return {"sha256": self.sha256, "size": list(self.size), "shared": self.shared, **place}


@dataclass(frozen=True)
class Finding:
    """The result of `trace`. It is true if it names someone."""

    status: str  # "traced", "not found", "unlisted" or "does not match"
    recipients: tuple[Recipient, ...]  # the strongest first
    tested: int  # IDs
    bound: float  # on the chance that any innocent one of them is named
    likeness: float  # of the copy to the original, in standard deviations. A match needs 9
    resaved: bool  # no record has the original's hash, and its records were found by their thumbnails
    copy: Exhibit
    original: Exhibit

    def __bool__(self) -> bool:
        return self.status == "traced"

    def as_json(self) -> dict[str, Any]:
        """Return what `lumamark trace --json` prints, but for the path.

        That is `ok` and these fields, with `resaved` in `original`. A recipient has its `id` in hex, and the fields
        of its `evidence`.
        """
        return {
            "ok": bool(self),
            "status": self.status,
            "recipients": [each.as_json() for each in self.recipients],
            "tested": self.tested,
            "bound": self.bound,
            "likeness": round(self.likeness, 1),
            "copy": self.copy.as_json(),
            "original": {**self.original.as_json(), "resaved": self.resaved},
        }

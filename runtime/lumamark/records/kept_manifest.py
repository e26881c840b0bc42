"""The C2PA manifest that a record keeps. To a record it is only bytes with a name."""

from __future__ import annotations

import base64
import re
import zlib
from dataclasses import dataclass, field

from lumamark.errors import LimitError
from lumamark.records.lines import DAMAGE, Line, RecordError

MANIFEST_ID = re.compile(r"urn:c2pa:[\w:.-]{1,100}", re.ASCII)

_MAX_STORE_BYTES = 1 << 22
_ALONE_CHARACTERS, _WHOLE_CHARACTERS = 150_000, 600_000  # so that the line stays under its limit


@dataclass(frozen=True)
class KeptManifest:
    """A signed manifest, as C2PA manifest stores.

    Its parents are others' manifests, which may hold thumbnails, places and file names. So they are private.
    """

    id: str
    alone: bytes = field(repr=False)
    with_parents: bytes | None = field(default=None, repr=False)

    @classmethod
    def of(cls, line: Line) -> KeptManifest:
        """Unpack a record's."""
        try:
            parents = line.get("c2pa_with_parents")
            return cls(line["c2pa"]["id"], _unpacked(line["c2pa"]["data"]), parents and _unpacked(parents))
        except (zlib.error, *DAMAGE):
            raise RecordError("has a damaged C2PA manifest") from None

    def members(self) -> Line:
        """Return what a record gains. Parents that would not fit are left out."""
        if (alone := _packed(self.alone, _ALONE_CHARACTERS)) is None:
            raise LimitError(f"its C2PA manifest, of {len(self.alone):,} bytes, is too large for a record")
        whole = self.with_parents and _packed(self.with_parents, _WHOLE_CHARACTERS)
        return {"c2pa": {"id": self.id, "data": alone}} | ({"c2pa_with_parents": whole} if whole else {})


def manifest_id_of(line: Line) -> str | None:
    """Return the name of a line's C2PA manifest. One of a wrong shape raises as JSON does."""
    if "c2pa" in line and not MANIFEST_ID.fullmatch(line["c2pa"]["id"]):
        raise ValueError("not a manifest's name")
    return line["c2pa"]["id"] if "c2pa" in line else None


def _packed(store: bytes, limit: int) -> str | None:
    text = base64.b64encode(zlib.compress(store)).decode() if len(store) <= _MAX_STORE_BYTES else None
    return text if text and len(text) <= limit else None


def _unpacked(text: str) -> bytes:
    inflater = zlib.decompressobj()
    store = inflater.decompress(base64.b64decode(text), _MAX_STORE_BYTES + 1)
    if not inflater.eof:
        raise ValueError("cut short, or too large")
    return store

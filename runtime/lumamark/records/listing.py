"""What the records say of a mark, and the stored facts from which that is made."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lumamark.records.comparison.verdict import Area
from lumamark.records.fields import PUBLIC_FIELDS
from lumamark.records.record import Record
from lumamark.records.thumbnail import Thumbnail
from lumamark.records.timeline.verdict import Change, Course
from lumamark.times import time_of


@dataclass(frozen=True)
class Listing:
    """What the records say of a mark. It is true for a copy of the picture that got the ID."""

    status: str  # "copy", "edited", "moved" (the ID is another picture's), "unsure", "unlisted" or "revoked"
    path: str | None = None  # of the file that got the ID
    similarity: float | None = None
    device: dict[str, Any] | None = None  # the `number` and `name` of the device that signed
    time: str | None = None  # by the stamper's clock
    fields: dict[str, str] = field(default_factory=dict)
    edits: tuple[Area | Change, ...] | None = None  # a picture's or a video's. None: they were not looked for
    signer: str | None = None  # as `Record.signer`
    received: str | None = None  # by the registry's clock
    unclear: tuple[Area, ...] = ()  # these three as in `Comparison`
    shown: Area | None = None
    smallest_edit_px: int | None = None
    timeline: Course | None = None  # how a video runs along its recording
    c2pa_id: str | None = None  # of the C2PA manifest that the record keeps. Only a copy is told
    existed_by: str | None = None  # the record, by the word of a trusted timestamp authority
    thumbnail: Thumbnail | None = field(default=None, repr=False, compare=False, metadata={"exclude": True})

    def __bool__(self) -> bool:
        return self.status == "copy"

    def public(self) -> Listing:
        """Return what anyone may be told."""
        fields = {name: value for name, value in self.fields.items() if name in PUBLIC_FIELDS}
        return replace(self, path=None, fields=fields, thumbnail=None)

    def record(self) -> dict[str, Any]:
        """Return JSON values: all but the thumbnail."""
        return {name: value for name, value in asdict(self).items() if name != "thumbnail"}


@dataclass(frozen=True)
class Entry:
    """A record that can be believed, as one store holds it."""

    record: Record
    received_us: int | None = None  # a manifest does not know
    existed_by: str | None = None

    def listing(self, status: str) -> Listing:
        record, certificate = self.record, self.record.certificate
        bare = Listing(
            status,
            device={"number": certificate.number, "name": certificate.name} if certificate else None,
            signer=record.signer,
            received=None if self.received_us is None else time_of(self.received_us),
            existed_by=self.existed_by,
        )
        if status == "revoked":  # a thief may have written the rest
            return bare
        return replace(bare, path=record.path, time=record.time, fields=record.fields)

    def is_revoked(self, distrust: Distrust) -> bool:
        return distrust.covers(self.record.answerable_device, self.received_us)


@dataclass(frozen=True)
class Distrust:
    """The revocations that bear on one ID."""

    withdrawn: bool = False
    device_since_us: int | None = None

    def covers(self, device: int | None, received_us: int | None) -> bool:
        """Judge a record by its `answerable_device` and its receipt."""
        if device is None or self.device_since_us is None or received_us is None:
            return self.withdrawn
        return self.withdrawn or received_us >= self.device_since_us

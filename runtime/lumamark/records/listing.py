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
    """What the records say of a mark. It is true for a copy of the picture that got the ID.

    A revoked record's time, fields and path are left out, since a thief may have written them.
    """

    status: str  # "copy", "edited", "moved" (the ID is another picture's), "unsure", "unlisted" or "revoked"
    path: str | None = None  # of the file that got the ID. Private
    similarity: float | None = None  # the correlation of the two pictures' coarse structure, from 0 to 1
    device: dict[str, Any] | None = None  # the `number` and `name` of the device that signed
    time: str | None = None  # by the stamper's clock
    fields: dict[str, str] = field(
        default_factory=dict
    )  # the owner's. All but `title` and `author` are private
    # Up to 64 areas of a picture, the largest first, or a video's changes. None if they were not looked for.
    edits: tuple[Area | Change, ...] | None = None
    # "device"; "fleet"; "adopted", for an unsigned line that the fleet key vouched for; or None, if unsigned.
    signer: str | None = None
    received: str | None = None  # by the registry's clock
    unclear: tuple[Area, ...] = ()  # areas that differ, where light, a finger or a page could be the cause
    shown: Area | None = None  # the part of the original that the copy shows. None if it was not recognised
    # The side, in the original's pixels, of the smallest square 64 grey levels lighter or darker that would not
    # pass as "copy", in nine places of ten. It is estimated from this copy's noise.
    smallest_edit_px: int | None = None
    timeline: Course | None = None  # how a video runs along its recording
    c2pa_id: str | None = None  # of the C2PA manifest that the record keeps. Only a copy is told
    existed_by: str | None = None  # when the record did, by the word of a trusted timestamp authority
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

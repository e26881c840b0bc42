"""Stamping a file: decode, mark, encode, and read the result back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from lumamark.errors import naming
from lumamark.files import formats
from lumamark.files.picture import C2PA_PART, MAX_JPEG_GROWTH, Picture
from lumamark.storage import StrPath, check_target, write_file

if TYPE_CHECKING:
    from lumamark.files.attempts import Attempt
    from lumamark.marking.marker import Marker
    from lumamark.provenance.credentials import Credentials
    from lumamark.provenance.manifest import Manifest


@dataclass(frozen=True)
class Stamped:
    """A marked file, whose bytes have been read back."""

    data: bytes = field(repr=False)
    format: str
    payload: bytes
    key_id: str
    margin_db: float
    notes: tuple[str, ...]  # what the user should be told: a raised quality, a part left out
    fingerprint: dict[str, object] = field(repr=False)  # for a manifest


def embed_bytes(
    marker: Marker,
    data: bytes,
    payload: bytes | None = None,
    *,
    format: str | None = None,
    quality: int | None = None,
) -> Stamped:
    """Stamp an image file's bytes with `payload`, by default a random ID, and read the new bytes back.

    The result has the source's format and quality unless others are given. A picture in which `marker`
    already finds a mark is refused.
    """
    from lumamark.files.attempts import Stamper
    from lumamark.marking.luma import Luma
    from lumamark.marking.marker import MIN_EMBED_SIDE, check_size, refuse_marked
    from lumamark.marking.payload import check_payload
    from lumamark.provenance.fingerprint import take_fingerprint

    key = marker.keys[0]
    payload = key.random_payload() if payload is None else check_payload(payload, key)
    format = format or formats.sniff(data)
    picture = formats.decode_for_stamping(data, format)
    formats.check_encodable(picture, format, quality)
    stamper = Stamper(marker, picture, payload, format)
    luma = check_size(Luma.of_image(stamper.upright), MIN_EMBED_SIDE)
    refuse_marked(marker.verify(stamper.upright, search="quick"))
    best = stamper.best(quality)
    notes = tuple(_notes(picture, format, best, quality, len(best.data) / len(data)))
    return Stamped(best.data, format, payload, key.id, best.margin_db, notes, take_fingerprint(luma))


def _notes(picture: Picture, format: str, best: Attempt, asked: int | None, growth: float) -> Iterator[str]:
    if best.boost != 1:
        yield f"the mark needed {best.boost:g} times the strength to read back well"
    if best.quality != asked:
        usual = formats.default_quality(picture, format)
        yield f"the mark needed quality {best.quality}, not {usual}, to read back"
    if best.strict_db == -math.inf:
        yield "the mark reads from the whole picture, but will not survive a crop"
    if picture.format == format == "jpeg" and growth > MAX_JPEG_GROWTH and asked is None:
        yield f"the mark needed a file {growth - 1:.0%} larger to read back"
    if picture.pixels.dtype == np.uint16 and format in ("jpeg", "webp"):
        yield f"{format.upper()} holds only 8 bits a sample"
    for part in picture.left_out:
        yield f"left out {part}"


def signed(stamped: Stamped, source_data: bytes, credentials: Credentials | None) -> Stamped:
    """Add a C2PA manifest, if there are credentials. The source's own manifest becomes its parent."""
    if credentials is None:
        return stamped
    data = credentials.sign(
        stamped.data, stamped.format, stamped.payload, source_data, formats.sniff(source_data)
    )
    return replace(stamped, data=data, notes=tuple(note for note in stamped.notes if C2PA_PART not in note))


def embed_file(
    marker: Marker,
    source: StrPath,
    target: StrPath,
    payload: bytes | None = None,
    *,
    quality: int | None = None,
    overwrite: bool = False,
    manifest: Manifest | None = None,
    credentials: Credentials | None = None,
) -> Stamped:
    """Stamp `source` as `embed_bytes` does, and write it atomically in the format of `target`'s extension."""
    format = formats.format_for(target)
    check_target(target, overwrite, source)
    data = formats.read_image_bytes(source)
    stamped = Order(source, target, payload, format, quality).fill(marker, data, manifest, credentials)
    write_file(target, stamped.data, overwrite=overwrite)
    return stamped


@dataclass(frozen=True)
class Order:
    """One file to stamp. `source` and `target` only name it, and are "-" for a standard stream."""

    source: StrPath
    target: StrPath
    payload: bytes | None
    format: str | None
    quality: int | None

    def fill(
        self, marker: Marker, data: bytes, manifest: Manifest | None, credentials: Credentials | None
    ) -> Stamped:
        """Stamp, sign and list the source's bytes. The result may then be written."""
        payload = self.payload
        if payload is None and manifest is not None:
            payload = manifest.unused_id(marker.keys[0])
        with naming("standard input" if self.source == "-" else self.source):
            stamped = embed_bytes(marker, data, payload, format=self.format, quality=self.quality)
            stamped = signed(stamped, data, credentials)
        if manifest is not None:
            manifest.add(self.target, self.source, data, stamped)
        return stamped

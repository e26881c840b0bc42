"""Stamping a picture or a video: mark it, sign it, record it, and only then write it."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lumamark.errors import InputError, naming
from lumamark.media.images import formats
from lumamark.media.images.picture import C2PA_PART, MAX_PIXELS
from lumamark.media.video import containers
from lumamark.pipeline.results import Stamped
from lumamark.pipeline.sources import Source, format_of, is_video, load, name_of, sha256_of
from lumamark.records.fields import check_fields
from lumamark.records.opening import check_opened
from lumamark.storage import STANDARD_INPUT, STREAM, StrPath, atomic_output, check_target, write_file

if TYPE_CHECKING:
    from lumamark.keys import Key
    from lumamark.marking.marker import Marker
    from lumamark.media.video.encoding import Encoding
    from lumamark.media.video.source import Progress
    from lumamark.provenance.credentials import Credentials
    from lumamark.records.lookup import Store


def embed_bytes(
    marker: Marker,
    data: Source,
    payload: bytes | None = None,
    *,
    format: str | None = None,
    quality: int | None = None,
    encoding: Encoding | None = None,
    detail: int = 1,
    recorded: bool = False,
    max_pixels: int = MAX_PIXELS,
    into: Path | None = None,
    progress: Progress | None = None,
) -> Stamped:
    """Stamp a picture's or a video's bytes with `payload`, by default a random ID, and read the new bytes back.

    The result has the source's format and quality unless others are given. One that already carries a mark of
    the marker's fleets is refused. A video takes an `encoding`, and may be written `into` a file.
    With `recorded`, the result has what a record needs: a video's timelines, or a picture's thumbnail, which
    `detail`, up to 4, makes that many times as fine, to show edits to a document's text.
    """
    from lumamark.marking.format.payload import check_payload

    payload = check_payload(marker.key.random_payload() if payload is None else payload, marker.key)
    if not is_video(data):
        from lumamark.pipeline.pictures import stamp_picture

        if encoding is not None:
            raise InputError("a codec, a CRF and a preset are for a video, and this is a picture")
        return stamp_picture(marker, data, payload, format, quality, max_pixels, detail, recorded)  # type: ignore[arg-type]
    from lumamark.pipeline.videos import stamp_video

    if quality is not None or format in formats.FORMATS:
        raise InputError("a quality and a picture's format are for pictures; a video's quality is its CRF")
    container = format or containers.writable(format_of(data))
    return stamp_video(marker, data, payload, container, encoding, into, progress, recorded)


def embed_file(
    marker: Marker,
    source: StrPath,
    target: StrPath,
    payload: bytes | None = None,
    *,
    quality: int | None = None,
    encoding: Encoding | None = None,
    overwrite: bool = False,
    manifest: Store | None = None,
    fields: Mapping[str, str] | None = None,
    detail: int = 1,
    credentials: Credentials | None = None,
    progress: Progress | None = None,
) -> Stamped:
    """Stamp `source` as `embed_bytes` does, and write it atomically in the format of `target`'s extension.

    A record with these `fields` goes into `manifest`, a `Manifest` or a `Registry`, before the file appears.
    For a video, `progress` is called with the seconds done and the length in seconds, if that is known.
    """
    order = Order(
        Path(source), Path(target), payload, None, quality, encoding, overwrite, credentials, fields, detail
    )
    return order.fill(marker, load(source), manifest, progress)


@dataclass(frozen=True)
class Order:
    """One file to stamp. For a stream, `source` or `target` is STREAM, and the caller reads or writes it."""

    source: Path | str
    target: Path | str
    payload: bytes | None = None
    format: str | None = None  # of a stream
    quality: int | None = None
    encoding: Encoding | None = None
    overwrite: bool = False
    credentials: Credentials | None = None
    fields: Mapping[str, str] | None = None
    detail: int = 1
    recorded: frozenset[str | None] = (
        frozenset()
    )  # the SHA-256s of outputs that have this very record already

    def prepared(self, key: Key, manifest: Store | None, reserved: Container[bytes] = ()) -> Order:
        """Check what can be checked before the work, and choose an ID that has no record."""
        key.check_stamps()
        check_opened(manifest)
        if check_fields(self.fields) and manifest is None:
            raise InputError("fields go into a record, so they need a manifest or a registry")
        if self.detail != 1 and manifest is None:
            raise InputError("a finer thumbnail goes into a record, so it needs a manifest or a registry")
        if self.payload is None and manifest is not None:
            return replace(self, payload=manifest.unused_id(key, reserved))
        return self

    def fill(
        self, marker: Marker, data: Source, manifest: Store | None, progress: Progress | None = None
    ) -> Stamped:
        """Do all of it here."""
        with naming(name_of(self.source)):
            video, format = is_video(data), self.format
        if self.target != STREAM:
            format = (containers.container_for if video else formats.format_for)(self.target)
            check_target(self.target, self.overwrite, self._origin)
        payload = self.prepared(marker.key, manifest).payload
        output = atomic_output(self.target, overwrite=self.overwrite, sources=[self._origin])
        with output if video and self.target != STREAM else nullcontext() as into:
            with naming(name_of(self.source)):
                self.check_signable(data, format)
                options = {
                    "quality": self.quality,
                    "encoding": self.encoding,
                    "detail": self.detail,
                    "recorded": manifest is not None,
                    "into": into,
                    "progress": progress,
                }
                stamped = embed_bytes(marker, data, payload, format=format, **options)  # type: ignore[arg-type]
                stamped = self.sign(stamped, data, into)
            self.record(stamped, data, marker.key, manifest, into)
        return self.write(stamped)

    def check_signable(self, data: Source, format: str | None) -> None:
        """Fail before the work, if the output cannot hold a C2PA manifest."""
        if self.credentials and is_video(data):
            self.credentials.check_container(format or containers.writable(format_of(data)))

    def sign(self, stamped: Stamped, data: Source, into: Path | None = None) -> Stamped:
        """Add a C2PA manifest, if there are credentials. The source's own manifest becomes its parent."""
        if self.credentials is None:
            return stamped
        signed, kept = self.credentials.sign_and_keep(
            into or stamped.data, stamped.format, stamped.payload, data, format_of(data)
        )
        notes = tuple(note for note in stamped.notes if C2PA_PART not in note)
        return replace(stamped, data=signed, notes=notes, c2pa=kept)

    def record(
        self, stamped: Stamped, data: Source, key: Key, manifest: Store | None, into: Path | None = None
    ) -> None:
        """Return once the signed record is on a disk. Only then may anyone be given the marked file."""
        if manifest is None or (sha256 := sha256_of(into or stamped.data)) in self.recorded:
            return
        from lumamark.records.record import Record
        from lumamark.records.timeline.pieces import signed

        names = {"path": manifest.name_of(self.target), "source": manifest.name_of(self.source)}
        hashes = {"sha256": sha256, "source_sha256": sha256_of(data)}
        pieces, video = signed(stamped.timelines, key, stamped.payload)
        record = Record.sign(
            key,
            stamped.payload,
            stamped.thumbnail,
            self.fields,
            **names,
            **hashes,
            video=video,
            c2pa=stamped.c2pa,
        )
        manifest.add(*pieces, record)  # last, so that a record is never there without its pieces

    def write(self, stamped: Stamped) -> Stamped:
        if self.target != STREAM and stamped.data:
            write_file(self.target, stamped.data, overwrite=self.overwrite, sources=[self._origin])
        return stamped

    @property
    def _origin(self) -> StrPath | int:
        return STANDARD_INPUT if self.source == STREAM else self.source

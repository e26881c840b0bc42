"""`Camera`: stamp each capture with a new ID, and sign a record of it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lumamark.errors import InputError
from lumamark.keys import Key
from lumamark.marking.inputs import MIN_EMBED_SIDE, check_size, luma_type
from lumamark.marking.stamp.stamper import Stamper
from lumamark.pixels.frames import FrameFormat
from lumamark.recording import ROLL_OVER_S, Recording
from lumamark.records.appending import append
from lumamark.records.counter import Counter
from lumamark.records.fields import check_fields
from lumamark.records.record import Record
from lumamark.records.thumbnail import Thumbnail, pixels_for
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.provenance.credentials import Credentials


class Camera:
    """One device's stamper, counter and manifest. It loads no reader and no database. Threads may share it.

    `counter` is the file that keeps IDs from repeating; by default it lies in the manifest's folder, and serves
    all the manifests there. The other options are `Marker`'s.
    """

    def __init__(
        self,
        key: Key,
        manifest: StrPath,
        *,
        counter: StrPath | None = None,
        detail: int = 1,
        model: StrPath = "lattice",
        strength: float = 1.0,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        if not isinstance(key, Key) or key.kind != "device":
            this = f"a {key.kind} key" if isinstance(key, Key) else type(key).__name__
            raise InputError(f"a camera needs a device key, from `lumamark keygen --device`, not {this}")
        self.key, self.manifest = key, Path(manifest).absolute()
        self._thumbnail_pixels = pixels_for(detail)
        self._stamper = Stamper(key, model, strength, backend, threads)
        append(self.manifest)
        counter = counter or self.manifest.with_name(f"{key.id}-{key.device}.counter")
        self._counter = Counter(key, Path(counter).absolute(), self.manifest)

    def capture(
        self,
        y_plane: np.ndarray,
        /,
        *,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
        **fields: str,
    ) -> Record:
        """Stamp a luma plane in place, as `Marker.embed_frame` does, and return its record once that is on the disk.

        `fields` go into the record. `title` and `author` are public, and the rest private.
        """
        payload, thumbnail = self._stamp(y_plane, limited_range, bit_depth, msb_aligned, fields)
        return self._kept(Record.sign(self.key, payload, thumbnail, fields))

    def photograph(
        self,
        y_plane: np.ndarray,
        encode: Callable[[], Any],
        credentials: Credentials,
        /,
        *,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
        **fields: str,
    ) -> tuple[bytes, Record]:
        """`capture`, call `encode` for the picture file's bytes, and return them with a C2PA manifest, and the record.

        The `credentials` need an origin. The record keeps the manifest.
        """
        from lumamark.media.images.formats import sniff

        if credentials.origin is None:
            raise InputError("a photograph has no parent, so its credentials need an origin")
        payload, thumbnail = self._stamp(y_plane, limited_range, bit_depth, msb_aligned, fields)
        data = bytes(encode())
        signed, kept = credentials.sign_and_keep(data, sniff(data), payload)
        sha256 = hashlib.sha256(signed).hexdigest()
        return signed, self._kept(Record.sign(self.key, payload, thumbnail, fields, sha256=sha256, c2pa=kept))

    def _stamp(
        self,
        y_plane: np.ndarray,
        limited_range: bool,
        bit_depth: int | None,
        msb_aligned: bool,
        fields: dict[str, str],
    ) -> tuple[bytes, Thumbnail]:
        check_fields(fields)  # while the plane is still untouched
        luma = luma_type(y_plane).of_plane(y_plane, limited_range, bit_depth, msb_aligned)
        thumbnail = Thumbnail.of(check_size(luma, MIN_EMBED_SIDE), self._thumbnail_pixels)
        luma.add_in_place(self._stamper.residual(luma, payload := self._counter.next_id()))
        return payload, thumbnail

    def _kept(self, record: Record) -> Record:
        append(self.manifest, record.to_bytes())
        return record

    def recording(
        self,
        layout: FrameFormat | None = None,
        /,
        *,
        payload: bytes | None = None,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
        boost: float = 1.0,
        roll_over_s: float = ROLL_OVER_S,
        **fields: str,
    ) -> Recording:
        """Start a `Recording` under the next ID, or under `payload`. `fields` are as for `capture`."""
        return Recording(
            self._stamper,
            self.manifest,
            layout,
            payload=self._counter.next_id if payload is None else payload,
            limited_range=limited_range,
            bit_depth=bit_depth,
            msb_aligned=msb_aligned,
            boost=boost,
            roll_over_s=roll_over_s,
            fields=fields,
        )

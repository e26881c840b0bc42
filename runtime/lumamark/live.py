"""A live stream's writer, from the settings that `lumamark pipe` and the GStreamer element share."""

from __future__ import annotations

from typing import Any

from lumamark.camera import Camera
from lumamark.keys import Key
from lumamark.marking.stamp import Stamper, StreamWriter
from lumamark.recording import Recording
from lumamark.storage import StrPath


class Unrecorded:
    """Has a `Recording`'s interface, and signs nothing."""

    def __init__(self, stamper: Stamper, payload: bytes, **coding: Any) -> None:
        self.payload, self._writer = payload, StreamWriter(stamper, payload, **coding)

    def stamp(self, plane: Any, time_s: float | None = None) -> None:
        self._writer.stamp(plane)

    def close(self) -> None:
        """Nothing waits to be written."""


class LiveStamper:
    """Opens writers of luma planes. `options` are `Marker`'s, but for its threads.

    With a manifest each writer signs a timeline, and a device key takes IDs from its counter. Otherwise one random
    ID serves in place of `payload`.
    """

    def __init__(self, key: Key, payload: bytes | None, manifest: StrPath | None, **options: Any) -> None:
        self._payload, self._manifest = payload, manifest
        self._maker: Camera | Stamper
        if manifest is not None and key.kind == "device":
            self._maker = Camera(key, manifest, threads=1, **options)
        else:
            self._maker = Stamper(key, threads=1, **options)
            if manifest is None and payload is None:
                self._payload = key.random_payload()

    def open(self, **coding: Any) -> Recording | Unrecorded:
        """Start a stream whose planes have these options of `Marker.embed_frame`."""
        if isinstance(self._maker, Camera):
            return self._maker.recording(payload=self._payload, **coding)
        if self._manifest is not None:
            return Recording(self._maker, self._manifest, payload=self._payload, **coding)
        assert self._payload is not None
        return Unrecorded(self._maker, self._payload, **coding)

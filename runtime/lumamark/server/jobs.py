"""What a worker can do. Each job takes a file's bytes, and returns a value and the bytes of a new file."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from lumamark import files
from lumamark.files import Report, Stamped, formats
from lumamark.provenance.fingerprint import Glimpse
from lumamark.rdh.errors import NoSealError, OtherSignerError
from lumamark.rdh.sealing import unseal
from lumamark.server.settings import WorkerSettings
from lumamark.video.reader import StreamReader

MAX_SESSIONS = 8
SESSION_IDLE_S = 10


class Jobs:
    """`glimpse` asks for what a manifest's check needs, which is most of a report's bytes."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self.marker = settings.recipe.build()
        self._sessions: dict[str, tuple[float, StreamReader]] = {}  # the longest unused comes first

    def verify(self, data: bytes, search: str, find_all: bool, glimpse: bool) -> tuple[Report, bytes]:
        anchors = self._settings.trust_anchors
        return files.verify_bytes(
            self.marker, data, search=search, find_all=find_all, trust_anchors=anchors, glimpse=glimpse
        ), b""

    def frames(self, data: bytes, session: str, glimpse: bool) -> tuple[Report, bytes]:
        image, _ = formats.decode_for_reading(data, files.MAX_PIXELS)
        result = self._reader(session).read(image)
        if not result:
            return Report(()), b""
        del self._sessions[session]
        return Report((result,), glimpse=Glimpse.of(image) if glimpse else None), b""

    def embed(
        self, data: bytes, payload: bytes | None, format: str | None, quality: int | None
    ) -> tuple[Stamped, bytes]:
        stamped = files.embed_bytes(self.marker, data, payload, format=format, quality=quality)
        return replace(stamped, data=b""), stamped.data

    def unseal(self, data: bytes) -> tuple[dict[str, Any], bytes]:
        """Answer as `lumamark unseal --json` does, for whichever known signer made the seal."""
        pixels = files.decode_image(data).pixels
        signers = {signer.id: signer for signer in self._settings.signers}
        signer = self._settings.signers[0]
        while True:
            try:
                return {"found": True, "signer": signer.id, "record": unseal(pixels, signer)[1]}, b""
            except NoSealError as error:
                return {"found": False, "reason": str(error), "signer": None}, b""
            except OtherSignerError as error:
                del signers[signer.id]
                if error.signer_id not in signers:
                    return {"found": False, "reason": str(error), "signer": error.signer_id}, b""
                signer = signers[error.signer_id]

    def _reader(self, session: str) -> StreamReader:
        now = time.monotonic()
        recent = {name: entry for name, entry in self._sessions.items() if now - entry[0] < SESSION_IDLE_S}
        reader = recent.pop(session)[1] if session in recent else StreamReader(self.marker)
        self._sessions = dict([*recent.items(), (session, (now, reader))][-MAX_SESSIONS:])
        return reader

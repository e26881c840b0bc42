"""Taking a picture from a request, into memory alone and within bounds."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from python_multipart.exceptions import FormParserError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from lumamark.errors import FileError
from lumamark.pipeline.sources import is_video
from lumamark.server.refusals import Refusal, client_left, overloaded
from lumamark.storage import STREAM

_LARGEST_BODIES_HELD = 4
_MAX_FORM_PARTS = 16
_STEP_BYTES = 1 << 16  # so that a trickle does not count as moving
_STALLED_S = 2


@dataclass(eq=False)
class Upload:
    """A picture file. As on the command line, one without a name is called "-"."""

    name: str = STREAM
    data: bytes = field(default=b"", repr=False)
    received_bytes: int = 0
    stepped_s: float = field(default_factory=time.monotonic)  # when it last grew by a whole step


class _MemoryFormParser(MultiPartParser):
    spool_max_size = 0  # no threshold; Starlette's default moves a file of over 1 MB to the disk


class Uploads:
    """Counts bytes as they arrive. When memory runs short, uploads that stall make room for those that move."""

    def __init__(self, max_body_bytes: int, limit_s: float) -> None:
        self._max_body_bytes, self._limit_s = max_body_bytes, limit_s
        self._unfinished: dict[Upload, anyio.CancelScope] = {}
        self.held_bytes = 0

    @asynccontextmanager
    async def receive(self, request: Request, picture: bool = True) -> AsyncIterator[Upload]:
        """Yield the request's picture, or other file, whose bytes count as held until the block ends."""
        self._check_size(int(request.headers.get("content-length", 0)))
        upload = Upload()
        try:
            await self._fill(upload, request)
            if picture:
                _check_picture(upload.data)
            yield upload
        finally:
            self._release(upload)

    async def _fill(self, upload: Upload, request: Request) -> None:
        chunks = self._chunks(upload, request)
        try:
            with anyio.move_on_after(self._limit_s) as self._unfinished[upload]:
                if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                    upload.name, upload.data = await _form_file(request.headers, chunks)
                else:
                    upload.data = b"".join([chunk async for chunk in chunks])
                return
            if upload in self._unfinished:
                raise Refusal(f"the upload took more than {self._limit_s:g} seconds", 408)
            raise Refusal("the upload was slow, and others needed its memory; send it again", 408)
        except ClientDisconnect:
            raise client_left() from None
        finally:
            self._unfinished.pop(upload, None)

    async def _chunks(self, upload: Upload, request: Request) -> AsyncGenerator[bytes, None]:
        async for chunk in request.stream():
            if upload.received_bytes % _STEP_BYTES + len(chunk) >= _STEP_BYTES:
                upload.stepped_s = time.monotonic()
            upload.received_bytes += len(chunk)
            self.held_bytes += len(chunk)
            self._check_size(upload.received_bytes)
            while chunk and self.held_bytes > _LARGEST_BODIES_HELD * self._max_body_bytes:
                self._make_room(upload)
            yield chunk

    def _make_room(self, upload: Upload) -> None:
        """End the upload that has held most for longest without moving. A smaller one that moves is safe."""
        now = time.monotonic()
        rivals = [
            each
            for each in self._unfinished
            if each is not upload
            and (each.received_bytes > upload.received_bytes or now - each.stepped_s > _STALLED_S)
        ]
        loser = max(rivals, key=lambda each: each.received_bytes * (now - each.stepped_s), default=None)
        if loser is None or not loser.received_bytes:
            raise overloaded()
        self._unfinished.pop(loser).cancel()
        self._release(loser)

    def _release(self, upload: Upload) -> None:
        self.held_bytes -= upload.received_bytes
        upload.received_bytes = 0

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_body_bytes:
            raise Refusal(f"the upload is past the limit of {self._max_body_bytes / 1e6:g} MB", 413)


def _check_picture(data: bytes) -> None:
    if not data:
        raise Refusal("no picture was sent: give its bytes as the body, or as a form's file")
    try:
        is_video(data)
    except FileError as error:
        raise Refusal(str(error), 415) from None


async def _form_file(headers: Headers, chunks: AsyncGenerator[bytes, None]) -> tuple[str, bytes]:
    parser = _MemoryFormParser(headers, chunks, max_files=_MAX_FORM_PARTS, max_fields=_MAX_FORM_PARTS)
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        raise Refusal(f"cannot read this form: {error}") from None
    try:
        files = []
        for name, part in form.multi_items():
            # Passing over a field would stamp a random ID on a picture that came with `payload` in its form.
            if not isinstance(part, UploadFile):
                raise Refusal(
                    f"the form field {name[:40]!r} is not a file: send the picture as a file, "
                    "and options in the URL's query"
                )
            files.append(part)
        if len(files) != 1:
            raise Refusal(f"a form must hold one file, and this one holds {len(files)}")
        return files[0].filename or STREAM, await files[0].read()
    finally:
        await form.close()

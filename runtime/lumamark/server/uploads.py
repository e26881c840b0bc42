"""Taking a picture from a request, into memory alone and within bounds."""

from __future__ import annotations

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
from lumamark.server.refusals import Refusal, overloaded

_LARGEST_BODIES_HELD = 4
_MAX_FORM_PARTS = 16


@dataclass
class Upload:
    """A picture file. As on the command line, one without a name is called "-"."""

    name: str = "-"
    data: bytes = field(default=b"", repr=False)
    received_bytes: int = 0


class _MemoryFormParser(MultiPartParser):
    spool_max_size = 0  # no threshold; Starlette's default moves a file of over 1 MB to the disk


class Uploads:
    """Counts bytes as they arrive, so that a client that stalls holds only what it has sent."""

    def __init__(self, max_body_bytes: int, limit_s: float) -> None:
        self._max_body_bytes, self._limit_s = max_body_bytes, limit_s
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
            self.held_bytes -= upload.received_bytes

    async def _fill(self, upload: Upload, request: Request) -> None:
        chunks = self._chunks(upload, request)
        try:
            with anyio.fail_after(self._limit_s):
                if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                    upload.name, upload.data = await _form_file(request.headers, chunks)
                else:
                    upload.data = b"".join([chunk async for chunk in chunks])
        except TimeoutError:
            raise Refusal(f"the upload took more than {self._limit_s:g} seconds", 408) from None
        except ClientDisconnect:
            raise Refusal("the client left during its upload") from None

    async def _chunks(self, upload: Upload, request: Request) -> AsyncGenerator[bytes, None]:
        async for chunk in request.stream():
            upload.received_bytes += len(chunk)
            self.held_bytes += len(chunk)
            self._check_size(upload.received_bytes)
            if chunk and self.held_bytes > _LARGEST_BODIES_HELD * self._max_body_bytes:
                raise overloaded()
            yield chunk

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
        return files[0].filename or "-", await files[0].read()
    finally:
        await form.close()

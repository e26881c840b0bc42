"""Bounds on a connection, which uvicorn's httptools protocol lacks: its headers, its idle time, their number."""

from __future__ import annotations

import asyncio
import json
import resource
import socket
import sys
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 32 * 1024  # as nginx allows
MAX_CONNECTIONS = 2048
_OTHER_FILES = 256
_UNREAD_LIMIT_MS = 120_000

_ERROR = json.dumps({"error": f"the URL and headers are past the limit of {MAX_HEAD_BYTES:,} bytes"}).encode()
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(_ERROR), _ERROR)
)


def prepare(listener: socket.socket) -> None:
    """Allow enough open files, and have the kernel drop a client that stops reading its answer."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * MAX_CONNECTIONS)), hard))
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_LIMIT_MS)


def _most_connections() -> int:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(MAX_CONNECTIONS, max(files - _OTHER_FILES, files // 2))


class Connection(HttpToolsProtocol):
    """uvicorn's own timer starts only after an answer, and any byte stops it. This one needs a whole head."""

    # Since the parser last gave a head or some body: headers, trailers or chunk extensions.
    _framing_bytes = 0
    _body_bytes = (
        0  # still to come, by Content-Length. They hold no framing, so the parser may take them at once
    )
    _timer: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > _most_connections():
            idle = [each for each in self.connections if isinstance(each, Connection) and each._waits()]
            min(idle, key=lambda each: each._timer.when()).transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        rest: Any = memoryview(data)
        while rest and not self.transport.is_closing():
            room = max(MAX_HEAD_BYTES - self._framing_bytes, self._body_bytes)
            part, rest = rest[:room], rest[room:]
            self._framing_bytes += len(part)
            super().data_received(part)
            if self._framing_bytes >= MAX_HEAD_BYTES and not self.transport.is_closing():
                self.transport.write(_TOO_LARGE)
                self.transport.close()

    def on_headers_complete(self) -> None:
        self._framing_bytes = 0
        self._body_bytes = int(dict(self.headers).get(b"content-length", 0))
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        self._body_bytes = max(self._body_bytes - len(body), 0)
        super().on_body(body)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._timer.cancel()
        if not self.transport.is_closing():
            self._start_timer()

    def _start_timer(self) -> None:
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._is_idle():
            self.transport.close()

    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _waits(self) -> bool:
        """Whether it is the client's turn."""
        return not self.transport.is_closing() and (self._is_idle() or self.cycle.more_body)

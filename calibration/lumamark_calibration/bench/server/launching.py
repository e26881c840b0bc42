"""A real `lumamark serve` on loopback, and a client that costs little beside it."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from typing import IO, Any

import psutil

from lumamark.errors import LumamarkError

_TIME_LIMIT_S = 300
_BOUNDARY = "lumamark-4f1c7a9e02b8d653"


@dataclass(frozen=True)
class Request:
    target: str
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()

    def as_form(self, name: str = "picture.jpg") -> Request:
        """Return the same request as a browser's form would send it."""
        head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="{name}"\r\n\r\n'
        content_type = ("Content-Type", f"multipart/form-data; boundary={_BOUNDARY}")
        body = head.encode() + self.body + f"\r\n--{_BOUNDARY}--\r\n".encode()
        return Request(self.target, body, (*self.headers, content_type))


@dataclass(frozen=True)
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Client(HTTPConnection):
    """One connection, kept open."""

    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=_TIME_LIMIT_S)

    def post(self, request: Request) -> Answer:
        self.request("POST", request.target, request.body, dict(request.headers))
        return self.answer()

    def answer(self) -> Answer:
        response = self.getresponse()
        return Answer(response.status, response.headers, response.read())


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def processes(self) -> list[psutil.Process]:
        main = psutil.Process(self.process.pid)
        return [main, *main.children()]

    def memory_mb(self) -> float:
        """Return what its processes have allocated. Mapped libraries, which others share, are left out."""
        usages = (process.memory_info() for process in self.processes())
        return sum(usage.rss - usage.shared for usage in usages) / 1e6

    def cpu_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())


@contextmanager
def serving(
    options: Sequence[object],
    environment: Mapping[str, str] | None = None,
    *,
    command: Sequence[str] = (sys.executable, "-m", "lumamark", "serve"),
    log: IO[bytes] | None = None,
) -> Iterator[Server]:
    """Yield a server that is ready, on a free port of 127.0.0.1 whatever `command` and `options` say."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("LUMAMARK_", "NOTIFY_"))
    }
    words = [word for word in map(str, [*command, *options]) if not word.startswith(("--host=", "--port="))]
    with subprocess.Popen(
        [*words, "--host=127.0.0.1", "--port=0"],
        env={**inherited, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    ) as process:
        try:
            assert process.stdout is not None
            ready = re.match(r"ready at http://127\.0\.0\.1:(\d+)", process.stdout.readline())
            if ready is None:
                raise LumamarkError("the server did not start")
            yield Server(process, int(ready[1]))
        finally:
            process.terminate()

"""Sending a manifest to a server's registry, in requests of a size that a server takes."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import fields
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from lumamark.errors import FileError, InputError
from lumamark.records.appending import reading
from lumamark.records.lines import DAMAGE, Tally, read_lines
from lumamark.storage import StrPath

_TIMEOUT_S = 120
_PATIENCE_S = 600  # with a server that asks for a pause
_PART_LINES = 1000  # so that a slow link has time for a request
_PART_BYTES = 2_000_000


def upload(url: str, manifest: StrPath, on_problem: Callable[[str], None]) -> Tally:
    """Send every line to the server at `url`. Twice is harmless, so after a failure just call again."""
    if not url.startswith(("http://", "https://")):
        raise InputError(f"a server's address starts with http:// or https://, unlike {url!r}")
    tally = Tally()
    for lines_before, body in _parts(Path(manifest)):
        request = Request(f"{url.rstrip('/')}/v1/records", body, {"Content-Type": "application/jsonl"})
        try:
            with _opened(request) as response:
                answer = json.load(response)
            if "added" not in answer:
                raise FileError(f"{url}: {answer['error']}")
            for each in fields(Tally):
                setattr(tally, each.name, getattr(tally, each.name) + answer[each.name])
            for problem in answer["problems"]:
                on_problem(f"{manifest}: line {lines_before + problem['line']} {problem['cause']}")
        except (OSError, HTTPException) as error:
            raise FileError(f"{url}: cannot upload: {getattr(error, 'reason', error)}") from error
        except DAMAGE as error:
            raise FileError(f"{url}: the answer is not a lumamark server's") from error
    return tally


def _opened(request: Request) -> HTTPError:
    paused_s = 0
    while True:
        try:
            return urlopen(request, timeout=_TIMEOUT_S)
        except HTTPError as refusal:  # which has the cause in its body
            asked = refusal.headers.get("Retry-After", "")
            pause_s = max(int(asked), 1) if refusal.code == 429 and asked.isdecimal() else None
            if pause_s is None or (paused_s := paused_s + pause_s) > _PATIENCE_S:
                return refusal
            refusal.close()
        time.sleep(pause_s)


def _parts(path: Path) -> Iterator[tuple[int, bytes]]:
    before, part, size = 0, list[bytes](), 0
    with reading(path) as file:
        for text, _ in read_lines(file):
            if len(part) == _PART_LINES or size + len(text) >= _PART_BYTES:
                yield before, b"".join(part)
                before, part, size = before + len(part), [], 0
            part.append(text.removesuffix(b"\n") + b"\n")
            size += len(part[-1])
    if part:
        yield before, b"".join(part)

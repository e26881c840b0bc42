"""A manifest's lines as JSON, before anyone has judged what they say."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from lumamark.errors import FileError, InputError

Line = dict[str, Any]

FORMAT = "lumamark-manifest"
MAX_LINE_BYTES = 1 << 20
# What JSON of a wrong shape raises.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)

_LINE_START = json.dumps({"format": FORMAT}).encode()[:-1]
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False)


class StoreError(FileError):
    """A manifest or a registry that cannot be read or written. It says nothing about any picture."""


class RecordError(InputError):
    """A line that cannot be believed. The message follows "line 7"."""


@dataclass
class Tally:
    """What became of the lines that were offered."""

    added: int = 0
    known: int = 0
    refused: int = 0
    adopted: int = 0  # of those added or known: unsigned lines, which the fleet key signed
    revoked: int = 0  # of those added or known: from a device that is revoked by now


def canonical(value: object) -> bytes:
    """Return the one spelling of a JSON value that is hashed or signed."""
    return _CANONICAL.encode(value).encode()


def parse_line(text: bytes) -> Line:
    """Return the JSON of a line that this release can read."""
    if len(text) > MAX_LINE_BYTES:
        raise RecordError(f"is longer than the {MAX_LINE_BYTES:,} bytes that a record may have")
    try:
        line = json.loads(text)
        if line["format"] != FORMAT or type(line["version"]) is not int:
            raise ValueError("another format")
    except DAMAGE:
        raise RecordError("is not from a lumamark manifest, or is damaged") from None
    if line["version"] not in (1, 2):
        raise RecordError("needs a later lumamark")
    return line


def read_lines(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each line, cut just past the limit, with its whole length."""
    while text := file.readline(MAX_LINE_BYTES + 1):
        length, rest = len(text), text
        while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES + 1)
            length += len(rest)
        yield text, length


def is_torn(text: bytes) -> bool:
    """Say whether this is the start of a line whose writer has not finished it, or died."""
    if text.endswith(b"\n") or b"\r" in text or len(text) > MAX_LINE_BYTES:
        return False
    try:
        json.loads(text)
    except DAMAGE:
        return _LINE_START.startswith(text[: len(_LINE_START)])
    return False


def check_is_manifest(path: object, head: bytes) -> None:
    """Refuse a file of another kind by its first bytes, rather than call each of its lines damaged."""
    if head.startswith(b"SQLite format 3"):
        raise StoreError(f"{path}: this is a registry, and not a manifest")
    if b"\r" in head.rstrip() and b"\n" not in head:
        raise StoreError(f"{path}: a manifest's lines end in LF or CRLF, and these end in CR")
    # A power cut can leave zeros in place of the last bytes.
    if FORMAT.encode() not in head and not _LINE_START.startswith(head.strip(b"\0 \r\n\xef\xbb\xbf")):
        raise StoreError(f"{path}: not a lumamark manifest, which is JSON Lines in UTF-8")

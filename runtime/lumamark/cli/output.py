"""Exit statuses, the standard streams, and lines that hold a user's text."""

from __future__ import annotations

import io
import json
import os
import select
import sys
from contextlib import suppress
from typing import Any, TextIO

import click

from lumamark.errors import FileError, InputError, LimitError
from lumamark.storage import is_input, read_stream

EXIT_NOT_FOUND = 1
EXIT_ERROR = 2


def printable(text: object) -> str:
    """Escape control characters, so that a user's text cannot break a line or steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def quoted(text: str) -> str:
    """Quote a user's text, so that none of it can pass for a verdict's own words."""
    return json.dumps(text, ensure_ascii=False)


def counted(number: int, noun: str) -> str:
    """Return "1 record" or "1,000 records"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def warn(message: object) -> None:
    """Print one line on standard error."""
    click.echo(f"lumamark: {printable(message)}", err=True)


def read_standard_input() -> bytes:
    """Return the file that is piped in."""
    from lumamark.media.images.formats import MAX_FILE_BYTES

    if sys.stdin.isatty():
        raise InputError("'-' reads a file from standard input, and that is a terminal")
    data = read_stream(sys.stdin.buffer, MAX_FILE_BYTES)
    if data is None:
        raise LimitError(f"standard input: larger than the {MAX_FILE_BYTES:,} bytes allowed")
    return data


def write_standard_output(data: bytes | bytearray | memoryview) -> None:
    """Write all of `data` at once, or fail."""
    with suppress(io.UnsupportedOperation):  # a stream in memory has no descriptor
        if is_input(sys.stdout.fileno()):
            raise FileError("standard output: this is the input, which is never overwritten")
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def replace_standard_streams() -> None:
    """Make every failed write an error that names its stream. For the program only, and not for a host.

    Python's own streams drop the rest of a short write when they are unbuffered, and all of it when closed.
    """
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:  # closed, so that the next file to be opened would take its place
            os.open(os.devnull, os.O_WRONLY if descriptor == 2 else os.O_RDONLY)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout = _text_stream(1, "standard output", sys.stdout)
    sys.stderr = _text_stream(2, "standard error", sys.stderr)


def _text_stream(descriptor: int, name: str, old: TextIO | None) -> TextIO:
    raw = _StandardFile(descriptor, "w", closefd=False)
    raw.name = name
    encoding = old.encoding if old else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True)


class _StandardFile(io.FileIO):
    _failed = False

    def write(self, data: Any) -> int:
        if self._failed:  # reported already; the interpreter's last flush must not fail again
            return len(data)
        try:
            while (count := super().write(data)) is None:  # a full pipe that its maker set not to block
                select.select([], [self], [])
        except OSError as error:
            self._failed = True
            raise FileError(f"{self.name}: cannot write: {error.strerror}") from error
        return count

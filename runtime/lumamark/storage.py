"""Reading and atomic writing of files, with errors that name the file."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lumamark.errors import FileError

StrPath = str | os.PathLike[str]

_PIPE_READ_BYTES = 1 << 16


def read_file(path: StrPath, limit_bytes: int, what: str) -> bytes:
    """Return a file's bytes. `what` names its kind, as in "key file", for the errors."""
    try:
        with Path(path).open("rb") as file:
            data = read_stream(file, limit_bytes)
    except OSError as error:
        raise FileError(f"{path}: cannot read this {what}: {error.strerror}") from error
    if data is None:
        raise FileError(f"{path}: larger than the {limit_bytes:,} bytes allowed for this {what}")
    return data


def read_stream(file: BinaryIO, limit_bytes: int) -> bytes | None:
    """Return the rest of a file or a pipe, or None if that is past the limit."""
    size = 0
    with suppress(OSError):  # a stream in memory has no descriptor
        size = os.fstat(file.fileno()).st_size
    parts: list[bytes] = []
    total = 0
    # A read sets aside all that it asks for, so asking for the limit would fail on a board with little memory.
    while max(size, total) <= limit_bytes:
        if not (part := file.read(max(size - total, _PIPE_READ_BYTES))):
            return b"".join(parts)
        parts.append(part)
        total += len(part)
    return None


@contextmanager
def atomic_output(path: StrPath, *, overwrite: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a scratch file that becomes `path`, whole, only if the block succeeds.

    Missing folders are made. A `private` file is readable by its owner alone from the start.
    """
    target = Path(path)
    scratch = target.parent / f".lumamark-{secrets.token_hex(8)}.part"
    try:
        refuse_existing(target, overwrite)
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch(mode=0o600 if private else 0o666, exist_ok=False)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            _publish(scratch, target, overwrite)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"{path}: cannot write: {error.strerror or error}") from error


def write_file(path: StrPath, data: bytes, *, overwrite: bool = False, private: bool = False) -> None:
    """Write `data` to `path` atomically."""
    with atomic_output(path, overwrite=overwrite, private=private) as scratch:
        scratch.write_bytes(data)


def refuse_existing(target: StrPath, overwrite: bool = False) -> None:
    """Fail now, and not after the work, if `target` is there and may not be replaced."""
    if not overwrite and os.path.lexists(target):
        raise FileError(f"{target}: already exists, and is left as it is")


def check_target(target: StrPath, overwrite: bool, *sources: StrPath) -> None:
    """As `refuse_existing`, for a command that has --force. Not even that replaces one of its inputs."""
    if Path(target).exists() and any(Path(each).exists() and Path(each).samefile(target) for each in sources):
        raise FileError(f"{target}: this is the input, which is never overwritten; choose another output")
    try:
        refuse_existing(target, overwrite)
    except FileError as error:
        raise FileError(f"{error}; --force replaces it") from None


def _publish(scratch: Path, target: Path, overwrite: bool) -> None:
    if overwrite:
        scratch.replace(target)
        return
    try:
        os.link(scratch, target)  # unlike a rename, fails if another writer got there first
    except OSError:
        refuse_existing(target, overwrite)
        scratch.replace(target)  # a camera's FAT card has no hard links

"""Adding a line to a manifest, which any number of programs may do at once."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lumamark.records.lines import MAX_LINE_BYTES, StoreError, check_is_manifest, is_torn
from lumamark.storage import note_input

LOCK_WAIT_S = 30.0  # a writer holds the lock for one line, so only a stuck program holds it this long
HEAD_BYTES = 1 << 16


def append(path: Path, text: bytes = b"") -> None:
    """Return once `text` is on the disk, in the file that `path` names then. With none, only check and create.

    The file is opened for each line, since editors, log rotation and rsync put a new file in its place.
    """
    with using(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with open(path, "a+b", buffering=0, opener=_owner_only) as file:
                note_input(file.fileno())
                lock(file.fileno(), path)
                _write(path, file, text)
                if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                    return


@contextmanager
def using(path: Path) -> Iterator[None]:
    """Name the manifest in a failure of the system's."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"{path}: cannot use this manifest: {error.strerror or error}") from error


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open a manifest, to read it through."""
    with using(path), path.open("rb", buffering=HEAD_BYTES) as file:
        note_input(file.fileno())
        check_is_manifest(path, file.peek(HEAD_BYTES))  # type: ignore[attr-defined]
        yield file


def lock(descriptor: int, path: Path) -> None:
    """Take a file's or a folder's lock, which lasts until it is closed."""
    deadline = time.monotonic() + LOCK_WAIT_S
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise StoreError(
                    f"{path}: another program has kept it locked for {LOCK_WAIT_S:g} s"
                ) from None
            time.sleep(0.002)


@contextmanager
def opened_folder(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _write(path: Path, file: BinaryIO, text: bytes) -> None:
    descriptor, size = file.fileno(), file.seek(0, os.SEEK_END)
    check_is_manifest(path, os.pread(descriptor, HEAD_BYTES, 0))
    if not size:
        with opened_folder(Path(os.path.realpath(path)).parent) as folder:
            os.fsync(folder)  # or a power cut could take the new file's name
    if not text:
        return
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        tail = os.pread(descriptor, MAX_LINE_BYTES, max(0, size - MAX_LINE_BYTES)).rpartition(b"\n")[2]
        if is_torn(tail):  # its writer died, so before it handed out the picture
            file.truncate(size - len(tail))
        else:
            text = b"\n" + text
    while text:
        text = text[file.write(text) :]
    os.fsync(descriptor)

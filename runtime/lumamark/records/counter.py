"""A device's IDs, from a counter that never repeats."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from lumamark.errors import FileError, LimitError
from lumamark.keys import Key
from lumamark.records.appending import lock, opened_folder
from lumamark.storage import read_file, write_file

_BLOCK = 64  # numbers set aside by one write; a restart skips what is left of them
_END = 1 << 32
_EPOCH_S = 1_767_225_600  # 2026-01-01
_CLOCK_END = 1 << 30  # a clock that says 2060 or later is taken to be wrong, and may not use up the counter


class Counter:
    """Hands out a number only after the disk says that it is taken. Threads and processes may share the file.

    The file is the guarantee. Should it be lost, as with a card that is swapped, counting goes on from the
    manifest's last capture or from the clock's seconds, whichever is higher.
    """

    def __init__(self, key: Key, path: Path, manifest: Path) -> None:
        self._prefix, self._path, self._manifest = key.prefix, path, manifest
        self._lock = threading.Lock()
        self._end = 0
        self._reserve()

    def next_id(self) -> bytes:
        with self._lock:
            # A forked child has its parent's block.
            if self._next == self._end or self._process != os.getpid():
                self._reserve()
            self._next += 1
            return self._prefix + (self._next - 1).to_bytes(4, "big")

    def _reserve(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with opened_folder(self._path.parent) as folder:
                lock(folder, self._path)
                seconds = int(time.time()) - _EPOCH_S
                start = max(self._end, self._stored(), seconds if seconds < _CLOCK_END else 0)
                if start >= _END:
                    raise LimitError(
                        f"{self._path}: this device has used all its IDs; issue it another number"
                    )
                end = min(start + _BLOCK, _END)
                write_file(self._path, f"{end:010} {end:010}\n".encode(), overwrite=True)
                os.fsync(folder)
        except OSError as error:
            raise FileError(f"{self._path}: cannot use this counter: {error.strerror or error}") from error
        self._next, self._end, self._process = start, end, os.getpid()

    def _stored(self) -> int:
        if not self._path.exists():
            return max(self._captured(), default=-1) + 1
        match = re.fullmatch(rb"(\d{10}) \1\s*", read_file(self._path, 100, "counter", replaceable=True))
        if not match:
            raise FileError(
                f"{self._path}: the counter is damaged; remove it to go on from the manifest and the clock"
            )
        return int(match[1])

    def _captured(self) -> Iterator[int]:
        """Yield the numbers of the manifest's captures. Files that were stamped have paths, and random IDs."""
        capture = re.compile(rb'"id": "%b([0-9a-f]{8})".{0,99}"path": null' % self._prefix.hex().encode())
        if self._manifest.exists():
            with self._manifest.open("rb") as file:
                yield from (int(match[1], 16) for line in file if (match := capture.search(line, 0, 300)))

"""Which file got which ID, as JSON Lines that are only appended to. docs/folders.md has the format."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lumamark.errors import FileError
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.keys import Key
    from lumamark.marking.result import Result
    from lumamark.pipeline.results import Stamped
    from lumamark.records.fingerprint import Glimpse

Line = dict[str, Any]

_FORMAT, _VERSION = "lumamark-manifest", 1
_LINE_START = json.dumps({"format": _FORMAT}).encode()[:-1]
_TEXT_FIELDS = ("id", "key_id", "path", "source", "source_sha256")
_MAX_LINE_BYTES = 1 << 16


@dataclass(frozen=True)
class Listing:
    """What a manifest says of a mark. It is true for a copy of the picture that got the ID."""

    status: str  # "copy", "moved" (the ID was given to another picture) or "unlisted"
    path: str | None = None  # of the file that got the ID
    similarity: float | None = None

    def __bool__(self) -> bool:
        return self.status == "copy"


class Manifest:
    """An open manifest; close it, or use it in a `with` block.

    With `write`, it is made if missing, and locked against other writers: `wait` waits for one to finish.
    """

    def __init__(self, path: StrPath, *, write: bool = False, wait: bool = True) -> None:
        self.path = Path(path)
        self._lock = threading.RLock()
        with self._using():
            if write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("a+b" if write else "rb")
            # A nameless database spills to a temporary file, so a million lines need no more memory than ten.
            self._index = sqlite3.connect("", check_same_thread=False)
            try:
                if write:
                    self._claim(wait)
                self._index.execute("CREATE TABLE lines (id TEXT, path BLOB, offset INTEGER)")
                self._index.executemany("INSERT INTO lines VALUES (?, ?, ?)", self._scan(write))
                self._index.executescript("CREATE INDEX i ON lines (id); CREATE INDEX p ON lines (path)")
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Manifest:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file."""
        self._index.close()
        with self._using():
            self._file.close()

    def unused_id(self, key: Key, reserved: Container[bytes] = ()) -> bytes:
        """Return a random ID that no line has. A device key has only 4 random bytes, which soon collide."""
        while (payload := key.random_payload()) in reserved or next(self._lines("id", payload.hex()), None):
            pass
        return payload

    def line_for(self, target: StrPath) -> Line | None:
        """Return the last line about this output file."""
        return next(self._lines("path", os.fsencode(self._name(target))), None)

    def add(self, target: StrPath, source: StrPath, source_data: bytes, stamped: Stamped) -> None:
        """Append a line, and return once it is on the disk. Only then may the marked file be written."""
        line = {
            "format": _FORMAT,
            "version": _VERSION,
            "id": stamped.payload.hex(),
            "key_id": stamped.key_id,
            "path": self._name(target),
            "source": self._name(source),
            "source_sha256": hashlib.sha256(source_data).hexdigest(),
            "time": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "fingerprint": stamped.fingerprint,
        }
        with self._using():
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(json.dumps(line).encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())
            self._index.execute("INSERT INTO lines VALUES (?, ?, ?)", _row(line, offset))

    def check(self, result: Result, glimpse: Glimpse) -> Listing:
        """Say whether a mark lies on a picture that got its ID."""
        from lumamark.records.fingerprint import MIN_SIMILARITY, similarity

        best = Listing("unlisted")
        for line in self._lines("id", (result.payload or b"").hex()):
            if line["key_id"] != result.key_id:
                continue
            try:
                score = round(similarity(line["fingerprint"], glimpse, result), 3)
            except (KeyError, TypeError, ValueError) as error:
                raise FileError(f"{self.path}: the fingerprint of {line['path']} is damaged") from error
            if best.similarity is None or score > best.similarity:
                best = Listing("copy" if score >= MIN_SIMILARITY else "moved", line["path"], score)
            if best:
                break
        return best

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise FileError(f"{self.path}: cannot use this manifest: {error.strerror or error}") from error

    def _claim(self, wait: bool) -> None:
        import fcntl

        try:
            fcntl.flock(self._file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"{self.path}: another run is writing this manifest") from None

    def _name(self, path: StrPath) -> str:
        """Name a file from the manifest's folder, so that the two can move together."""
        if path == "-":
            return "-"
        place = Path(os.path.realpath(Path(path).parent), Path(path).name)
        return Path(os.path.relpath(place, self.path.parent.resolve())).as_posix()

    def _scan(self, repair: bool) -> Iterator[tuple[str, bytes, int]]:
        self._file.seek(0)
        offset = 0
        for number, text in enumerate(iter(lambda: self._file.readline(_MAX_LINE_BYTES), b""), 1):
            unfinished = not text.endswith(b"\n") and len(text) < _MAX_LINE_BYTES
            line = _parse(text)
            if line is None and unfinished and _could_start_a_line(text):
                # A run died while it wrote this line, so before it wrote the file.
                if repair:
                    self._file.truncate(offset)
                return
            if text.strip():
                if line is None:
                    raise FileError(
                        f"{self.path}: line {number} is not from a lumamark manifest, or is damaged"
                    )
                if line["version"] != _VERSION:
                    raise FileError(f"{self.path}: line {number} needs a later lumamark")
                yield _row(line, offset)
            if unfinished and repair:
                self._file.write(b"\n")
                self._file.flush()
            offset += len(text)

    def _lines(self, column: str, value: str | bytes) -> Iterator[Line]:
        """Yield the lines with this ID or path, the latest first."""
        with self._using():
            query = f"SELECT offset FROM lines WHERE {column} = ? ORDER BY offset DESC"
            offsets = self._index.execute(query, (value,)).fetchall()
        for (offset,) in offsets:
            with self._using():
                self._file.seek(offset)
                text = self._file.readline()
            yield json.loads(text)


def _could_start_a_line(text: bytes) -> bool:
    return _LINE_START.startswith(text[: len(_LINE_START)]) and b"\r" not in text


def _parse(text: bytes) -> Line | None:
    try:
        line = json.loads(text)
        if line["format"] != _FORMAT:
            return None
        if line["version"] == _VERSION:
            bytes.fromhex(line["id"])
            for name in _TEXT_FIELDS:
                os.fsencode(line[name])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return line


def _row(line: Line, offset: int) -> tuple[str, bytes, int]:
    return line["id"], os.fsencode(line["path"]), offset

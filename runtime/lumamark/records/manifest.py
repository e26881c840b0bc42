"""Manifest files as a throwaway registry: an index of their lines, which follows the files as they change."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from lumamark.errors import FileError, InputError
from lumamark.keys import Key
from lumamark.records.appending import HEAD_BYTES, append, using
from lumamark.records.kept_manifest import manifest_id_of
from lumamark.records.lines import (
    DAMAGE,
    Line,
    RecordError,
    StoreError,
    check_is_manifest,
    is_torn,
    parse_line,
    read_lines,
)
from lumamark.records.listing import Entry
from lumamark.records.lookup import Store, hash_prefix
from lumamark.records.record import Record, is_unsigned
from lumamark.storage import STREAM, StrPath, note_input

Place = tuple[int, int, int, int, int]  # file, its generation, the line's number, offset and length

_PLACE = "file, generation, number, offset, length"


@dataclass
class _Followed:
    """How much of a file is in the index."""

    path: Path
    file: BinaryIO | None = None
    seen: tuple[int, ...] = ()  # its inode, size and times
    generation: int = 0  # counts the times that it was read from the start
    end: int = 0
    lines: int = 0
    last: bytes = b""  # the line before `end`


class Manifest(Store):
    """One manifest or several. With `write`, the first is made if missing, and takes new records.

    Each lookup sees the files as they are then, and reads only the lines that are new.
    """

    def __init__(
        self,
        path: StrPath | Sequence[StrPath],
        *,
        write: bool = False,
        on_problem: Callable[[str], None] | None = None,
    ) -> None:
        paths = [path] if isinstance(path, str | os.PathLike) else path
        if not paths:
            raise InputError("this needs a manifest's path")
        self._files = [_Followed(each) for each in dict.fromkeys(map(Path, paths))]
        super().__init__(tuple(each.path.absolute() for each in self._files), on_problem)
        self.path, self._write = self._files[0].path, write
        self._lock = threading.RLock()
        # A nameless database spills to a temporary file, so a million lines need no more memory than ten.
        self._index = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._index.execute(f"CREATE TABLE lines (id, commitment, output, source, path, c2pa, {_PLACE})")
        try:
            if write:
                append(self.path)  # a writer may never need the index
            else:
                self._query("SELECT 1")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Release the files."""
        with self._lock:
            self._index.close()
            for each in self._files:
                if each.file:
                    each.file.close()

    def add(self, *records: Record) -> None:
        if not self._write:
            raise FileError(f"{self.path}: open this manifest with write=True to add to it")
        append(self.path, b"".join(record.to_bytes() for record in records))

    def name_of(self, path: StrPath) -> str:
        """Name a file from the manifest's folder, so that the two can move together."""
        if path == STREAM:
            return STREAM
        place = Path(os.path.realpath(Path(path).parent), Path(path).name)
        return Path(os.path.relpath(place, os.path.realpath(self.path.parent))).as_posix()

    def has_id(self, payload: bytes) -> bool:
        return bool(self._query("SELECT 1 FROM lines WHERE id = ? LIMIT 1", payload))

    def lists(self, target: StrPath) -> bool:
        """Say whether any line calls this file an output."""
        return bool(self._places_of(target))

    def records_of(self, target: StrPath, key: Key) -> list[Record]:
        """Return the records of this output file that `key` believes, the latest first."""
        return [entry.record for _, entry in self._valid(self._places_of(target), key)]

    def sources(self, limit: int) -> list[bytes]:
        query = "SELECT DISTINCT source FROM lines WHERE source != x'' LIMIT ?"
        return [source for (source,) in self._query(query, limit)]

    def _places_from(self, source: bytes, limit: int | None) -> list[Place]:
        self._query("CREATE INDEX IF NOT EXISTS sources ON lines (source)")
        return self._query(f"SELECT {_PLACE} FROM lines WHERE source = ? LIMIT ?", source, limit or -1)

    def _c2pa_places(self, payload: bytes | None, name: str | None) -> list[Place]:
        self._query("CREATE INDEX IF NOT EXISTS names ON lines (c2pa) WHERE c2pa IS NOT NULL")
        query = f"SELECT {_PLACE} FROM lines WHERE {'c2pa = ?' if name else 'id = ? AND c2pa IS NOT NULL'}"
        return sorted(self._query(query, name or payload))

    def _places_of(self, target: StrPath) -> list[Place]:
        self._query("CREATE INDEX IF NOT EXISTS paths ON lines (path)")
        query = f"SELECT {_PLACE} FROM lines WHERE path = ? AND file = 0 ORDER BY offset DESC"
        return self._query(query, _encoded(self.name_of(target)))

    def _places(
        self, payload: bytes, vouched: bytes, output: bytes | None = None, limit: int | None = None
    ) -> list[Place]:
        query = f"SELECT {_PLACE} FROM lines WHERE id = ? AND commitment IN (?, x'')"  # version 1 has none
        if output:
            return sorted(self._query(f"{query} AND output = ?", payload, vouched, output), reverse=True)
        return sorted(self._query(f"{query} LIMIT ?", payload, vouched, limit or -1), reverse=True)

    def _load(self, place: Place, key: Key) -> Entry | None:
        line = self._line(place)
        if line.get("key_id") != key.id:
            return None
        # A key that checks the tag itself may take its owner's file at its word. A reader key may not.
        if key.authority is None or (is_unsigned(line) and key.kind != "reader"):
            return Entry(Record.unchecked(line, key))
        return Entry(Record.checked(line, key))

    def _describe(self, place: Sequence[int]) -> str:
        return f"{self._files[place[0]].path}: line {place[2]}"

    def _line(self, place: Place) -> Line:
        """Read from the file, and never from a copy, so that a line that was removed is gone."""
        number, _, _, offset, length = place
        with self._lock, using(self._files[number].path):
            file = self._files[number].file
            assert file is not None
            return parse_line(os.pread(file.fileno(), length, offset))

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._indexing():
            for number, each in enumerate(self._files):
                with using(each.path):
                    self._follow(number, each)
            return self._index.execute(sql, values).fetchall()

    @contextmanager
    def _indexing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: cannot index this manifest: {error}") from error

    def _follow(self, number: int, followed: _Followed) -> None:
        if self._write and number == 0 and not followed.path.exists():
            append(followed.path)
        status = followed.path.stat()
        seen = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if seen == followed.seen:
            return
        if followed.file:
            followed.file.close()
        file = followed.file = followed.path.open("rb", buffering=HEAD_BYTES)
        note_input(file.fileno())
        check_is_manifest(followed.path, file.read(HEAD_BYTES))
        file.seek(followed.end - len(followed.last))
        # A change that leaves the size as it was is an edit. The last scan may have read past the size that it saw.
        grown = followed.seen and status.st_size != followed.seen[1] and followed.last.endswith(b"\n")
        carry_on = grown and file.read(len(followed.last)) == followed.last
        followed.seen = ()  # if what follows fails, the next lookup starts afresh
        with self._index:
            self._index.execute("BEGIN")
            if not carry_on:
                self._index.execute("DELETE FROM lines WHERE file = ?", (number,))
                followed.end, followed.lines, followed.last = file.seek(0), 0, b""
                followed.generation += 1
            self._index.executemany(
                "INSERT INTO lines VALUES (?,?,?,?,?,?,?,?,?,?,?)", self._scan(number, followed, file)
            )
            self._index.execute("CREATE INDEX IF NOT EXISTS ids ON lines (id, commitment, output)")
        followed.seen = seen

    def _scan(self, number: int, followed: _Followed, file: BinaryIO) -> Iterator[tuple[Any, ...]]:
        for text, length in read_lines(file):
            if is_torn(text):  # it may still be being written
                return
            followed.lines += 1
            place = (number, followed.generation, followed.lines, followed.end, length)
            followed.end, followed.last = followed.end + length, text
            if text.isspace():
                continue
            try:
                line = parse_line(text)
                vouched = bytes.fromhex(line["commitment"]) if line["version"] == 2 else b""
                output, path = hash_prefix(line.get("sha256")), _encoded(line.get("path") or "")
                source = hash_prefix(line.get("source_sha256"))
                yield bytes.fromhex(line["id"]), vouched, output, source, path, manifest_id_of(line), *place
            except DAMAGE as error:
                self._pass_over(place, str(error) if isinstance(error, RecordError) else "is damaged")


def _encoded(path: str) -> bytes:
    return path.encode(errors="surrogatepass")

"""One connection to SQLite or PostgreSQL. All that differs between the two is here; the SQL is shared."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from lumamark.errors import needs_extra
from lumamark.records.lines import StoreError
from lumamark.storage import StrPath, note_input

T = TypeVar("T")
Row = tuple[Any, ...]

_VERSION = 1
_WAIT_S = 30  # for another program's transaction
_CONNECT_S = 5
_SCHEMA = (
    "CREATE TABLE lumamark_registry (version BIGINT NOT NULL)",
    f"INSERT INTO lumamark_registry VALUES ({_VERSION})",
    # `output` and `source` are the starts of SHA-256s. `device` is set if a device signed.
    """CREATE TABLE lumamark_records (
        id BYTEA NOT NULL, commitment BYTEA NOT NULL, output BYTEA NOT NULL, digest BYTEA NOT NULL,
        received_us BIGINT NOT NULL, device BIGINT, source BYTEA, private BYTEA, public BYTEA NOT NULL,
        PRIMARY KEY (id, commitment, output, digest))""",
    "CREATE INDEX lumamark_devices ON lumamark_records (device, received_us) WHERE device IS NOT NULL",
    "CREATE INDEX lumamark_sources ON lumamark_records (source) WHERE source IS NOT NULL",
    "CREATE TABLE lumamark_revocations (subject TEXT NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (subject, body))",
    """CREATE TABLE lumamark_c2pa (
        name TEXT NOT NULL, id BYTEA NOT NULL, commitment BYTEA NOT NULL, output BYTEA NOT NULL, digest BYTEA NOT NULL,
        PRIMARY KEY (name, id, commitment, output, digest))""",
    "CREATE INDEX lumamark_c2pa_ids ON lumamark_c2pa (id)",
    "CREATE TABLE lumamark_batches (batch BYTEA PRIMARY KEY, message BYTEA NOT NULL, response BYTEA NOT NULL)",
    "CREATE TABLE lumamark_batched (digest BYTEA NOT NULL, batch BYTEA NOT NULL, PRIMARY KEY (digest, batch))",
)

# Made when the first audio certificate is added. docs/formats/audio.md describes them.
_AUDIO_TABLES = {
    "lumamark_audio_bases": "sha256 BYTEA PRIMARY KEY, basis BYTEA NOT NULL",
    "lumamark_audio": """start BIGINT PRIMARY KEY, stop BIGINT NOT NULL, digest BYTEA NOT NULL UNIQUE,
        signer BYTEA NOT NULL, received_us BIGINT NOT NULL, source BYTEA UNIQUE, private BYTEA, public BYTEA,
        certificate BYTEA NOT NULL""",
    "lumamark_audio_postings": "node INTEGER PRIMARY KEY, postings BYTEA NOT NULL",
}


class RegistryError(StoreError):
    """A registry that cannot be reached, read or written."""


def is_url(location: StrPath) -> bool:
    return isinstance(location, str) and re.match(r"[A-Za-z][\w+]*://", location) is not None


def open_database(location: StrPath, create: bool, cache_kib: int = 65_536) -> Database:
    """Connect to a registry, which with `create` is made if it is missing."""
    database = _PostgreSQL(str(location)) if is_url(location) else _SQLite(Path(location), create, cache_kib)
    try:
        found = database.run(lambda: database.check_schema(False), write=False)
        if not found and not (create and database.run(lambda: database.check_schema(True), write=True)):
            database.fail("holds no registry yet; `lumamark registry add` makes one")
    except BaseException:
        database.close()
        raise
    return database


class Database(ABC):
    """Threads may share it. `execute` and `execute_many` take ? for a value, and belong inside `run`."""

    name: str  # for messages, so without a password
    blob: str  # what CAST calls bytes
    _reading: Mapping[str, Any] = {}
    _errors: tuple[type[Exception], ...]
    _begin: str

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._connection: Any = None
        self._process = os.getpid()

    def run(self, work: Callable[[], T], *, write: bool) -> T:
        """Call `work`, as one durable transaction if it writes. It must be harmless to do twice."""
        with self._lock:
            if self._process != os.getpid():  # a forked child may not speak on its parent's connection
                self._inherited, self._connection, self._process = self._connection, None, os.getpid()
            while True:
                was_open = False
                try:
                    if self._connection is not None and self._is_stale():
                        self.close()
                    was_open = self._connection is not None
                    self._connection = self._connection or self._connect()
                    if write:
                        self._connection.execute(self._begin)
                    value = work()
                    if write:
                        self._connection.execute("COMMIT")
                    return value
                except BaseException as error:
                    lost = was_open and getattr(self._connection, "broken", False)
                    self.close()  # which rolls back
                    if not isinstance(error, self._errors):
                        raise
                    if not lost:  # as a connection is when the server has restarted since its last use
                        self.fail(f"cannot use this registry: {getattr(error, 'strerror', None) or error}")

    def query(self, sql: str, *values: object) -> list[Row]:
        """Read, outside `run`."""
        return self.run(lambda: self.execute(sql, *values), write=False)

    def execute(self, sql: str, *values: object) -> list[Row]:
        cursor = self._connection.execute(self._spelt(sql), values, **self._reading)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, sql: str, rows: Sequence[Row]) -> int:
        """Return how many rows changed."""
        cursor = self._connection.cursor()
        cursor.executemany(self._spelt(sql), rows)
        return max(cursor.rowcount, 0)

    def check_schema(self, create: bool) -> bool:
        """Say whether the tables are there."""
        if self._has_tables(create):
            if self.execute("SELECT version FROM lumamark_registry") != [(_VERSION,)]:
                self.fail("this registry needs a later lumamark")
            return True
        for statement in _SCHEMA if create else ():
            self.execute(statement)
        return create

    def has_audio(self) -> bool:
        """Say whether the audio tables are there."""
        return self._has_table("lumamark_audio")

    def begin_audio(self) -> None:
        """Be the only writer of the audio tables until this transaction ends, and make them if they are missing."""
        if not self.has_audio():
            for name, columns in _AUDIO_TABLES.items():
                self.execute(f"CREATE TABLE {name} ({columns})")
            self._tune_audio()

    def fail(self, cause: str) -> NoReturn:
        raise RegistryError(f"{self.name}: {' '.join(cause.split())}") from None

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None and self._process == os.getpid():
                connection.close()

    @abstractmethod
    def now_us(self) -> int:
        """Return the database's own clock, so that servers need not agree on the time."""

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _has_tables(self, creating: bool) -> bool: ...

    @abstractmethod
    def _has_table(self, name: str) -> bool: ...

    def _tune_audio(self) -> None:
        return

    def _is_stale(self) -> bool:
        return False

    def _spelt(self, sql: str) -> str:
        return sql


class _SQLite(Database):
    """With SQLite's own rollback journal, a registry is one file, which can be copied or lie on read-only media."""

    _errors = (sqlite3.Error, OSError)
    _begin = "BEGIN IMMEDIATE"
    blob = "BLOB"

    def __init__(self, path: Path, create: bool, cache_kib: int) -> None:
        super().__init__()
        self._cache_kib = cache_kib
        self.name, self._path, self._create = str(path), path.absolute(), create

    def now_us(self) -> int:
        return time.time_ns() // 1000

    def _connect(self) -> sqlite3.Connection:
        if self._create:
            self._create = False  # one that vanishes later is an error, and not a fresh start
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
        self._identity = self._path.stat()
        note_input(self._path)
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw", _WAIT_S, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.executescript(f"PRAGMA cache_size = -{self._cache_kib}; PRAGMA synchronous = EXTRA")
        except sqlite3.DatabaseError as error:
            connection.close()
            if "not a database" in str(error):
                self.fail("not a registry; a manifest goes with --manifest, or into `lumamark registry add`")
            raise
        return connection

    def _is_stale(self) -> bool:
        """A kiosk's snapshot is replaced by a new file."""
        return not os.path.samestat(self._identity, self._path.stat())

    def _has_tables(self, creating: bool) -> bool:
        names = self.execute("SELECT name FROM sqlite_master")
        if names and ("lumamark_registry",) not in names:
            self.fail("this is another program's database")
        return bool(names)

    def _has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", name))


class _PostgreSQL(Database):
    _begin = "BEGIN"
    _reading: Mapping[str, Any] = {"binary": True}  # as text, bytes would come in hex
    blob = "BYTEA"

    def __init__(self, url: str) -> None:
        super().__init__()
        self.name = "the registry's URL"
        if not url.startswith(("postgresql://", "postgres://")):
            self.fail("a registry is a SQLite file's path, or a postgresql:// URL")
        with needs_extra("postgres"):
            import psycopg
        self._psycopg, self._errors = psycopg, (psycopg.Error,)
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
            if "@" in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
                raise ValueError("part of the password")
        except (psycopg.Error, ValueError):  # their messages may quote the password
            self.fail("malformed; write a password's special characters as %XX")
        self.name = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        patience = {
            "connect_timeout": _CONNECT_S,
            "tcp_user_timeout": 1000 * _WAIT_S,
            "keepalives_idle": _WAIT_S,
        }
        self._options: dict[str, Any] = {"application_name": "lumamark", **patience, **given}

    def now_us(self) -> int:
        return self.execute("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint")[0][0]

    def _connect(self) -> Any:
        connection = self._psycopg.connect(autocommit=True, **self._options)
        connection.execute(f"SET statement_timeout = '{_WAIT_S}s'")
        # A picture is handed out on the strength of its commit, whatever the server's default is.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        return connection

    def _has_tables(self, creating: bool) -> bool:
        if creating:  # several servers may start at once
            self.execute("SELECT pg_advisory_xact_lock(hashtext('lumamark'))")
        return self._has_table("lumamark_registry")

    def _has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        return bool(self.execute(query, name))

    def begin_audio(self) -> None:
        self.execute("SELECT pg_advisory_xact_lock(hashtext('lumamark audio'))")
        super().begin_audio()

    def _tune_audio(self) -> None:
        """Postings do not compress, and those that fit a page should stay in it."""
        self.execute(
            "ALTER TABLE lumamark_audio_postings ALTER postings SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)"
        )

    def _spelt(self, sql: str) -> str:
        return sql.replace("?", "%s")

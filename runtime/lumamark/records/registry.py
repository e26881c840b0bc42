"""The registry: many manifests' records, each with its time of receipt, and the fleet's revocations."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from lumamark.errors import InputError
from lumamark.keys import Key, as_keys, check_device_number
from lumamark.records.appending import reading
from lumamark.records.audio_rows import copy_audio, count_audio
from lumamark.records.batches import Batches, copy_batches, timestamp_new_records
from lumamark.records.database import Row, is_url, open_database
from lumamark.records.intake import Intake, insert
from lumamark.records.lines import RecordError, Tally
from lumamark.records.listing import Distrust, Entry
from lumamark.records.lookup import Store
from lumamark.records.record import Record, device_of
from lumamark.records.revocation import INSERT_REVOCATION, revoked_since_us, signed_revocation, subject_of
from lumamark.records.rows import COLUMNS, HAS_KEY, INSERT, INSERT_C2PA, KEY, c2pa_rows, joined
from lumamark.storage import StrPath, atomic_output
from lumamark.timestamps import TimestampAuthority

Place = tuple[int, bytes, bytes, bytes, bytes]  # the receipt, and the row's key

_PAST_ALL_IDS = b"\xff" * 33


class Registry(Store):
    """A SQLite file, or a postgresql:// URL. With `create`, it is made if missing.

    Whenever it cannot be reached, that is a `RegistryError`, and the next call connects again.
    With `timestamp_roots`, which is PEM text, a record that has a timestamp under them says when it `existed_by`.
    """

    def __init__(
        self,
        location: StrPath,
        *,
        create: bool = False,
        on_problem: Callable[[str], None] | None = None,
        timestamp_roots: str | None = None,
    ) -> None:
        self.registry_location = str(location) if is_url(location) else Path(location).absolute()
        super().__init__(self.registry_location, on_problem)
        self._database = open_database(location, create)
        self.name = self._database.name
        self._batches = (
            Batches(self._database, timestamp_roots, self._on_problem) if timestamp_roots else None
        )

    def close(self) -> None:
        """Release the connection."""
        self._database.close()

    def add(self, *records: Record) -> None:
        if any(record.signer is None for record in records):
            raise InputError("a registry takes only signed records; issue this device's key again")
        insert(self._database, records, Tally())

    def add_manifest(self, path: StrPath, key: Key | Sequence[Key]) -> Tally:
        """Add the lines that a key's fleet signed. The fleet key also adopts unsigned ones. Twice is harmless."""
        with reading(Path(path)) as file:
            return self.add_lines(
                file, key, lambda n, cause: self._on_problem(f"{path}: line {n} {cause}"), own=True
            )

    def add_lines(
        self,
        file: BinaryIO,
        key: Key | Sequence[Key],
        on_refusal: Callable[[int, str], None],
        *,
        own: bool = False,
    ) -> Tally:
        """Add a stream of lines. Unless it is the operator's `own`, none is adopted, and late ones are rationed."""
        return Intake(self._database, _checking(key), own).take(file, on_refusal)

    def revoke(self, device: int, fleet: Key, since: datetime | None = None) -> int:
        """Distrust the device's records that arrive from now on, or arrived `since`. Return that time, in µs."""
        fleet.fleet_signer("revokes a device")
        subject = subject_of(fleet.id, check_device_number(device))
        if since is not None and since.utcoffset() is None:
            raise InputError("the time needs its zone, as in 2027-01-31T12:00:00Z")

        def work() -> None:
            query = "SELECT max(received_us) FROM lumamark_records WHERE device = ?"
            latest = self._database.execute(query, device)[0][0] or 0
            now_us = max(self._database.now_us(), latest + 1)  # even if the clock was set back
            since_us = now_us if since is None else round(since.timestamp() * 1e6)
            if since_us > now_us:
                raise InputError(f"{since} is in the future, by the registry's clock")
            self._database.execute(INSERT_REVOCATION, subject, signed_revocation(fleet, subject, since_us))

        self._database.run(work, write=True)
        return self._since_us(fleet, device) or 0

    def withdraw(self, payload: bytes, fleet: Key) -> None:
        """Distrust every record of one ID, whenever it arrives."""
        fleet.fleet_signer("withdraws an ID")
        subject = subject_of(fleet.id, payload)
        body = signed_revocation(fleet, subject, 0)
        self._database.run(lambda: self._database.execute(INSERT_REVOCATION, subject, body), write=True)

    def timestamp(self, authority: TimestampAuthority) -> list[tuple[int, str]]:
        """Timestamp the records that have none yet. Return each batch's size, and the time that it existed by."""
        return list(timestamp_new_records(self._database, authority))

    def distrust(self, key: Key, payload: bytes) -> Distrust:
        device = device_of(payload)
        return Distrust(
            self._since_us(key, payload) is not None, None if device is None else self._since_us(key, device)
        )

    def entries(
        self, key: Key | Sequence[Key], *, payload: bytes | None = None, device: int | None = None
    ) -> Iterator[tuple[Entry, bool]]:
        """Yield the keys' records in the order of their IDs, each with whether it is revoked. Pieces are left out."""
        fleets = {each.id: each for each in _checking(key)}
        low, high = b"", _PAST_ALL_IDS
        if device is not None:
            low = check_device_number(device).to_bytes(4, "big")
            high = low + high
        if payload is not None:
            low, high = max(low, payload), min(high, payload)
        for *row_key, received_us, _, _, private, public in chain.from_iterable(self._pages(low, high)):
            try:
                line = joined(public, private)
                if "piece" not in line and (fleet := fleets.get(str(line.get("key_id")))):
                    entry = self._entry(Record.checked(line, fleet), received_us)
                    yield entry, entry.is_revoked(self.distrust(fleet, entry.record.payload))
            except RecordError as error:
                self._pass_over((received_us, *row_key), str(error))

    def count(self) -> int:
        """Return how many records there are."""
        return self._database.query("SELECT count(*) FROM lumamark_records")[0][0]

    def revocations(self, key: Key) -> dict[str, int | None]:
        """Return the subjects of the fleet's revocations, each with its earliest time in µs."""
        query = "SELECT DISTINCT subject FROM lumamark_revocations WHERE subject LIKE ? ORDER BY subject"
        rows = self._database.query(query, f"{key.id}/%")
        return {subject: revoked_since_us(self._database, key, subject) for (subject,) in rows}

    def export(self, target: StrPath, *, private: bool = False, overwrite: bool = False) -> int:
        """Copy the records, their receipts, timestamps and revocations to a new registry, and return how many records.

        Audio certificates go too, and count as records.
        Unless `private`, paths and private fields stay behind. A PostgreSQL target must be empty.
        """
        with ExitStack() as stack:
            if not is_url(target):
                target = stack.enter_context(atomic_output(target, overwrite=overwrite, private=True))
            copy = stack.enter_context(Registry(target, create=True))
            if copy.count() or count_audio(copy._database):
                raise InputError(f"{copy.name}: already holds records, and is left as it is")

            def work() -> int:
                count = 0
                for batch in self._pages(b"", _PAST_ALL_IDS):
                    rows = batch if private else [(*row[:6], None, None, row[8]) for row in batch]
                    count += copy._database.execute_many(INSERT, rows)
                    copy._database.execute_many(INSERT_C2PA, c2pa_rows(rows))
                count += copy_audio(self._database, copy._database, private)
                copy_batches(self._database, copy._database)
                # Last, so that no record is there without the revocation that came before it.
                revocations = self._database.query("SELECT subject, body FROM lumamark_revocations")
                copy._database.execute_many(INSERT_REVOCATION, revocations)
                return count

            return copy._database.run(work, write=True)

    def name_of(self, path: StrPath) -> str:
        return "-" if path == "-" else os.path.abspath(path)  # noqa: PTH100  (a link keeps its name)

    def has_id(self, payload: bytes) -> bool:
        return bool(self._database.query("SELECT 1 FROM lumamark_records WHERE id = ? LIMIT 1", payload))

    def _since_us(self, key: Key, what: int | bytes) -> int | None:
        return revoked_since_us(self._database, key, subject_of(key.id, what))

    def _pages(self, low: bytes, high: bytes) -> Iterator[list[Row]]:
        """Read in short queries, which keep no writer waiting."""
        query = (
            f"SELECT {COLUMNS} FROM lumamark_records WHERE ({KEY}) > (?, ?, ?, ?) AND id <= ? "
            f"ORDER BY {KEY} LIMIT 500"
        )
        after: Row = (low, b"", b"", b"")
        while rows := self._database.query(query, *after, high):
            yield rows
            after = rows[-1][:4]

    def sources(self, limit: int) -> list[bytes]:
        query = "SELECT DISTINCT source FROM lumamark_records WHERE source IS NOT NULL LIMIT ?"
        return [source for (source,) in self._database.query(query, limit)]

    def _places_from(self, source: bytes, limit: int | None) -> list[Place]:
        query = f"SELECT received_us, {KEY} FROM lumamark_records WHERE source = ?"
        return sorted(self._database.query(query + (f" LIMIT {limit}" if limit else ""), source))

    def _places(
        self, payload: bytes, vouched: bytes, output: bytes | None = None, limit: int | None = None
    ) -> list[Place]:
        query = f"SELECT received_us, {KEY} FROM lumamark_records WHERE id = ? AND commitment = ?"
        if output:
            return sorted(self._database.query(f"{query} AND output = ?", payload, vouched, output))
        return sorted(self._database.query(query + (f" LIMIT {limit}" if limit else ""), payload, vouched))

    def _load(self, place: Place, key: Key) -> Entry | None:
        query = f"SELECT public, private FROM lumamark_records WHERE {HAS_KEY}"
        rows = self._database.query(query, *place[1:])
        return self._entry(Record.checked(joined(*rows[0]), key), place[0]) if rows else None

    def _entry(self, record: Record, received_us: int) -> Entry:
        return Entry(record, received_us, self._batches.existed_by(record.digest) if self._batches else None)

    def _c2pa_places(self, payload: bytes | None, name: str | None) -> list[Place]:
        query = f"SELECT received_us, {KEY} FROM lumamark_c2pa JOIN lumamark_records USING ({KEY}) WHERE"
        return sorted(self._database.query(f"{query} {'name' if name else 'id'} = ?", name or payload))

    def _describe(self, place: Place) -> str:
        return f"{self.name}: a record of {place[1].hex()}"


def _checking(given: Key | Sequence[Key]) -> tuple[Key, ...]:
    """Return keys that can all check signatures."""
    return tuple(key for key in as_keys(given) if key.checked_authority())

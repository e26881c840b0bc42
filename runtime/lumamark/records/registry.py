"""The registry: many manifests' records, each with its time of receipt, and the fleet's revocations."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from lumamark.errors import InputError
from lumamark.keys import Key, as_keys, check_device_number
from lumamark.records.appending import reading
from lumamark.records.database import Row, is_url, open_database
from lumamark.records.lines import DAMAGE, Line, RecordError, Tally, canonical, parse_line, read_lines
from lumamark.records.lookup import Distrust, Entry, Store, hash_prefix
from lumamark.records.record import PRIVATE, Record, device_of, is_unsigned
from lumamark.records.revocation import Revocation, subject_of
from lumamark.storage import StrPath, atomic_output

Place = tuple[int, bytes, bytes, bytes, bytes]  # the receipt, and the row's key

MAX_LATE_RECORDS = 1000  # that a revoked device may still upload, as evidence, before it is turned away

_BATCH_RECORDS = 5000
_BATCH_BYTES = 1 << 24
_KEY = "id, commitment, output, digest"
_COLUMNS = f"{_KEY}, received_us, device, source, private, public"
_INSERT = (
    f"INSERT INTO lumamark_records ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
)
_COMPLETE = (
    f"UPDATE lumamark_records SET source = ?, private = ? WHERE ({_KEY}) = (?, ?, ?, ?) AND private IS NULL"
)
_REVOKE = "INSERT INTO lumamark_revocations VALUES (?, ?) ON CONFLICT DO NOTHING"


def check_authority(keys: Sequence[Key]) -> None:
    """Refuse a key that cannot check signatures."""
    for key in keys:
        if key.authority is None:
            raise InputError(
                f"the key of device {key.device} is from before signed records, and cannot use a registry; "
                "issue it again with `lumamark keygen --device`"
            )


class Registry(Store):
    """A SQLite file, or a postgresql:// URL. With `create`, it is made if missing.

    Whenever it cannot be reached, that is a `RegistryError`, and the next call connects again.
    """

    def __init__(
        self, location: StrPath, *, create: bool = False, on_problem: Callable[[str], None] | None = None
    ) -> None:
        super().__init__(str(location) if is_url(location) else Path(location).absolute(), on_problem)
        self._database = open_database(location, create)
        self.name = self._database.name

    def close(self) -> None:
        """Release the connection."""
        self._database.close()

    def add(self, record: Record) -> None:
        if record.signer is None:
            raise InputError("a registry takes only signed records; issue this device's key again")
        self._insert([record], Tally())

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
        keys = as_keys(key)
        check_authority(keys)
        fleets = {each.id: each for each in sorted(keys, key=lambda each: each.kind == "fleet")}
        tally, batch, size = Tally(), list[Record](), 0
        signed_ids: dict[bytes, bool] = {}
        room: dict[tuple[str, int], float] = {}
        for number, (text, length) in enumerate(read_lines(file), 1):
            if text.isspace():
                continue
            try:
                line = parse_line(text)
                fleet = fleets.get(str(line.get("key_id")), keys[0])
                if own and fleet.kind == "fleet" and is_unsigned(line):
                    record = self._adopt(line, fleet, signed_ids)
                    tally.adopted += 1
                else:
                    record = Record.checked(line, fleet)
                if not own:
                    self._ration(record, fleet, room)
            except RecordError as error:
                tally.refused += 1
                on_refusal(number, str(error))
                continue
            if record.certificate:
                signed_ids[record.payload] = True
            batch.append(record)
            size += length
            if len(batch) == _BATCH_RECORDS or size > _BATCH_BYTES:
                self._insert(batch, tally)
                batch, size, signed_ids = [], 0, {}
        if batch:
            self._insert(batch, tally)
        return tally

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
            self._database.execute(_REVOKE, subject, Revocation(subject, since_us).signed_by(fleet))

        self._database.run(work, write=True)
        return self._since_us(fleet, device) or 0

    def withdraw(self, payload: bytes, fleet: Key) -> None:
        """Distrust every record of one ID, whenever it arrives."""
        fleet.fleet_signer("withdraws an ID")
        subject = subject_of(fleet.id, payload)
        body = Revocation(subject, 0).signed_by(fleet)
        self._database.run(lambda: self._database.execute(_REVOKE, subject, body), write=True)

    def distrust(self, key: Key, payload: bytes) -> Distrust:
        device = device_of(payload)
        return Distrust(
            self._since_us(key, payload) is not None, None if device is None else self._since_us(key, device)
        )

    def entries(
        self, key: Key | Sequence[Key], *, payload: bytes | None = None, device: int | None = None
    ) -> Iterator[tuple[Entry, bool]]:
        """Yield the keys' records in the order of their IDs, each with whether it is revoked."""
        fleets = {each.id: each for each in as_keys(key)}
        check_authority(list(fleets.values()))
        low, high = b"", b"\xff" * 33
        if device is not None:
            low = check_device_number(device).to_bytes(4, "big")
            high = low + high
        if payload is not None:
            low, high = max(low, payload), min(high, payload)
        for *row_key, received_us, _, _, private, public in self._rows(low, high):
            try:
                line = _joined(public, private)
                if fleet := fleets.get(str(line.get("key_id"))):
                    record = Record.checked(line, fleet)
                    revoked = self.distrust(fleet, record.payload).covers(
                        record.answerable_device, received_us
                    )
                    yield Entry(record, received_us), revoked
            except RecordError as error:
                self._pass_over((received_us, *row_key), str(error))

    def count(self) -> int:
        """Return how many records there are."""
        return self._database.query("SELECT count(*) FROM lumamark_records")[0][0]

    def revocations(self, key: Key) -> list[Revocation]:
        """Return the fleet's revocations, the earliest of each subject."""
        check_authority([key])
        query = "SELECT DISTINCT subject FROM lumamark_revocations WHERE subject LIKE ? ORDER BY subject"
        return [
            min(self._revocations(key, subject), key=lambda each: each.since_us)
            for (subject,) in self._database.query(query, f"{key.id}/%")
        ]

    def export(self, target: StrPath, *, private: bool = False, overwrite: bool = False) -> int:
        """Copy the records, their receipts and the revocations to a new registry, and return how many records.

        Unless `private`, paths and private fields stay behind. A PostgreSQL target must be empty.
        """
        with ExitStack() as stack:
            if not is_url(target):
                target = stack.enter_context(atomic_output(target, overwrite=overwrite, private=True))
            copy = stack.enter_context(Registry(target, create=True))
            if copy.count():
                raise InputError(f"{copy.name}: already holds records, and is left as it is")

            def work() -> int:
                count = 0
                for batch in self._pages(b"", b"\xff" * 33):
                    rows = batch if private else [(*row[:6], None, None, row[8]) for row in batch]
                    count += copy._database.execute_many(_INSERT, rows)
                # Last, so that no record is there without the revocation that came before it.
                revocations = self._database.query("SELECT subject, body FROM lumamark_revocations")
                copy._database.execute_many(_REVOKE, revocations)
                return count

            return copy._database.run(work, write=True)

    def name_of(self, path: StrPath) -> str:
        return "-" if path == "-" else os.path.abspath(path)  # noqa: PTH100  (a link keeps its name)

    def has_id(self, payload: bytes) -> bool:
        return bool(self._database.query("SELECT 1 FROM lumamark_records WHERE id = ? LIMIT 1", payload))

    def _adopt(self, line: Line, fleet: Key, signed_ids: dict[bytes, bool]) -> Record:
        """Anyone can write an unsigned line, so one may not compete with what a device has signed."""
        record = Record.unchecked(line, fleet).adopted_by(fleet)
        if record.payload not in signed_ids:
            query = "SELECT 1 FROM lumamark_records WHERE id = ? AND device + 0 >= 0 LIMIT 1"
            signed_ids[record.payload] = bool(self._database.query(query, record.payload))
        known = f"SELECT 1 FROM lumamark_records WHERE ({_KEY}) = (?, ?, ?, ?)"
        if signed_ids[record.payload] and not self._database.query(known, *_key_of(record)):
            raise RecordError("is unsigned, and its device has already signed a record of that ID")
        return record

    def _ration(self, record: Record, key: Key, room: dict[tuple[str, int], float]) -> None:
        """Keep a stolen device from filling the registry once it is revoked."""
        if record.certificate is None:
            return
        who = (key.id, record.certificate.number)
        if who not in room:
            since_us = self._since_us(key, who[1])
            query = "SELECT count(*) FROM lumamark_records WHERE device = ? AND received_us >= ?"
            late = -float("inf") if since_us is None else self._database.query(query, who[1], since_us)[0][0]
            room[who] = MAX_LATE_RECORDS - late
        room[who] -= 1
        if room[who] < 0:
            raise RecordError(f"is from device {who[1]}, which is revoked")

    def _insert(self, records: Sequence[Record], tally: Tally) -> None:
        rows = [(_key_of(record), _rest_of(record)) for record in records]
        subjects = [
            None if (device := record.answerable_device) is None else subject_of(record.key_id, device)
            for record in records
        ]

        def work() -> tuple[int, int]:
            now_us, since_us = (
                self._database.now_us(),
                self._claimed_since_us(list(filter(None, set(subjects)))),
            )
            # What arrives after a revocation is late, even if the clock was set back.
            stamped = [
                (*key, max(now_us, since_us.get(subject, 0)), *rest)
                for (key, rest), subject in zip(rows, subjects, strict=True)
            ]
            added = self._database.execute_many(_INSERT, stamped)
            if added < len(rows):  # a record may have come first without its private part
                self._database.execute_many(_COMPLETE, [(*rest[1:3], *key) for key, rest in rows if rest[2]])
            return added, sum(count for subject, count in Counter(subjects).items() if subject in since_us)

        added, revoked = self._database.run(work, write=True)
        tally.added += added
        tally.known += len(rows) - added
        tally.revoked += revoked

    def _claimed_since_us(self, subjects: Sequence[str]) -> dict[str | None, int]:
        """Read revocations without a key. A false one can only make a receipt later."""
        found: dict[str | None, int] = {}
        for start in range(0, len(subjects), 500):
            some = subjects[start : start + 500]
            query = f"SELECT subject, body FROM lumamark_revocations WHERE subject IN ({', '.join('?' * len(some))})"
            for subject, body in self._database.execute(query, *some):
                try:
                    found[subject] = max(found.get(subject, 0), int(json.loads(body)["since_us"]))
                except DAMAGE:
                    self._database.fail(f"the revocation of {subject} is damaged")
        return found

    def _revocations(self, key: Key, subject: str) -> list[Revocation]:
        check_authority([key])
        rows = self._database.query("SELECT body FROM lumamark_revocations WHERE subject = ?", subject)
        try:
            return [Revocation.checked(body, key, subject) for (body,) in rows]
        except RecordError as error:  # to pass over it would be to trust the device again
            return self._database.fail(str(error))

    def _since_us(self, key: Key, what: int | bytes) -> int | None:
        return min((each.since_us for each in self._revocations(key, subject_of(key.id, what))), default=None)

    def _pages(self, low: bytes, high: bytes) -> Iterator[list[Row]]:
        """Read in short queries, which keep no writer waiting."""
        query = (
            f"SELECT {_COLUMNS} FROM lumamark_records WHERE ({_KEY}) > (?, ?, ?, ?) AND id <= ? "
            f"ORDER BY {_KEY} LIMIT 500"
        )
        after: Row = (low, b"", b"", b"")
        while rows := self._database.query(query, *after, high):
            yield rows
            after = rows[-1][:4]

    def _rows(self, low: bytes, high: bytes) -> Iterator[Row]:
        return (row for page in self._pages(low, high) for row in page)

    def _places(
        self, payload: bytes, vouched: bytes, output: bytes | None = None, limit: int | None = None
    ) -> list[Place]:
        query = f"SELECT received_us, {_KEY} FROM lumamark_records WHERE id = ? AND commitment = ?"
        if output:
            return sorted(self._database.query(f"{query} AND output = ?", payload, vouched, output))
        return sorted(self._database.query(query + (f" LIMIT {limit}" if limit else ""), payload, vouched))

    def _load(self, place: Place, key: Key) -> Entry | None:
        query = f"SELECT public, private FROM lumamark_records WHERE ({_KEY}) = (?, ?, ?, ?)"
        rows = self._database.query(query, *place[1:])
        return Entry(Record.checked(_joined(*rows[0]), key), place[0]) if rows else None

    def _describe(self, place: Place) -> str:
        return f"{self.name}: a record of {place[1].hex()}"


def _key_of(record: Record) -> Row:
    line = record.line
    return record.payload, bytes.fromhex(line["commitment"]), hash_prefix(line.get("sha256")), record.digest


def _rest_of(record: Record) -> Row:
    line = record.line
    private = {name: line[name] for name in PRIVATE if name in line}
    return (
        record.certificate and record.certificate.number,
        hash_prefix(line.get("source_sha256")) or None,
        canonical(private) if private else None,
        canonical({name: value for name, value in line.items() if name not in private}),
    )


def _joined(public: bytes, private: bytes | None) -> Line:
    try:
        return parse_line(public) | json.loads(private or b"{}")
    except DAMAGE:
        raise RecordError("is damaged") from None

"""What a registry lets in, and when it says that each record arrived."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import BinaryIO

from lumamark.keys import Key
from lumamark.records.database import Database
from lumamark.records.lines import Line, RecordError, Tally, parse_line, read_lines
from lumamark.records.record import Record, is_unsigned
from lumamark.records.revocation import claimed_since_us, revoked_since_us, subject_of
from lumamark.records.rows import HAS_KEY, INSERT, INSERT_C2PA, c2pa_rows, key_of, rest_of

MAX_LATE_RECORDS = 1000  # that a revoked device may still upload, as evidence, before it is turned away

_BATCH_RECORDS = 5000
_BATCH_BYTES = 1 << 24
_COMPLETE = f"UPDATE lumamark_records SET source = ?, private = ? WHERE {HAS_KEY} AND private IS NULL"


class Intake:
    """One stream of lines. Unless it is the operator's `own`, none is adopted, and late ones are rationed."""

    def __init__(self, database: Database, keys: Sequence[Key], own: bool) -> None:
        self._database, self._own, self._first_key = database, own, keys[0]
        self._keys = {key.id: key for key in sorted(keys, key=lambda key: key.kind == "fleet")}
        self._signed_ids: dict[bytes, bool] = {}  # whether a device has signed each ID of this batch
        self._room: dict[tuple[str, int], float] = {}  # for each device's records

    def take(self, file: BinaryIO, on_refusal: Callable[[int, str], None]) -> Tally:
        tally, batch, size = Tally(), list[Record](), 0
        for number, (text, length) in enumerate(read_lines(file), 1):
            if text.isspace():
                continue
            try:
                batch.append(self._admit(parse_line(text), tally))
            except RecordError as error:
                tally.refused += 1
                on_refusal(number, str(error))
                continue
            size += length
            if len(batch) == _BATCH_RECORDS or size > _BATCH_BYTES:
                insert(self._database, batch, tally)
                batch, size, self._signed_ids = [], 0, {}
        if batch:
            insert(self._database, batch, tally)
        return tally

    def _admit(self, line: Line, tally: Tally) -> Record:
        key = self._keys.get(str(line.get("key_id")), self._first_key)
        if self._own and key.kind == "fleet" and is_unsigned(line):
            record = self._adopt(line, key)
            tally.adopted += 1
            return record
        record = Record.checked(line, key)
        if record.certificate:
            if not self._own:
                self._ration(key, record.certificate.number)
            self._signed_ids[record.payload] = True
        return record

    def _adopt(self, line: Line, fleet: Key) -> Record:
        """Anyone can write an unsigned line, so one may not compete with what a device has signed."""
        record = Record.unchecked(line, fleet).adopted_by(fleet)
        if record.payload not in self._signed_ids:
            query = "SELECT count(device) FROM lumamark_records WHERE id = ?"
            self._signed_ids[record.payload] = self._database.query(query, record.payload)[0][0] > 0
        known = f"SELECT 1 FROM lumamark_records WHERE {HAS_KEY}"
        if self._signed_ids[record.payload] and not self._database.query(known, *key_of(record)):
            raise RecordError("is unsigned, and its device has already signed a record of that ID")
        return record

    def _ration(self, key: Key, device: int) -> None:
        """Keep a stolen device from filling the registry once it is revoked."""
        who = (key.id, device)
        if who not in self._room:
            self._room[who] = math.inf
            if (since_us := revoked_since_us(self._database, key, subject_of(*who))) is not None:
                query = "SELECT count(*) FROM lumamark_records WHERE device = ? AND received_us >= ?"
                self._room[who] = MAX_LATE_RECORDS - self._database.query(query, device, since_us)[0][0]
        self._room[who] -= 1
        if self._room[who] < 0:
            raise RecordError(f"is from device {device}, which is revoked")


def insert(database: Database, records: Sequence[Record], tally: Tally) -> None:
    """Store records in one transaction. One that is there already keeps its first time of receipt."""
    rows = [(key_of(record), rest_of(record)) for record in records]
    subjects = [
        "" if (device := record.answerable_device) is None else subject_of(record.key_id, device)
        for record in records
    ]

    def work() -> tuple[int, int]:
        now_us, since_us = database.now_us(), claimed_since_us(database, list(set(subjects)))
        # What arrives after a revocation is late, even if the clock was set back.
        received = [
            (*key, max(now_us, since_us.get(subject, 0)), *rest)
            for (key, rest), subject in zip(rows, subjects, strict=True)
        ]
        added = database.execute_many(INSERT, received)
        if named := c2pa_rows(received):
            database.execute_many(INSERT_C2PA, named)
        if added < len(rows):  # a record may have come first without its private part
            completions = [(source, private, *key) for key, (_, source, private, _) in rows if private]
            database.execute_many(_COMPLETE, completions)
        return added, sum(subject in since_us for subject in subjects)

    added, revoked = database.run(work, write=True)
    tally.added += added
    tally.known += len(rows) - added
    tally.revoked += revoked

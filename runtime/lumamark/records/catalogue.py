"""The audio certificates in a registry: adding them with their records, and looking a clip up in their index."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from lumamark.audio import register, verify
from lumamark.audio.basis import Basis, shipped_basis
from lumamark.audio.certificate import Certificate, CertificateError
from lumamark.audio.decoding import from_file
from lumamark.audio.index import FRAMES_PER_POSITION, KEY_BITS, Guess, Postings, Probes, cell_keys
from lumamark.audio.lookup import Entry, look_up
from lumamark.audio.matching import (
    AudioRecord,
    Match,
    basis_for,
    best_first,
    check_certificate,
    check_public_key,
)
from lumamark.audio.stream import RATE, Chunks, from_samples
from lumamark.audio.window import Window
from lumamark.errors import InputError, LimitError, LumamarkError
from lumamark.records import audio_rows, postings
from lumamark.records.database import Database, open_database
from lumamark.records.fields import check_fields
from lumamark.records.lines import RecordError
from lumamark.signing import PublicKey, SigningKey
from lumamark.storage import StrPath
from lumamark.times import time_of

_GAP = 256  # positions between two recordings: room for a window that overhangs either
_CACHE_KIB = 4096  # a lookup reads no page twice, so a larger cache would only take memory
_RECORD = "received_us, private, public"


@dataclass(frozen=True)
class Filing:
    """A certificate on its way into a registry. `source` names the work that made it, so that a run can resume."""

    certificate: Certificate
    fields: Mapping[str, str] = field(default_factory=dict)
    path: str | None = None
    source: bytes | None = None


class Filed(NamedTuple):
    status: Literal["registered", "updated", "known"]
    record: AudioRecord


class Catalogue:
    """The audio certificates of a registry, which is a SQLite file or a postgresql:// URL.

    With `create`, the registry is made if it is missing. A damaged certificate or record is passed over, and told to
    `on_problem`. A registry holds about 70,000 hours of sound.
    """

    def __init__(
        self, location: StrPath, *, create: bool = False, on_problem: Callable[[str], None] | None = None
    ) -> None:
        self._database = open_database(location, create, _CACHE_KIB)
        self._on_problem = on_problem or logging.getLogger("lumamark.records").warning
        self.name = self._database.name

    def __enter__(self) -> Catalogue:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the connection."""
        self._database.close()

    def count(self) -> int:
        """Return how many certificates there are."""
        return audio_rows.count_audio(self._database)

    def add(
        self,
        certificate: Certificate,
        signer: SigningKey | None = None,
        *,
        fields: Mapping[str, str] | None = None,
        replace_fields: bool = False,
        basis: Basis | None = None,
    ) -> AudioRecord:
        """Index a certificate, and return its record. `fields` need the key that signed it.

        Twice is harmless, and keeps the first date. New fields join the old, and change one only with
        `replace_fields`. The registry keeps a `basis` of your own, so a search needs none.
        """
        filing = Filing(certificate, check_fields(fields))
        (filed,) = self.add_all([filing], signer, replace_fields=replace_fields, basis=basis)
        if isinstance(filed, LumamarkError):
            raise filed
        return filed.record

    def add_all(
        self,
        filings: Sequence[Filing],
        signer: SigningKey | None = None,
        *,
        replace_fields: bool = False,
        basis: Basis | None = None,
    ) -> list[Filed | LumamarkError]:
        """`add` many in one transaction, which is much faster. Returns what became of each, or why it was refused."""
        if not isinstance(signer, SigningKey | None):
            raise InputError(f"a record is signed by a SigningKey, not by {type(signer).__name__}")
        for filing in filings:
            check_certificate(filing.certificate)

        def work() -> list[Filed | LumamarkError]:
            self._database.begin_audio()
            batch = _Batch(self._database, signer, replace_fields, basis)
            outcomes = list(map(batch.take, filings))
            batch.finish()
            return outcomes

        return self._database.run(work, write=True) if filings else []

    def made_from(self, source: bytes) -> Certificate | None:
        """Return the certificate that was filed with this `source`."""
        query = "SELECT certificate FROM lumamark_audio WHERE source = ?"
        rows = self._database.query(query, source) if self._exists() else []
        with suppress(CertificateError):  # a damaged one is made again, which mends it
            return Certificate(rows[0][0]) if rows else None
        return None

    def entries(self, public_key: PublicKey) -> Iterator[tuple[Certificate, AudioRecord]]:
        """Yield a signer's certificates and their records, in order of arrival."""
        check_public_key(public_key)
        columns = f"start, signer, certificate, {_RECORD}"
        for rows in audio_rows.pages(self._database, "lumamark_audio", columns) if self._exists() else ():
            for start, signer, data, *record in rows:
                certificate = self._parsed(start, data) if signer == public_key.raw else None
                if certificate and certificate.signer == public_key:
                    yield certificate, self._record(certificate, *record)

    def search(self, samples: np.ndarray, sample_rate: float, public_key: PublicKey) -> list[Match]:
        """Return the trusted signer's certificates that a clip matches, best first, each with its `record`."""
        return best_first(self.identify(from_samples(samples, sample_rate), [public_key]))

    def search_file(self, path: StrPath, public_key: PublicKey) -> list[Match]:
        """`search` for an audio file or a video's sound track, in bounded memory."""
        return best_first(self.identify(from_file(path), [public_key]))

    def identify(self, chunks: Chunks, signers: Sequence[PublicKey], *, private: bool = True) -> list[Match]:
        """Return the matches of 8 kHz chunks, or else one miss. Only with `private` are records whole."""
        for signer in signers:
            check_public_key(signer)
        if not self._exists():
            return [Match(False, 0.0, None, "the registry holds no audio certificate")]
        matches = look_up(chunks, _Index(self._database, signers, self._parsed))
        query = f"SELECT {_RECORD} FROM lumamark_audio WHERE digest = ?"
        for number, match in enumerate(matches):
            if match.certificate:
                for received_us, hidden, public in self._database.query(query, match.certificate.digest):
                    record = self._record(match.certificate, received_us, hidden if private else None, public)
                    matches[number] = replace(match, record=record)
        return matches

    def _exists(self) -> bool:
        return self._database.run(self._database.has_audio, write=False)

    def _parsed(self, start: int, data: bytes) -> Certificate | None:
        try:
            return Certificate(data)
        except CertificateError as error:
            self._on_problem(f"{self.name}: the audio row that starts at {start}: {error}")
            return None

    def _record(
        self, certificate: Certificate, received_us: int, private: bytes | None, public: bytes | None
    ) -> AudioRecord:
        try:
            fields, path = audio_rows.checked_parts(certificate.digest, (private, public), certificate.signer)
        except RecordError as error:
            self._on_problem(f"{self.name}: the certificate {certificate.digest.hex()[:16]}: {error}")
            fields, path = {}, None
        return AudioRecord(time_of(received_us), fields, path)


class _Index:
    """What one lookup sees of the registry."""

    def __init__(
        self,
        database: Database,
        signers: Sequence[PublicKey],
        parse: Callable[[int, bytes], Certificate | None],
    ) -> None:
        self._database, self._signers, self._parse = database, signers, parse
        self._entry = functools.lru_cache(64)(self._load)
        self.frames = FRAMES_PER_POSITION * _end(database.query)
        self.bases = [Basis(data) for (data,) in database.query("SELECT basis FROM lumamark_audio_bases")]

    def postings(self, keys: np.ndarray) -> Postings:
        return postings.read(self._database, keys)

    def entry_at(self, frame: int) -> Entry | None:
        position = frame // FRAMES_PER_POSITION
        query = "SELECT start, stop, signer FROM lumamark_audio WHERE start <= ? ORDER BY start DESC LIMIT 1"
        for start, stop, signer in self._database.query(query, position + _GAP // 2):
            if position < stop + _GAP // 2 and PublicKey(signer) in self._signers:
                return self._entry(start)
        return None

    def _load(self, start: int) -> Entry | None:
        ((data,),) = self._database.query("SELECT certificate FROM lumamark_audio WHERE start = ?", start)
        certificate = self._parse(start, data)
        trusted = certificate and certificate.signer in self._signers  # the column is only a hint
        return Entry(FRAMES_PER_POSITION * start, certificate) if certificate and trusted else None


class _Batch:
    """Certificates that go into a registry in one transaction."""

    def __init__(
        self, database: Database, signer: SigningKey | None, replace_fields: bool, basis: Basis | None
    ):
        self._database, self._signer, self._replace_fields, self._basis = (
            database,
            signer,
            replace_fields,
            basis,
        )
        self._now_us, self._end = database.now_us(), _end(database.execute)
        self._bases = {
            sha256.hex() for (sha256,) in database.execute("SELECT sha256 FROM lumamark_audio_bases")
        }
        self._postings: list[np.ndarray] = []

    def take(self, filing: Filing) -> Filed | LumamarkError:
        query = f"SELECT certificate, {_RECORD} FROM lumamark_audio WHERE digest = ?"
        try:
            rows = self._database.execute(query, filing.certificate.digest)
            return self._update(filing, *rows[0]) if rows else self._insert(filing)
        except (InputError, CertificateError, RecordError) as error:  # raised before anything is written
            return error

    def finish(self) -> None:
        if self._postings:
            joined, self._postings = np.concatenate(self._postings), []
            postings.insert(self._database, joined)

    def _insert(self, filing: Filing) -> Filed:
        certificate, cells = filing.certificate, filing.certificate.cells
        fields = check_fields(filing.fields)
        parts = self._signed(certificate, fields, filing.path)
        start = self._end + _GAP
        stop = start + len(cells.starts) // FRAMES_PER_POSITION
        if stop >= 1 << postings.POSITION_BITS:
            raise LimitError(f"{self._database.name}: full; start another registry")
        if certificate.basis_sha256 not in self._bases:
            basis = basis_for(certificate, self._basis)
            self._database.execute(audio_rows.INSERT_BASIS, bytes.fromhex(basis.sha256), bytes(basis))
            self._bases.add(basis.sha256)
        row = (start, stop, certificate.digest, certificate.signer.raw, self._now_us, None)
        self._database.execute(audio_rows.INSERT, *row, *parts, bytes(certificate))
        self._note_source(filing)
        keys, frames = cell_keys(cells)
        self._postings.append(postings.packed(keys, start + frames // FRAMES_PER_POSITION))
        self._end = stop
        return Filed("registered", AudioRecord(time_of(self._now_us), fields, filing.path))

    def _update(
        self, filing: Filing, stored: bytes, received_us: int, private: bytes | None, public: bytes | None
    ) -> Filed:
        certificate, changes = filing.certificate, {}
        old, old_path = audio_rows.checked_parts(certificate.digest, (private, public), certificate.signer)
        for name, value in filing.fields.items():
            if old.get(name, value) != value and not self._replace_fields:
                raise InputError(
                    f"already registered, and its field {name} is {old[name]!r}; --replace-fields changes it"
                )
        fields, path = check_fields({**old, **filing.fields}), old_path or filing.path
        if (fields, path) != (old, old_path):
            changes["private"], changes["public"] = self._signed(certificate, fields, path)
        if stored != bytes(certificate) and _improves(certificate, stored):
            changes["certificate"] = bytes(certificate)
        for column, data in changes.items():
            self._database.execute(
                f"UPDATE lumamark_audio SET {column} = ? WHERE digest = ?", data, certificate.digest
            )
        self._note_source(filing)
        return Filed("updated" if changes else "known", AudioRecord(time_of(received_us), fields, path))

    def _signed(
        self, certificate: Certificate, fields: Mapping[str, str], path: str | None
    ) -> audio_rows.Parts:
        if not fields and path is None:
            return None, None
        if self._signer is None or self._signer.public_key != certificate.signer:
            raise InputError(
                f"a record's fields need the key that signed the certificate, {certificate.signer.id}"
            )
        return audio_rows.signed_parts(certificate.digest, fields, path, self._signer)

    def _note_source(self, filing: Filing) -> None:
        if filing.source is not None:
            self._database.execute(
                "UPDATE lumamark_audio SET source = ? WHERE digest = ? "
                "AND NOT EXISTS (SELECT 1 FROM lumamark_audio WHERE source = ?)",
                *(filing.source, filing.certificate.digest, filing.source),
            )


def _improves(certificate: Certificate, stored: bytes) -> bool:
    """Say whether a certificate brings the first timestamp, or mends a damaged copy."""
    try:
        return Certificate(stored).timestamp is None
    except CertificateError:
        return True


def _end(ask: Callable[[str], list[tuple[int, ...]]]) -> int:
    """Return the position after the last recording."""
    rows = ask("SELECT stop FROM lumamark_audio ORDER BY start DESC LIMIT 1")
    return rows[0][0] if rows else 0


def warm() -> None:
    """Run every kernel of adding and looking up on made-up sound, with no registry."""
    sound, signer = np.random.default_rng(0).normal(0, 0.1, (4 * 44_100, 2)), SigningKey.generate()
    certificate = register(sound, 44_100, b"warm", signer)
    verify(sound, 44_100, certificate, signer.public_key)
    cell_keys(certificate.cells)
    probes = Probes(Window(0, sound[: 4 * RATE, 0].astype(np.float32), shipped_basis()), [Guess(0, 1.0, 8)])
    probes.candidates(postings.gathered([(KEY_BITS, [])], probes.keys), 1)

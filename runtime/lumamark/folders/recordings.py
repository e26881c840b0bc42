"""Registering recordings, to certificate files, a registry or both. A run that is repeated does only what is left."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lumamark.audio import decoding
from lumamark.audio.basis import Basis
from lumamark.audio.certificate import SUFFIX, Cells, Certificate, CertificateError, Mark, packed_mark
from lumamark.audio.decoding import EXTENSIONS, from_file
from lumamark.audio.matching import AudioRecord, fits_whole
from lumamark.audio.registration import choose_cells
from lumamark.errors import FileError, InputError, LumamarkError, naming
from lumamark.folders.tree import is_taken, walk
from lumamark.pipeline.pool import Pool, attempt
from lumamark.pipeline.sources import sha256_of
from lumamark.records.catalogue import Catalogue, Filed, Filing
from lumamark.signing import SigningKey
from lumamark.storage import write_file

if TYPE_CHECKING:
    from lumamark.timestamps import TimestampAuthority

_FILES_PER_WORKER = 6  # in one transaction, which is the most that an interruption can waste
_ADDED_AT_ONCE_BYTES = 16_000_000  # 28 hours of certificates. Readers may wait some seconds for so many.


@dataclass
class Recording:
    """One file, and what became of it. `status` is registered, updated, known, skipped or failed."""

    path: Path
    output: Path | None = None  # its certificate's file, if it gets one
    fields: Mapping[str, str] = field(default_factory=dict)
    status: str = "known"
    error: LumamarkError | None = None
    certificate: Certificate | None = None
    record: AudioRecord | None = None
    source: bytes | None = None

    def note(self, filed: Filed | LumamarkError) -> None:
        if isinstance(filed, LumamarkError):
            self.fail(filed)
            return
        self.record = filed.record
        if filed.status != "known":
            self.status = filed.status

    def fail(self, error: LumamarkError) -> None:
        self.status = "failed"
        self.error = error if str(error).startswith(f"{self.path}: ") else FileError(f"{self.path}: {error}")


def recordings_in(folder: Path, output: Path | None) -> Iterator[Recording]:
    """Yield a folder's files. Their certificates go to the same places under `output`, if it is given."""
    for path, error in walk(folder):
        if error:
            yield Recording(path, status="failed", error=error)
        elif is_taken(path, EXTENSIONS):
            yield Recording(path, output and Path(output, f"{path.relative_to(folder)}{SUFFIX}"))
        elif path.suffix.lower() != SUFFIX:
            yield Recording(path, status="skipped")


@dataclass(frozen=True)
class Registrar:
    """What all the recordings of a run have in common."""

    mark: Mark
    signer: SigningKey
    basis: Basis
    catalogue: Catalogue | None = None
    authority: TimestampAuthority | None = None
    replace_fields: bool = False

    def run(self, recordings: Iterable[Recording], jobs: int) -> Iterator[Recording]:
        """Yield each recording once it is on the disk, or has failed. Workers never get the key."""
        recordings, pool = iter(recordings), None
        with ExitStack() as stack:
            while batch := list(islice(recordings, _FILES_PER_WORKER * jobs)):
                work = [each for each in batch if each.status == "known" and self._needs_work(each)]
                if pool is None and min(jobs, len(work)) > 1:
                    pool = stack.enter_context(closing(Pool(tuple, min(jobs, len(work)))))
                calls = [partial(_analyse, each.path, self.basis) for each in work]
                futures: list[Future[Any]] = [pool.submit(call) for call in calls] if pool else []
                for number, each in enumerate(work):
                    self._sign(each, futures[number].result() if pool else attempt(calls[number], None))
                self._keep([each for each in batch if each.certificate and not each.error])
                for each in batch:
                    yield each
                    each.certificate = None  # or a large folder's would all stay in memory

    def _needs_work(self, recording: Recording) -> bool:
        """Take up the certificate that an earlier run made of this very file, if there is one."""
        try:
            if recording.path.is_file() and self.catalogue:  # a pipe can be read only once
                made_of = (sha256_of(recording.path), self.basis.sha256, self.signer.public_key.raw.hex())
                recording.source = hashlib.sha256("".join(made_of).encode() + packed_mark(self.mark)).digest()
            if recording.output and recording.output.exists() and recording.path.exists():
                earlier = Certificate.load(recording.output)
                # The time of change also moves when a file is replaced by an older one. Times alone cannot
                # tell a file of the same name in another folder.
                if (
                    self._is_ours(earlier)
                    and recording.path.stat().st_ctime < recording.output.stat().st_mtime
                    and fits_whole(decoding.from_file(recording.path, whole=True), earlier, self.basis)
                ):
                    recording.certificate = earlier
        except LumamarkError as error:
            recording.fail(error)
            return False
        if self.catalogue and recording.source and not recording.certificate:
            recording.certificate = self.catalogue.made_from(recording.source)
        return recording.certificate is None

    def _is_ours(self, certificate: Certificate) -> bool:
        theirs = (certificate.signer, certificate.basis_sha256, packed_mark(certificate.mark))
        return theirs == (self.signer.public_key, self.basis.sha256, packed_mark(self.mark))

    def _sign(self, recording: Recording, analysed: tuple[Cells, int] | LumamarkError) -> None:
        if isinstance(analysed, LumamarkError):
            recording.fail(analysed)
        else:
            recording.certificate = Certificate.sign(*analysed, self.mark, self.basis.sha256, self.signer)

    def _keep(self, recordings: list[Recording]) -> None:
        filings = [(each, filing) for each in recordings if (filing := self._finished(each))]
        if self.catalogue is None:
            return
        outcomes = self.catalogue.add_all(
            [filing for _, filing in filings],
            self.signer,
            replace_fields=self.replace_fields,
            basis=self.basis,
        )
        for (recording, _), filed in zip(filings, outcomes, strict=True):
            recording.note(filed)

    def _finished(self, recording: Recording) -> Filing | None:
        """Timestamp the certificate and write its file, unless that file is there. None if this fails."""
        certificate, output = recording.certificate, recording.output
        assert certificate is not None
        try:
            if output and output.exists():
                earlier = Certificate.load(output)
                if earlier.digest != certificate.digest:
                    raise FileError(f"{output}: already exists, as another certificate, and is left as it is")
                if self.authority and not earlier.timestamp:
                    raise FileError(f"{output}: already exists without a timestamp, and is left as it is")
                certificate = earlier
            else:
                if self.authority and not certificate.timestamp:
                    certificate = certificate.timestamped(self.authority)
                if output:
                    write_file(output, bytes(certificate), sources=[recording.path])
                    recording.status = "registered"
        except (FileError, CertificateError) as error:  # an authority that is down ends the run instead
            recording.fail(error)
            return None
        recording.certificate = certificate
        return Filing(certificate, recording.fields, str(recording.path.absolute()), recording.source)


def add_certificates(
    files: Iterable[Recording],
    catalogue: Catalogue,
    signer: SigningKey | None,
    basis: Basis | None,
    replace_fields: bool,
) -> Iterator[Recording]:
    """Add certificate files to a registry, and yield each once it is on the disk, or has failed."""
    files = iter(files)
    while True:
        batch, filings, size_bytes = [], [], 0
        for each in files:
            try:
                certificate = Certificate.load(each.path)
            except LumamarkError as error:
                each.fail(error)
                yield each
                continue
            batch.append(each)
            filings.append(Filing(certificate, each.fields))
            if (size_bytes := size_bytes + len(bytes(certificate))) > _ADDED_AT_ONCE_BYTES:
                break
        if not batch:
            return
        outcomes = catalogue.add_all(filings, signer, replace_fields=replace_fields, basis=basis)
        for each, filed in zip(batch, outcomes, strict=True):
            each.note(filed)
            yield each


def _analyse(path: Path, basis: Basis, prepared: object) -> tuple[Cells, int]:
    with naming(path, InputError):
        return choose_cells(from_file(path, whole=True), basis)

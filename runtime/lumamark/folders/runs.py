"""The folder runs. Only the calling process writes, and always the manifest's line before the file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lumamark.errors import FileError, InputError, LumamarkError, naming
from lumamark.files import Report, Stamped, embed_bytes, verify_bytes
from lumamark.files.formats import read_image_bytes
from lumamark.files.stamping import signed
from lumamark.folders.tree import is_picture, walk
from lumamark.folders.workers import Job, Workers
from lumamark.keys import Key
from lumamark.provenance import Credentials, Manifest
from lumamark.storage import StrPath, check_target, write_file

MANIFEST_NAME = "manifest.jsonl"


@dataclass(frozen=True)
class Outcome:
    """What became of one file."""

    path: Path
    status: str  # "marked", "kept" from an earlier run, "read", "failed", or "skipped" as no picture
    error: LumamarkError | None = None
    output: Path | None = None
    payload: bytes | None = None
    notes: tuple[str, ...] = ()
    report: Report | None = None


def _failed(path: Path, error: LumamarkError) -> Outcome:
    return Outcome(path, "failed", error)


def _named(path: Path, error: LumamarkError) -> Outcome:
    return _failed(path, type(error)(f"{path}: {error}"))


def _pictures(folder: Path, without: Path | None = None) -> Iterator[Path | Outcome]:
    """Yield each picture's path, and the outcome of everything else."""
    empty = True
    for path, error in walk(folder, without):
        wanted = error is not None or is_picture(path)
        empty = empty and not wanted
        yield _failed(path, error) if error else path if wanted else Outcome(path, "skipped")
    if empty:
        yield _failed(folder, InputError(f"{folder}: holds no JPEG, PNG, TIFF, WebP, AVIF or HEIC file"))


class _Planner:
    """Decides what each file needs, from the manifest and from what is already in the output folder."""

    def __init__(self, manifest: Manifest, key: Key, payload: bytes | None, overwrite: bool) -> None:
        self.manifest, self.key, self.payload, self.overwrite = manifest, key, payload, overwrite
        self.reserved: set[bytes] = set()  # IDs under way, which have no line yet
        self.swept: set[Path] = set()

    def plan(self, source: Path, target: Path, quality: int | None) -> Job[Outcome]:
        try:
            data = read_image_bytes(source)
            listed = self.listed_id(target, data)
            if listed and target.is_file() and not self.overwrite:
                return Job(Outcome(source, "kept", output=target, payload=listed))
            check_target(target, self.overwrite, source)
        except LumamarkError as error:
            return Job(_failed(source, error))
        if listed:
            self.sweep(target.parent)
        payload = listed or self.payload or self.manifest.unused_id(self.key, self.reserved)
        self.reserved.add(payload)
        outcome = Outcome(source, "marked", output=target, payload=payload)
        return Job(outcome, data, {"payload": payload, "quality": quality})

    def sweep(self, folder: Path) -> None:
        """Remove the half-written file that a run leaves if it dies between a line and its file."""
        if folder not in self.swept:
            self.swept.add(folder)
            for scratch in folder.glob(".lumamark-*.part"):
                with suppress(OSError):
                    scratch.unlink()

    def listed_id(self, target: Path, data: bytes) -> bytes | None:
        """Return the ID that an earlier run gave to these very bytes, with this key and for this output."""
        line = self.manifest.line_for(target)
        if not line or (line["key_id"], line["source_sha256"]) != (
            self.key.id,
            hashlib.sha256(data).hexdigest(),
        ):
            return None
        payload = bytes.fromhex(line["id"])
        return payload if self.payload in (None, payload) and payload.startswith(self.key.prefix) else None


def embed_folder(
    workers: Workers,
    source: StrPath,
    target: StrPath,
    payload: bytes | None = None,
    *,
    manifest: StrPath | None = None,
    quality: int | None = None,
    overwrite: bool = False,
    credentials: Credentials | None = None,
) -> Iterator[Outcome]:
    """Stamp each picture below `source` into the same place below `target`, as the result is iterated.

    Each gets `payload`, or else an ID of its own. The manifest is `target`/manifest.jsonl unless another is
    given, and files that it shows to be done are kept.
    """
    source, target = Path(source), Path(target)
    if not source.is_dir():
        raise InputError(f"{source}: not a folder")
    if source.resolve().is_relative_to(target.resolve()):
        raise InputError(f"{target}: the output folder must not be the input folder, nor hold it")
    if target.exists() and not target.is_dir():
        raise InputError(f"{target}: the output of a folder is a folder, and this is a file")
    if payload is not None:
        from lumamark.marking.payload import check_payload

        payload = check_payload(payload, workers.recipe.keys[0])
    with Manifest(manifest or target / MANIFEST_NAME, write=True, wait=False) as lines:
        planner = _Planner(lines, workers.recipe.keys[0], payload, overwrite)
        jobs = (
            planner.plan(item, target / item.relative_to(source), quality)
            if isinstance(item, Path)
            else Job(item)
            for item in _pictures(source, without=target)
        )
        for job, value in workers.run(embed_bytes, jobs):
            planner.reserved.discard(job.ticket.payload or b"")
            if isinstance(value, Stamped):
                yield _publish(job, value, planner, credentials)
            else:
                yield job.ticket if value is None else _named(job.ticket.path, value)


def _publish(
    job: Job[Outcome], stamped: Stamped, planner: _Planner, credentials: Credentials | None
) -> Outcome:
    source, target, data = job.ticket.path, job.ticket.output, job.data
    assert target is not None and data is not None
    listed = planner.listed_id(target, data)
    try:
        with naming(source):
            stamped = signed(stamped, data, credentials)
        if not listed and planner.overwrite:
            _remove(target)  # or a run that died after the new line would leave the old file to pass for it
    except LumamarkError as error:
        return _failed(source, error)
    if not listed:
        planner.manifest.add(target, source, data, stamped)  # if this fails, the whole run must stop
    try:
        write_file(target, stamped.data, overwrite=planner.overwrite)
    except LumamarkError as error:
        return _failed(source, error)
    return replace(job.ticket, notes=stamped.notes)


def _remove(target: Path) -> None:
    try:
        target.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"{target}: cannot write: {error.strerror}") from error


def verify_paths(
    workers: Workers, paths: Iterable[StrPath], *, manifest: Manifest | None = None, **options: Any
) -> Iterator[Outcome]:
    """Read files, and the pictures below folders, in order. The options are those of `files.verify_bytes`."""

    def plan(item: Path | Outcome) -> Job[Outcome]:
        if isinstance(item, Outcome):
            return Job(item)
        try:
            return Job(
                Outcome(item, "read"), read_image_bytes(item), {**options, "glimpse": manifest is not None}
            )
        except LumamarkError as error:
            return Job(_failed(item, error))

    items = (item for path in map(Path, paths) for item in (_pictures(path) if path.is_dir() else [path]))
    for job, value in workers.run(verify_bytes, map(plan, items)):
        if isinstance(value, Report):
            yield replace(job.ticket, report=value.against(manifest))
        else:
            yield job.ticket if value is None else _named(job.ticket.path, value)

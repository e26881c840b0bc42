"""The folder runs. Only the calling process writes, and always the manifest's line before the file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lumamark.errors import InputError, LumamarkError, naming
from lumamark.folders.tree import READABLE, STAMPABLE, is_taken, is_within, walk
from lumamark.folders.workers import Job, Workers
from lumamark.keys import Key
from lumamark.pipeline.pool import attempt
from lumamark.pipeline.results import Outcome, Report
from lumamark.pipeline.sources import Source, load
from lumamark.pipeline.stamping import Order, embed_bytes
from lumamark.pipeline.verifying import verify_bytes
from lumamark.provenance import Credentials, Manifest
from lumamark.storage import Inputs, StrPath, check_target

if TYPE_CHECKING:
    from lumamark.video.encoding import Encoding
    from lumamark.video.source import Progress

MANIFEST_NAME = "manifest.jsonl"


def _failed(path: Path | str, error: LumamarkError, named: bool = True) -> Outcome:
    return Outcome(path, "failed", error if named else type(error)(f"{path}: {error}"))


def _files(folder: Path, extensions: Container[str], without: Path | None = None) -> Iterator[Path | Outcome]:
    """Yield the path of each file with one of these extensions, and the outcome of everything else."""
    empty = True
    for path, error in walk(folder, without):
        wanted = error is not None or is_taken(path, extensions)
        empty = empty and not wanted
        yield _failed(path, error) if error else path if wanted else Outcome(path, "skipped")
    if empty:
        yield _failed(folder, InputError(f"{folder}: holds no picture and no video"))


class _Planner:
    """Decides what each file needs, from the manifest and from what is already in the output folder."""

    def __init__(self, manifest: Manifest, key: Key, source: Path, target: Path, overwrite: bool) -> None:
        self.manifest, self.key = manifest, key
        self.reserved: set[bytes] = set()  # IDs under way, which have no line yet
        self.swept: set[Path] = set()
        # An output folder within the input folder may hold originals: all there that no line calls an output.
        within = walk(target) if is_within(target, source) and os.path.isdir(target) else ()
        self.originals = [
            path for path, _ in within if is_taken(path, STAMPABLE) and not manifest.line_for(path)
        ]
        self.inputs = Inputs(
            [*self.originals, *(path for path, _ in walk(source, target))] if overwrite else ()
        )

    def plan(self, order: Order) -> Job[Order | Outcome]:
        source, target = Path(order.source), Path(order.target)
        try:
            data = load(source)
            listed = self.listed_id(order, data)
            if listed and os.path.isfile(target) and not order.overwrite:
                return Job(Outcome(source, "kept", output=target, payload=listed))
            check_target(target, order.overwrite, source, self.inputs)
        except LumamarkError as error:
            return Job(_failed(source, error))
        if listed:
            self.sweep(target.parent)
        order = replace(
            order, payload=listed or order.payload or self.manifest.unused_id(self.key, self.reserved)
        )
        self.reserved.add(order.payload or b"")
        if isinstance(data, Path):  # a video is stamped by the caller, since its encoder uses every core
            return Job(replace(order, quality=None))
        return Job(replace(order, encoding=None), data, {"payload": order.payload, "quality": order.quality})

    def sweep(self, folder: Path) -> None:
        """Remove the half-written file that a run leaves if it dies between a line and its file."""
        if folder not in self.swept:
            self.swept.add(folder)
            for scratch in folder.glob(".lumamark-*.part"):
                with suppress(OSError):
                    scratch.unlink()

    def listed_id(self, order: Order, data: Source) -> bytes | None:
        """Return the ID that an earlier run gave to these very bytes, with this key and for this output."""
        if not (line := self.manifest.line_for(order.target)):
            return None
        digest = hashlib.sha256(data.read_bytes() if isinstance(data, Path) else data).hexdigest()
        payload = bytes.fromhex(line["id"])
        same = (line["key_id"], line["source_sha256"]) == (self.key.id, digest) and order.payload in (
            None,
            payload,
        )
        return payload if same and payload.startswith(self.key.prefix) else None


def embed_folder(
    workers: Workers,
    source: StrPath,
    target: StrPath,
    payload: bytes | None = None,
    *,
    manifest: StrPath | None = None,
    quality: int | None = None,
    encoding: Encoding | None = None,
    overwrite: bool = False,
    credentials: Credentials | None = None,
    progress: Progress | None = None,
) -> Iterator[Outcome]:
    """Stamp each picture and video below `source` into the same place below `target`, as the result is iterated.

    Each gets `payload`, or else an ID of its own. The manifest is `target`/manifest.jsonl unless another is
    given, and files that it shows to be done are kept.
    """
    source, target = Path(source), Path(target)
    if not os.path.isdir(source):
        raise InputError(f"{source}: not a folder")
    if is_within(source, target):
        raise InputError(f"{target}: the output folder must not be the input folder, nor hold it")
    if os.path.lexists(target) and not os.path.isdir(target):
        raise InputError(f"{target}: the output of a folder is a folder, and this is not one")
    if payload is not None:
        from lumamark.marking.format.payload import check_payload

        payload = check_payload(payload, workers.recipe.keys[0])
    with Manifest(manifest or target / MANIFEST_NAME, write=True, wait=False) as lines:
        planner = _Planner(lines, workers.recipe.keys[0], source, target, overwrite)
        yield from (Outcome(path, "skipped") for path in planner.originals)
        settings = (payload, None, quality, encoding, overwrite, credentials)
        jobs: Iterator[Job[Order | Outcome]] = (
            planner.plan(Order(item, target / item.relative_to(source), *settings))
            if isinstance(item, Path)
            else Job(item)
            for item in _files(source, STAMPABLE, without=target)
        )
        for job, value in workers.run(embed_bytes, jobs):
            if isinstance(order := job.ticket, Outcome):
                yield order
                continue
            planner.reserved.discard(order.payload or b"")
            if isinstance(value, LumamarkError):
                yield _failed(order.source, value, named=False)
            else:
                yield _finish(order, job.data or Path(order.source), value, planner, workers, progress)


def _finish(
    order: Order, data: Source, stamped: Any, planner: _Planner, workers: Workers, progress: Progress | None
) -> Outcome:
    """Sign, list and write a picture that a worker has stamped, or do all of that for a video."""
    manifest = None if planner.listed_id(order, data) else planner.manifest
    try:
        if stamped is None:
            stamped = order.fill(workers.marker(), data, manifest, progress)
        else:
            with naming(order.source):
                stamped = order.sign(stamped, data)
            order.list(stamped, data, manifest)
            order.write(stamped)
    except LumamarkError as error:
        return _failed(order.source, error)
    return Outcome(order.source, "marked", None, Path(order.target), stamped.payload, stamped.notes)


def verify_paths(
    workers: Workers,
    paths: Iterable[StrPath],
    *,
    manifest: Manifest | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Read files, and the pictures and videos below folders, in order, with the options of `files.verify_bytes`."""
    options["glimpse"] = manifest is not None

    def plan(item: Path | Outcome) -> Job[Path | Outcome]:
        try:
            data = None if isinstance(item, Outcome) else load(item)
        except LumamarkError as error:
            return Job(_failed(Path(str(item)), error))
        return Job(item, data, options) if isinstance(data, bytes) else Job(item)

    folders = ((path, os.path.isdir(path)) for path in map(Path, paths))
    items = (
        item for path, is_folder in folders for item in (_files(path, READABLE) if is_folder else [path])
    )
    for job, value in workers.run(verify_bytes, map(plan, items)):
        if isinstance(path := job.ticket, Outcome):
            yield path
            continue
        if value is None:  # a video is read here, from its file
            value = attempt(partial(verify_bytes, data=path, progress=progress, **options), workers.marker())
        if isinstance(value, Report):
            value = attempt(value.against, manifest)
        yield (
            Outcome(path, "read", report=value) if isinstance(value, Report) else _failed(path, value, False)
        )

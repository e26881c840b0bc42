"""The folder runs. Only the calling process writes, and always the manifest's line before the file."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lumamark.errors import FileError, InputError, LumamarkError, TimestampError, naming
from lumamark.folders.planning import Planner
from lumamark.folders.tree import READABLE, STAMPABLE, is_taken, is_within, walk
from lumamark.folders.workers import Job, Workers
from lumamark.pipeline.pool import attempt
from lumamark.pipeline.results import Outcome, Report
from lumamark.pipeline.sources import Source, load
from lumamark.pipeline.stamping import Order, embed_bytes
from lumamark.pipeline.verifying import verify_bytes
from lumamark.records.fields import check_fields
from lumamark.records.lines import StoreError
from lumamark.records.opening import check_opened
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.media.video.encoding import Encoding
    from lumamark.media.video.source import Progress
    from lumamark.provenance import Credentials
    from lumamark.records.lookup import Store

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


@contextmanager
def _sole_run(target: Path) -> Iterator[None]:
    """Keep a second run out of an output folder, since each would sweep away the other's files."""
    try:
        target.mkdir(parents=True, exist_ok=True)
        folder = os.open(target, os.O_RDONLY)
    except OSError as error:
        raise FileError(f"{target}: cannot write: {error.strerror}") from error
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"{target}: another run is writing this folder") from None
        except OSError:  # NFS cannot lock a folder
            pass
        yield
    finally:
        os.close(folder)


def embed_folder(
    workers: Workers,
    source: StrPath,
    target: StrPath,
    payload: bytes | None = None,
    *,
    manifest: StrPath | None = None,
    fields: Mapping[str, str] | None = None,
    detail: int = 1,
    quality: int | None = None,
    encoding: Encoding | None = None,
    overwrite: bool = False,
    credentials: Credentials | None = None,
    progress: Progress | None = None,
    on_problem: Callable[[str], None] | None = None,
) -> Iterator[Outcome]:
    """Stamp each picture and video below `source` into the same place below `target`, as the result is iterated.

    Each gets `payload`, or else an ID of its own. The manifest is `target`/manifest.jsonl unless another is
    given, and files that it shows to be done are kept. `on_problem` is as for `Manifest`.
    """
    from lumamark.records.manifest import Manifest

    workers.recipe.keys[0].check_stamps()
    check_fields(fields)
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
    with (
        _sole_run(target),
        Manifest(manifest or target / MANIFEST_NAME, write=True, on_problem=on_problem) as lines,
    ):
        planner = Planner(lines, workers, source, target, overwrite)
        yield from (Outcome(path, "skipped") for path in planner.originals)
        settings = (payload, None, quality, encoding, overwrite, credentials, fields, detail)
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
                yield _finish(order, job.data or Path(order.source), value, planner, progress)


def _finish(order: Order, data: Source, stamped: Any, planner: Planner, progress: Progress | None) -> Outcome:
    """Sign, record and write a picture that a worker has stamped, or do all of that for a video."""
    try:
        if stamped is None:
            stamped = order.fill(planner.workers.marker(), data, planner.manifest, progress)
        else:
            with naming(order.source):
                stamped = order.sign(stamped, data)
            order.record(stamped, data, planner.key, planner.manifest)
            order.write(stamped)
    except (StoreError, TimestampError):  # no later file would fare better
        raise
    except LumamarkError as error:
        return _failed(order.source, error)
    return Outcome(order.source, "marked", None, Path(order.target), stamped.payload, stamped.notes)


def verify_paths(
    workers: Workers,
    paths: Iterable[StrPath],
    *,
    manifest: Store | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Read files, and the pictures and videos below folders, in order, with the options of `files.verify_bytes`."""
    check_opened(manifest)
    keys, options["glimpse"] = workers.recipe.keys, options.get("glimpse") or manifest is not None
    if workers.cluster and any(key.kind == "reader" for key in keys):
        raise InputError(
            "a cluster's workers cannot reach the records, so they need the fleet key or a device key"
        )
    if manifest is not None and not workers.cluster:
        options["checker"] = manifest.checker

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
            value = attempt(partial(value.against, manifest), keys)
        yield (
            Outcome(path, "read", report=value) if isinstance(value, Report) else _failed(path, value, False)
        )

"""What a folder run has left to do, so that it can be stopped and run again."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lumamark.errors import FileError, LumamarkError
from lumamark.folders.tree import STAMPABLE, is_taken, is_within, walk
from lumamark.folders.workers import Job, Workers
from lumamark.pipeline.results import Outcome
from lumamark.pipeline.sources import Source, load, sha256_of
from lumamark.pipeline.stamping import Order
from lumamark.pipeline.verifying import verify_bytes
from lumamark.records.lines import StoreError
from lumamark.storage import Inputs, check_target

if TYPE_CHECKING:
    from lumamark.records import Manifest, Record


class Planner:
    """Decides what each file needs, from the manifest and from what is already in the output folder."""

    def __init__(
        self, manifest: Manifest, workers: Workers, source: Path, target: Path, overwrite: bool
    ) -> None:
        self.manifest, self.workers, self.key = manifest, workers, workers.recipe.keys[0]
        self.reserved: set[bytes] = set()  # IDs under way, which have no line yet
        self.swept: set[Path] = set()
        # An output folder within the input folder may hold originals: all there that no line calls an output.
        within = walk(target) if is_within(target, source) and os.path.isdir(target) else ()
        self.originals = [
            path for path, _ in within if is_taken(path, STAMPABLE) and not manifest.lists(path)
        ]
        self.inputs = Inputs(
            [*self.originals, *(path for path, _ in walk(source, target))] if overwrite else ()
        )

    def plan(self, order: Order) -> Job[Order | Outcome]:
        source, target = Path(order.source), Path(order.target)
        try:
            data = load(source)
            earlier = self.records_for(order, data)
            if earlier and os.path.isfile(target) and not order.overwrite:
                return Job(Outcome(source, "kept", output=target, payload=self.id_of(target, earlier)))
            check_target(target, order.overwrite, source, self.inputs)
        except StoreError:
            raise
        except LumamarkError as error:
            return Job(Outcome(source, "failed", error))
        if earlier:
            self.sweep(target.parent)
            payload = earlier[0].payload
            recorded = frozenset(each.line.get("sha256") for each in earlier if each.payload == payload)
            order = replace(order, payload=payload, recorded=recorded)
        order = order.prepared(self.key, self.manifest, self.reserved)
        self.reserved.add(order.payload or b"")
        if isinstance(data, Path):  # a video is stamped by the caller, since its encoder uses every core
            return Job(replace(order, quality=None))
        return Job(
            replace(order, encoding=None),
            data,
            {"payload": order.payload, "quality": order.quality, "detail": order.detail, "recorded": True},
        )

    def sweep(self, folder: Path) -> None:
        """Remove the half-written file that a run leaves if it dies between a line and its file."""
        if folder not in self.swept:
            self.swept.add(folder)
            for scratch in folder.glob(".lumamark-*.part"):
                with suppress(OSError):
                    scratch.unlink()

    def records_for(self, order: Order, data: Source) -> list[Record]:
        """Return the records that earlier runs made of this very order and these bytes, the latest first."""
        records = self.manifest.records_of(order.target, self.key)
        facts = (sha256_of(data), dict(order.fields or {})) if records else None
        return [
            each
            for each in records
            if (each.line.get("source_sha256"), each.fields) == facts
            and order.payload in (None, each.payload)
            and each.payload.startswith(self.key.prefix)
        ]

    def id_of(self, target: Path, records: list[Record]) -> bytes:
        """Return the ID of an output, if it is the file that one of these records describes."""
        sha256 = sha256_of(target)
        for record in records:
            if record.line.get("sha256") == sha256:
                return record.payload
        if unhashed := [each.payload for each in records if not each.line.get("sha256")]:  # version 1 lines
            with suppress(LumamarkError):
                found = verify_bytes(self.workers.marker(), load(target), search="none").result.payload
                if found in unhashed:
                    return found
        raise FileError(f"{target}: not the file that was stamped, and is left as it is; --force replaces it")

"""Engines on disk. Only one that has passed its check is stored, with the timings that "auto" goes by."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lumamark.backends.card import Card
from lumamark.errors import FileError
from lumamark.storage import cache_folder, read_file, write_file

_LIMIT_BYTES = 1 << 31


@dataclass(frozen=True)
class Entry:
    plan: bytes  # the serialised engine
    gpu_ms: float  # a call at the usual size, with its copies
    cpu_ms: float  # the same call on ONNX Runtime

    @property
    def is_faster(self) -> bool:
        return self.gpu_ms < self.cpu_ms


def path_of(card: Card, name: str, facts: str) -> Path:
    """`facts` is all that an engine depends on beside the network: the GPU, TensorRT and the profile."""
    return cache_folder() / f"{_prefix(card, name)}{hashlib.sha256(facts.encode()).hexdigest()[:16]}.engine"


def may_hold(card: Card) -> bool:
    """Say whether each of a card's networks has an engine here, for whatever GPU."""
    try:
        files = [path.name for path in cache_folder().iterdir()]
    except OSError:
        return False
    return all(any(file.startswith(_prefix(card, name)) for file in files) for name in card.networks)


def read(path: Path) -> Entry | None:
    """Return None for an engine that is missing or damaged: TensorRT trusts the bytes that it is given."""
    with suppress(FileError, ValueError, KeyError, TypeError):
        line, plan = read_file(path, _LIMIT_BYTES, "engine", replaceable=True).split(b"\n", 1)
        header = json.loads(line)
        if header["sha256"] == hashlib.sha256(plan).hexdigest():
            return Entry(plan, float(header["gpu_ms"]), float(header["cpu_ms"]))
    return None


def write(path: Path, entry: Entry) -> None:
    header = {
        "sha256": hashlib.sha256(entry.plan).hexdigest(),
        "gpu_ms": entry.gpu_ms,
        "cpu_ms": entry.cpu_ms,
    }
    write_file(path, json.dumps(header).encode() + b"\n" + entry.plan, overwrite=True)


def _prefix(card: Card, name: str) -> str:
    checksum = hashlib.sha256(card.networks[name][1].encode())  # a card's own text never goes into a path
    return f"{checksum.hexdigest()[:24]}-"

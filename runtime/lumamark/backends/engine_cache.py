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
_CALLS_TO_REPAY = 300  # "auto" takes an engine that wins back its loading in ten seconds of video


@dataclass(frozen=True)
class Entry:
    plan: bytes  # the serialised engine
    gpu_ms: float  # a call at the usual size, with its copies
    cpu_ms: float  # the same call on ONNX Runtime
    load_ms: float = 0.0  # what each process pays first
    kernels: bytes = b""  # TensorRT for RTX's runtime cache, without which each process would compile

    @property
    def is_faster(self) -> bool:
        return self.gpu_ms + self.load_ms / _CALLS_TO_REPAY < self.cpu_ms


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
        line, body = read_file(path, _LIMIT_BYTES, "engine", replaceable=True).split(b"\n", 1)
        header = json.loads(line)
        if header["sha256"] == hashlib.sha256(body).hexdigest():
            gpu_ms, cpu_ms, load_ms = (float(header[name]) for name in ("gpu_ms", "cpu_ms", "load_ms"))
            return Entry(body[: header["plan_bytes"]], gpu_ms, cpu_ms, load_ms, body[header["plan_bytes"] :])
    return None


def write(path: Path, entry: Entry) -> None:
    body = entry.plan + entry.kernels
    header = {
        "sha256": hashlib.sha256(body).hexdigest(),
        "plan_bytes": len(entry.plan),
        "load_ms": entry.load_ms,
        "gpu_ms": entry.gpu_ms,
        "cpu_ms": entry.cpu_ms,
    }
    write_file(path, json.dumps(header).encode() + b"\n" + body, overwrite=True)


def _prefix(card: Card, name: str) -> str:
    checksum = hashlib.sha256(card.networks[name][1].encode())  # a card's own text never goes into a path
    return f"{checksum.hexdigest()[:24]}-"

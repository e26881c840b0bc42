"""Compiled kernels on disk: one file each, named by a hash of all that it depends on.

So a file is never stale, processes need no lock, and a folder holds wherever it is copied.
"""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np

from lumamark.jit.families import Family
from lumamark.jit.fingerprint import digest_of_module
from lumamark.jit.loader import numba_folder
from lumamark.storage import cache_folder

INSTALLED = Path(__file__).parent.parent / "__pycache__" / "kernels"
_CHECKSUM_BYTES = 32


def folders() -> list[Path]:
    """Return where kernels are looked for. A new one goes into the first of these that is writable."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return [Path(chosen, "lumamark")] if chosen else [INSTALLED, cache_folder() / "kernels"]


@cache
def _toolchain() -> object:
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sys.platform
    numba = hashlib.sha256(next(numba_folder().glob("_version.py*")).read_bytes()).digest()
    settings = [os.environ.get(f"NUMBA_{name}") for name in ("BOUNDSCHECK", "DEBUGINFO")]
    ours = [digest_of_module(f"lumamark.jit.{name}") for name in ("compiler", "loader")]
    return python, np.__version__, numba, llvmlite.__version__, settings, ours


def name_of(kernel: str, family: Family, *facts: object) -> str:
    key = hashlib.sha256(repr((_toolchain(), family, facts)).encode()).hexdigest()
    return f"{kernel}-{family.name}-{key[:32]}.nbc"


def read(name: str) -> bytes | None:
    """Return None for a file that is missing or, as after a power cut, damaged."""
    for folder in folders():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if hashlib.sha256(data[_CHECKSUM_BYTES:]).digest() == data[:_CHECKSUM_BYTES]:
                return data[_CHECKSUM_BYTES:]
    return None


def write(name: str, data: bytes) -> None:
    """Raises OSError if no folder takes it."""
    folder = writable_folder() or folders()[-1]
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f"{os.urandom(8).hex()}.part"
    try:
        scratch.write_bytes(hashlib.sha256(data).digest() + data)
        scratch.replace(folder / name)
    finally:
        scratch.unlink(missing_ok=True)


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def count(family: Family) -> int:
    """Return how many files there are for a family, those of earlier versions included."""
    return sum(len(list(folder.glob(f"*-{family.name}-{32 * '?'}.nbc"))) for folder in folders())

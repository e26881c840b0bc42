"""Reading and atomic writing of files. No input is replaced, and an output is as private as its sources."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from lumamark.errors import FileError

StrPath = str | os.PathLike[str]
File = StrPath | int  # by name, or by an open descriptor such as STANDARD_INPUT

STANDARD_INPUT = 0
STREAM = "-"  # in place of a path
_PIPE_READ_BYTES = 1 << 16


class Inputs:
    """A set of files, each known by its device and inode, so that no other name or link can disguise it."""

    def __init__(self, files: Iterable[File] = ()) -> None:
        self._identities: set[int] = set()
        for file in files:
            self.add(file)

    def add(self, file: File) -> None:
        if status := _status(file):
            self._identities.add(status.st_dev << 64 | status.st_ino)

    def __contains__(self, file: File) -> bool:
        status = _status(file)
        return status is not None and status.st_dev << 64 | status.st_ino in self._identities


_guarded: ContextVar[Inputs | None] = ContextVar("guarded", default=None)
_unfinished: set[Path] = set()


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Within this block, no file that `read_file` has read or `note_input` was given can be replaced."""
    token = _guarded.set(Inputs())
    try:
        yield
    finally:
        _guarded.reset(token)


def note_input(file: File) -> None:
    """Guard an input that is not read by `read_file`."""
    if (inputs := _guarded.get()) is not None:
        inputs.add(file)


def is_input(file: File) -> bool:
    """Say whether `guarding_inputs` guards this file."""
    return file in (_guarded.get() or ())


def read_file(path: StrPath, limit_bytes: int, what: str, *, replaceable: bool = False) -> bytes:
    """Return a file's bytes. `what` names its kind, as in "key file", for the errors.

    A `replaceable` file, such as a cache or an earlier output, does not count as an input.
    """
    try:
        with Path(path).open("rb") as file:
            if not replaceable:
                note_input(file.fileno())
            data = read_stream(file, limit_bytes)
    except OSError as error:
        raise FileError(f"{path}: cannot read this {what}: {error.strerror}") from error
    if data is None:
        raise FileError(f"{path}: larger than the {limit_bytes:,} bytes allowed for this {what}")
    return data


def cache_folder() -> Path:
    """Return where engines and CUDA kernels are kept."""
    if chosen := os.environ.get("LUMAMARK_CACHE"):
        return Path(chosen)
    # Unlike Path.home, this does not raise for a container's user who has no home.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "lumamark")  # noqa: PTH111


def read_stream(file: BinaryIO, limit_bytes: int) -> bytes | None:
    """Return the rest of a file or a pipe, or None if that is past the limit."""
    size = 0
    with suppress(OSError):  # a stream in memory has no descriptor
        size = os.fstat(file.fileno()).st_size
    parts: list[bytes] = []
    total = 0
    # A read sets aside all that it asks for, so asking for the limit would fail on a board with little memory.
    while max(size, total) <= limit_bytes:
        if not (part := file.read(max(size - total, _PIPE_READ_BYTES))):
            return b"".join(parts)
        parts.append(part)
        total += len(part)
    return None


@contextmanager
def atomic_output(
    path: StrPath, *, overwrite: bool = False, private: bool = False, sources: Iterable[File] = ()
) -> Iterator[Path]:
    """Yield a scratch file that becomes `path`, whole, only if the block succeeds. Missing folders are made.

    From the start, nobody can read it who cannot read the `sources` of its content and the file that it
    replaces. A `private` file is its owner's alone.
    """
    target, sources = Path(path), tuple(sources)
    scratch = target.parent / f".lumamark-{secrets.token_hex(8)}.part"
    try:
        _refuse(target, overwrite, sources)
        target.parent.mkdir(parents=True, exist_ok=True)
        _unfinished.add(scratch)
        try:
            _create(scratch, 0o600 if private else 0o666, (target, *sources))
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            _refuse(target, overwrite, sources)  # the block may have read more inputs
            _publish(scratch, target, overwrite)
        finally:
            scratch.unlink(missing_ok=True)
            _unfinished.discard(scratch)
    except OSError as error:
        raise FileError(f"{path}: cannot write: {error.strerror or error}") from error


def write_file(
    path: StrPath,
    data: bytes,
    *,
    overwrite: bool = False,
    private: bool = False,
    sources: Iterable[File] = (),
) -> None:
    """Write `data` to `path`, as `atomic_output` does."""
    with atomic_output(path, overwrite=overwrite, private=private, sources=sources) as scratch:
        scratch.write_bytes(data)


def remove_unfinished() -> None:
    """Remove this process's scratch files, for a program that is about to die of a signal."""
    for scratch in list(_unfinished):
        with suppress(OSError):
            scratch.unlink()


def refuse_existing(target: StrPath, overwrite: bool = False) -> None:
    """Fail now, and not after the work, if `target` is there and may not be replaced."""
    _refuse(target, overwrite, ())


def check_target(target: StrPath, overwrite: bool, *sources: File | Inputs) -> None:
    """As `refuse_existing`, for a command that has --force. Not even that replaces one of its inputs."""
    _refuse(target, overwrite, sources, "; --force replaces it")


def _refuse(target: StrPath, overwrite: bool, sources: Iterable[File | Inputs], advice: str = "") -> None:
    # Where the file will be once its folders are made: `missing/../a.jpg` does not exist until then.
    place = Path(os.path.realpath(Path(target).parent), Path(target).name)
    if not os.path.lexists(place):
        return
    if is_input(place) or any(place in (s if isinstance(s, Inputs) else Inputs([s])) for s in sources):
        raise FileError(f"{target}: this is the input, which is never overwritten; choose another output")
    if os.path.exists(place) and not _status(place):
        raise FileError(f"{target}: this is a folder, a device or a pipe, and the output is a file")
    if not overwrite:
        raise FileError(f"{target}: already exists, and is left as it is{advice}")


def _status(file: File) -> os.stat_result | None:
    """Return the status of a regular file, and None for anything else."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _create(scratch: Path, mode: int, models: Iterable[File]) -> None:
    """Make an empty file that is closed to all who cannot read one of `models`."""
    groups = set()
    for status in filter(None, map(_status, models)):
        if not status.st_mode & stat.S_IRGRP:
            mode &= ~(stat.S_IRWXG | stat.S_IRWXO)
        elif not status.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
            groups.add(status.st_gid)
    scratch.touch(mode, exist_ok=False)
    if groups - {scratch.stat().st_gid}:
        scratch.unlink()  # not chmod: somebody of the wrong group may have opened it already
        scratch.touch(mode & ~stat.S_IRWXG, exist_ok=False)


def _publish(scratch: Path, target: Path, overwrite: bool) -> None:
    if overwrite:
        scratch.replace(target)
        return
    try:
        os.link(scratch, target)  # unlike a rename, fails if another writer got there first
    except OSError:
        refuse_existing(target, overwrite)
        scratch.replace(target)  # a camera's FAT card has no hard links

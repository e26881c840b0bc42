"""Telling pictures from videos. A source is a file's bytes, or the path of a video, which may be any size."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import cast

from lumamark.errors import FileError
from lumamark.media.images import formats
from lumamark.media.video import containers
from lumamark.storage import STREAM, StrPath, note_input

Source = bytes | Path

_HEAD_BYTES = 1024
_PART_BYTES = 1 << 20


def load(path: StrPath) -> Source:
    """Return what the pipeline takes for a file. Its content says what it is, or failing that its name."""
    path = Path(path)
    with suppress(OSError, FileError):  # whoever opens it next says what is wrong
        if path.is_file():  # a pipe can be read only once
            head = head_of(path)
            if not _is_picture(head) and (containers.is_video(path) or is_video(head)):
                note_input(path)
                return path
    return formats.read_image_bytes(path)


def head_of(source: Source) -> bytes:
    """Return enough of a file to tell its kind."""
    if isinstance(source, bytes):
        return source[:_HEAD_BYTES]
    with source.open("rb") as file:
        return file.read(_HEAD_BYTES)


def sha256_of(source: Source) -> str:
    """Return a file's hash in hex, without holding a video in memory."""
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    digest = hashlib.sha256()
    try:
        with source.open("rb") as file:
            while part := file.read(_PART_BYTES):
                digest.update(part)
    except OSError as error:
        raise FileError(f"{source}: cannot read this file: {error.strerror}") from error
    return digest.hexdigest()


def is_video(source: Source) -> bool:
    """Say whether this is a video, and not a picture. Bytes that are neither are an error."""
    if isinstance(source, Path) or _is_picture(source):
        return isinstance(source, Path)
    if containers.sniff(head_of(source)) is None:
        formats.sniff(source)
    return True


def format_of(source: Source) -> str:
    """Return a picture's format or a video's container, or "" for a video that only its name announces."""
    head = head_of(source)
    return (containers.sniff(head) or "") if is_video(source) else formats.sniff(cast(bytes, source))


def _is_picture(data: bytes) -> bool:
    with suppress(FileError):
        return bool(formats.sniff(data))
    return False


def name_of(path: StrPath) -> StrPath:
    """Return what an error calls a source."""
    return "standard input" if path == STREAM else path

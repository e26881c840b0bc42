"""Finding the pictures and videos in a folder."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator
from pathlib import Path

from lumamark.errors import FileError
from lumamark.media.images.formats import EXTENSIONS, READABLE_EXTENSIONS
from lumamark.media.video import containers

STAMPABLE = frozenset({*EXTENSIONS, *containers.CONTAINERS})
READABLE = READABLE_EXTENSIONS | containers.EXTENSIONS


def walk(folder: Path, without: Path | None = None) -> Iterator[tuple[Path, FileError | None]]:
    """Yield every entry below `folder` but subfolders, sorted, and each unreadable folder with its error.

    Hidden names and the folder `without` are passed over, and links to folders are not followed.
    """
    try:
        with os.scandir(folder) as entries:
            names = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    except OSError as error:
        yield folder, FileError(f"{folder}: cannot read this folder: {error.strerror}")
        return
    for name, is_folder in names:
        if name.startswith("."):
            continue
        if not is_folder:
            yield folder / name, None
        elif without is None or os.path.realpath(folder / name) != os.path.realpath(without):
            yield from walk(folder / name, without)


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def is_taken(path: Path, extensions: Container[str]) -> bool:
    """Whether a folder run takes this entry. A dangling link counts, so that it is reported."""
    return path.suffix.lower() in extensions and (os.path.isfile(path) or not os.path.exists(path))


def count_files(folder: Path, extensions: Container[str], without: Path | None = None) -> int:
    """Return how many files a run will meet."""
    return sum(error is not None or is_taken(path, extensions) for path, error in walk(folder, without))

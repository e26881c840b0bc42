"""The failures that a caller can expect."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class LumamarkError(Exception):
    """Base of every expected failure. The message is one line that names the cause."""


class InputError(LumamarkError, ValueError):
    """A picture, payload or option that cannot be used."""


class LimitError(InputError):
    """Input past a stated size limit."""


class FileError(LumamarkError):
    """A file that cannot be read or written."""


class KeyFileError(FileError):
    """A key file that is damaged or of the wrong kind."""


class TimestampError(LumamarkError):
    """A timestamp authority that is down or answers wrongly, or a timestamp that does not check."""


class ModelError(LumamarkError):
    """A model that is missing or damaged, or a backend that cannot run it."""


class EmbedError(LumamarkError):
    """The mark did not read back, even when strengthened."""


class AlreadyMarkedError(EmbedError):
    """The picture already carries a mark of one of the keys' fleets."""


class MissingExtraError(LumamarkError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def naming(name: object, *kinds: type[LumamarkError]) -> Iterator[None]:
    """Put a file's name before the message of an expected failure, or only of these kinds, unless it is there."""
    try:
        yield
    except LumamarkError as error:
        if (not kinds or isinstance(error, kinds)) and not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the package {error.name}, from the '{extra}' extra: run {install_line(extra)}"
        ) from error


def install_line(extra: str) -> str:
    """Say how to add an extra. It never names lumamark to pip, which might find a stranger's package on PyPI."""
    import shlex
    from importlib import metadata

    line = f'pip install ".[{extra}]" in a clone of lumamark'
    with suppress(metadata.PackageNotFoundError):
        listed = (requirement.partition(";") for requirement in metadata.requires("lumamark") or ())
        packages = [package for package, _, marker in listed if re.search(rf"['\"]{extra}['\"]", marker)]
        line += f" or, without one, pip install {shlex.join(packages)}"
    return line

"""What the audio commands have in common."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.cli.options import PATH
from lumamark.cli.output import quoted
from lumamark.errors import FileError

if TYPE_CHECKING:
    from lumamark.audio import AudioRecord, Basis

basis_option = click.option(
    "--basis",
    "basis_file",
    type=PATH,
    help="A basis from `lumamark audio train`, in place of the shipped one.",
)


def load_basis(path: Path | None) -> Basis | None:
    from lumamark.audio import Basis

    return Basis.load(path) if path else None


def certificate_paths(arguments: Sequence[Path]) -> list[Path]:
    from lumamark.audio.certificate import certificate_files

    paths = [
        path for given in arguments for path in (certificate_files(given) if given.is_dir() else [given])
    ]
    if not paths:
        raise FileError(f"{arguments[0]}: this folder holds no audio certificate")
    return list(dict.fromkeys(paths))


def describe_record(record: AudioRecord | None) -> str:
    """Return a clause with the date and the fields, to end a line."""
    if record is None:
        return ""
    fields = (f", {name} {quoted(value)}" for name, value in sorted(record.fields.items()))
    return f"; registered {record.registered}{''.join(fields)}"

"""Options that several commands share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lumamark.cli.output import warn
from lumamark.cli.repeating import KEY_PATHS
from lumamark.keys import Key

if TYPE_CHECKING:
    from lumamark.records.lookup import Store

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(readable=False, path_type=Path)  # whoever opens it says what is wrong with it


def _load_keys(context: click.Context, parameter: click.Parameter, paths: Sequence[str]) -> tuple[Key, ...]:
    context.meta[KEY_PATHS] = paths
    return tuple(map(Key.load, paths))


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


key_option = click.option(
    "--key",
    "keys",
    type=click.Path(readable=False),
    multiple=True,
    required=True,
    envvar="LUMAMARK_KEY",
    show_envvar=True,
    metavar="KEYFILE",
    callback=_load_keys,
    help="A key file. Repeat it, or separate names by : in the variable, to read with several; the first stamps.",
)
source_argument = click.argument("source", metavar="INPUT", type=PATH)
model_option = click.option("--model", default="lattice", help="A shipped model's name, or a card's path.")
backend_option = click.option("--backend", default="auto", help="What runs the networks; see `doctor`.")
strength_option = click.option("--strength", default=1.0, help="Multiplies the mark's amplitude, up to 16.")
quality_option = click.option(
    "--quality", type=click.IntRange(1, 100), help="For lossy formats.  [default: a JPEG's own]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each file.")
force_option = click.option("--force", is_flag=True, help="Replace an existing output.")

# Give `keys`, `model` and `backend`; and with them `strength`. All four go into a `Recipe`.
reader_options = together(key_option, model_option, backend_option)
marker_options = together(reader_options, strength_option)

# Give `payload_hex` and `text`, for `parse_payload`.
payload_options = together(
    click.option("--payload", "payload_hex", metavar="HEX", help="The ID: 1 to 32 bytes in hex, or a UUID."),
    click.option("--text", help="The ID as text, at most 32 bytes of UTF-8."),
)

# Give `manifests` and `registry`, for `stored_records`.
record_options = together(
    click.option(
        "--manifest",
        "manifests",
        multiple=True,
        metavar="FILE",
        help="Judge each mark by its record in here. Repeatable.",
    ),
    click.option(
        "--registry",
        envvar="LUMAMARK_REGISTRY",
        show_envvar=True,
        metavar="REGISTRY",
        help="Or in this SQLite file or postgresql:// database, which also knows what is revoked.",
    ),
)


def stored_records(
    keys: Sequence[Key], given: Mapping[str, Any], write: bool = False, timestamp_roots: str | None = None
) -> AbstractContextManager[Store | None]:
    """Open what `record_options` name. Manifests on the command line go before a registry in the environment."""
    from lumamark.records.opening import open_store

    inherited = (
        click.get_current_context().get_parameter_source("registry") == click.core.ParameterSource.ENVIRONMENT
    )
    registry = None if given["manifests"] and inherited else given["registry"]
    return open_store(
        keys, given["manifests"], registry, write=write, on_problem=warn, timestamp_roots=timestamp_roots
    )


worker_options = together(
    click.option(
        "-j", "--jobs", type=click.IntRange(1), help="Processes for many files.  [default: all cores]"
    ),
    click.option("--cluster", metavar="ADDRESS", help="Give many files to this Dask scheduler's workers."),
)


def parse_size(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    """Read an option's WIDTHxHEIGHT."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})", text.strip())):
        raise click.BadParameter(f"a size is WIDTHxHEIGHT, such as 1920x1080, not {text!r}")
    return int(match[1]), int(match[2])


def output_for(source: str, output: str) -> Path:
    """Return the file to write: `output`, or the input's name within it if it is a folder."""
    return Path(output, Path(source).name) if os.path.isdir(output) or output.endswith("/") else Path(output)

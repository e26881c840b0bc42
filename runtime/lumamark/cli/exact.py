"""What the commands for hidden data and seals share: files that keep exact pixels, and "not found"."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from lumamark.cli.output import EXIT_NOT_FOUND, printable, warn
from lumamark.errors import InputError, LumamarkError, naming
from lumamark.storage import check_target, write_file

if TYPE_CHECKING:
    import numpy as np

    from lumamark.files import Picture


def read_for(source: Path, output: Path | None, force: bool) -> Picture:
    """Read a picture, but first refuse an output that could not keep its exact pixels."""
    from lumamark import files

    if output and not files.is_lossless(output):
        raise InputError(f"{output}: this format is lossy, and would change pixels; write .png or .tif")
    if output:
        check_target(output, force, source)
    return files.read_image(source)


def write_pixels(output: Path, picture: Picture, pixels: np.ndarray, force: bool, *sources: Path) -> None:
    """Write `pixels` with the metadata of `picture`."""
    from lumamark.files import formats

    with naming(output):
        data = formats.encode_image(picture.with_pixels(pixels), formats.format_for(output))
    write_file(output, data, overwrite=force, sources=sources)
    if picture.left_out:
        warn(f"{output}: left out {', '.join(picture.left_out)}")


def not_found(source: Path, error: LumamarkError, as_json: bool, **details: object) -> NoReturn:
    """Report that a picture does not hold what was looked for, and exit."""
    if as_json:
        click.echo(json.dumps({"path": str(source), "found": False, "reason": str(error), **details}))
    else:
        click.echo(printable(f"{source}: {error}"))
    sys.exit(EXIT_NOT_FOUND)

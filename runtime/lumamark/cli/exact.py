"""What the commands for hidden data and seals share: files that keep exact pixels, and "not found"."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from lumamark.cli.output import EXIT_NOT_FOUND, printable, warn
from lumamark.errors import InputError, naming
from lumamark.storage import check_target, write_file

if TYPE_CHECKING:
    import numpy as np

    from lumamark.media.images.picture import Picture


def read_for(source: Path, output: Path | None, force: bool) -> Picture:
    """Read a picture, but first refuse an output that could not keep its exact pixels."""
    from lumamark.media.images import formats

    if output and not formats.is_lossless(output):
        raise InputError(f"{output}: this format is lossy, and would change pixels; write .png or .tif")
    if output:
        check_target(output, force, source)
    return formats.read_image(source)


def fitted(picture: Picture, output: Path) -> Picture:
    """Return a picture as `output` will hold it. Its pixels stay the same."""
    from lumamark.media.images import formats

    with naming(output):
        return formats.converted(picture, formats.format_for(output))


def write_pixels(output: Path, picture: Picture, pixels: np.ndarray, force: bool, *sources: Path) -> None:
    """Write `pixels` with the metadata of `picture`, and say what of it is converted or left out."""
    from lumamark.media.images import formats

    picture, format = fitted(picture, output), formats.format_for(output)
    with naming(output):
        data = formats.encode_image(picture.with_pixels(pixels), format)
    write_file(output, data, overwrite=force, sources=sources)
    for note in formats.notes_for(picture, format):
        warn(f"{output}: {note}")


def not_found(source: Path, reason: object, as_json: bool, **details: object) -> NoReturn:
    """Report that a picture does not hold what was looked for, and exit."""
    if as_json:
        click.echo(json.dumps({"path": str(source), "found": False, "reason": str(reason), **details}))
    else:
        click.echo(printable(f"{source}: {reason}"))
    sys.exit(EXIT_NOT_FOUND)

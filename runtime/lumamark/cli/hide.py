"""`lumamark hide` and `lumamark restore`."""

from __future__ import annotations

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.cli.exact import not_found, read_for, write_pixels
from lumamark.cli.options import PATH, force_option, json_option, source_argument
from lumamark.cli.output import counted, printable
from lumamark.storage import atomic_output, check_target, read_file

if TYPE_CHECKING:
    import numpy as np


_DATA_LIMIT_BYTES = 100_000_000  # more than the largest picture holds


@click.command()
@source_argument
@click.option("-o", "--output", type=PATH, help="The marked picture: PNG or TIFF.")
@click.option("--data", "data_file", type=PATH, metavar="FILE", help="Hide this file's bytes.")
@click.option("--text", help="Hide this text.")
@click.option("--capacity", "only_capacity", is_flag=True, help="Only print how many bytes INPUT can hold.")
@click.option(
    "--predictor",
    type=click.Choice(["auto", "lasso", "rhombus"]),
    default="auto",
    help="rhombus is several times faster; auto takes whichever changes this picture less.",
)
@click.option("--support", default=26, metavar="N", help="The pixels that the LASSO predicts from, 4 to 34.")
@click.option("--window", default=17, metavar="L", help="The rows that the LASSO trains on, 1 to 32.")
@force_option
def hide(
    source: Path,
    output: Path | None,
    data_file: Path | None,
    text: str | None,
    only_capacity: bool,
    predictor: str,
    support: int,
    window: int,
    force: bool,
) -> None:
    """Hide data in a picture, reversibly. The data is not encrypted."""
    from lumamark import rdh
    from lumamark.media.images import formats

    if only_capacity:
        if output or data_file or text is not None:
            raise click.UsageError("--capacity hides nothing, so it takes no -o, --data or --text")
        click.echo(f"{printable(source)}: can hold {rdh.capacity(formats.read_image(source).pixels):,} bytes")
        return
    if output is None or (data_file is None) == (text is None):
        raise click.UsageError("give -o OUTPUT and either --data FILE or --text TEXT; or --capacity alone")
    data = read_file(data_file, _DATA_LIMIT_BYTES, "data file") if data_file else os.fsencode(text or "")
    picture = read_for(source, output, force)
    marked = rdh.hide(picture.pixels, data, predictor=predictor, support=support, window=window)
    write_pixels(output, picture, marked, force, source, *filter(None, [data_file]))
    click.echo(
        f"{printable(output)}: hides {counted(len(data), 'byte')}, at {_psnr(picture.pixels, marked):.1f} dB"
    )


@click.command()
@source_argument
@click.option("-o", "--output", type=PATH, help="Write the original picture here: PNG or TIFF.")
@click.option(
    "--data", "data_file", type=PATH, metavar="FILE", help="Write the data here, not to the screen."
)
@json_option
@force_option
def restore(source: Path, output: Path | None, data_file: Path | None, as_json: bool, force: bool) -> None:
    """Get back what `hide` hid, and the original picture.

    With --json it prints `path`, `found`, and a `reason` if that is false; or else `bytes` and, without --data,
    the `data` in hex.
    """
    from lumamark import rdh

    if data_file:
        check_target(data_file, force, source)
        if output and os.path.realpath(output) == os.path.realpath(data_file):
            raise click.UsageError("--data and -o need a file each")
    picture = read_for(source, output, force)
    with ExitStack() as outputs:  # the data file appears only if the picture is written too
        scratch = data_file and outputs.enter_context(
            atomic_output(data_file, overwrite=force, sources=[source])
        )
        try:
            original, data = rdh.restore(picture.pixels)
        except rdh.RestoreError as error:
            not_found(source, error, as_json)
        if scratch:
            scratch.write_bytes(data)
        if output:
            write_pixels(output, picture, original, force, source)
    if as_json:
        found = {"path": str(source), "found": True, "bytes": len(data)}
        click.echo(json.dumps(found if data_file else {**found, "data": data.hex()}))
    else:
        where = f", written to {printable(data_file)}" if data_file else _as_text(data)
        click.echo(f"{printable(source)}: {counted(len(data), 'byte')}{where}")


def _as_text(data: bytes) -> str:
    try:
        return f": {printable(data.decode())}"
    except UnicodeDecodeError:
        return ", not text; --data FILE saves them"


def _psnr(original: np.ndarray, marked: np.ndarray) -> float:
    import cv2

    return cv2.PSNR(original, marked, 256**original.itemsize - 1)

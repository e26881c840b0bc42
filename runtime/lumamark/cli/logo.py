"""`lumamark logo`: a black-and-white logo as the mark."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.cli import options
from lumamark.cli.output import printable, warn
from lumamark.errors import EmbedError, naming
from lumamark.keys import Key
from lumamark.storage import check_target, write_file

if TYPE_CHECKING:
    from lumamark.marking.grid import GridMarker

_LEGIBLE_ERRORS = 0.1  # with a larger share of wrong pixels, a logo is hard to make out

_key_option = click.option(
    "--key",
    "key_file",
    type=options.PATH,
    required=True,
    envvar="LUMAMARK_KEY",
    metavar="KEYFILE",
    help="A key file.",
)
_model_option = click.option("--model", default="lee", help="lee, dari, or a card's path.")


@click.group()
def logo() -> None:
    """Hide a black-and-white logo in a picture, and get it back."""


@logo.command()
@options.source_argument
@click.option("--logo", "logo_file", type=options.PATH, required=True, help="Any picture file.")
@click.option("-o", "--output", type=options.PATH, required=True, help="The marked picture.")
@_key_option
@_model_option
@options.strength_option
@options.backend_option
@options.quality_option
@options.force_option
def embed(
    source: Path,
    logo_file: Path,
    output: Path,
    key_file: Path,
    model: str,
    strength: float,
    backend: str,
    quality: int | None,
    force: bool,
) -> None:
    """Hide a logo, stretched to one pixel for each 16x16 of INPUT, and read it back."""
    from lumamark.logo import read_logo
    from lumamark.media.images import formats

    check_target(output, force, source, logo_file)
    format = formats.format_for(output)
    marker = _load(key_file, model, backend, strength)
    original = formats.read_image_bytes(source)
    with naming(source):
        picture = formats.decode_for_stamping(original, format)
        upright = picture.upright()
        formats.check_encodable(picture, format, quality)
        rows, columns = marker.grid_shape(upright)
    bits = read_logo(logo_file, rows, columns)

    marked = picture.with_upright(marker.embed(upright, bits))
    with naming(output):
        data = formats.encode_image(marked, format, quality=quality)
    wrong = (marker.extract(formats.decode_image(data).upright()) != bits).mean()
    if wrong > _LEGIBLE_ERRORS:
        raise EmbedError(
            f"{source}: {wrong:.0%} of the logo reads back wrong, so nothing was written; "
            "raise --strength or --quality"
        )
    write_file(output, data, overwrite=force, sources=[source, logo_file])
    click.echo(f"{printable(output)}: carries a {columns}x{rows} logo; {wrong:.2%} of it reads back wrong")
    for note in formats.notes_for(picture, format):
        warn(f"{output}: {note}")


@logo.command()
@options.source_argument
@click.option("-o", "--output", type=options.PATH, required=True, help="The recovered logo, best as PNG.")
@_key_option
@_model_option
@options.backend_option
@options.force_option
def extract(source: Path, output: Path, key_file: Path, model: str, backend: str, force: bool) -> None:
    """Write out the logo of a picture that has its original size and frame.

    A logo has no tag: an unmarked picture, or another key or model, gives noise.
    """
    from lumamark.logo import to_picture
    from lumamark.media.images import formats
    from lumamark.media.images.picture import Picture

    check_target(output, force, source)
    format = formats.format_for(output)
    marker = _load(key_file, model, backend)
    upright = formats.read_image(source).upright()
    with naming(source):
        bits = marker.extract(upright)
    data = formats.encode_image(Picture(to_picture(bits)), format)
    write_file(output, data, overwrite=force, sources=[source])
    click.echo(f"{printable(output)}: {bits.shape[1]}x{bits.shape[0]} pixels")


def _load(key_file: Path, model: str, backend: str, strength: float = 1.0) -> GridMarker:
    from lumamark.marking.grid import GridMarker

    return GridMarker(Key.load(key_file), model, strength, backend)

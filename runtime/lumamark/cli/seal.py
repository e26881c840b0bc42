"""`lumamark seal` and `lumamark unseal`."""

from __future__ import annotations

import json
from datetime import datetime, timezone
from pathlib import Path

import click

from lumamark.cli.exact import not_found, read_for, write_pixels
from lumamark.cli.options import PATH, force_option, json_option, source_argument
from lumamark.cli.output import printable


@click.command()
@source_argument
@click.option("-o", "--output", type=PATH, required=True, help="The sealed picture: PNG or TIFF.")
@click.option("--key", "key_file", required=True, metavar="KEYFILE", help="From `lumamark keygen --signing`.")
@click.option("--device", help="The name of the camera, for the record.")
@click.option("--time", help="The time of the capture, for the record.  [default: now, in UTC]")
@click.option("--note", help="Free text for the record. Anyone can read it.")
@force_option
def seal(
    source: Path,
    output: Path,
    key_file: str,
    device: str | None,
    time: str | None,
    note: str | None,
    force: bool,
) -> None:
    """Sign a picture's pixels, and hide the signature in them reversibly."""
    import lumamark

    signer = lumamark.SigningKey.load(key_file)
    picture = read_for(source, output, force)
    time = time or datetime.now(timezone.utc).isoformat(timespec="seconds")
    given = {"device": device, "time": time, "note": note}
    record = {name: value for name, value in given.items() if value is not None}
    write_pixels(output, picture, lumamark.seal(picture.pixels, signer, record), force, source)
    click.echo(f"{printable(output)}: sealed by {signer.public_key.id}")


@click.command()
@source_argument
@click.option("--key", "key_file", required=True, metavar="KEYFILE.pub", help="The signer's public key.")
@click.option("-o", "--output", type=PATH, help="Write the original picture here: PNG or TIFF.")
@json_option
@force_option
def unseal(source: Path, key_file: str, output: Path | None, as_json: bool, force: bool) -> None:
    """Check that no pixel has changed since a signer sealed the picture, and show the record."""
    import lumamark
    from lumamark.rdh import NoSealError, OtherSignerError

    public_key = lumamark.PublicKey.load(key_file)
    picture = read_for(source, output, force)
    try:
        original, record = lumamark.unseal(picture.pixels, public_key)
    except NoSealError as error:
        not_found(source, error, as_json, signer=None)
    except OtherSignerError as error:
        not_found(source, error, as_json, signer=error.signer_id)
    if output:
        write_pixels(output, picture, original, force, source)
    if as_json:
        click.echo(
            json.dumps({"path": str(source), "found": True, "signer": public_key.id, "record": record})
        )
        return
    click.echo(f"{printable(source)}: pixels unchanged since sealed by {public_key.id}")
    for name, value in record.items():
        click.echo(printable(f"  {name}: {value}"))

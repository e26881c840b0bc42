"""`lumamark seal` and `lumamark unseal`."""

from __future__ import annotations

import json
from datetime import datetime, timezone
from pathlib import Path

import click

from lumamark.cli.exact import fitted, not_found, read_for, write_pixels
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
    """Sign a picture's pixels and how they are shown, and hide the signature in them reversibly."""
    import lumamark

    signer = lumamark.SigningKey.load(key_file)
    picture = fitted(read_for(source, output, force), output)
    time = time or datetime.now(timezone.utc).isoformat(timespec="seconds")
    given = {"device": device, "time": time, "note": note}
    record = {name: value for name, value in given.items() if value is not None}
    sealed = lumamark.seal(picture.pixels, signer, record, look=picture.look())
    write_pixels(output, picture, sealed, force, source)
    click.echo(f"{printable(output)}: sealed by {signer.public_key.id}")


@click.command()
@source_argument
@click.option(
    "--key",
    "key_files",
    multiple=True,
    required=True,
    metavar="KEYFILE.pub",
    help="A signer's public key. Repeat it for several.",
)
@click.option("-o", "--output", type=PATH, help="Write the original picture here: PNG or TIFF.")
@json_option
@force_option
def unseal(source: Path, key_files: tuple[str, ...], output: Path | None, as_json: bool, force: bool) -> None:
    """Check that a picture has not changed since a signer sealed it, and show the record."""
    from lumamark.rdh.sealing import judge_seal
    from lumamark.signing import PublicKey

    signers = list(map(PublicKey.load, key_files))
    picture = read_for(source, output, force)
    verdict = judge_seal(picture, signers)
    if verdict.original is None or verdict.record is None:
        not_found(source, verdict.reason, as_json, signer=verdict.signer)
    if output:
        write_pixels(output, picture, verdict.original, force, source)
    if as_json:
        click.echo(json.dumps({"path": str(source), **verdict.as_json()}))
        return
    limit = "" if verdict.covers_look else "; this seal does not cover orientation or colour tags"
    click.echo(f"{printable(source)}: pixels unchanged since sealed by {verdict.signer}{limit}")
    for name, value in verdict.record.items():
        click.echo(printable(f"  {name}: {value}"))

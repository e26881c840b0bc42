"""`lumamark keygen`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.cli.output import printable
from lumamark.errors import LumamarkError
from lumamark.keys import Key


@click.command()
@click.argument("keyfile", type=click.Path(path_type=Path))
@click.option("--device", type=int, metavar="NUMBER", help="Derive this device's key from the fleet key.")
@click.option(
    "--key", "fleet_file", envvar="LUMAMARK_KEY", metavar="KEYFILE", help="The fleet key, for --device."
)
@click.option("--signing", is_flag=True, help="Make a key for seals and certificates, and KEYFILE.pub.")
def keygen(keyfile: Path, device: int | None, fleet_file: str | None, signing: bool) -> None:
    """Make a key file that only you can read. An existing file is never overwritten."""
    if signing and device is not None:
        raise click.UsageError("--signing and --device make different kinds of key; choose one")
    if signing:
        _write_signing_pair(keyfile)
    elif device is not None:
        if fleet_file is None:
            raise click.UsageError("--device needs the fleet key: give --key KEYFILE")
        key = Key.load(fleet_file).for_device(device)
        key.save(keyfile)
        click.echo(
            f"{printable(keyfile)}: device {device} of fleet {key.id}; its IDs start with {key.prefix.hex()}"
        )
    else:
        key = Key.generate()
        key.save(keyfile)
        click.echo(f"{printable(keyfile)}: fleet key {key.id}")


def _write_signing_pair(keyfile: Path) -> None:
    from lumamark.signing import SigningKey

    signer = SigningKey.generate()
    public_file = Path(f"{keyfile}.pub")
    signer.save(keyfile)
    try:
        signer.public_key.save(public_file)
    except LumamarkError:
        keyfile.unlink()  # never leave a new key beside another signer's public key
        raise
    click.echo(
        f"{printable(keyfile)}: signing key {signer.public_key.id}; public key in {printable(public_file)}"
    )

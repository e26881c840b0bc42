"""`lumamark keygen`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.cli.output import counted, printable
from lumamark.cli.tables import read_table
from lumamark.errors import FileError, InputError, LumamarkError, naming
from lumamark.keys import Key, check_device_number, check_name


@click.command()
@click.argument("keyfile", type=click.Path(path_type=Path))
@click.option("--device", type=int, metavar="NUMBER", help="Issue this device's key from the fleet key.")
@click.option("--name", help="The device's name, which every reader of its pictures is told.")
@click.option(
    "--devices",
    metavar="FILE.csv",
    help="Issue a key for each row's device and name, into the folder KEYFILE.",
)
@click.option("--reader", is_flag=True, help="Issue a key that reads recorded IDs, and cannot stamp.")
@click.option(
    "--key", "fleet_file", envvar="LUMAMARK_KEY", metavar="KEYFILE", help="The fleet key, to issue from."
)
@click.option("--signing", is_flag=True, help="Make a key for seals and certificates, and KEYFILE.pub.")
def keygen(
    keyfile: Path,
    device: int | None,
    name: str | None,
    devices: str | None,
    reader: bool,
    fleet_file: str | None,
    signing: bool,
) -> None:
    """Make a key file that only you can read, by default a new fleet key. No file is ever overwritten."""
    kinds = {
        "--signing": signing,
        "--device": device is not None,
        "--devices": devices is not None,
        "--reader": reader,
    }
    chosen = [option for option, given in kinds.items() if given]
    if len(chosen) > 1:
        raise click.UsageError(f"{' and '.join(chosen)} make different kinds of key; choose one")
    if name is not None and device is None:
        raise click.UsageError("--name is a device's name, and needs --device NUMBER")
    if signing:
        _write_signing_pair(keyfile)
    elif not chosen:
        _write(Key.generate(), keyfile)
    elif fleet_file is None:
        raise click.UsageError(f"{chosen[0]} needs the fleet key: give --key KEYFILE")
    else:
        fleet = Key.load(fleet_file)
        with naming(fleet_file):
            fleet.fleet_signer("issues keys")
        if devices is not None:
            _write_many(fleet, devices, keyfile)
        else:
            _write(fleet.for_reader() if device is None else fleet.for_device(device, name), keyfile)


def _write(key: Key, keyfile: Path) -> None:
    key.save(keyfile)
    what = {
        "fleet": f"fleet key {key.id}",
        "reader": f"reader key of fleet {key.id}",
        "device": f"device {key.device} of fleet {key.id}; its IDs start with {key.prefix.hex()}",
    }
    click.echo(f"{printable(keyfile)}: {what[key.kind]}")


def _write_many(fleet: Key, table: str, folder: Path) -> None:
    """Write nothing unless every row is good. Files from an earlier run of the same rows are kept."""
    keys = {folder / f"{number}.key": fleet.for_device(number, name) for number, name in _read_devices(table)}
    kept = {path for path in keys if path.exists()}
    for path in sorted(kept):
        if Key.load(path).certificate != keys[path].certificate:
            raise FileError(f"{path}: already holds another key or name, and is left as it is")
    for path in keys.keys() - kept:
        keys[path].save(path)
    before = f", of which {len(kept):,} were there" if kept else ""
    click.echo(f"{printable(folder)}: {counted(len(keys), 'device key')} of fleet {fleet.id}{before}")


def _read_devices(table: str) -> list[tuple[int, str | None]]:
    """Read the rows below the header, which has the columns `device` and `name`."""
    names: dict[int, str | None] = {}

    def take(cells: dict[str, str]) -> None:
        digits = cells.get("device", "")
        number = check_device_number(int(digits) if digits.isdecimal() and len(digits) < 20 else digits)
        if number in names:
            raise InputError(f"device {number} is listed twice")
        names[number] = check_name(cells.get("name"))

    read_table(table, "list of devices", ["device", "name"], take)
    if not names:
        raise InputError(f"{table}: lists no device")
    return list(names.items())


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

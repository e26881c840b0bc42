"""`lumamark registry`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING

import click

from lumamark.cli import credentials, options
from lumamark.cli.output import EXIT_ERROR, EXIT_NOT_FOUND, counted, printable, warn
from lumamark.cli.verdicts import describe_record
from lumamark.errors import FileError, InputError
from lumamark.ids import parse_payload
from lumamark.keys import Key
from lumamark.times import time_of

if TYPE_CHECKING:
    from lumamark.records.lines import Tally
    from lumamark.records.listing import Entry
    from lumamark.records.registry import Registry

_location = click.argument("location", metavar="REGISTRY")
_manifests = click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")


@click.group()
def registry() -> None:
    """Keep a fleet's signed records. A REGISTRY is a SQLite file, or a postgresql:// URL."""


def _opened(location: str, create: bool = False, timestamp_trust: str | None = None) -> Registry:
    from lumamark.records.registry import Registry

    return Registry(
        location, create=create, on_problem=warn, timestamp_roots=credentials.roots(timestamp_trust)
    )


@registry.command()
@_location
@_manifests
@options.key_option
@_json
def add(location: str, manifests: tuple[str, ...], keys: tuple[Key, ...], as_json: bool) -> None:
    """Add the records that the fleet signed. Twice is harmless, and a missing registry is made.

    Any key of the fleet checks signatures. The fleet key also adopts unsigned lines, and so vouches for them.
    A line that is refused is named and stops nothing else; the exit status is then 2.
    """
    for key in keys:  # before a registry is made
        key.checked_authority()
    with _opened(location, create=True) as store:
        _add_each(manifests, lambda path: store.add_manifest(path, keys), as_json)


@registry.command()
@click.argument("url")
@_manifests
@_json
def upload(url: str, manifests: tuple[str, ...], as_json: bool) -> None:
    """Send signed records to the registry of the server at URL. It needs no key and no token."""
    from lumamark.records import uploading

    _add_each(manifests, lambda path: uploading.upload(url, path, warn), as_json)


def _add_each(manifests: Sequence[str], add: Callable[[str], Tally], as_json: bool) -> None:
    from lumamark.records.database import RegistryError

    failed = False
    for path in manifests:
        try:
            tally = add(path)
        except RegistryError:
            raise
        except FileError as error:
            warn(error)
            failed = True
            if as_json:
                click.echo(json.dumps({"path": path, "error": str(error)}))
            continue
        failed = failed or tally.refused > 0
        counts = {
            "already there": tally.known,
            "unsigned and adopted": tally.adopted,
            "of revoked devices": tally.revoked,
            "refused": tally.refused,
        }
        said = ", ".join([f"{tally.added:,} added", *(f"{n:,} {what}" for what, n in counts.items() if n)])
        click.echo(
            json.dumps({"path": path, **asdict(tally), "error": None})
            if as_json
            else printable(f"{path}: {said}")
        )
    if failed:
        sys.exit(EXIT_ERROR)


def _fleet_key(keys: Sequence[Key], does: str) -> Key:
    if len(keys) > 1:
        raise click.UsageError("give the one fleet key that this is about")
    keys[0].fleet_signer(does)
    return keys[0]


def _parse_time(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise click.BadParameter(f"a time is written as 2027-01-31T12:00:00Z, not {text!r}") from None


@registry.command()
@_location
@click.option("--device", type=int, metavar="NUMBER", required=True, help="The device that was lost.")
@click.option("--since", metavar="TIME", callback=_parse_time, help="When it was lost.  [default: now]")
@options.key_option
def revoke(location: str, device: int, since: datetime | None, keys: tuple[Key, ...]) -> None:
    """Distrust a device's records that arrive from now on, whatever time they claim. It cannot be undone.

    Records that the registry received earlier stay good, so add the honest ones first.
    """
    fleet = _fleet_key(keys, "revokes a device")
    with _opened(location) as store:
        since_us = store.revoke(device, fleet, since)
        if not any(store.entries(fleet, device=device)):
            warn(
                f"{store.name} has no record of device {device} of fleet {fleet.id}; is that the one you meant?"
            )
    click.echo(f"device {device}: revoked for records received from {time_of(since_us)} on")


@registry.command()
@_location
@click.argument("id_hex", metavar="[ID]", required=False)
@options.payload_options
@options.key_option
def withdraw(
    location: str, id_hex: str | None, payload_hex: str | None, text: str | None, keys: tuple[Key, ...]
) -> None:
    """Distrust every record of one ID, which is given in hex or with --text. It cannot be undone."""
    fleet = _fleet_key(keys, "withdraws an ID")
    if not (payload := _one_id(id_hex, payload_hex, text)):
        raise click.UsageError("give the ID to withdraw")
    with _opened(location) as store:
        if not any(store.entries(fleet, payload=payload)):
            raise InputError(f"{store.name}: has no record of {payload.hex()} under key {fleet.id}")
        store.withdraw(payload, fleet)
    click.echo(f"{payload.hex()}: withdrawn")


@registry.command()
@_location
@credentials.timestamp_url_option
@credentials.timestamp_trust_option
def timestamp(location: str, timestamp_url: str | None, timestamp_trust: str | None) -> None:
    """Have an RFC 3161 authority timestamp the records that have no timestamp yet. It is sent only hashes."""
    if (authority := credentials.authority(timestamp_url, timestamp_trust)) is None:
        raise click.UsageError("name the authority with --timestamp-url")
    with _opened(location) as store:
        batches = store.timestamp(authority)
    count = sum(size for size, _ in batches)
    click.echo(
        f"{counted(count, 'record')} existed by {batches[-1][1]}"
        if batches
        else "no record is without a timestamp"
    )


def _one_id(id_hex: str | None, payload_hex: str | None, text: str | None) -> bytes | None:
    if id_hex is not None and payload_hex is not None:
        raise click.UsageError("give the ID once")
    return parse_payload(payload_hex if id_hex is None else id_hex, text)


@registry.command()
@_location
@click.argument("id_hex", metavar="[ID]", required=False)
@options.payload_options
@click.option("--device", type=int, metavar="NUMBER", help="Only this device's IDs.")
@options.key_option
@credentials.timestamp_trust_option
@_json
def show(
    location: str,
    id_hex: str | None,
    payload_hex: str | None,
    text: str | None,
    device: int | None,
    keys: tuple[Key, ...],
    timestamp_trust: str | None,
    as_json: bool,
) -> None:
    """List the records of an ID, of a device or, with the revocations, of the whole fleet.

    Each signature is checked. The exit status is 1 if an ID or a device has no record.
    """
    payload, found = _one_id(id_hex, payload_hex, text), False
    with _opened(location, timestamp_trust=timestamp_trust) as store:
        for entry, revoked in store.entries(keys, payload=payload, device=device):
            found = True
            click.echo(_as_json(entry, revoked) if as_json else printable(_in_words(entry, revoked)))
        if payload is not None or device is not None:
            if not found:
                warn(f"{store.name}: no such record")
                sys.exit(EXIT_NOT_FOUND)
            return
        for name, since_us in (each for key in keys for each in store.revocations(key).items()):
            key_id, kind, what = name.split("/")
            since = time_of(since_us or 0) if kind == "device" else None
            said = (
                f"device {what}: revoked for records received from {since} on"
                if since
                else f"{what}: withdrawn"
            )
            subject = {kind: int(what) if since else what}
            click.echo(
                json.dumps({"revocation": subject, "key_id": key_id, "since": since}) if as_json else said
            )


def _as_json(entry: Entry, revoked: bool) -> str:
    line = entry.record.line
    listing = entry.listing("")
    facts = {
        name: getattr(listing, name)
        for name in ("path", "device", "time", "fields", "signer", "received", "existed_by")
    }
    kept = {name: line.get(name) for name in ("id", "key_id", "sha256", "source", "source_sha256")}
    return json.dumps({**kept, **facts, "revoked": revoked})


def _in_words(entry: Entry, revoked: bool) -> str:
    listing = entry.listing("")
    parts = [
        describe_record(listing),
        f"received {listing.received}",
        listing.path,
        "REVOKED" if revoked else None,
    ]
    return f"{entry.record.payload.hex()}: {'; '.join(filter(None, parts))}"


@registry.command()
@_location
@click.option(
    "-o", "--output", required=True, metavar="REGISTRY", help="A new file, or an empty PostgreSQL database."
)
@click.option("--public/--private", default=True, help="Leave out paths and private fields, or keep them.")
@click.option(
    "--key", hidden=True, multiple=True, expose_value=False
)  # not needed, but its siblings take one
@options.force_option
def export(location: str, output: str, public: bool, force: bool) -> None:
    """Copy the records, their times of receipt and the revocations: by default a snapshot for a kiosk.

    Timestamps are copied too. With --private it is a backup.
    """
    from lumamark.records.database import is_url
    from lumamark.storage import check_target

    with _opened(location) as store:
        if not is_url(output):
            check_target(output, force)
        count = store.export(output, private=not public, overwrite=force)
    click.echo(f"exported {counted(count, 'record')}, {'without' if public else 'with'} the private parts")

"""`lumamark audio register` and `add`."""

from __future__ import annotations

import os
import sys
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import credentials
from lumamark.cli.audio.shared import basis_option, certificate_paths, describe_record, load_basis
from lumamark.cli.options import PATH, payload_options, together
from lumamark.cli.output import EXIT_ERROR, printable
from lumamark.cli.progress import follow
from lumamark.cli.tables import read_table
from lumamark.errors import InputError
from lumamark.ids import parse_payload
from lumamark.storage import refuse_existing

if TYPE_CHECKING:
    from lumamark.audio.certificate import Mark
    from lumamark.folders.recordings import Recording

_field_options = together(
    click.option(
        "--field",
        "fields",
        multiple=True,
        metavar="NAME=VALUE",
        help="For each record in the registry. Only title and author are public.",
    ),
    click.option(
        "--fields-from",
        type=PATH,
        metavar="FILE.csv",
        help="Each file's own fields: a column `file`, with its path within the folder, and a column for each field.",
    ),
    click.option("--replace-fields", is_flag=True, help="Change fields that a record has already."),
)


@click.command()
@click.argument("recording", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="The certificate to write, or their folder.  [default: RECORDING.lmcert; none with --registry]",
)
@click.option("--key", "key_file", type=PATH, required=True, help="From `lumamark keygen --signing`.")
@payload_options
@click.option("--logo", type=PATH, help="The mark as a picture file, reduced to 32x32 in black and white.")
@click.option(
    "--registry", metavar="REGISTRY", help="Index it in this SQLite file or postgresql:// database."
)
@_field_options
@click.option("-j", "--jobs", type=click.IntRange(1), help="Processes for a folder.  [default: all cores]")
@basis_option
@credentials.timestamp_url_option
@credentials.timestamp_trust_option
def register(recording: Path, output: Path | None, registry: str | None, **given: Any) -> None:
    """Sign a certificate for an audio file, a video's sound, or each one in a folder. No file is ever overwritten.

    Run it again to resume a folder. A file that fails stops no other, and the exit status is then 2.
    """
    from lumamark.audio.basis import shipped_basis
    from lumamark.audio.certificate import SUFFIX
    from lumamark.cores import usable_cores
    from lumamark.folders.recordings import Recording, Registrar, recordings_in
    from lumamark.records import Catalogue
    from lumamark.signing import SigningKey

    if registry is None and any(given[name] for name in ("fields", "fields_from", "replace_fields")):
        raise click.UsageError("fields are kept in a registry: give one with --registry")
    mark = _mark(parse_payload(given["payload_hex"], given["text"]), given["logo"])
    signer, basis = SigningKey.load(given["key_file"]), load_basis(given["basis_file"]) or shipped_basis()
    authority = credentials.authority(given["timestamp_url"], given["timestamp_trust"])
    is_folder = recording.is_dir()
    if is_folder:
        recordings = list(recordings_in(recording, output if registry is not None else output or recording))
        if all(each.status == "skipped" for each in recordings):
            raise InputError(f"{recording}: this folder holds no recording")
    elif registry is None:
        refuse_existing(output := output or Path(f"{recording}{SUFFIX}"))
        recordings = [Recording(recording, output)]
    else:
        recordings = [Recording(recording, output)]
    _assign_fields(recordings, [recording], given)

    def show(each: Recording) -> str:
        if (
            (certificate := each.certificate)
            and not each.error
            and not (is_folder and each.status == "known")
        ):
            existed = f"; existed by {certificate.existed_by(authority.roots)}" if authority else ""
            click.echo(
                printable(
                    f"{each.output or each.path}: {certificate.duration_s:.1f} s in {len(bytes(certificate)):,} bytes, "
                    f"signed by {certificate.signer.id}{describe_record(each.record)}{existed}"
                )
            )
        return each.status

    with ExitStack() as stack:
        catalogue = None if registry is None else stack.enter_context(Catalogue(registry, create=True))
        registrar = Registrar(mark, signer, basis, catalogue, authority, given["replace_fields"])
        _report(
            registrar.run(recordings, given["jobs"] or usable_cores()), recordings if is_folder else (), show
        )


@click.command()
@click.argument("registry")
@click.argument("certificates", type=PATH, nargs=-1, required=True)
@click.option("--key", "key_file", type=PATH, help="Their signing key, which fields need.")
@_field_options
@basis_option
def add(registry: str, certificates: tuple[Path, ...], **given: Any) -> None:
    """Index CERTIFICATES, which are files or folders, in a registry. It is made if it is missing.

    Twice is harmless. A file that fails stops no other, and the exit status is then 2.
    """
    from lumamark.folders.recordings import Recording, add_certificates
    from lumamark.records import Catalogue
    from lumamark.signing import SigningKey

    if not given["key_file"] and (given["fields"] or given["fields_from"]):
        raise click.UsageError("fields are signed: give the certificates' signing key with --key")
    signer = SigningKey.load(given["key_file"]) if given["key_file"] else None
    basis, files = load_basis(given["basis_file"]), list(map(Recording, certificate_paths(certificates)))
    _assign_fields(files, certificates, given)
    with Catalogue(registry, create=True) as catalogue:
        added = add_certificates(files, catalogue, signer, basis, given["replace_fields"])
        _report(added, files, lambda each: each.status)


def _report(
    outcomes: Iterator[Recording], counted: Sequence[Recording], show: Callable[[Recording], str]
) -> None:
    total = sum(each.status != "skipped" for each in counted)
    if follow(outcomes, show, (lambda: total) if counted else None)["failed"]:
        sys.exit(EXIT_ERROR)


def _mark(payload: bytes | None, logo: Path | None) -> Mark:
    from lumamark.audio.certificate import LOGO_SIDE, checked_mark

    if payload is not None and logo is None:
        return checked_mark(payload)
    if logo is not None and payload is None:
        from lumamark.logo import read_logo

        return read_logo(logo, LOGO_SIDE, LOGO_SIDE)
    raise click.UsageError("give the mark with exactly one of --text, --payload and --logo")


def _assign_fields(files: list[Recording], arguments: Sequence[Path], given: Mapping[str, Any]) -> None:
    """Give each file the common fields, and its own row's. Nothing is done unless every row is good."""
    from lumamark.records.fields import check_fields, parse_fields

    common, listed = parse_fields(given["fields"]), set()
    roots = [Path(), *(path if path.is_dir() else path.parent for path in arguments)][::-1]
    by_path = {_spelling(each.path): each for each in files if each.status != "skipped"}
    for each in files:
        each.fields = common

    def take(cells: dict[str, str]) -> None:
        name = cells.pop("file", "")
        paths = (_spelling(root / spelt) for spelt in (name, name.replace("\\", "/")) for root in roots)
        path = next(filter(by_path.__contains__, paths), None)
        if path is None:
            raise InputError(f"{name!r} is not among the files that are given")
        if path in listed:
            raise InputError(f"{name!r} is listed twice")
        listed.add(path)
        by_path[path].fields = check_fields(
            {**common, **{field: text for field, text in cells.items() if text}}
        )

    if given["fields_from"]:
        read_table(given["fields_from"], "list of fields", ["file"], take)


def _spelling(path: Path) -> str:
    """A Mac writes a name's accents as separate characters, and a spreadsheet does not."""
    return unicodedata.normalize("NFC", os.path.abspath(path))  # noqa: PTH100  (a link keeps its name)

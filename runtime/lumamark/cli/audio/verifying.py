"""`lumamark audio verify` and `show`."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import credentials
from lumamark.cli.audio.shared import basis_option, certificate_paths, describe_record, load_basis
from lumamark.cli.options import PATH
from lumamark.cli.output import EXIT_ERROR, EXIT_NOT_FOUND, printable, quoted, warn
from lumamark.errors import InputError, LumamarkError, TimestampError, naming
from lumamark.ids import as_text
from lumamark.storage import refuse_existing, write_file

if TYPE_CHECKING:
    from lumamark.audio import AudioRecord, Basis, Certificate, Match
    from lumamark.signing import PublicKey

    # Matches, or one miss, each with the name of its certificate; and whether every certificate could be read.
    Findings = tuple[list[tuple[str | None, Match]], bool]

_AUDIBLE_SEMITONES = 0.2

_key_option = click.option(
    "--key", "key_file", type=PATH, required=True, help="The trusted signer's public key (.pub)."
)


@click.command()
@click.argument("clip", type=PATH)
@click.argument("certificates", type=PATH, nargs=-1)
@click.option(
    "--registry", metavar="REGISTRY", help="Look in this registry's index, in place of CERTIFICATES."
)
@_key_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each match.")
@click.option("--logo-out", type=PATH, help="Write the best match's logo, as signed, to this picture.")
@click.option("--extracted-out", type=PATH, help="Write that logo as read from the clip, errors and all.")
@basis_option
@credentials.timestamp_trust_option
def verify(clip: Path, certificates: tuple[Path, ...], registry: str | None, **given: Any) -> None:
    """Look for a clip in CERTIFICATES, which are files or folders, and print each match, best first.

    Another signer's certificate is not found. A damaged one is named, and the others are still searched.
    A JSON line has `path`, `certificate`, `existed_by`, and the members of a match from /v1/audio.

    Exit status: 0 found, 1 not found, 2 error, or not found while a certificate could not be read.
    """
    from lumamark.signing import PublicKey

    if bool(certificates) == (registry is not None):
        raise click.UsageError("give either CERTIFICATES or --registry")
    if registry is not None and given["basis_file"]:
        raise click.UsageError("a registry keeps its certificates' bases, so it takes no --basis")
    logos = given["logo_out"], given["extracted_out"]
    for output in filter(None, logos):
        refuse_existing(output)
    public_key, roots = PublicKey.load(given["key_file"]), credentials.roots(given["timestamp_trust"])
    if registry is None:
        findings, whole = _in_files(clip, certificates, public_key, load_basis(given["basis_file"]))
    else:
        findings, whole = _in_registry(clip, registry, public_key)
    for name, match in findings:
        time = _existed_by(name, match.certificate, roots) if match.found and match.certificate else None
        click.echo(
            json.dumps({"path": str(clip), "certificate": name, **match.as_json(), "existed_by": time})
            if given["as_json"]
            else printable(_sentence(clip, name, match) + (f"; existed by {time}" if time else ""))
        )
    best = findings[0][1]
    if not best.found:
        sys.exit(EXIT_NOT_FOUND if whole else EXIT_ERROR)
    if any(logos):
        _write_logos(best, *logos)


@click.command()
@click.argument("registry")
@_key_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each certificate.")
def show(registry: str, key_file: Path, as_json: bool) -> None:
    """List a signer's certificates in a registry, with their dates and fields. Each signature is checked."""
    from lumamark.records import Catalogue
    from lumamark.signing import PublicKey

    with Catalogue(registry, on_problem=warn) as catalogue:
        for certificate, record in catalogue.entries(PublicKey.load(key_file)):
            name, duration_s = _name(certificate, record), certificate.duration_s
            click.echo(
                json.dumps({"certificate": name, "duration_s": duration_s, "record": vars(record)})
                if as_json
                else printable(
                    f"{name}: {_mark_text(certificate)}, {duration_s:.1f} s{describe_record(record)}"
                )
            )


def _in_files(clip: Path, arguments: Sequence[Path], public_key: PublicKey, basis: Basis | None) -> Findings:
    from lumamark.audio.decoding import from_file
    from lumamark.audio.evidence import THRESHOLD
    from lumamark.audio.matching import match_chunks

    paths = certificate_paths(arguments)
    loaded = {path: one for path in paths if (one := _load_or_report(path, public_key, basis))}
    if not loaded:
        sys.exit(EXIT_ERROR)
    with naming(clip, InputError):
        matches = match_chunks(from_file(clip), list(loaded.values()), public_key, basis)
    ranked = sorted(
        zip(loaded, matches, strict=True),
        key=lambda pair: (not pair[1].found, loaded[pair[0]].signer != public_key, -pair[1].score),
    )
    shown = [pair for pair in ranked if pair[1].found] or ranked[:1]
    named = [(str(path) if one.score >= THRESHOLD or len(paths) == 1 else None, one) for path, one in shown]
    return named, len(loaded) == len(paths)


def _in_registry(clip: Path, registry: str, public_key: PublicKey) -> Findings:
    from lumamark.audio.decoding import from_file
    from lumamark.records import Catalogue

    problems: list[str] = []
    with Catalogue(registry, on_problem=problems.append) as catalogue, naming(clip, InputError):
        matches = catalogue.identify(from_file(clip), [public_key])
    for problem in dict.fromkeys(problems):
        warn(problem)
    return [
        (_name(one.certificate, one.record) if one.certificate else None, one) for one in matches
    ], not problems


def _load_or_report(path: Path, public_key: PublicKey, basis: Basis | None) -> Certificate | None:
    """One bad file in a registry must not hide a match with another."""
    from lumamark.audio import Certificate, CertificateError
    from lumamark.audio.matching import basis_for

    try:
        certificate = Certificate.load(path)
    except LumamarkError as error:
        warn(error)
        return None
    try:
        if certificate.signer == public_key:
            basis_for(certificate, basis)
    except CertificateError as error:
        warn(f"{path}: {error}; give it with --basis")
        return None
    return certificate


def _existed_by(name: str | None, certificate: Certificate, roots: str | None) -> str | None:
    """A timestamp that does not check gives no time, and takes nothing from the signature."""
    if roots is not None:
        try:
            return certificate.existed_by(roots)
        except TimestampError as error:
            warn(f"{name}: {error}")
    elif certificate.timestamp:
        warn(f"{name}: it has a timestamp, which --timestamp-trust checks")
    return None


def _name(certificate: Certificate, record: AudioRecord | None) -> str:
    return (record and record.path) or certificate.digest.hex()[:16]


def _mark_text(certificate: Certificate) -> str:
    if not isinstance(mark := certificate.mark, bytes):
        return "a logo"
    return quoted(text) if (text := as_text(mark)) else mark.hex()


def _sentence(clip: Path, name: str | None, match: Match) -> str:
    if not match.found or not match.certificate:
        return f"{clip}: not found: {match.reason} (score {match.score:.1f})"
    pitch = f"pitch {match.semitones:+.1f} semitones, " * (abs(match.semitones or 0) >= _AUDIBLE_SEMITONES)
    return (
        f"{clip}: matches {name}: {_mark_text(match.certificate)}, signed by {match.certificate.signer.id}; "
        f"offset {match.offset_s:.2f} s, speed {match.speed:.3f}, {pitch}score {match.score:.1f}, "
        f"BER {match.ber:.1%}{describe_record(match.record)}"
    )


def _write_logos(match: Match, signed: Path | None, extracted: Path | None) -> None:
    from lumamark.logo import to_picture
    from lumamark.media.images import formats
    from lumamark.media.images.picture import Picture

    if match.extracted is None or match.mark is None or isinstance(match.mark, bytes):
        raise InputError("this certificate's mark is bytes, so there is no logo to write")
    for path, pixels in ((signed, to_picture(match.mark)), (extracted, match.extracted)):
        if path is not None:
            write_file(path, formats.encode_image(Picture(pixels), formats.format_for(path)))

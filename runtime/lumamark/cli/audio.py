"""`lumamark audio`: register, verify and train."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.cli import credentials
from lumamark.cli.options import PATH, payload_options
from lumamark.cli.output import EXIT_ERROR, EXIT_NOT_FOUND, printable, warn
from lumamark.errors import FileError, InputError, LumamarkError, TimestampError, naming
from lumamark.ids import as_text, parse_payload
from lumamark.storage import atomic_output, refuse_existing, write_file

if TYPE_CHECKING:
    from lumamark.audio import Basis, Certificate, Match
    from lumamark.audio.certificate import Mark
    from lumamark.signing import PublicKey

_basis_option = click.option(
    "--basis",
    "basis_file",
    type=PATH,
    help="A basis from `lumamark audio train`, in place of the shipped one.",
)


@click.group()
def audio() -> None:
    """Certify recordings and recognise their copies. The audio is never changed."""


@audio.command()
@click.argument("recording", type=PATH)
@click.option("-o", "--output", type=PATH, help="The certificate to write.  [default: RECORDING.lmcert]")
@click.option("--key", "key_file", type=PATH, required=True, help="From `lumamark keygen --signing`.")
@payload_options
@click.option("--logo", type=PATH, help="The mark as a picture file, reduced to 32x32 in black and white.")
@_basis_option
@credentials.timestamp_url_option
@credentials.timestamp_trust_option
def register(
    recording: Path,
    output: Path | None,
    key_file: Path,
    text: str | None,
    payload_hex: str | None,
    logo: Path | None,
    basis_file: Path | None,
    timestamp_url: str | None,
    timestamp_trust: str | None,
) -> None:
    """Write a signed certificate for an audio file or a video's sound. No file is ever overwritten."""
    from lumamark.audio import register_file
    from lumamark.audio.certificate import SUFFIX
    from lumamark.signing import SigningKey

    mark = _mark(parse_payload(payload_hex, text), logo)
    signer, basis = SigningKey.load(key_file), _basis(basis_file)
    output = output or Path(f"{recording}{SUFFIX}")
    refuse_existing(output)
    authority = credentials.authority(timestamp_url, timestamp_trust)
    with naming(recording, InputError):
        certificate = register_file(recording, mark, signer, basis=basis)
    existed = ""
    if authority:
        certificate = certificate.timestamped(authority)
        existed = f"; existed by {certificate.existed_by(authority.roots)}"
    write_file(output, bytes(certificate), sources=[recording, *filter(None, [logo])])
    click.echo(
        f"{printable(output)}: {certificate.duration_s:.1f} s in {len(bytes(certificate)):,} bytes, "
        f"signed by {certificate.signer.id}{existed}"
    )


@audio.command()
@click.argument("clip", type=PATH)
@click.argument("certificates", type=PATH, nargs=-1, required=True)
@click.option("--key", "key_file", type=PATH, required=True, help="The trusted signer's public key (.pub).")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each match.")
@click.option("--logo-out", type=PATH, help="Write the best match's logo, as signed, to this picture.")
@click.option("--extracted-out", type=PATH, help="Write that logo as read from the clip, errors and all.")
@_basis_option
@credentials.timestamp_trust_option
def verify(
    clip: Path,
    certificates: tuple[Path, ...],
    key_file: Path,
    as_json: bool,
    logo_out: Path | None,
    extracted_out: Path | None,
    basis_file: Path | None,
    timestamp_trust: str | None,
) -> None:
    """Look for a clip in CERTIFICATES, which are files or folders, and print each match, best first.

    Exit status: 0 found, 1 not found, 2 error, or not found while a certificate could not be read.
    """
    from lumamark.audio.decoding import from_file
    from lumamark.audio.matching import match_chunks
    from lumamark.signing import PublicKey

    for output in filter(None, (logo_out, extracted_out)):
        refuse_existing(output)
    public_key, basis = PublicKey.load(key_file), _basis(basis_file)
    paths, roots = _certificate_paths(certificates), credentials.roots(timestamp_trust)
    loaded = {path: one for path in paths if (one := _load_or_report(path, public_key, basis))}
    if not loaded:
        sys.exit(EXIT_ERROR)
    with naming(clip, InputError):
        matches = match_chunks(from_file(clip), list(loaded.values()), public_key, basis)
    ranked = sorted(
        zip(loaded, matches, strict=True),
        key=lambda pair: (not pair[1].found, pair[1].certificate.signer != public_key, -pair[1].score),
    )
    best = ranked[0][1]
    for path, match in [pair for pair in ranked if pair[1].found] or ranked[:1]:
        named = path if match.found or len(paths) == 1 else None
        time = _existed_by(path, match.certificate, roots) if match.found else None
        click.echo(
            json.dumps({**_record(clip, named, match), "existed_by": time})
            if as_json
            else _sentence(clip, named, match) + (f"; existed by {time}" if time else "")
        )
    if not best.found:
        sys.exit(EXIT_NOT_FOUND if len(loaded) == len(paths) else EXIT_ERROR)
    if logo_out or extracted_out:
        _write_logos(best, logo_out, extracted_out, ranked[0][0])


@audio.command()
@click.argument("recordings", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, help="The basis to write; its card is OUTPUT.json.")
@click.option("--credit", help="The recordings' authors and licences, for the card.")
def train(recordings: tuple[Path, ...], output: Path, credit: str | None) -> None:
    """Fit an NMF basis to your own audio files. Keep it: its certificates cannot be verified without it."""
    from lumamark.audio import basis as bases
    from lumamark.audio.decoding import from_file

    refuse_existing(output)
    with atomic_output(bases.card_path(output), sources=recordings) as scratch:
        basis, card = bases.train(map(from_file, recordings))
        card |= {"training_files": [path.name for path in recordings], "credit": credit}
        scratch.write_text(json.dumps(card, indent=2) + "\n")
        basis.save(output, sources=recordings)
    click.echo(f"{printable(output)}: fitted to {card['training_s']} s of sound; SHA-256 {basis.sha256}")


def _basis(path: Path | None) -> Basis | None:
    from lumamark.audio import Basis

    return Basis.load(path) if path else None


def _mark(payload: bytes | None, logo: Path | None) -> Mark:
    from lumamark.audio.certificate import LOGO_SIDE, checked_mark

    if payload is not None and logo is None:
        return checked_mark(payload)
    if logo is not None and payload is None:
        from lumamark.logo import read_logo

        return read_logo(logo, LOGO_SIDE, LOGO_SIDE)
    raise click.UsageError("give the mark with exactly one of --text, --payload and --logo")


def _certificate_paths(arguments: tuple[Path, ...]) -> list[Path]:
    from lumamark.audio.certificate import certificate_files

    paths = [
        path for given in arguments for path in (certificate_files(given) if given.is_dir() else [given])
    ]
    if not paths:
        raise FileError(f"{arguments[0]}: this folder holds no audio certificate")
    return list(dict.fromkeys(paths))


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


def _existed_by(path: Path, certificate: Certificate, roots: str | None) -> str | None:
    """A timestamp that does not check gives no time, and takes nothing from the signature."""
    if roots is not None:
        try:
            return certificate.existed_by(roots)
        except TimestampError as error:
            warn(f"{path}: {error}")
    elif certificate.timestamp:
        warn(f"{path}: it has a timestamp, which --timestamp-trust checks")
    return None


def _record(clip: Path, certificate: Path | None, match: Match) -> dict[str, object]:
    payload = match.mark if isinstance(match.mark, bytes) else None
    figures = {
        name: getattr(match, name) for name in ("score", "ber", "offset_s", "start_s", "end_s", "speed")
    }
    return {
        "path": str(clip),
        "found": match.found,
        "certificate": certificate and str(certificate),
        "signer": match.signer and match.signer.id,
        "payload": payload and payload.hex(),
        "text": as_text(payload),
        "logo": match.extracted is not None,
        **{name: None if value is None else round(value, 4) for name, value in figures.items()},
        "reason": match.reason,
    }


def _sentence(clip: Path, certificate: Path | None, match: Match) -> str:
    if not match.found:
        reason = match.reason if certificate or not match.score else "the clip matches no certificate"
        return printable(f"{clip}: not found: {reason} (score {match.score:.1f})")
    mark = "a logo"
    if isinstance(match.mark, bytes):
        mark = f'"{text}"' if (text := as_text(match.mark)) else match.mark.hex()
    return printable(
        f"{clip}: matches {certificate}: {mark}, signed by {match.certificate.signer.id}; "
        f"offset {match.offset_s:.2f} s, speed {match.speed:.3f}, score {match.score:.1f}, "
        f"BER {match.ber:.1%}"
    )


def _write_logos(match: Match, signed: Path | None, extracted: Path | None, certificate: Path) -> None:
    from lumamark.logo import to_picture
    from lumamark.media.images import formats
    from lumamark.media.images.picture import Picture

    if match.extracted is None or match.mark is None or isinstance(match.mark, bytes):
        raise InputError("this certificate's mark is bytes, so there is no logo to write")
    for path, pixels in ((signed, to_picture(match.mark)), (extracted, match.extracted)):
        if path is not None:
            write_file(
                path, formats.encode_image(Picture(pixels), formats.format_for(path)), sources=[certificate]
            )

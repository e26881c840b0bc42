"""`lumamark embed`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import options, video
from lumamark.cli.output import EXIT_ERROR, printable, warn
from lumamark.cli.progress import STREAM, follow, read_standard_input
from lumamark.ids import parse_payload
from lumamark.keys import Key
from lumamark.marking.recipe import Recipe

if TYPE_CHECKING:
    from lumamark.folders import Outcome, Workers
    from lumamark.marking.marker import Marker
    from lumamark.provenance import Credentials


@dataclass(frozen=True)
class _Request:
    source: str
    output: str
    payload: bytes | None
    credentials: Credentials | None
    format: str | None
    quality: int | None
    manifest: str | None
    force: bool
    as_json: bool


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(readable=False))
@click.option("-o", "--output", required=True, type=click.Path(readable=False), help="A file, a folder or -.")
@options.marker_options
@options.payload_options
@options.quality_option
@click.option(
    "--format",
    type=click.Choice(["jpeg", "png", "tiff", "webp", "avif", "heic"]),
    help="For standard output.  [default: the input's]",
)
@click.option(
    "--manifest", metavar="FILE", help="Record IDs here.  [default for a folder: OUTPUT/manifest.jsonl]"
)
@click.option("--c2pa", is_flag=True, help="Sign a C2PA manifest that binds the ID.")
@click.option("--c2pa-cert", metavar="PEM", envvar="LUMAMARK_C2PA_CERT", help="Your certificate chain.")
@click.option("--c2pa-key", metavar="PEM", envvar="LUMAMARK_C2PA_KEY", help="That certificate's private key.")
@video.codec_option
@video.crf_option
@video.preset_option
@options.worker_options
@options.force_option
@options.json_option
def embed(keys: tuple[Key, ...], model: str, backend: str, strength: float, **given: Any) -> None:
    """Stamp an ID into a picture, a video, or each picture in a folder, and read it back.

    Without --payload or --text, each file gets a random 8-byte ID, which is printed. INPUT may be - for
    standard input. A folder run that was stopped resumes when it is run again.
    """
    payload = parse_payload(given.pop("payload_hex"), given.pop("text"))
    credentials = _credentials(given.pop("c2pa"), given.pop("c2pa_cert"), given.pop("c2pa_key"))
    jobs, cluster = given.pop("jobs"), given.pop("cluster")
    encoding = {name: given.pop(name) for name in ("codec", "crf", "preset")}
    request = _Request(payload=payload, credentials=credentials, **given)
    if request.format and request.output != STREAM:
        raise click.UsageError("--format is for standard output; a file's extension gives its format")
    is_folder = request.source != STREAM and Path(request.source).is_dir()
    is_video = not is_folder and video.is_video(request.source)
    if not is_video and any(value is not None for value in encoding.values()):
        raise click.UsageError("--codec, --crf and --preset are for a video file")
    if is_folder:
        from lumamark.folders import Workers

        _embed_folder(Workers(keys, model, strength, backend, jobs, cluster), request)
    elif cluster:
        raise click.UsageError("--cluster is for a folder")
    elif is_video:
        _embed_video(Recipe(keys, model, strength, backend).build(), request, encoding)
    else:
        _embed_picture(Recipe(keys, model, strength, backend).build(), request)


def _credentials(wanted: bool, certificate: str | None, private_key: str | None) -> Credentials | None:
    if not wanted:
        source_of = click.get_current_context().get_parameter_source
        if click.core.ParameterSource.COMMANDLINE in (source_of("c2pa_cert"), source_of("c2pa_key")):
            raise click.UsageError("--c2pa-cert and --c2pa-key need --c2pa")
        return None
    if not certificate or not private_key:
        raise click.UsageError("--c2pa needs --c2pa-cert and --c2pa-key")
    from lumamark.provenance import Credentials

    return Credentials(certificate, private_key)


def _embed_picture(marker: Marker, request: _Request) -> None:
    from lumamark.files import formats, stamping
    from lumamark.folders import Outcome
    from lumamark.provenance import Manifest
    from lumamark.storage import check_target, write_file

    source, output, format = request.source, request.output, request.format
    if output == STREAM:
        if sys.stdout.isatty():
            raise click.UsageError("-o - writes a picture to standard output, and that is a terminal")
    else:
        output = output if source == STREAM else str(options.output_for(source, output))
        format = formats.format_for(output)
        check_target(output, request.force, source)
    data = read_standard_input() if source == STREAM else formats.read_image_bytes(source)
    with Manifest(request.manifest, write=True) if request.manifest else nullcontext() as manifest:
        order = stamping.Order(source, output, request.payload, format, request.quality)
        stamped = order.fill(marker, data, manifest, request.credentials)
    if output == STREAM:
        click.echo(stamped.data, nl=False)
    else:
        write_file(output, stamped.data, overwrite=request.force)
    _show(Outcome(Path(source), "marked", None, Path(output), stamped.payload, stamped.notes), request)


def _embed_video(marker: Marker, request: _Request, encoding: dict[str, Any]) -> None:
    if request.quality or request.manifest or request.credentials:
        raise click.UsageError(
            "--quality, --manifest and --c2pa are for pictures; a video's quality is --crf"
        )
    if request.output == STREAM:
        raise click.UsageError(
            "a video file cannot go to standard output; `lumamark pipe` streams raw frames"
        )

    def outcomes() -> Iterator[Outcome]:  # run by `follow`, which gives Ctrl-C its exit status
        yield video.embed_video(
            marker, request.source, request.output, request.payload, request.force, **encoding
        )

    follow(outcomes(), lambda outcome: _show(outcome, request), None)


def _embed_folder(workers: Workers, request: _Request) -> None:
    from lumamark.folders import embed_folder
    from lumamark.folders.tree import count_pictures

    if request.output == STREAM:
        raise click.UsageError("a folder cannot go to standard output; give -o FOLDER")
    source, target = Path(request.source), Path(request.output)
    outcomes = embed_folder(
        workers,
        source,
        target,
        request.payload,
        manifest=request.manifest,
        quality=request.quality,
        overwrite=request.force,
        credentials=request.credentials,
    )
    tally = follow(
        video.naming_skipped(outcomes),
        lambda outcome: _show(outcome, request),
        lambda: count_pictures(source, target),
    )
    if tally["failed"]:
        sys.exit(EXIT_ERROR)


def _show(outcome: Outcome, request: _Request) -> str:
    payload = outcome.payload and outcome.payload.hex()
    aside = request.output == STREAM  # standard output holds the picture
    if request.as_json:
        record = {
            "path": str(outcome.path),
            "output": outcome.output and str(outcome.output),
            "status": outcome.status,
            "payload": payload,
            "notes": outcome.notes,
            "error": outcome.error and str(outcome.error),
        }
        click.echo(json.dumps(record), err=aside)
    elif outcome.status == "marked":
        click.echo(f"{printable(outcome.output)}: {payload}", err=aside)
        for note in outcome.notes:
            warn(f"{outcome.output}: {note}")
    if outcome.error:
        warn(outcome.error)
    return "done before" if outcome.status == "kept" else outcome.status

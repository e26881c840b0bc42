"""`lumamark embed`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import credentials, options
from lumamark.cli.output import EXIT_ERROR, printable, read_standard_input, warn, write_standard_output
from lumamark.cli.progress import follow, video_progress
from lumamark.errors import LumamarkError
from lumamark.ids import parse_payload
from lumamark.keys import Key
from lumamark.records.fields import parse_fields
from lumamark.storage import STREAM

if TYPE_CHECKING:
    from lumamark.folders import Workers
    from lumamark.media.video.source import Progress
    from lumamark.pipeline.results import Outcome
    from lumamark.pipeline.stamping import Order


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(readable=False),
    help="A file, whose extension gives the format; a folder; or - for standard output.",
)
@options.marker_options
@options.payload_options
@options.quality_option
@click.option(
    "--format",
    type=click.Choice(["jpeg", "png", "tiff", "webp", "avif", "heic"]),
    help="For a picture on standard output.  [default: the input's]",
)
@click.option(
    "--manifest", metavar="FILE", help="Sign records into it.  [default for a folder: OUTPUT/manifest.jsonl]"
)
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="NAME=VALUE",
    help="For the record. Only title and author are public.",
)
@click.option(
    "--detail",
    type=click.IntRange(1, 4),
    default=1,
    help="Make the record's thumbnail this many times as fine: 4 shows edits to a document's text.",
)
@credentials.signing_options
@credentials.timestamp_trust_option
@click.option("--codec", help="For video: h264, hevc, vp9, av1, prores or ffv1.  [default: the input's]")
@click.option("--crf", type=int, help="For video: lower is better and larger.  [default: 18 for h264]")
@click.option("--preset", help="For video: the encoder's speed, such as veryfast.")
@options.worker_options
@options.force_option
@options.json_option
def embed(keys: tuple[Key, ...], model: str, backend: str, strength: float, **given: Any) -> None:
    """Stamp an ID into a picture, a video, or each of them in a folder, and read it back.

    Without --payload or --text, each file gets a random 8-byte ID, which is printed. INPUT may be - for
    standard input. A folder run that was stopped resumes when it is run again.

    With --json, each line has `path`, `output`, `status`, `payload`, `notes` and `error`.
    """
    from lumamark.folders import Workers, embed_folder
    from lumamark.folders.tree import STAMPABLE, count_files
    from lumamark.pipeline.stamping import Order

    source, output, manifest, encoding = given["source"], given["output"], given["manifest"], None
    if any(given[name] is not None for name in ("codec", "crf", "preset")):
        from lumamark.media.video.encoding import Encoding

        encoding = Encoding(given["codec"], given["crf"], given["preset"])
    payload = parse_payload(given["payload_hex"], given["text"])
    settings = {
        "quality": given["quality"],
        "encoding": encoding,
        "overwrite": given["force"],
        "credentials": credentials.signer(given),
        "fields": parse_fields(given["fields"]),
        "detail": given["detail"],
    }
    workers = Workers(keys, model, strength, backend, given["jobs"], given["cluster"])
    keys[0].check_stamps()
    is_folder = source != STREAM and os.path.isdir(source)
    if given["format"] and output != STREAM:
        raise click.UsageError("--format is for standard output; a file's extension gives its format")
    if output == STREAM and (is_folder or sys.stdout.isatty()):
        raise click.UsageError("-o - writes one file to standard output, which must not be a terminal")
    if workers.cluster and not is_folder:
        raise click.UsageError("--cluster is for a folder")
    if (manifest or is_folder) and keys[0].signer is None:
        warn(
            f"the key of device {keys[0].device} cannot sign its records; issue it again with `lumamark keygen`"
        )
    with video_progress() as progress:
        if is_folder:
            outcomes = embed_folder(
                workers,
                source,
                output,
                payload,
                manifest=manifest,
                progress=progress,
                on_problem=warn,
                **settings,
            )
        else:
            target = output if STREAM in (source, output) else options.output_for(source, output)
            outcomes = _embed_one(
                workers, Order(source, target, payload, given["format"], **settings), manifest, progress
            )
        count = (lambda: count_files(Path(source), STAMPABLE, Path(output))) if is_folder else None
        tally = follow(outcomes, lambda outcome: _show(outcome, given["as_json"], output == STREAM), count)
    if tally["failed"]:
        sys.exit(EXIT_ERROR)


def _embed_one(
    workers: Workers, order: Order, manifest: str | None, progress: Progress | None
) -> Iterator[Outcome]:
    from lumamark.pipeline.results import Outcome
    from lumamark.pipeline.sources import load
    from lumamark.records.opening import open_store

    try:
        data = read_standard_input() if order.source == STREAM else load(order.source)
        with open_store(
            workers.recipe.keys[:1], [manifest] if manifest else [], write=True, on_problem=warn
        ) as lines:
            stamped = order.fill(workers.marker(), data, lines, progress)
        if order.target == STREAM:
            write_standard_output(stamped.data)
        yield Outcome(order.source, "marked", None, Path(order.target), stamped.payload, stamped.notes)
    except LumamarkError as error:
        yield Outcome(order.source, "failed", error)


def _show(outcome: Outcome, as_json: bool, aside: bool) -> str:
    """`aside` is for when standard output holds the marked file."""
    if as_json:
        click.echo(json.dumps(outcome.embed_record()), err=aside)
    elif outcome.status == "marked":
        click.echo(f"{printable(outcome.output)}: {(outcome.payload or b'').hex()}", err=aside)
        for note in outcome.notes:
            warn(f"{outcome.output}: {note}")
    return "done before" if outcome.status == "kept" else outcome.status

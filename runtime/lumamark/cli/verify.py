"""`lumamark verify`."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import options, video
from lumamark.cli.output import EXIT_ERROR, EXIT_NOT_FOUND, printable, warn
from lumamark.cli.progress import STREAM, follow, read_standard_input
from lumamark.cli.verdicts import describe
from lumamark.errors import LumamarkError, naming
from lumamark.keys import Key

if TYPE_CHECKING:
    from lumamark.folders import Outcome, Workers


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False))
@options.reader_options
@click.option("--all", "find_all", is_flag=True, help="Find every mark in a collage, or in a video by time.")
@click.option(
    "--search",
    type=click.Choice(["none", "quick", "full"]),
    default="full",
    help="none reads whole copies; quick adds crops, turns and mirrors; full adds screenshots and prints.",
)
@click.option("--manifest", metavar="FILE", help="Fail unless this is a copy of the picture that got the ID.")
@click.option("--c2pa-trust", metavar="PEM", help="The authorities whose C2PA signers you trust.")
@options.worker_options
@options.json_option
def verify(inputs: tuple[str, ...], keys: tuple[Key, ...], as_json: bool, **given: Any) -> None:
    """Say which ID each picture or video carries. An INPUT is a file, a folder, or - for standard input.

    Exit status: 2 if any file could not be read, else 1 if any has no mark or fails a check, else 0.
    """
    from lumamark.folders import Workers
    from lumamark.folders.tree import count_pictures
    from lumamark.provenance import Manifest
    from lumamark.provenance.binding import read_trust_anchors

    workers = Workers(keys, given["model"], 1.0, given["backend"], given["jobs"], given["cluster"])
    folders = [Path(name) for name in inputs if name != STREAM and Path(name).is_dir()]
    anchors = read_trust_anchors(given["c2pa_trust"]) if given["c2pa_trust"] else None

    def count() -> int:
        return len(inputs) - len(folders) + sum(map(count_pictures, folders))

    def show(outcome: Outcome) -> str:
        return _show(outcome, as_json, given["find_all"], len(keys) > 1)

    with Manifest(given["manifest"]) if given["manifest"] else nullcontext() as manifest:
        reading = {"search": given["search"], "find_all": given["find_all"], "trust_anchors": anchors}
        tally = follow(
            _outcomes(workers, inputs, manifest=manifest, **reading), show, count if folders else None
        )
    if tally["failed"]:
        sys.exit(EXIT_ERROR)
    if tally["not found"] or tally["rejected"]:
        sys.exit(EXIT_NOT_FOUND)


def _outcomes(workers: Workers, inputs: Sequence[str], **reading: Any) -> Iterator[Outcome]:
    from lumamark.files import verify_bytes
    from lumamark.folders import Outcome

    for piped, names in itertools.groupby(inputs, STREAM.__eq__):
        if not piped:
            yield from video.verify_paths(workers, names, **reading)
            continue
        marker = workers.recipe.build()
        try:
            data = read_standard_input()
            with naming("standard input"):
                yield Outcome(Path(STREAM), "read", report=verify_bytes(marker, data, **reading))
        except LumamarkError as error:
            yield Outcome(Path(STREAM), "failed", error)


def _show(outcome: Outcome, as_json: bool, find_all: bool, name_key: bool) -> str:
    from lumamark.files import Report

    report = Report(()) if outcome.report is None else outcome.report
    if as_json:
        error = outcome.error and str(outcome.error)
        click.echo(json.dumps({"path": str(outcome.path), **report.record(find_all), "error": error}))
    elif not outcome.error:
        for line in describe(report, find_all, name_key):
            click.echo(printable(f"{outcome.path}: {line}"))
    if outcome.error:
        warn(outcome.error)
        return "failed"
    return "found" if report else "rejected" if report.results else "not found"

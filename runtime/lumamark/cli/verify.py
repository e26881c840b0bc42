"""`lumamark verify`."""

from __future__ import annotations

import itertools
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import credentials, options
from lumamark.cli.output import EXIT_ERROR, EXIT_NOT_FOUND, printable, read_standard_input
from lumamark.cli.progress import follow, video_progress
from lumamark.cli.repeating import repeating_words
from lumamark.cli.verdicts import describe, describe_search
from lumamark.errors import LumamarkError, naming
from lumamark.keys import Key
from lumamark.storage import STANDARD_INPUT, STREAM, check_target, write_file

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
@options.record_options
@credentials.trust_options
@click.option("--explain", is_flag=True, help="Show what each stage of the search saw, and what to try.")
@click.option("--report", metavar="FILE.html", help="Write the evidence on one INPUT as a page that prints.")
@options.force_option
@options.worker_options
@options.json_option
def verify(inputs: tuple[str, ...], keys: tuple[Key, ...], as_json: bool, **given: Any) -> None:
    """Say which ID each picture or video carries. An INPUT is a file, a folder, or - for standard input.

    Exit status: 2 if any file could not be read, else 1 if any has no mark or fails a check, else 0.
    """
    from lumamark.folders import Workers
    from lumamark.folders.tree import READABLE, count_files

    workers = Workers(keys, given["model"], 1.0, given["backend"], given["jobs"], given["cluster"])
    folders = [Path(name) for name in inputs if name != STREAM and os.path.isdir(name)]
    anchors = credentials.trust(given)

    if page := given["report"]:
        if len(inputs) > 1 or folders or page == STREAM:
            raise click.UsageError("--report writes a file, about one picture or video")
        check_target(page, given["force"], *inputs, *given["manifests"])
    elif given["force"]:
        raise click.UsageError("--force is for the file of --report")

    def count() -> int:
        return len(inputs) - len(folders) + sum(count_files(folder, READABLE) for folder in folders)

    def show(outcome: Outcome) -> str:
        if page and outcome.report is not None:
            _write_page(outcome, page, given["force"], given["manifests"])
        return _show(outcome, as_json, given["find_all"], len(keys) > 1, given["explain"] and given["search"])

    with (
        options.stored_records(keys, given, timestamp_roots=anchors.timestamps) as manifest,
        video_progress() as progress,
    ):
        reading = {"search": given["search"], "find_all": given["find_all"], "trust_anchors": anchors}
        reading["glimpse"] = bool(page)
        tally = follow(
            _outcomes(workers, inputs, manifest=manifest, progress=progress, **reading),
            show,
            count if folders else None,
        )
    if tally["failed"]:
        sys.exit(EXIT_ERROR)
    if tally["not found"] or tally["rejected"]:
        sys.exit(EXIT_NOT_FOUND)


def _outcomes(workers: Workers, inputs: Sequence[str], **reading: Any) -> Iterator[Outcome]:
    from lumamark.folders import Outcome, verify_paths
    from lumamark.pipeline.verifying import verify_bytes

    for piped, names in itertools.groupby(inputs, STREAM.__eq__):
        if not piped:
            yield from verify_paths(workers, names, **reading)
            continue
        try:
            data = read_standard_input()
            with naming("standard input"):
                yield Outcome(STREAM, "read", report=verify_bytes(workers.marker(), data, **reading))
        except LumamarkError as error:
            yield Outcome(STREAM, "failed", error)


def _write_page(outcome: Outcome, target: str, overwrite: bool, manifests: Sequence[str]) -> None:
    from lumamark.reports.verifying import page_of

    assert outcome.report is not None
    page = page_of(outcome.report, str(outcome.path), repeating_words())
    source = STANDARD_INPUT if outcome.path == STREAM else outcome.path
    write_file(target, page, overwrite=overwrite, sources=[source, *manifests])


def _show(outcome: Outcome, as_json: bool, find_all: bool, name_key: bool, explained: str | None) -> str:
    """`explained` is the search that was asked for, if its stages are to be shown."""
    record, report = outcome.verify_record(find_all), outcome.report
    if explained and report is not None:
        from lumamark.pipeline.explaining import explain

        record["explain"] = explain(report, explained)
    if as_json:
        click.echo(json.dumps(record))
    elif report is not None:
        for line in describe(report, find_all, name_key):
            click.echo(printable(f"{outcome.path}: {line}"))
        for line in describe_search(record["explain"]) if explained else ():
            click.echo(f"  {line}")
    return "failed" if report is None else report.verdict

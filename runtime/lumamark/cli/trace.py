"""`lumamark trace`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import options
from lumamark.cli.output import EXIT_NOT_FOUND, counted, printable, read_standard_input
from lumamark.cli.repeating import repeating_words
from lumamark.cli.verdicts import describe_record
from lumamark.keys import Key
from lumamark.storage import STANDARD_INPUT, STREAM, check_target, write_file

if TYPE_CHECKING:
    from lumamark.tracing.finding import Finding


@click.command()
@click.argument("source", metavar="COPY", type=click.Path(readable=False))
@click.option(
    "--original", required=True, metavar="PHOTO", type=options.PATH, help="The file that was stamped."
)
@options.reader_options
@options.record_options
@options.json_option
@click.option("--report", metavar="FILE.html", type=options.PATH, help="Also write the evidence as one page.")
@options.force_option
def trace(source: str, original: Path, keys: tuple[Key, ...], report: Path | None, **given: Any) -> None:
    """Name the recipients of PHOTO whose marks are in COPY, a file or - for standard input.

    It needs the fleet key, and reads copies that `verify` cannot: small crops, thumbnails, and averages of several.
    Exit status: 0 if it names someone, 1 if not, 2 for an error.
    """
    from lumamark.tracing import tracer

    sources = [STANDARD_INPUT if source == STREAM else source, original]
    if report:
        check_target(report, given["force"], *sources)
    with options.stored_records(keys, given) as store:
        if store is None:
            raise click.UsageError("this needs the records of the recipients: give --manifest or --registry")
        copy = read_standard_input() if source == STREAM else source
        finding = tracer.trace(copy, original, keys, store, model=given["model"], backend=given["backend"])
    if report:
        from lumamark.reports.tracing import trace_page

        page = trace_page(finding, source, str(original), repeating_words())
        write_file(report, page, overwrite=given["force"], sources=sources)
    if given["as_json"]:
        click.echo(json.dumps({"path": source, **finding.as_json()}))
    else:
        for line in _describe(finding, original):
            click.echo(printable(f"{source}: {line}"))
    if not finding:
        sys.exit(EXIT_NOT_FOUND)


def _describe(finding: Finding, original: Path) -> Iterator[str]:
    among = f"among {counted(finding.tested, 'ID')}"
    if finding.resaved:
        among += f" of a picture that looks the same as {original}"
    if finding.status == "does not match":
        yield f"does not match {original}"
    elif finding.status == "unlisted":
        yield f"matches {original}, but this key has no record of that file; give the very file that was stamped"
    elif not finding:
        yield f"matches {original}, but no recipient's mark was found {among}"
    else:
        yield f"traced to {len(finding.recipients)} {among}"
    for each in finding.recipients:
        records = (
            "REVOKED"
            if record.status == "revoked"
            else ", ".join(filter(None, [record.path, describe_record(record)]))
            for record in each.records
        )
        evidence = f"score {each.evidence.score:.1f}, chance at most {each.evidence.chance:.1e}"
        yield f"{each.payload.hex()} ({evidence}): {'; '.join(records)}"

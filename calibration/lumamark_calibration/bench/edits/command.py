"""`lumamark bench edits`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.errors import needs_extra
from lumamark_calibration.options import jobs_option, part_option, photos_argument


@click.command()
@photos_argument
@part_option("verdicts", "speed")
@jobs_option
def edits(photos: Path, parts: tuple[str, ...], jobs: int | None) -> None:
    """Count how honest copies, forgeries and moved marks are judged by their records, and time that."""
    with needs_extra("calibration"):
        from lumamark_calibration.bench.edits import study
        from lumamark_calibration.bench.report import hardware
        from lumamark_calibration.photos import list_photos

    paths = list_photos(photos)
    if "verdicts" in parts:
        if len(paths) < 2:
            raise click.UsageError("moving a mark takes at least two photos")
        click.echo(study.verdicts(paths, jobs) + "\n")
    if "speed" in parts:
        click.echo(f"{study.speed(paths)}\n\n{hardware()}")

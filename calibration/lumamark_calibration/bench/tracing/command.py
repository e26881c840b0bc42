"""`lumamark bench trace`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark_calibration.options import jobs_option, part_option, photos_argument


@click.command()
@photos_argument
@part_option("leaks", "removal", "wrong", "speed")
@click.option("--recipients", type=click.IntRange(10), default=1000, help="IDs that each photo was given.")
@click.option("--leak", "leaks", multiple=True, help="A kind of copy; repeatable.  [default: all]")
@jobs_option
def trace(
    photos: Path, parts: tuple[str, ...], leaks: tuple[str, ...], recipients: int, jobs: int | None
) -> None:
    """Measure how often `trace` names the right recipients, how often an innocent, and how long it takes."""
    from lumamark_calibration.bench.report import hardware
    from lumamark_calibration.bench.tracing import accuracy, speed
    from lumamark_calibration.photos import list_photos

    paths = list_photos(photos)
    if set(parts) != {"speed"}:
        click.echo(accuracy.report(paths, parts, leaks, recipients, jobs) + "\n")
    if "speed" in parts:
        click.echo(speed.report(paths, recipients) + "\n")
        click.echo(hardware())

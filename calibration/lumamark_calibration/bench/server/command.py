"""`lumamark bench server`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.errors import needs_extra
from lumamark_calibration.bench.report import hardware
from lumamark_calibration.options import part_option, photo_argument


@click.command()
@photo_argument
@part_option("latency", "throughput", "soak")
@click.option("--requests", type=click.IntRange(1), default=10_000, help="For the soak; scales the others.")
@click.option("--workers", type=click.IntRange(1, 16), help="Processes.  [default: as for `serve`]")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the key, the payloads and the mix.")
def server(photo: Path | None, parts: tuple[str, ...], requests: int, workers: int | None, seed: int) -> None:
    """Measure a server on loopback, with a photo or a built-in one: latency, throughput and a mixed load."""
    with needs_extra("calibration"):
        from lumamark.server.settings import default_workers
        from lumamark_calibration.bench.server.report import tables
        from lumamark_calibration.photos import one_photo

    for table in tables(one_photo(photo), parts, workers or default_workers(), requests, seed):
        click.echo(table + "\n")
    click.echo(f"Times are medians. {hardware()}")

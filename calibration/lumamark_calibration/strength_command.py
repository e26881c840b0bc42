"""`lumamark calibrate`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from lumamark.cli.output import EXIT_NOT_FOUND, printable
from lumamark.errors import needs_extra
from lumamark.storage import check_target, write_file
from lumamark_calibration.options import jobs_option, photos_argument


@click.command()
@photos_argument
@click.option(
    "--attack", "attack_names", multiple=True, default=["everyday"], help="An attack or a tier; repeatable."
)
@click.option(
    "--read-rate", type=click.FloatRange(1, 100), default=99.0, help="The wanted exact reads, in percent."
)
@click.option("--payload-bytes", type=click.IntRange(1, 32), default=8)
@click.option("--model", default="lattice")
@click.option("--long-side", type=click.IntRange(256), help="Shrink larger photos to this many pixels first.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), default="calibration.png")
@click.option("--force", is_flag=True, help="Replace an existing plot.")
@jobs_option
def calibrate(
    photos: Path,
    attack_names: tuple[str, ...],
    read_rate: float,
    payload_bytes: int,
    model: str,
    long_side: int | None,
    plot: Path,
    force: bool,
    jobs: int | None,
) -> None:
    """Find the lowest strength at which your photos survive your attacks. Exits with 1 if none does."""
    with needs_extra("calibration"):
        from lumamark_calibration import plots, strength, suite
        from lumamark_calibration.bench.report import table
        from lumamark_calibration.photos import list_photos

    suite.select(attack_names)
    check_target(plot, force)
    goal = strength.Goal(attack_names, read_rate / 100, payload_bytes, model, long_side)
    chosen, points = strength.calibrate(list_photos(photos), goal, jobs)
    rows = [
        (
            p.strength,
            f"{p.read_rate:.1%}",
            f"{p.ssimulacra2:.1f}",
            f"{p.worst_ssimulacra2:.1f}",
            f"{p.psnr_db:.1f}",
        )
        for p in points
    ]
    click.echo(table(("Strength", "Exact reads", "SSIMULACRA2", "Worst photo", "PSNR, dB"), rows))
    write_file(plot, plots.visibility_against_read_rate(points, chosen, goal.read_rate), overwrite=force)
    click.echo(f"\nPlot: {printable(plot)}")
    if chosen is None:
        click.echo(f"No strength up to {points[-1].strength:g} reads {read_rate:g}% of these copies.")
        sys.exit(EXIT_NOT_FOUND)
    click.echo(f"Use --strength {chosen.strength:g}")

"""`lumamark bench install` and `bench start`. Neither needs an extra."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark_calibration.bench.report import hardware, table
from lumamark_calibration.options import FOLDER


@click.command()
@click.option(
    "--site", "sites", type=FOLDER, multiple=True, help="Measure this site-packages folder instead."
)
@click.option("--packages", "each", is_flag=True, help="List every package that is there, not the extras.")
def install(sites: tuple[Path, ...], each: bool) -> None:
    """Print the size and licences of the base install, and of each extra that is installed."""
    from lumamark_calibration.bench.install import footprint

    packages = footprint.installed(sites)
    if each:
        click.echo(table(footprint.PACKAGES_HEADER, footprint.package_rows(packages)))
    elif "lumamark" in packages:
        click.echo(table(footprint.EXTRAS_HEADER, footprint.extra_rows(packages)))
    else:
        raise click.UsageError("lumamark is not installed there")


@click.command()
@click.argument("checkout", type=FOLDER)
def start(checkout: Path) -> None:
    """Time new processes up to their first mark, by turns with another checkout. For Linux."""
    from lumamark_calibration.bench.install import starting

    if not (checkout / "runtime/lumamark").is_dir():
        raise click.UsageError(f"{checkout} is not a checkout of lumamark: it has no runtime/lumamark")
    click.echo(table(starting.HEADER, starting.rows(checkout.resolve() / "runtime")))
    click.echo(f"\nMedians of CPU time and peak memory, on one thread. {hardware()}")

"""`lumamark bench against`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from lumamark.errors import needs_extra
from lumamark_calibration.options import FOLDER, part_option, photo_argument


@click.command()
@click.argument("checkout", type=FOLDER)
@photo_argument
@part_option("stamp", "check", "read", "jpeg", "lasso", "threads")
def against(checkout: Path, photo: Path | None, parts: tuple[str, ...]) -> None:
    """Time this lumamark and another checkout of it by turns, on a photo, a folder's first, or a built-in one.

    The other runs on this Python, so what it needs must be installed or on PYTHONPATH.
    """
    if not (checkout / "runtime/lumamark").is_dir():
        raise click.UsageError(f"{checkout} is not a checkout of lumamark: it has no runtime/lumamark")
    with needs_extra("calibration"):
        from lumamark_calibration.bench.checkout import timing
        from lumamark_calibration.bench.report import hardware, table
        from lumamark_calibration.photos import one_photo

    cases = [case for part in parts for case in timing.PARTS[part]]
    with tempfile.TemporaryDirectory() as folder:
        click.echo(
            table(timing.HEADER, timing.rows(one_photo(photo), checkout / "runtime", cases, Path(folder)))
        )
    click.echo(f"\nMedians of CPU time on one thread, and of wall time on two. {hardware()}")


if __name__ == "__main__":
    against()

"""`lumamark bench camera`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.errors import needs_extra
from lumamark_calibration.options import FOLDER, jobs_option, part_option, photos_argument


@click.command()
@photos_argument
@click.option(
    "--rooms",
    type=FOLDER,
    required=True,
    help="A folder of other photos, to stand behind the prints.",
)
@click.option(
    "--simulator",
    type=click.Choice(["strips", "raycast"]),
    default="strips",
    help="Tune only against raycast.",
)
@part_option("views", "walls", "runs", "copies", "swaps")
@click.option("--swaps", type=click.IntRange(1), default=32, help="For each photo.")
@click.option("--seed", type=int, default=0, help="Decides keys, IDs, poses and noise.")
@jobs_option
def camera(
    photos: Path, rooms: Path, simulator: str, parts: tuple[str, ...], swaps: int, seed: int, jobs: int | None
) -> None:
    """Count the prints that read before a simulated webcam, in single frames and hand-held."""
    with needs_extra("calibration"):
        from lumamark_calibration.camera.measure import Job, report
        from lumamark_calibration.photos import list_photos

    backgrounds = list_photos(rooms)
    for text in report(
        [Job(each, backgrounds, simulator, parts, swaps, seed) for each in list_photos(photos)], jobs
    ):
        click.echo(text + "\n")

"""`lumamark bench rdh`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.errors import InputError, needs_extra
from lumamark_calibration.options import FOLDER, part_option


@click.command()
@click.argument("folder", type=FOLDER)
@part_option("quality", "paper", "sweeps", "penalty", "speed")
@click.option(
    "--samples", default=200, type=click.IntRange(2), help="Pixels a picture for scikit-learn to fit."
)
def rdh(folder: Path, parts: tuple[str, ...], samples: int) -> None:
    """Measure reversible hiding and seals on FOLDER's pictures, as 8-bit grey (the paper's are 512x512)."""
    with needs_extra("calibration"):
        import cv2

        from lumamark_calibration.bench.rdh import penalty, quality, speed
        from lumamark_calibration.photos import list_photos, load_rgb

    pictures = {path.stem: cv2.cvtColor(load_rgb(path), cv2.COLOR_RGB2GRAY) for path in list_photos(folder)}
    for name, picture in pictures.items():
        if min(picture.shape) < 96:
            raise InputError(f"{name}: the benchmark needs pictures of at least 96x96 pixels")
    reports = {
        "quality": lambda: quality.product(pictures),
        "paper": lambda: quality.paper(pictures),
        "sweeps": lambda: quality.sweeps(pictures),
        "penalty": lambda: penalty.report(pictures, samples),
        "speed": lambda: speed.report(next(iter(pictures.values())), samples),
    }
    for part in parts:
        click.echo(reports[part]() + "\n")

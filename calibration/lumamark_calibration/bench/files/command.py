"""`lumamark bench files`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from lumamark_calibration.options import part_option, photos_argument

_SPEED_PHOTOS = 8


@click.command()
@photos_argument
@part_option("jpeg", "folder")
@click.option("--count", type=click.IntRange(2), default=100, help="Files in the folder run.")
def files(photos: Path, parts: tuple[str, ...], count: int) -> None:
    """Time JPEG files and folders at 12 MP."""
    from lumamark_calibration.bench.files import speed
    from lumamark_calibration.bench.report import hardware, table
    from lumamark_calibration.photos import list_photos

    paths = list_photos(photos)
    from PIL import Image

    def area(path: Path) -> int:
        try:
            with Image.open(path) as image:
                return image.width * image.height
        except OSError:  # a format that only lumamark's own reader knows
            return 0

    largest = sorted(sorted(paths, key=area)[-_SPEED_PHOTOS:])
    jpegs = {path.stem: speed.camera_jpeg(path) for path in largest}
    if "jpeg" in parts:
        header = [
            "12 MP JPEG",
            "decode + encode ms",
            "embed_bytes ms, one thread",
            "all threads",
            "file size",
        ]
        click.echo(table(header, speed.recode_rows(jpegs)) + "\n")
    if "folder" in parts:
        with tempfile.TemporaryDirectory() as scratch:
            timings = speed.folder_rows(list(jpegs.values()), count, Path(scratch))
            click.echo(
                table(["processes", f"seconds for {count} files", "files/s", "speed-up"], timings) + "\n"
            )
    click.echo(hardware())

"""`make demo`: stamp a photo, damage it, read it back, and draw what happened."""

from __future__ import annotations

import sys
from pathlib import Path

import click
import cv2
import numpy as np
from matplotlib.figure import Figure

from lumamark import Key, LumamarkError, Marker
from lumamark.cli.output import printable
from lumamark.storage import write_file
from lumamark_calibration import attacks
from lumamark_calibration.photos import one_photo
from lumamark_calibration.plots import saved

_PAYLOAD = b"lumamark"
_MAGNIFICATION = 20


@click.command()
@click.argument("photo", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="build/demo.png")
def demo(photo: Path | None, output: Path) -> None:
    """The default photo is Rachel Michetti's cup of coffee (CC0), which scikit-image ships."""
    try:
        original = one_photo(photo)
        marker = Marker(Key.generate())
        marked = marker.embed(original, _PAYLOAD)
        damaged = attacks.jpeg(attacks.crop(attacks.rotate(marked, 30), 0.5, np.random.default_rng(0)), 70)
        result = marker.verify(damaged)
        verdict = "no mark found"
        if result.payload and result.geometry:
            verdict = f"carries {result.payload.decode()!r}, turned {result.geometry.rotation_deg:.0f}°"
        difference = attacks.greyscale(marked).astype(int) - attacks.greyscale(original)
        panels = {
            "Original": original,
            f"Stamped, {cv2.PSNR(original, marked):.1f} dB": marked,
            f"The mark, {_MAGNIFICATION} times as strong": attacks.to_uint8(
                128 + _MAGNIFICATION * difference
            ),
            f"Turned, cropped to half, JPEG 70:\n{verdict}": damaged,
        }
        write_file(output, _draw(panels), overwrite=True)
    except LumamarkError as error:
        raise click.UsageError(printable(error)) from error
    click.echo(f"Stamped, turned 30°, cropped to half and saved at JPEG 70. The copy: {verdict}.")
    click.echo(f"Picture: {printable(output)}")
    sys.exit(0 if result else 1)


def _draw(panels: dict[str, np.ndarray]) -> bytes:
    figure = Figure((12, 2.6), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return saved(figure, dpi=130)


if __name__ == "__main__":
    demo()

"""`make demo`: a camera stamps a photo, someone forges and damages it, and a reader says who, when and what changed."""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np
from matplotlib.figure import Figure

from lumamark import Key, LumamarkError, Marker, files
from lumamark.cli.output import printable
from lumamark.cli.verdicts import describe
from lumamark.records import Listing, Manifest
from lumamark.records.comparison.verdict import Area
from lumamark.storage import write_file
from lumamark_calibration import attacks
from lumamark_calibration.photos import one_photo
from lumamark_calibration.plots import saved

_MAGNIFICATION = 20
_DAMAGE = "written on, turned 10°, cropped, JPEG 70"


@click.command()
@click.argument("photo", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="build/demo.png")
def demo(photo: Path | None, output: Path) -> None:
    """The default photo is Rachel Michetti's cup of coffee (CC0), which scikit-image ships."""
    fleet = Key.generate()
    camera, reader = Marker(fleet.for_device(7, "North gate")), Marker(fleet.for_reader())
    try:
        original = one_photo(photo)
        with TemporaryDirectory() as folder, Manifest(Path(folder, "records.jsonl"), write=True) as records:
            source, target = Path(folder, "photo.png"), Path(folder, "marked.png")
            files.write_image(source, files.Picture(original))
            stamped = files.embed_file(camera, source, target, manifest=records)
            marked = files.read_image(target).pixels
            copy = _forged(marked)
            report = files.verify_bytes(reader, files.encode_image(files.Picture(copy)), manifest=records)
        listing = report.listings[0] if report.listings else None
        write_file(output, _draw(original, marked, copy, listing), overwrite=True)
    except LumamarkError as error:
        raise click.UsageError(printable(error)) from error
    click.echo(f"1. Camera 7 stamps the photo with the ID {stamped.payload.hex()}, and signs a record.")
    click.echo(f"2. A copy is {_DAMAGE}.")
    click.echo(f"3. A reader key checks that copy: {'; '.join(describe(report, False, False))}")
    click.echo(f"Picture: {printable(output)}")
    sys.exit(0 if listing is not None and listing.edits else 1)


def _forged(marked: np.ndarray) -> np.ndarray:
    forged, (height, width) = marked.copy(), marked.shape[:2]
    size = min(height, width) / 400
    for shade, shift in ((0, 4), (255, 0)):  # with a shadow, so that it shows on any ground
        place = (round(width / 2 + (shift - 50) * size), round(height * 0.55 + shift * size))
        cv2.putText(
            forged, "FAKE", place, cv2.FONT_HERSHEY_SIMPLEX, 1.3 * size, (shade,) * 3, round(4 * size)
        )
    return attacks.jpeg(attacks.crop(attacks.rotate(forged, 10), 0.8, np.random.default_rng(0)), 70)


def _draw(original: np.ndarray, marked: np.ndarray, copy: np.ndarray, listing: Listing | None) -> bytes:
    verdict = "No mark found"
    if listing is not None and listing.device:
        verdict = f"{listing.status.capitalize()}; from {listing.device['name']}, {listing.time}"
    difference = attacks.greyscale(marked).astype(int) - attacks.greyscale(original)
    panels = {
        f"Stamped, {cv2.PSNR(original, marked):.1f} dB": marked,
        f"The mark, {_MAGNIFICATION} times as strong": attacks.to_uint8(128 + _MAGNIFICATION * difference),
        f"A copy: {_DAMAGE}": copy,
        verdict: copy,
    }
    figure = Figure((13, 2.5), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()
    for edit in () if listing is None else listing.edits or ():
        assert isinstance(edit, Area)
        axes.fill(*zip(*edit.outline, strict=True), fill=False, edgecolor="lime", linewidth=2)
    return saved(figure, dpi=130)


if __name__ == "__main__":
    demo()

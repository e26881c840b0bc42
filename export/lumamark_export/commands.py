"""`lumamark train` and `lumamark export`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from lumamark.cli.output import printable
from lumamark.errors import InputError, needs_extra
from lumamark.storage import check_target
from lumamark_calibration.options import FOLDER, jobs_option, photos_argument


@click.command()
@photos_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The checkpoint."
)
@click.option("--model", default="lattice", help="The model to train.")
@click.option(
    "--steps", type=click.IntRange(1), help="Training steps.  [default: as for the shipped weights]"
)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--threads", type=click.IntRange(1), help="CPU threads.  [default: all]")
@click.option("--data-note", default="not stated", help="The photos' origin and licences, for the card.")
def train(
    photos: Path,
    output: Path,
    model: str,
    steps: int | None,
    seed: int,
    device: str,
    threads: int | None,
    data_note: str,
) -> None:
    """Train a model on a folder of photos. Run it again to resume."""
    with needs_extra("export"):
        import cv2
        import torch

        from lumamark_calibration.photos import load_training_luma
        from lumamark_export import training
        from lumamark_export.trainable import build

    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    default_steps = build(model).default_steps
    settings = training.Settings(model, steps or default_steps, seed, data_note)
    training.train(load_training_luma(photos), output, settings, device)
    click.echo(f"{printable(output)}: trained for {settings.steps} steps")


@click.command()
@click.argument("source")
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder."
)
@click.option("--precision", type=click.Choice(["fp32", "fp16", "int8"]), default="fp32")
@click.option("--photos", type=FOLDER, help="Photos like yours, to calibrate on. int8 needs them.")
@click.option("--test-photos", type=FOLDER, help="To test on.  [default: every second one of --photos]")
@click.option("--trials", type=click.IntRange(1, 10_000), default=64, help="Pictures stamped in the test.")
@jobs_option
@click.option("--force", is_flag=True, help="Replace a model that is already there.")
def export(
    source: str,
    output: Path,
    precision: str,
    photos: Path | None,
    test_photos: Path | None,
    trials: int,
    jobs: int | None,
    force: bool,
) -> None:
    """Write a model as ONNX files with a card. SOURCE is a checkpoint, a shipped model's name or a card.

    A checkpoint's files are checked against PyTorch. An fp16 or int8 model is tested beside the fp32 one, and
    is not written if it has lost accuracy.
    """
    from lumamark.backends.card import CARD_NAME, Card

    if precision == "int8" and not photos:
        raise InputError("int8 is calibrated on photos like yours: name a folder of them with --photos")
    check_target(output / CARD_NAME, force)
    with needs_extra("export"):
        from lumamark_calibration.bench.report import table
        from lumamark_export.precision import conversion

    plan = conversion.Plan(precision, *conversion.choose_photos(photos, test_photos), trials, jobs)
    with tempfile.TemporaryDirectory() as scratch:
        if Path(source).is_file() and Path(source).suffix != ".json":
            _export_checkpoint(Path(source), Path(scratch))
            source = scratch
        report = conversion.convert(Card.load(source), output, plan, force)
    for name, (lowered, count) in report.layers.items():
        click.echo(f"{name}: {lowered} of {count} convolutions in {precision}")
    if report.figures:
        rows = [
            (f.name, f"{f.source:.2f}", f"{f.converted:.2f}", f"{f.allowance:+g}") for f in report.figures
        ]
        click.echo(f"\n{table((f'{trials} trials', 'fp32', precision, 'Allowed change'), rows)}\n")
    click.echo(f"Wrote {printable(output / CARD_NAME)}")


def _export_checkpoint(checkpoint: Path, folder: Path) -> None:
    with needs_extra("export"):
        from lumamark_export import onnx_export
        from lumamark_export.training import Checkpoint

        errors = onnx_export.export(Checkpoint.load(checkpoint), folder)
    for name, error in errors.items():
        click.echo(f"{name}: agrees with PyTorch to {error:.1e} of its largest output")

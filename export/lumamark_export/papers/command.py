"""`lumamark bench papers`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.cli.options import backend_option
from lumamark.errors import InputError, needs_extra
from lumamark_calibration.options import photos_argument

if TYPE_CHECKING:
    import numpy as np

_PAPERS = ("lee", "dari")
_TABLES = ("lee", "resolutions", "strengths", "dari", "ids", "pytorch")


@click.command()
@photos_argument
@click.option(
    "--table", "tables", type=click.Choice(_TABLES), multiple=True, help="Repeatable.  [default: all]"
)
@click.option("--lee", "lee_card", default="lee", metavar="CARD", help="Your own weights for lee.")
@click.option("--dari", "dari_card", default="dari", metavar="CARD", help="Your own weights for dari.")
@click.option(
    "--checkpoint",
    "checkpoints",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="For the pytorch table; repeatable.  [default: both models, untrained]",
)
@backend_option
def papers(
    photos: Path,
    tables: tuple[str, ...],
    lee_card: str,
    dari_card: str,
    checkpoints: tuple[Path, ...],
    backend: str,
) -> None:
    """Measure the Lee and DARI-Mark models beside their papers, and beside PyTorch."""
    with needs_extra("calibration"):
        from lumamark_calibration.photos import list_photos, load_rgb
        from lumamark_export.papers import robustness

    pictures = [load_rgb(path) for path in list_photos(photos)]
    makers = {
        "lee": lambda: robustness.lee_attacks(pictures, lee_card, backend),
        "resolutions": lambda: robustness.lee_resolutions(pictures, lee_card, backend),
        "strengths": lambda: robustness.lee_strengths(pictures, lee_card, backend),
        "dari": lambda: robustness.dari_attacks(pictures, dari_card, backend),
        "ids": lambda: robustness.id_reads(pictures, ("lattice", lee_card, dari_card), backend),
        "pytorch": lambda: _beside_pytorch(checkpoints, pictures[0]),
    }
    for name in tables or _TABLES:
        click.echo(f"## {name}\n\n{makers[name]()}\n")


def _beside_pytorch(checkpoints: tuple[Path, ...], photo: np.ndarray) -> str:
    with needs_extra("export"):
        from lumamark_export.papers.parity import compare
        from lumamark_export.trainable import build
        from lumamark_export.training import Checkpoint, Settings

    runs = [Checkpoint.load(path) for path in checkpoints]
    for path, run in zip(checkpoints, runs, strict=True):
        if (run.model.runs_as or run.settings.model) not in _PAPERS:
            raise InputError(f"{path}: a checkpoint of {run.settings.model}, not of {' or '.join(_PAPERS)}")
    return compare(runs or [Checkpoint(Settings(name, 0, 0, ""), build(name)) for name in _PAPERS], photo)

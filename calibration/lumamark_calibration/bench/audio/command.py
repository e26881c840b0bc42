"""`lumamark bench audio`."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.errors import InputError, needs_extra
from lumamark_calibration.options import FOLDER, part_option


@click.command()
@click.argument("data", type=FOLDER)
@part_option("unrelated", "attacks", "excerpts", "catalogue", "speed", "memory")
@click.option(
    "--piece-s", type=click.FloatRange(3), default=10.0, help="Attack pieces of at least this length."
)
@click.option("--excerpts", "excerpt_count", type=click.IntRange(1), default=200, help="Excerpts to try.")
@click.option(
    "--certificates",
    "sizes",
    type=click.IntRange(1),
    multiple=True,
    default=(1000, 10_000),
    help="Catalogue sizes.",
)
@click.option(
    "--lookups", type=click.IntRange(1), default=50, help="Clips of each kind to look up in a catalogue."
)
@click.option("--against", type=FOLDER, help="Also time the lookups of this other checkout of lumamark.")
@click.option(
    "--postgres", is_flag=True, help="Also time the largest catalogue in a PostgreSQL server of its own."
)
@click.option(
    "--fitted", is_flag=True, help="Measure the files that the basis was fitted to, not the others."
)
@click.option("--peers/--no-peers", default=True, help="Measure the paper's scheme and Chromaprint too.")
def audio(
    data: Path,
    parts: tuple[str, ...],
    piece_s: float,
    excerpt_count: int,
    sizes: tuple[int, ...],
    lookups: int,
    against: Path | None,
    postgres: bool,
    fitted: bool,
    peers: bool,
) -> None:
    """Audio certificates beside the paper's scheme and Chromaprint, on DATA/speech and DATA/music."""
    with needs_extra("audio"):
        from lumamark_calibration.bench.audio import accuracy, catalogue, corpus, speed
    from lumamark_calibration.bench.audio.schemes import Chromaprint, Default, Paper, Scheme
    from lumamark_calibration.bench.report import hardware

    recordings = corpus.load(data, fitted)
    if not recordings:
        raise InputError(f"{data}: holds no recordings to measure in speech/ or music/")
    chromaprint = Chromaprint.if_installed() if peers else None
    if peers and chromaprint is None:
        click.echo("Chromaprint is left out: install libchromaprint (Debian: libchromaprint1).\n")

    if {"unrelated", "attacks", "excerpts"} & set(parts):
        schemes: list[Scheme] = [Default()]
        if peers:
            training = corpus.load(data, fitted=True) or recordings
            schemes.append(Paper([piece.sound for one in training for piece in one.pieces(10)]))
            schemes += [chromaprint] if chromaprint else []
        if peers or "unrelated" in parts:  # the references' thresholds come from here
            click.echo(accuracy.unrelated(schemes, recordings) + "\n")
        if "attacks" in parts:
            click.echo(accuracy.attacked(schemes, recordings, piece_s) + "\n")
        if "excerpts" in parts:
            click.echo(
                accuracy.excerpts([s for s in schemes if not isinstance(s, Paper)], recordings, excerpt_count)
                + "\n"
            )
    if "catalogue" in parts:
        unheard = corpus.joined(corpus.load(data, not fitted) or recordings, 8000)
        for text in catalogue.tables(recordings, unheard, sorted(sizes), lookups, against, postgres):
            click.echo(text + "\n")
    if {"speed", "memory"} & set(parts):
        source = corpus.joined(recordings, 16_000)
        if "speed" in parts:
            click.echo(speed.registering(source, chromaprint) + "\n")
            click.echo(speed.verifying(source) + "\n")
        if "memory" in parts:
            click.echo(speed.commands(source, (0.5, 60)) + "\n")
    click.echo(f"One thread of {hardware()}")

"""`lumamark audio train`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from lumamark.cli.options import PATH
from lumamark.cli.output import printable
from lumamark.storage import atomic_output, refuse_existing


@click.command()
@click.argument("recordings", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, help="The basis to write; its card is OUTPUT.json.")
@click.option("--credit", help="The recordings' authors and licences, for the card.")
def train(recordings: tuple[Path, ...], output: Path, credit: str | None) -> None:
    """Fit an NMF basis to your own audio files. Keep it: its certificates cannot be verified without it."""
    from lumamark.audio import basis as bases
    from lumamark.audio.decoding import from_file

    refuse_existing(output)
    with atomic_output(bases.card_path(output), sources=recordings) as scratch:
        basis, card = bases.train(map(from_file, recordings))
        card |= {"training_files": [path.name for path in recordings], "credit": credit}
        scratch.write_text(json.dumps(card, indent=2) + "\n")
        basis.save(output, sources=recordings)
    click.echo(f"{printable(output)}: fitted to {card['training_s']} s of sound; SHA-256 {basis.sha256}")

"""`lumamark engine`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.cli.output import printable
from lumamark.storage import check_target, write_file

if TYPE_CHECKING:
    from lumamark.backends.card import Card


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Only write plain engine files to this folder, unchecked, for other programs.",
)
@click.option("--force", is_flag=True, help="Replace engines that are already there.")
def engine(models: tuple[str, ...], output: Path | None, force: bool) -> None:
    """Build TensorRT engines for this GPU, check and time them, and keep them for later runs.

    MODEL is a shipped model's name or a card. With none, all three shipped models are built.
    """
    from lumamark.backends.card import Card

    for card in [Card.load(model) for model in models or ("lattice", "lee", "dari")]:
        if output:
            _write_plans(card, output, force)
        else:
            _fill_cache(card, force)


def _write_plans(card: Card, folder: Path, force: bool) -> None:
    from lumamark.backends.engine_builder import load_tensorrt
    from lumamark.backends.profiles import profile_of

    profile = profile_of(card)
    for name in card.networks:
        path = folder / f"{card.model}-{name}-{card.precision}.engine"
        check_target(path, force)
        write_file(
            path, load_tensorrt().build(card.read_network(name), profile, for_any_card=True), overwrite=force
        )
        click.echo(f"{printable(path)}: built with {load_tensorrt().version}, and not run")


def _fill_cache(card: Card, force: bool) -> None:
    from lumamark.backends import engine_cache, engines
    from lumamark.backends.onnx_runtime import OnnxNetwork

    faster = True
    for name in card.networks:
        on_cpu = OnnxNetwork(card.read_network(name))
        cached = None if force else engines.open_cached(card, name, on_cpu)
        _, entry = cached or engines.build(card, name, on_cpu)
        if not cached:
            engine_cache.write(engines.cache_path(card, name), entry)
        faster &= entry.is_faster
        click.echo(
            f"{card.model} {name}, {card.precision}: {'cached' if cached else 'built'} and checked; "
            f"{entry.gpu_ms:.2f} ms on TensorRT, {entry.cpu_ms:.2f} ms on ONNX Runtime; "
            f"loads in {entry.load_ms:.0f} ms"
        )
    click.echo(f'{card.model}: "auto" runs on {"tensorrt" if faster else "onnxruntime"}')

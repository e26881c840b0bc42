"""`lumamark bench gpu`."""

from __future__ import annotations

import click

from lumamark_calibration.options import part_option


@click.command()
@part_option("kernels", "networks", "frames")
@click.option("--model", "models", multiple=True, default=["lattice", "lee", "dari"], help="Repeatable.")
@click.option(
    "--size", type=click.IntRange(128, 16384), nargs=2, default=(3840, 2160), metavar="WIDTH HEIGHT"
)
def gpu(parts: tuple[str, ...], models: tuple[str, ...], size: tuple[int, int]) -> None:
    """Time the CUDA kernels, each model's networks, and whole frames with the first model.

    Only `--part networks` runs without a GPU.
    """
    from lumamark.backends.card import Card
    from lumamark.gpu.device import open_gpu
    from lumamark_calibration.bench.gpu import speed
    from lumamark_calibration.bench.report import hardware

    cards, shape = [Card.load(model) for model in models], (size[1], size[0])
    if set(parts) != {"networks"}:
        open_gpu()
    backends, accelerator = speed.usable_backends()
    if "kernels" in parts:
        click.echo(speed.kernels(shape) + "\n")
    if "networks" in parts:
        click.echo(speed.networks(cards, backends) + "\n")
    if "frames" in parts:
        click.echo(speed.frames(cards[0], backends, shape) + "\n")
    click.echo(f"Medians, with one CPU thread. {hardware()}. {accelerator}")

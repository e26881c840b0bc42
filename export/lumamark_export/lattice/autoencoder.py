"""`lumamark bench autoencoder`: whether a mark survives the autoencoder of a diffusion model."""

from __future__ import annotations

from pathlib import Path

import click

from lumamark.errors import needs_extra
from lumamark_calibration.options import photos_argument

_MODEL = "stabilityai/sd-vae-ft-mse"
_CELL = 8  # pixels to each of the autoencoder's


@click.command()
@photos_argument
@click.option(
    "--long-side", type=click.IntRange(256, 2048), default=768, help="Of each photo when it is stamped."
)
@click.option("--model", default="lattice")
@click.option(
    "--bfloat16", is_flag=True, help="Run the autoencoder in bfloat16, which some processors do faster."
)
def autoencoder(photos: Path, long_side: int, model: str, bfloat16: bool) -> None:
    """Count exact reads after stabilityai/sd-vae-ft-mse, which this downloads from Hugging Face."""
    with needs_extra("autoencoder"):
        import torch
        from diffusers import AutoencoderKL

        from lumamark_calibration import attacks
        from lumamark_calibration.photos import list_photos, load_rgb
        from lumamark_calibration.trials import Lumamark, generator
    from lumamark.cli.output import printable

    paths, passed = list_photos(photos), 0
    network = AutoencoderKL.from_pretrained(_MODEL).to(memory_format=torch.channels_last)
    for path in paths:
        rng, photo = generator(0, path.name), attacks.long_side(load_rgb(path), long_side)
        tool, payload = Lumamark(rng.bytes(16), model), rng.bytes(8)
        marked = tool.embed(photo[: len(photo) // _CELL * _CELL, : photo.shape[1] // _CELL * _CELL], payload)
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            redrawn = network(torch.from_numpy(marked).permute(2, 0, 1)[None] / 127.5 - 1).sample
        result = tool.marker.verify(
            attacks.to_uint8(127.5 * (redrawn[0].float().permute(1, 2, 0).numpy() + 1))
        )
        passed += result.payload == payload
        click.echo(
            f"{printable(path.name)}: {f'{result.margin_db} dB' if result.payload == payload else 'not read'}"
        )
    click.echo(f"{passed} of {len(paths)} read")

"""`lumamark bench capacity`."""

from __future__ import annotations

import itertools
import math
import tempfile
import time
from pathlib import Path

import click

from lumamark.errors import needs_extra
from lumamark_calibration.bench.report import hardware, table
from lumamark_calibration.capacity.command import ATTACKS

_PAPER_FRAMES = 35_000
_PAPER_SIZE = (192, 80)


@click.command()
@click.argument("clips", metavar="[CLIP]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--attack", type=click.Choice(ATTACKS), default="gaussian", help="The attack that is timed.")
@click.option(
    "--frames", type=click.IntRange(1), default=_PAPER_FRAMES, help="The length of the timed video."
)
def capacity(clips: tuple[Path, ...], attack: str, frames: int) -> None:
    """Check capacity against Shannon's formula and the paper. With clips, time a study at the paper's scale."""
    with needs_extra("calibration"):
        click.echo(f"{_against_shannon()}\n\n{_against_paper()}")
        if clips:
            click.echo(f"\n{_timed(clips, attack, frames)}\n{hardware()}")


def _against_shannon() -> str:
    from lumamark_calibration.capacity.channel import blahut_arimoto
    from lumamark_calibration.capacity.mixture import Mixture

    rows = []
    for decibels in range(-30, 41, 10):
        power = 10 ** (decibels / 10)
        exact, found = math.log2(1 + power) / 2, blahut_arimoto(Mixture.gaussian(0, 1), power)
        rows.append([decibels, f"{exact:.6f}", f"{found:.6f}", f"{abs(found - exact):.0e}"])
    return table(["signal to Gaussian noise, dB", "Shannon", "Blahut-Arimoto", "difference"], rows)


def _against_paper() -> str:
    from lumamark_calibration.bench.capacity import paper
    from lumamark_calibration.capacity.study import Capacity

    rows = []
    for (attack, rank), (*_, published) in paper.TABLES.items():
        ours = Capacity.of(paper.mixture(attack, rank), paper.MARK_POWERS[rank])
        limits = f"{ours.lower_limit:.3f} to {ours.upper_limit:.3f}"
        theirs = f"{published[0]:.3f} ({published[1]:.3f} to {published[2]:.3f})"
        rows.append(
            [attack, rank, limits, f"{ours.five_gaussians:.4f}", f"{ours.blahut_arimoto:.4f}", theirs]
        )
    return table(
        ["attack", "rank", "Shannon's limits", "five Gaussians", "Blahut-Arimoto", "paper (limits)"], rows
    )


def _timed(clips: tuple[Path, ...], attack: str, frames: int) -> str:
    """Loop the clips into one small video, as long as asked, and time the study of that file."""
    import av
    import numpy as np

    from lumamark.media.video.source import open_source
    from lumamark_calibration.capacity.study import Settings, study

    pictures: list[np.ndarray] = []
    for clip in clips:
        with open_source(clip) as video:
            small = (frame.reformat(*_PAPER_SIZE, "yuv420p").to_ndarray() for frame in video.frames())
            pictures += itertools.islice(small, frames - len(pictures))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.mp4")
        with av.open(path, "w") as output:
            track = output.add_stream("libx264", 25, {"preset": "veryfast"}, bit_rate=64_000)
            track.codec_context.width, track.codec_context.height = _PAPER_SIZE
            for picture in itertools.islice(itertools.cycle(pictures), frames):
                output.mux(track.encode(av.VideoFrame.from_ndarray(picture, "yuv420p")))
            output.mux(track.encode(None))
        start = time.perf_counter()
        findings = study(path, attack, Settings())
        seconds = time.perf_counter() - start
    errors = ", ".join(f"{finding.model.error:.3f}" for finding in findings)
    return f"{attack}, {frames:,} frames of 192x80, three ranks: {seconds:.0f} s; model errors {errors}"

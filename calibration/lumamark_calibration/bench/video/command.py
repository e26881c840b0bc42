"""`lumamark bench video`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lumamark.errors import needs_extra
from lumamark.keys import Key
from lumamark_calibration.bench.report import hardware, table
from lumamark_calibration.options import part_option

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker
    from lumamark_calibration.bench.video.cameras import Footage

_CAMERA_S = 6
_STREAMS = (("nv12", 3840, 2160), ("p010", 3840, 2160), ("nv12", 1920, 1080), ("yuyv", 1280, 720))


@click.command()
@click.argument("clips", metavar="CLIP...", nargs=-1, required=True, type=click.Path(path_type=Path))
@part_option("robustness", "size", "bitrates", "stream", "file", "read")
@click.option(
    "--seconds", type=click.FloatRange(3), help="Take only each clip's start; size and bitrates take 6."
)
@click.option("--scored-frames", type=click.IntRange(1), default=6, help="Of each clip, for SSIMULACRA2.")
@click.option("--strength", type=click.FloatRange(0, min_open=True), default=1.0, help="Of the mark.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the key, the payloads and the crops.")
def video(
    clips: tuple[Path, ...],
    parts: tuple[str, ...],
    seconds: float | None,
    scored_frames: int,
    strength: float,
    seed: int,
) -> None:
    """Measure the mark in video: survival of H.264, invisibility, cost in bits, and the speed of streams and files."""
    from lumamark.marking.marker import Marker

    marker = Marker(Key.from_seed(f"video benchmark {seed}".encode()), strength=strength, threads=1)
    with needs_extra("calibration"):
        if "robustness" in parts:
            click.echo(_robustness(marker, clips, seed, scored_frames, seconds) + "\n")
        if "size" in parts:
            click.echo(_sizes(marker, _footage(clips, seconds, seed)) + "\n")
        if "bitrates" in parts:
            click.echo(_bitrates(marker, _footage(clips, seconds, seed)) + "\n")
        if "stream" in parts:
            click.echo(_streams(marker, clips[0]) + "\n")
        if "file" in parts:
            click.echo(_files(marker, clips) + "\n")
        if "read" in parts:
            click.echo(_reads(marker, clips) + "\n")
    click.echo(hardware())


def _robustness(
    marker: Marker, clips: Sequence[Path], seed: int, scored_frames: int, seconds: float | None
) -> str:
    import numpy as np

    from lumamark_calibration.bench.video.robustness import ATTACKS, measure

    rng = np.random.default_rng(seed)
    outcomes = [measure(marker, clip, rng, scored_frames, seconds) for clip in clips]
    rows = [
        [
            clip.name,
            f"{np.mean(each.scores):.1f}",
            *(f"{sum(read)}/{len(read)}" for read in each.windows.values()),
        ]
        for clip, each in zip(clips, outcomes, strict=True)
    ]
    whole = (f"{sum(all(each.windows[name]) for each in outcomes)} of {len(clips)}" for name in ATTACKS)
    rows.append(
        ["mean; clips read throughout", f"{np.mean([np.mean(each.scores) for each in outcomes]):.1f}", *whole]
    )
    return table(["clip", "SSIMULACRA2", *ATTACKS], rows)


def _footage(clips: Sequence[Path], seconds: float | None, seed: int) -> Iterator[tuple[str, Footage, bytes]]:
    """Yield the start of each clip as it is and shaken, with a name and a payload."""
    import numpy as np

    from lumamark_calibration.bench.video.cameras import Footage

    for clip in clips:
        footage, rng = Footage.of(clip, seconds or _CAMERA_S), np.random.default_rng(seed)
        yield clip.name, footage, rng.bytes(8)
        yield f"{clip.name}, hand-held", footage.shaken(rng), rng.bytes(8)


def _sizes(marker: Marker, footage: Iterable[tuple[str, Footage, bytes]]) -> str:
    from lumamark_calibration.bench.video.cameras import growth

    sizes = ((name, *growth(marker, frames, payload)) for name, frames, payload in footage)
    rows = [[name, f"{bitrate / 1000:.0f}", f"{added:.1%}"] for name, bitrate, added in sizes]
    return table(["clip", "CRF 23, kb/s", "added by stamping"], rows)


def _bitrates(marker: Marker, footage: Iterable[tuple[str, Footage, bytes]]) -> str:
    from lumamark_calibration.bench.video.cameras import BITRATES, reads

    rows = [
        [
            name,
            *(
                ", ".join(f"{sum(read)}/{len(read)}" for read in both)
                for both in reads(marker, frames, payload)
            ),
        ]
        for name, frames, payload in footage
    ]
    return table(["windows, stills", *(f"{bitrate // 1000} kb/s" for bitrate in BITRATES)], rows)


def _streams(marker: Marker, clip: Path) -> str:
    from lumamark.pixels.frames import FrameFormat
    from lumamark_calibration.bench.video.speed import stream_ms

    rows = []
    for frame_format in (FrameFormat(*stream) for stream in _STREAMS):
        times = stream_ms(marker, clip, frame_format, frames=120)
        copy, mean, slowest = times["copy"].mean(), times["stream"].mean(), times["stream"].max()
        rows.append(
            [
                frame_format,
                f"{copy:.2f}",
                f"{mean:.2f}",
                f"{slowest:.1f}",
                f"{mean / copy:.1f}",
                f"{1000 / mean:.0f}",
            ]
        )
    return table(["frames", "copy luma, ms", "stamp, ms", "slowest, ms", "times a copy", "frames/s"], rows)


def _files(marker: Marker, clips: Sequence[Path]) -> str:
    import numpy as np

    from lumamark.marking.stamp.stream import StreamWriter
    from lumamark_calibration.bench.video.speed import file_seconds

    plane = np.full((256, 256), 128, np.uint8)  # to load the compiled code
    StreamWriter(marker, b"warm up").stamp(plane)
    marker.verify(plane)
    rows = []
    for clip in clips:
        plain, stamped = file_seconds(marker, clip)
        rows.append(
            [clip.name, *(f"{value:.2f}" for value in (plain[1], stamped[1], *(stamped / plain)[::-1]))]
        )
    return table(["clip", "transcode, CPU s", "stamp, CPU s", "ratio", "ratio by the clock"], rows)


def _reads(marker: Marker, clips: Sequence[Path]) -> str:
    from lumamark_calibration.bench.video.speed import read_seconds

    rows = [[clip.name, *(f"{seconds:.2f}" for seconds in read_seconds(marker, clip))] for clip in clips]
    return table(["seconds", "length", "decode", "marked", "unmarked", 'unmarked, search="none"'], rows)

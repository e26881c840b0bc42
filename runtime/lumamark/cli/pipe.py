"""`lumamark pipe`."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import options
from lumamark.cli.output import EXIT_NOT_FOUND, write_standard_output
from lumamark.errors import InputError
from lumamark.ids import parse_payload
from lumamark.keys import Key
from lumamark.marking.recipe import Recipe

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker
    from lumamark.pixels.frames import FrameFormat

_PIPE_BYTES = 1 << 20  # the most that Linux grants by default; its usual 64 KiB costs a switch for each
_CLEAR_RATIO = 8.0  # of the variances of chroma's column means, at the true stride and the other
_FLAT_CHROMA = 0.1  # such a variance, in levels squared, that says nothing


@click.command()
@click.option(
    "--size", required=True, callback=options.parse_size, metavar="WxH", help="A frame's width and height."
)
@click.option("--format", "name", default="nv12", help="nv12, nv21, i420, yv12, yuyv, uyvy, p010 or gray.")
@click.option(
    "--stride", type=int, metavar="BYTES", help="From one row of luma to the next, if rows are padded."
)
@click.option(
    "--gstreamer/--packed",
    default=None,
    help="Planes are padded as GStreamer pads them, or only by --stride, as FFmpeg's are.",
)
@click.option("--full-range", is_flag=True, help="Luma runs from 0 to 255, not from 16 to 235.")
@options.marker_options
@options.payload_options
@click.option("--manifest", metavar="FILE", help="Append a signed timeline of the frames to this file.")
@click.option(
    "--fps",
    type=click.FloatRange(0.01, 1000),
    help="The timeline's frames a second.  [default: as they arrive]",
)
@click.option("--verify", is_flag=True, help="Read the frames: print the first ID as JSON, and stop.")
def pipe(keys: tuple[Key, ...], model: str, backend: str, strength: float, **given: Any) -> None:
    """Stamp raw frames from standard input onto standard output, each as soon as it is whole.

    Without --payload or --text, each new 8-byte ID is printed on standard error.
    """
    payload = parse_payload(given["payload_hex"], given["text"])
    formats = _formats(given["name"], given["size"], given["stride"], given["gstreamer"])
    if given["verify"] and (payload is not None or given["manifest"]):
        raise click.UsageError("--verify reads an ID, so it takes no --payload, --text or --manifest")
    if sys.stdin.isatty() or (sys.stdout.isatty() and not given["verify"]):
        raise click.UsageError("raw frames come from a pipe or a file and go to one, not a terminal")
    if given["verify"]:
        _verify(Recipe(keys, model, strength, backend).build(), formats)
        return

    from lumamark.live import LiveStamper

    stamper = LiveStamper(
        keys[0], payload, given["manifest"], model=model, strength=strength, backend=backend
    )
    layout, fps = formats[0], given["fps"]
    coding = {"bit_depth": layout.bit_depth, "msb_aligned": layout.msb_aligned}
    _widen(sys.stdout)
    with contextlib.closing(stamper.open(limited_range=not given["full_range"], **coding)) as writer:
        for number, frame in enumerate(_frames(formats)):
            writer.stamp(layout.luma(frame), number / fps if fps else None)
            if writer.payload != payload:
                payload = writer.payload
                click.echo(payload.hex(), err=True)
            write_standard_output(frame)


def _formats(
    name: str, size: tuple[int, int], stride: int | None, gstreamer: bool | None
) -> list[FrameFormat]:
    """Return the layouts that the options may mean. They agree on the luma, and the smaller frame is first."""
    from lumamark.pixels.frames import FFMPEG_NAMES, FrameFormat

    given = FrameFormat(name, *size, stride, bool(gstreamer))
    padded = FrameFormat(name, *size, gstreamer=True)
    is_open = (
        gstreamer is None and name.lower() not in FFMPEG_NAMES and padded.luma_stride == given.luma_stride
    )
    return [given, padded] if is_open and padded.frame_bytes != given.frame_bytes else [given]


def _choose(formats: list[FrameFormat], frame: bytearray) -> FrameFormat:
    """Tell two layouts apart by a frame's chroma, whose columns line up only at their true stride."""
    import numpy as np

    def contrast(layout: FrameFormat) -> float:
        rows, start = layout.height // 2, layout.luma_stride * layout.height
        plane = np.frombuffer(frame, np.uint8, rows * layout.chroma_stride, start).reshape(rows, -1)
        return float(plane.mean(0).var())

    unlikely, likely = sorted(formats, key=contrast)
    if contrast(likely) > _CLEAR_RATIO * contrast(unlikely) + _FLAT_CHROMA:
        return likely
    raise InputError(
        f"a frame of {likely} has {formats[0].frame_bytes:,} bytes from FFmpeg and {formats[1].frame_bytes:,} from "
        "GStreamer, and the first does not show which this is; give --packed or --gstreamer"
    )


def _frames(formats: list[FrameFormat]) -> Iterator[bytearray]:
    """Yield one buffer again and again, filled with the next frame."""
    _widen(sys.stdin)
    layout, count = formats[0], 0
    frame = bytearray(layout.frame_bytes)
    while size := sys.stdin.buffer.readinto(frame):  # type: ignore[union-attr]
        if len(formats) > 1 and not count and size == len(frame):
            layout = _choose(formats, frame)
            frame += sys.stdin.buffer.read(layout.frame_bytes - size)
            size = len(frame)
        if size < layout.frame_bytes:
            raise InputError(
                f"the input ends {size:,} bytes into frame {count + 1}, and a frame of {layout} has "
                f"{layout.frame_bytes:,}; check --size, --format, --stride and --gstreamer"
            )
        yield frame
        count += 1
    if not count:
        raise InputError("no frame arrived on standard input")


def _widen(stream: Any) -> None:
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):  # it is no pipe
            fcntl.fcntl(stream.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _verify(marker: Marker, formats: list[FrameFormat]) -> None:
    from lumamark.marking.read.frames import Sample, StreamReader
    from lumamark.pipeline.results import Mark, Outcome, Report

    reader = StreamReader(marker)
    result = reader.first_mark(Sample(0, 0, reader.views(formats[0].luma(each))) for each in _frames(formats))
    click.echo(
        json.dumps(Outcome("-", "read", report=Report((Mark(result),) if result else ())).verify_record())
    )
    if not result:
        sys.exit(EXIT_NOT_FOUND)

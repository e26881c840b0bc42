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


@click.command()
@click.option(
    "--size", required=True, callback=options.parse_size, metavar="WxH", help="A frame's width and height."
)
@click.option("--format", "name", default="nv12", help="nv12, nv21, i420, yv12, yuyv, uyvy, p010 or gray.")
@click.option(
    "--stride", type=int, metavar="BYTES", help="From one row of luma to the next, if rows are padded."
)
@click.option("--full-range", is_flag=True, help="Luma runs from 0 to 255, not from 16 to 235.")
@options.marker_options
@options.payload_options
@click.option("--verify", is_flag=True, help="Read the frames: print the first ID as JSON, and stop.")
def pipe(keys: tuple[Key, ...], model: str, backend: str, strength: float, **given: Any) -> None:
    """Stamp raw frames from standard input onto standard output, each as soon as it is whole.

    Without --payload or --text, a random 8-byte ID is printed on standard error.
    """
    from lumamark.pixels.frames import FrameFormat

    payload = parse_payload(given["payload_hex"], given["text"])
    frame_format = FrameFormat(given["name"], given["size"][0], given["size"][1], given["stride"])
    if given["verify"] and payload is not None:
        raise click.UsageError("--verify reads an ID, so it takes no --payload or --text")
    if sys.stdin.isatty() or (sys.stdout.isatty() and not given["verify"]):
        raise click.UsageError("raw frames come from a pipe or a file and go to one, not a terminal")
    marker = Recipe(keys, model, strength, backend, None if given["verify"] else 1).build()
    if given["verify"]:
        _verify(marker, frame_format)
        return
    if payload is None:
        payload = keys[0].random_payload()
        click.echo(payload.hex(), err=True)
    _stamp(marker, payload, frame_format, limited_range=not given["full_range"])


def _frames(frame_format: FrameFormat) -> Iterator[bytearray]:
    """Yield one buffer again and again, filled with the next frame."""
    _widen(sys.stdin)
    frame, count = bytearray(frame_format.frame_bytes), 0
    while size := sys.stdin.buffer.readinto(frame):  # type: ignore[union-attr]
        if size < len(frame):
            raise InputError(
                f"the input ends {size:,} bytes into frame {count + 1}, and a frame of {frame_format} has "
                f"{len(frame):,}; check --size, --format and --stride"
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


def _stamp(marker: Marker, payload: bytes, frame_format: FrameFormat, limited_range: bool) -> None:
    from lumamark.marking.stamp.stream import StreamWriter

    writer = StreamWriter(marker, payload, frame_format, limited_range=limited_range)
    _widen(sys.stdout)
    for frame in _frames(frame_format):
        writer.stamp(frame)
        write_standard_output(frame)


def _verify(marker: Marker, frame_format: FrameFormat) -> None:
    from lumamark.marking.read.frames import StreamReader
    from lumamark.pipeline.results import Mark, Outcome, Report

    reader = StreamReader(marker)
    result = reader.first_mark(reader.views(frame_format.luma(frame)) for frame in _frames(frame_format))
    click.echo(
        json.dumps(Outcome("-", "read", report=Report((Mark(result),) if result else ())).verify_record())
    )
    if not result:
        sys.exit(EXIT_NOT_FOUND)

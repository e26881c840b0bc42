"""The public names for live frames and video files. Each loads on first use, so a camera loads no reader."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy

if TYPE_CHECKING:
    from lumamark.marking.read.frames import StreamReader
    from lumamark.marking.result import Span
    from lumamark.marking.stamp import StreamWriter
    from lumamark.media.video.encoding import Encoding
    from lumamark.pipeline.stamping import embed_file
    from lumamark.pipeline.verifying import first_mark as verify_file
    from lumamark.pipeline.verifying import list_spans
    from lumamark.pixels.frames import FrameFormat

__all__ = [
    "Encoding",
    "FrameFormat",
    "Span",
    "StreamReader",
    "StreamWriter",
    "embed_file",
    "list_spans",
    "verify_file",
]

_HOMES = {
    "Encoding": "media.video.encoding",
    "FrameFormat": "pixels.frames",
    "Span": "marking.result",
    "StreamReader": "marking.read.frames",
    "StreamWriter": "marking.stamp",
    "embed_file": "pipeline.stamping",
    "list_spans": "pipeline.verifying",
    "verify_file": "pipeline.verifying:first_mark",
}
__getattr__ = lazy.loader(__name__, _HOMES)

"""Live frames and video files. Only the names for files need the `video` extra, and they load on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy

if TYPE_CHECKING:
    from lumamark.marking.read.frames import StreamReader
    from lumamark.marking.result import Span
    from lumamark.marking.stamp import StreamWriter
    from lumamark.pipeline.stamping import embed_file
    from lumamark.pipeline.verifying import first_mark as verify_file
    from lumamark.pipeline.verifying import list_spans
    from lumamark.pixels.frames import FrameFormat
    from lumamark.video.encoding import Encoding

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
    "Encoding": "video.encoding",
    "FrameFormat": "pixels.frames",
    "Span": "marking.result",
    "StreamReader": "marking.read.frames",
    "StreamWriter": "marking.stamp",
    "embed_file": "pipeline.stamping",
    "list_spans": "pipeline.verifying",
    "verify_file": "pipeline.verifying:first_mark",
}
__getattr__ = lazy.loader(__name__, _HOMES)

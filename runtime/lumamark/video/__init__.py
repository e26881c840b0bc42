"""Live frames and video files. Only the names for files need the `video` extra, and they load on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy

if TYPE_CHECKING:
    from lumamark.video.encoding import Encoding
    from lumamark.video.frames import FrameFormat
    from lumamark.video.reader import StreamReader
    from lumamark.video.reading import list_spans, verify_file
    from lumamark.video.spans import Span
    from lumamark.video.stamping import embed_file
    from lumamark.video.writer import StreamWriter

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
    "Encoding": "encoding",
    "FrameFormat": "frames",
    "Span": "spans",
    "StreamReader": "reader",
    "StreamWriter": "writer",
    "embed_file": "stamping",
    "list_spans": "reading",
    "verify_file": "reading",
}
__getattr__ = lazy.loader(__name__, _HOMES)

"""What PyAV needs from its callers, and what differs between its versions from 17 on."""

from __future__ import annotations

import io
import re
import struct
from contextlib import suppress
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

from lumamark.errors import needs_extra

with needs_extra("video"):
    import av

VERSION = int(av.__version__.partition(".")[0])
# For `av.open`, so that tags in any encoding pass through as they are. From 19 on, they always do.
RAW_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if VERSION < 19 else {}

_PIXEL_CROP = re.compile(
    rb"\x54\xaa(.{2,3}?)\x54\xbb(.{2,3}?)\x54\xcc(.{2,3}?)\x54\xdd(\x81.|\x82..)", re.DOTALL
)


class Reader:
    """A file whose seeks fail as FFmpeg expects, since it tries places outside an empty or damaged file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read, self.tell, self.seekable = file.read, file.tell, file.seekable
        self.name = getattr(file, "name", "video")

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):
            return -1


class Crop(NamedTuple):
    """The pixels that a player hides at each edge."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


def container_crop(stream: Any) -> Crop:
    """Return the crop that an MP4's `clap` or Matroska's PixelCrop states, which no decoder applies."""
    if VERSION >= 19:
        data = stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
        return Crop(*struct.unpack_from("<4I", data))
    # Earlier versions show it to a muxer alone.
    header = io.BytesIO()
    with suppress(ValueError, av.FFmpegError), av.open(header, "w", "matroska") as output:
        output.add_stream_from_template(stream, opaque=True)
        output.start_encoding()
    if not (found := _PIXEL_CROP.search(header.getvalue())):
        return Crop()
    bottom, top, left, right = (int.from_bytes(each[1:], "big") for each in found.groups())
    return Crop(top, bottom, left, right)


def fraction(ratio: Any, default: int | Fraction) -> Fraction:
    """Return a rate or an aspect. One that is not stated is None before 19, and then a false `AVRational`."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(default)

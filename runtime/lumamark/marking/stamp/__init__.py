"""Shaping a mark and adding it, to one picture or to a stream. Nothing here loads the reader."""

from lumamark.marking.stamp.stamper import Stamper
from lumamark.marking.stamp.stream import StreamWriter

__all__ = ["Stamper", "StreamWriter"]

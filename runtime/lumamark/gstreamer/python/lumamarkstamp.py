"""The GStreamer element `lumamarkstamp`. GStreamer's Python loader imports this file; lumamark does not.

lumamark itself is imported only once the element starts. Scanning for plugins then stays quick, and a broken install
is an error on the bus, where otherwise the element would be missing from GStreamer's cached registry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import gi

gi.require_versions({"Gst": "1.0", "GstBase": "1.0", "GstVideo": "1.0"})
from gi.repository import GObject, Gst, GstBase, GstVideo  # noqa: E402

Gst.init(None)

_CAPS = Gst.Caps.from_string(
    "video/x-raw, format={NV12, NV21, I420, YV12, YUY2, UYVY, P010_10LE, GRAY8}, "
    "width=[128, 16384], height=[128, 16384]"
)
_SETTING = GObject.ParamFlags.READWRITE | Gst.PARAM_MUTABLE_READY


def _text(blurb: str, flags: Any = _SETTING) -> Any:
    return GObject.Property(type=str, blurb=blurb, flags=flags)


class LumamarkStamp(GstBase.BaseTransform):
    """Stamps each buffer's luma where it lies. GStreamer copies only memory that is shared or read-only."""

    __gstmetadata__ = (
        "lumamark stamp",
        "Filter/Effect/Video",
        "Stamps an invisible ID into luma",
        "lumamark",
    )
    __gsttemplates__: ClassVar = (
        Gst.PadTemplate.new("sink", Gst.PadDirection.SINK, Gst.PadPresence.ALWAYS, _CAPS),
        Gst.PadTemplate.new("src", Gst.PadDirection.SRC, Gst.PadPresence.ALWAYS, _CAPS),
    )

    key = _text("The path of the key file")
    payload = _text("The ID in hex, or a UUID; by default a new one")
    manifest = _text("The path of a manifest, to which a signed timeline is appended")
    strength = GObject.Property(
        type=float, default=1.0, blurb="Multiplies the mark's amplitude", flags=_SETTING
    )

    def __init__(self) -> None:
        super().__init__()
        self._stamper: Any = None
        self._writer: Any = None
        self._layout: Any = None
        self._coding: dict[str, Any] = {}
        self._announced = b""

    def do_start(self) -> bool:
        return self._attempt(self._start)

    def do_set_caps(self, incoming: Any, outgoing: Any) -> bool:
        return self._attempt(self._negotiate, incoming)

    def do_transform_ip(self, buffer: Any) -> Any:
        return Gst.FlowReturn.OK if self._attempt(self._stamp, buffer) else Gst.FlowReturn.ERROR

    def do_sink_event(self, event: Any) -> bool:
        # A program may exit as soon as it sees the end of the stream, so the timeline must be on the disk by then.
        if event.type == Gst.EventType.EOS:
            self._attempt(self._close)
        return GstBase.BaseTransform.do_sink_event(self, event)

    def do_stop(self) -> bool:
        self._attempt(self._close)
        return True

    def _start(self) -> None:
        from lumamark.errors import InputError
        from lumamark.ids import parse_payload
        from lumamark.keys import Key
        from lumamark.live import LiveStamper

        if not self.key:
            raise InputError("set the property `key` to the path of a key file")
        payload = parse_payload(self.payload or None, None)
        self._stamper = LiveStamper(
            Key.load(self.key), payload, self.manifest or None, strength=self.strength
        )
        self._announced = b""

    def _negotiate(self, caps: Any) -> None:
        from lumamark.pixels.frames import FrameFormat

        info = GstVideo.VideoInfo.new_from_caps(caps)
        self._layout = FrameFormat(info.finfo.name, info.width, info.height, info.stride[0])
        coding = {
            "limited_range": info.colorimetry.range != GstVideo.VideoColorRange(1),  # 1 is 0 to 255
            "bit_depth": self._layout.bit_depth,
            "msb_aligned": self._layout.msb_aligned,
        }
        if coding != self._coding:
            self._close()
        self._coding = coding
        self._open()

    def _open(self) -> None:
        self._writer = self._writer or self._stamper.open(**self._coding)

    def _stamp(self, buffer: Any) -> None:
        from lumamark.errors import InputError

        self._open()  # again, after a seek from the end
        layout, offset = self._layout, 0
        if meta := GstVideo.buffer_get_video_meta(buffer):
            layout = replace(layout, width=meta.width, height=meta.height, stride=meta.stride[0])
            offset = meta.offset[0]
        # Mapping only the memory that holds luma spares a copy where each plane has its own.
        is_held, first, count, skip = buffer.find_memory(offset, layout.luma_bytes)
        if not is_held:
            raise InputError(
                f"the luma of {layout} takes {layout.luma_bytes:,} bytes from byte {offset:,} on, "
                f"but the buffer has {buffer.get_size():,}"
            )
        time_s = None if buffer.pts == Gst.CLOCK_TIME_NONE else buffer.pts / Gst.SECOND
        with buffer.map_range(first, count, Gst.MapFlags.READ | Gst.MapFlags.WRITE) as mapped:
            self._writer.stamp(layout.luma(mapped.data[skip:]), time_s)
        if self._writer.payload != self._announced:
            self._announced = self._writer.payload
            fields = Gst.Structure.new_empty("lumamark")
            fields.set_value("payload", self._announced.hex())
            self.post_message(Gst.Message.new_element(self, fields))

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _attempt(self, step: Callable[..., None], *arguments: Any) -> bool:
        """Run a step, and post its failure on the bus: PyGObject would print it, and let an unmarked frame pass."""
        try:
            step(*arguments)
        except Exception as error:
            kind = Gst.MessageType.ERROR, Gst.stream_error_quark(), Gst.StreamError.FAILED
            self.message_full(*kind, str(error), type(error).__name__, __file__, step.__name__, 0)
            return False
        return True


GObject.type_register(LumamarkStamp)
__gstelementfactory__ = ("lumamarkstamp", Gst.Rank.NONE, LumamarkStamp)

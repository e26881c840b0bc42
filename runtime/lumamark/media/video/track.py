"""Encoding one video track again, so that it is shown as its source is."""

from __future__ import annotations

import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from lumamark.errors import InputError, needs_extra
from lumamark.media.video.containers import MP4_FAMILY
from lumamark.media.video.encoding import CODECS, COLOUR_TAGS, Encoding, choose_codec, configure
from lumamark.media.video.look import Look, cropped
from lumamark.media.video.planes import bit_depth_of, has_alpha, is_limited_range
from lumamark.media.video.pyav import VERSION, Crop, fraction

with needs_extra("video"):
    import av

Stamp = Callable[[Any], None]

_STATE_GEOMETRY = (*MP4_FAMILY, "matroska", "webm")
_IN_BAND = ("h264", "hevc", "vp9", "av1")  # the codecs whose key frames can state a new size


class ShapeChangeError(Exception):
    """A track's frames change in size or kind, and its header, which is written already, does not allow it."""


class Track:
    """An output stream. With `varying`, it starts a new encoder whenever the frames change in size or kind."""

    def __init__(
        self,
        output: Any,
        container: str,
        source: Any,
        look: Look,
        encoding: Encoding,
        new_stamp: Callable[[], Stamp],
        varying: bool,
    ) -> None:
        look.refuse_dolby_only()
        if "DISPLAYMATRIX" in look.side_data and container not in _STATE_GEOMETRY:
            raise InputError(f"{container} cannot hold its rotation; write a .mp4, .mov or .mkv file")
        self._output, self._container, self._source, self._look = output, container, source, look
        self._encoding, self._new_stamp, self._varying = encoding, new_stamp, varying
        self._before = source.codec_context.codec.canonical_name
        self._codec, self._format = choose_codec(self._before, look.frame, container, encoding)
        self._cut = Crop()  # from the frames themselves, where the container cannot be told
        if any(look.crop) and not (container in _STATE_GEOMETRY and self._suits_template()):
            self._cut = look.crop
            self._codec, self._format = choose_codec(
                self._before, cropped(look.frame, look.crop), container, encoding
            )
        if varying and self._codec not in _IN_BAND:
            raise InputError(
                f"its frames change in size or kind, which {self._codec} cannot; try --codec h264"
            )
        self._reformatter: Any = av.video.reformatter.VideoReformatter()
        self._kind: tuple[object, ...] | None = None
        self._first_aspect = Fraction(1)
        self._durations: dict[int, int] = {}  # of the frames within the encoder, by time stamp
        self._last_dts: int | None = None
        self._stamp = new_stamp()
        shown = cropped(look.frame, self._cut)
        first, crop = self._converted(shown), Crop() if any(self._cut) else look.crop
        self.look = Look(
            first, look.pixel_aspect / self._stretch, look.side_data, crop
        )  # as it should be written
        self.notes = self._conversions(shown, first)
        self._add_stream(first)

    @property
    def _stretch(self) -> Fraction:
        """PyAV can state a pixel aspect only in an MP4's header, and within H.264 and HEVC."""
        is_stated = self._container in MP4_FAMILY or self._codec in ("h264", "hevc")
        return Fraction(1) if is_stated else self._look.pixel_aspect

    def _suits_template(self) -> bool:
        """Say whether all that the container says of the source, such as a projection or a crop, holds for the copy."""
        source = self._source
        stale = (
            "DOVI_RPU_BUFFER" in self._look.side_data or source.disposition & av.stream.Disposition.multilayer
        )
        is_same = (self._codec, self._format) == (self._before, source.codec_context.format.name)
        return is_same and not (stale or any(self._cut) or (any(self._look.crop) and self._stretch != 1))

    def _conversions(self, before: Any, after: Any) -> list[str]:
        notes = ["the edges that its container hid are now cut off"] * any(self._cut)
        if self._codec != self._before and not self._encoding.codec:
            notes.append(f"the video is now {self._codec}, not {self._before}")
        if before.format.name.replace("yuvj", "yuv") != after.format.name.replace("yuvj", "yuv"):
            fewer = bit_depth_of(after.format) < bit_depth_of(before.format)
            bits = f", with {bit_depth_of(after.format)} bits a sample" * fewer
            notes.append(f"its pixels are now {after.format.name}{bits}, not {before.format.name}")
        if before.width != after.width:
            notes.append(f"its pixels are now square, and its frames {after.width}x{after.height}")
        if self._codec == "vp9" and has_alpha(after):
            notes.append("its transparency is compressed again, as its colours are")
        return notes

    def _add_stream(self, first: Any) -> None:
        source, side_data = self._source, self._look.side_data
        self._rate = min(
            filter(None, (source.average_rate, source.guessed_rate)), default=25
        )  # DV overstates one
        # Before PyAV 18, a stream from a template cannot state its frame rate.
        needs_template = any(self.look.crop) or side_data.keys() & {"SPHERICAL", "STEREO3D", "ICC_PROFILE"}
        if (VERSION >= 18 or needs_template) and self._suits_template():
            self.stream = self._output.add_stream_from_template(source, opaque=True)
            self._encoder = self._open(self._new_encoder(), first, self.look.pixel_aspect)
            self.stream.codec_context.extradata = self._encoder.extradata
            for name in ("width", "height", "bit_rate", "framerate", "sample_aspect_ratio", *COLOUR_TAGS):
                setattr(self.stream.codec_context, name, getattr(self._encoder, name) or 0)
        else:
            self.stream = self._output.add_stream(
                CODECS[self._codec].encoder, self._rate, time_base=source.time_base
            )
            if first.interlaced_frame and VERSION >= 18:
                self.stream.codec_context.field_order = source.codec_context.field_order
            self._encoder = self._open(self.stream.codec_context, first, self.look.pixel_aspect)
        if matrix := side_data.get("DISPLAYMATRIX"):
            self.stream.set_display_matrix(struct.unpack("9i", matrix))
        if self._container in MP4_FAMILY and self._codec == "hevc" and not self._varying:
            self.stream.codec_context.codec_tag = "hvc1"  # Apple's players refuse the default

    def _new_encoder(self) -> Any:
        context: Any = av.CodecContext.create(CODECS[self._codec].encoder, "w")
        context.time_base, context.framerate = self._source.time_base, Fraction(self._rate)
        if self._output.format.flags & av.format.Flags.global_header.value:
            context.flags |= av.codec.context.Flags.global_header
        return context

    def _open(self, context: Any, frame: Any, pixel_aspect: Fraction) -> Any:
        configure(context, self._codec, frame, self._look, self._encoding, self._varying)
        context.sample_aspect_ratio = pixel_aspect
        context.open()
        return context

    def _converted(self, frame: Any) -> Any:
        """Return a frame in the encoder's pixel format, with its range stated."""
        is_rgb = frame.format.is_rgb or frame.format.has_palette
        if not is_rgb and not is_limited_range(frame):
            frame.color_range = av.video.reformatter.ColorRange.JPEG
        limited = is_rgb or self._codec == "prores"  # which has no other range
        if (
            self._format != frame.format.name
            or self._stretch != 1
            or (limited and not is_limited_range(frame))
        ):
            frame = self._reformatter.reformat(
                frame,
                frame.width if self._stretch == 1 else 2 * round(frame.width * self._stretch / 2),
                format=self._format,
                dst_colorspace="ITU709" if is_rgb else None,
                # Told the range of a "yuvj" frame, PyAV 19 hands it back under that name.
                src_color_range=None
                if frame.format.name.startswith("yuvj") and not limited
                else frame.color_range,
                dst_color_range="MPEG" if limited else frame.color_range,
                interpolation=av.video.reformatter.Interpolation.BICUBIC,
            )
        return frame

    def write(self, frame: Any) -> Any:
        """Stamp a frame of the source, encode it, and return it as the encoder got it."""
        aspect = fraction(self._source.codec_context.sample_aspect_ratio, 1)  # as the decoder last saw it
        tags = (getattr(frame, tag) for tag in COLOUR_TAGS)
        kind = (frame.width, frame.height, frame.format.name, aspect, *tags)
        if self._kind is None:
            self._first_aspect = aspect
        elif kind != self._kind:
            self._start_again(frame, self._look.pixel_aspect if aspect == self._first_aspect else aspect)
        self._kind = kind
        mixed = "it mixes interlaced and progressive frames, and all are now marked as the first is"
        if frame.interlaced_frame != self.look.frame.interlaced_frame and mixed not in self.notes:
            self.notes.append(mixed)
        frame = self._converted(cropped(frame, self._cut))
        frame.pict_type = av.video.frame.PictureType.NONE  # or the encoder would copy the source's choice
        self._stamp(frame)
        self._durations[frame.pts] = frame.duration or round(1 / (self._rate * frame.time_base))
        self._encode(frame)
        return frame

    def _start_again(self, frame: Any, pixel_aspect: Fraction) -> None:
        if not self._varying:
            raise ShapeChangeError
        self.finish()
        frame = cropped(frame, self._cut)
        _, self._format = choose_codec(self._codec, frame, self._container, Encoding(self._codec))
        self._encoder = self._open(self._new_encoder(), self._converted(frame), pixel_aspect / self._stretch)
        self._stamp = self._new_stamp()

    def finish(self) -> None:
        """Write the frames that the encoder still holds."""
        self._encode(None)

    def _encode(self, frame: Any) -> None:
        for packet in self._encoder.encode(frame):
            if self._last_dts is not None and packet.dts <= self._last_dts:  # a new encoder starts early
                packet.dts = self._last_dts + 1
            packet.duration = self._durations.pop(packet.pts, 0)  # without one, an MP4 hides its last frame
            self._last_dts, packet.stream = packet.dts, self.stream
            self._output.mux(packet)

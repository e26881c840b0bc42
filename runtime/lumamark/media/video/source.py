"""Reading a video file through PyAV, with errors that name the file and the damage."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lumamark.errors import FileError, LimitError, needs_extra
from lumamark.media.video.containers import MP4_FAMILY, sniff
from lumamark.media.video.pyav import RAW_TAGS, Reader, fraction
from lumamark.storage import StrPath, note_input

with needs_extra("video"):
    import av

MAX_FRAME_PIXELS = 8192 * 8192

_OPTIONS = {
    # With no protocol allowed, a playlist in disguise cannot make FFmpeg open other files or the network.
    "protocol_whitelist": "none",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,ogg,asf,mxf,dv,ivf,yuv4mpegpipe,h264,hevc",
}
_ALL_TAGS = {"export_all": "1", "export_xmp": "1"}
_DECODER_OPTIONS = {"err_detect": "explode", "max_pixels": str(2 * MAX_FRAME_PIXELS)}
_UNSUPPORTED = (av.error.PatchWelcomeError, av.error.NotImplementedError, av.error.DecoderNotFoundError)
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own drop WebM's transparency
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi")
_TIME_EVERY_FRAME = ("mov", "matroska", "flv", "mpegts")
_LENGTH_TOLERANCE_S = 0.2


Origin = StrPath | bytes  # a file, by its name or in memory
Progress = Callable[[float, float | None], None]  # is given the seconds done, and the length if it is known


def named(origin: Origin, message: str) -> str:
    """Put a file's name before a message, if it has one."""
    return message if isinstance(origin, bytes) else f"{origin}: {message}"


@contextmanager
def open_source(origin: Origin, *, all_tags: bool = False) -> Iterator[Source]:
    """Open a video. With `all_tags`, an MP4's metadata also has its XMP, and the boxes that FFmpeg has no name for."""
    with ExitStack() as stack:
        if isinstance(origin, bytes):
            file: Any = io.BufferedReader(io.BytesIO(origin))
        else:
            try:
                file = stack.enter_context(Path(origin).open("rb"))
            except OSError as error:
                raise FileError(f"{origin}: cannot read this video: {error.strerror}") from error
            note_input(file.fileno())
        try:
            head = file.peek()
            options = {**_OPTIONS, **(_ALL_TAGS if all_tags and sniff(head) in MP4_FAMILY else {})}
            container = av.open(Reader(file), "r", container_options=options, **RAW_TAGS)
        except (av.error.ArgumentError, *_UNSUPPORTED) as error:  # the first is the whitelist's refusal
            raise FileError(named(origin, "a kind of file that lumamark does not read as video")) from error
        except (av.FFmpegError, OSError) as error:
            raise FileError(named(origin, f"not a video file, or a damaged one: {error.strerror}")) from error
        yield Source(origin, stack.enter_context(container), head)


def is_footage(stream: Any) -> bool:
    """Say whether a stream holds moving pictures, and not sound, text or cover art."""
    return stream.type == "video" and not stream.disposition & av.stream.Disposition.attached_pic


def _pixels(stream: Any) -> int:
    return stream.codec_context.width * stream.codec_context.height


class Source:
    """An open video file. `stream` is its main track of moving pictures."""

    def __init__(self, origin: Origin, container: Any, head: bytes) -> None:
        self.origin, self.container, self.head = origin, container, head
        self.footage = [stream for stream in container.streams if is_footage(stream)]
        if not self.footage:
            raise FileError(named(origin, "has no video track"))
        self._decoders = {stream.index: self._decoder(stream) for stream in self.footage}
        self.stream = max(self.footage, key=_pixels)
        self.frame_rate = fraction(self.stream.guessed_rate or self.stream.average_rate, 25)
        self.start_s = (container.start_time or 0) / av.time_base
        self.duration_s = container.duration / av.time_base if container.duration else None
        self.damage: FileError | None = None  # the first fault that a tolerant reading passed over
        self.is_broadcast = container.format.name in ("mpegts", "mpeg")  # which can be joined end to end
        self.is_joined = False  # whether the time stamps have started again
        self._tolerant = False
        self._next_pts: dict[int, int] = {}  # by stream, once it has given a frame
        self._key_pts: dict[int, int] = {}  # of each stream's first key frame
        self._reached_s = 0.0

    def _decoder(self, stream: Any) -> Any:
        decoder = stream.codec_context
        if decoder is None:
            raise FileError(named(self.origin, "its video is in a codec that this FFmpeg cannot decode"))
        if _pixels(stream) > MAX_FRAME_PIXELS:
            size = (
                f"its frames are {decoder.width}x{decoder.height}; the limit is {MAX_FRAME_PIXELS:,} pixels"
            )
            raise LimitError(named(self.origin, size))
        tags = {name.lower(): value for name, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and decoder.name in _ALPHA_DECODERS:
            decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
            for tag in ("color_primaries", "color_trc", "colorspace", "color_range"):
                setattr(decoder, tag, getattr(stream.codec_context, tag))
        decoder.thread_type, decoder.options = "AUTO", dict(_DECODER_OPTIONS)
        return decoder

    def tracks(self, tolerant: bool = False, sparse: bool = False) -> Iterator[Iterator[Any]]:
        """Yield the `frames` of each video track, the main one first."""
        yield self.frames(tolerant, sparse)
        for stream in self.footage:
            if stream is not self.stream:
                yield self._frames_of(stream.index, tolerant, sparse)

    def _frames_of(self, index: int, tolerant: bool, sparse: bool) -> Iterator[Any]:
        with open_source(self.origin) as again:
            again.stream = again.container.streams[index]
            yield from again.frames(tolerant, sparse)
            self.damage = self.damage or again.damage

    def frames(self, tolerant: bool = False, sparse: bool = False) -> Iterator[Any]:
        """Yield the main track's frames. Damage is an error at once, or, if `tolerant`, is kept in `damage`.

        `sparse` leaves out those from which no other is predicted: often half, and the most compressed.
        """
        self._tolerant = tolerant
        if sparse and self.container.format.name.startswith(_TIME_EVERY_FRAME):
            self._decoders[self.stream.index].skip_frame = "NONREF"
        for packet in self.packets():
            if packet.stream is self.stream:
                yield from self.decode(packet)

    def packets(self) -> Iterator[Any]:
        """Yield every stream's packets, ending with an empty one for each, and check that none are missing."""
        count, gap_s = 0, None
        last_dts: dict[int, int] = {}
        try:
            for packet in self.container.demux():
                if packet.pts is not None or packet.dts is not None:
                    end = max(t for t in (packet.pts, packet.dts) if t is not None) + (packet.duration or 0)
                    self._reached_s = max(self._reached_s, float(end * packet.time_base))
                if self.is_broadcast and packet.dts is not None and packet.stream.type in ("video", "audio"):
                    self.is_joined |= packet.dts < last_dts.get(packet.stream.index, packet.dts)
                    last_dts[packet.stream.index] = packet.dts
                if packet.is_corrupt and self._next_pts:
                    if not self.is_broadcast:
                        self._fault("part of it is missing")
                    gap_s = (
                        self._reached_s if gap_s is None else gap_s
                    )  # a join looks the same, until it is passed
                if packet.stream is self.stream and packet.has_sidedata("encryption_info"):
                    raise FileError(named(self.origin, "its video is encrypted"))
                count += packet.stream is self.stream and packet.size > 0
                yield packet
        except (av.FFmpegError, OSError) as error:
            self._fault(str(error.strerror))
        if gap_s is not None and not self.is_joined:
            self._reached_s = gap_s
            self._fault("part of it is missing")
        if self.stream.index not in self._next_pts:
            raise FileError(named(self.origin, "holds no frame that can be decoded"))
        # A file that was cut between two packets simply ends, so only its own header can tell.
        if self.duration_s and self.container.format.name.startswith(_STATE_THEIR_LENGTH):
            tolerance = max(_LENGTH_TOLERANCE_S, 1.5 / self.frame_rate)
            early = self._reached_s < self.duration_s + min(self.start_s, 0) - tolerance
            if early and count != self.stream.frames:
                self._fault(f"it ends early, and should last {self.duration_s:.1f} s")

    def decode(self, packet: Any) -> Iterator[Any]:
        """Yield the frames that a packet completes, each with a timestamp after the one before."""
        stream, decoder = packet.stream, self._decoders[packet.stream.index]
        if packet.is_keyframe and packet.pts is not None:
            self._key_pts.setdefault(stream.index, packet.pts)
        try:
            frames = decoder.decode(packet)
        except _UNSUPPORTED as error:
            raise FileError(
                named(self.origin, "its video uses a feature that this FFmpeg cannot decode")
            ) from error
        except av.FFmpegError as error:
            # A recording may start between two key frames. Only one thread says which packet was at fault.
            is_past_key = (packet.pts or 0) >= self._key_pts.get(stream.index, math.inf)
            if stream.index in self._next_pts or (is_past_key and decoder.thread_count == 1):
                self._fault(str(error.strerror))
            return
        for frame in frames:
            if frame.is_corrupt:
                self._fault("a frame is incomplete")
            frame.time_base = stream.time_base
            earliest = self._next_pts.get(stream.index)
            if frame.pts is None or (earliest is not None and frame.pts < earliest):
                period = max(round(1 / (self.frame_rate * stream.time_base)), 1)
                frame.pts = 0 if earliest is None else earliest - 1 + period
            self._next_pts[stream.index] = frame.pts + 1
            yield frame

    def time_s(self, frame: Any) -> float:
        """Return a frame's time as a player shows it."""
        return max(frame.time - self.start_s, 0.0)

    def _fault(self, cause: str) -> None:
        error = FileError(
            named(self.origin, f"damaged near {max(self._reached_s - self.start_s, 0):.1f} s: {cause}")
        )
        if not self._tolerant:
            raise error
        self.damage = self.damage or error

"""Reading a video file through PyAV, with errors that name the file and the damage."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from lumamark.errors import FileError, LimitError, needs_extra
from lumamark.storage import StrPath, note_input

with needs_extra("video"):
    import av

MAX_FRAME_PIXELS = 8192 * 8192

_OPTIONS = {
    # With no protocol allowed, a playlist in disguise cannot make FFmpeg open other files or the network.
    "protocol_whitelist": "none",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,ogg,asf,mxf,ivf,yuv4mpegpipe,h264,hevc",
}
_DECODER_OPTIONS = {"err_detect": "explode", "max_pixels": str(2 * MAX_FRAME_PIXELS)}
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi")
_LENGTH_TOLERANCE_S = 0.2


@contextmanager
def open_source(path: StrPath) -> Iterator[Source]:
    """Open a video file."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"{path}: cannot read this video: {error.strerror}") from error
    with file:
        note_input(file.fileno())
        try:
            container = av.open(
                _Reader(file), "r", container_options=dict(_OPTIONS), metadata_errors="surrogateescape"
            )
        except (av.FFmpegError, OSError) as error:
            raise FileError(f"{path}: not a video file, or a damaged one: {error.strerror}") from error
        with container:
            yield Source(path, container)


class _Reader:
    """A file whose seeks fail as FFmpeg expects, since it tries places outside an empty or damaged file."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.name, self.read, self.tell, self.seekable = file.name, file.read, file.tell, file.seekable

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:
            return -1


def is_footage(stream: Any) -> bool:
    """Say whether a stream holds moving pictures, and not sound, text or cover art."""
    return stream.type == "video" and not stream.disposition & av.stream.Disposition.attached_pic


class Source:
    """An open video file. `stream` is its main track of moving pictures."""

    def __init__(self, path: StrPath, container: Any) -> None:
        self.path, self.container = path, container
        self.footage = [stream for stream in container.streams if is_footage(stream)]
        if not self.footage:
            raise FileError(f"{path}: has no video track")
        for stream in self.footage:
            if stream.codec_context is None:
                raise FileError(f"{path}: its video is in a codec that this FFmpeg cannot decode")
            if stream.width * stream.height > MAX_FRAME_PIXELS:
                raise LimitError(
                    f"{path}: its frames are {stream.width}x{stream.height}; "
                    f"the limit is {MAX_FRAME_PIXELS:,} pixels"
                )
            stream.thread_type = "AUTO"
            stream.codec_context.options = dict(_DECODER_OPTIONS)
        self.stream = max(self.footage, key=lambda stream: stream.width * stream.height)
        self.frame_rate = Fraction(self.stream.guessed_rate or self.stream.average_rate or 25)
        self.start_s = (container.start_time or 0) / av.time_base
        self.duration_s = container.duration / av.time_base if container.duration else None
        self.damage: FileError | None = None  # the first fault that a tolerant reading passed over
        self._tolerant = False
        self._next_pts: dict[int, int] = {}  # by stream, once it has given a frame
        self._reached_s = 0.0

    def frames(self, tolerant: bool = False) -> Iterator[Any]:
        """Yield the main track's frames. Damage is an error at once, or, if `tolerant`, is kept in `damage`."""
        self._tolerant = tolerant
        for packet in self.packets():
            if packet.stream is self.stream:
                yield from self.decode(packet)

    def packets(self) -> Iterator[Any]:
        """Yield every stream's packets, ending with an empty one for each, and check that none are missing."""
        count = 0
        try:
            for packet in self.container.demux():
                if packet.pts is not None or packet.dts is not None:
                    end = max(t for t in (packet.pts, packet.dts) if t is not None) + (packet.duration or 0)
                    self._reached_s = max(self._reached_s, float(end * packet.time_base))
                if packet.is_corrupt and self._next_pts:
                    self._fault("part of it is missing")
                count += packet.stream is self.stream and packet.size > 0
                yield packet
        except (av.FFmpegError, OSError) as error:
            self._fault(str(error.strerror))
        if self.stream.index not in self._next_pts:
            raise FileError(f"{self.path}: holds no frame that can be decoded")
        # A file that was cut between two packets simply ends, so only its own header can tell.
        if self.duration_s and self.container.format.name.startswith(_STATE_THEIR_LENGTH):
            tolerance = max(_LENGTH_TOLERANCE_S, 1.5 / self.frame_rate)
            early = self._reached_s < self.duration_s + min(self.start_s, 0) - tolerance
            if early and count != self.stream.frames:
                self._fault(f"it ends early, and should last {self.duration_s:.1f} s")

    def decode(self, packet: Any) -> Iterator[Any]:
        """Yield the frames that a packet completes, each with a timestamp after the one before."""
        stream = packet.stream
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            if stream.index in self._next_pts:  # a recording may start between two key frames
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
            f"{self.path}: damaged near {max(self._reached_s - self.start_s, 0):.1f} s: {cause}"
        )
        if not self._tolerant:
            raise error
        self.damage = self.damage or error

"""The sound of an audio or video file, streamed through PyAV."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lumamark.audio.stream import BLOCK_SAMPLES, check_duration, checked_rate, resample, to_mono
from lumamark.errors import FileError, naming, needs_extra
from lumamark.storage import StrPath

Origin = StrPath | bytes  # a file, by its name or in memory

# Only formats that hold their own sound: a playlist in disguise must not open other files or the network.
_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": "wav,w64,aiff,caf,au,flac,wv,ape,tta,mp3,ogg,aac,loas,ac3,eac3,dts,amr,"
    "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf",
}
# What a folder run takes: sound, and the video containers that are listed above.
_SOUND = "wav w64 aif aiff aifc caf au flac wv ape tta mp2 mp3 ogg oga opus aac ac3 eac3 dts amr m4a m4b mka weba wma"
_VIDEO = "mp4 m4v mov 3gp mkv webm avi ts mts m2ts mpg mpeg flv ogv wmv mxf"
EXTENSIONS = frozenset(f".{name}" for name in f"{_SOUND} {_VIDEO}".split())
_STATE_THEIR_LENGTH = ("flac", "ogg")  # in the others it may be an estimate, or include gaps
_MAX_MISSING_S = 0.5
_MAX_BAD_PACKETS = 0.05


def from_file(origin: Origin, *, whole: bool = False) -> Iterator[np.ndarray]:
    """Yield a file's sound as 8 kHz mono chunks. If `whole`, a file known to lack some of it is refused."""
    for rate, run in itertools.groupby(mono_blocks(origin, whole=whole), key=lambda pair: pair[0]):
        yield from resample((block for _, block in run), checked_rate(rate))


def mono_blocks(origin: Origin, *, whole: bool = False) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (sample rate, mono float32 block) from a file's main sound track. The rate may change midway."""
    with needs_extra("audio"):
        import av

    decoded_s = 0.0
    with _open(origin) as container:
        track = container.streams.best("audio")
        if track is None:
            raise FileError("has no sound track that can be decoded")
        stated_s = float((track.duration or 0) * track.time_base)
        check_duration(stated_s)
        frames = _decode(container.demux(track))
        for _, run in itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
            converter = av.AudioResampler("flt", frame_size=BLOCK_SAMPLES)
            for frame in itertools.chain(run, [None]):
                for block in converter.resample(frame):
                    decoded_s += block.samples / block.sample_rate
                    yield block.sample_rate, to_mono(block.to_ndarray().reshape(block.samples, -1))
        if whole and container.format.name in _STATE_THEIR_LENGTH and decoded_s < stated_s - _MAX_MISSING_S:
            raise FileError(f"damaged or cut short: {decoded_s:.1f} s of its {stated_s:.1f} s decode")


@contextmanager
def _open(origin: Origin) -> Iterator[Any]:
    """Yield the container. A failure within the block is named after the file, if that has a name."""
    import av

    from lumamark.media.video.pyav import RAW_TAGS, Reader

    with ExitStack() as stack:
        if not isinstance(origin, bytes):
            stack.enter_context(naming(origin, FileError))
        try:
            file = (
                io.BytesIO(origin)
                if isinstance(origin, bytes)
                else stack.enter_context(Path(origin).open("rb"))
            )
            yield stack.enter_context(
                av.open(Reader(file), "r", container_options=dict(_OPTIONS), **RAW_TAGS)
            )
        except (av.error.ArgumentError, av.error.PatchWelcomeError) as error:  # the first is the whitelist's
            raise FileError("a kind of file that lumamark does not read as sound") from error
        except av.FFmpegError as error:
            raise FileError(f"not an audio or video file, or a damaged one: {error.strerror}") from error
        except OSError as error:
            raise FileError(f"cannot read this recording: {error.strerror}") from error


def _decode(packets: Iterable[Any]) -> Iterator[Any]:
    """Decode as a player does, past a stray packet such as a tag between two joined MP3s."""
    import av

    good = bad = 0
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            bad += 1
            continue
        good += 1
        for frame in frames:
            frame.pts = None  # samples are taken in order, whatever their time stamps say
            yield frame
    if bad > _MAX_BAD_PACKETS * (good + bad):
        raise FileError(f"damaged: {bad} of its {good + bad} audio packets cannot be decoded")

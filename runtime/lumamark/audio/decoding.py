"""The sound of an audio or video file, streamed through PyAV."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lumamark.audio.stream import BLOCK_SAMPLES, check_duration, checked_rate, resample, to_mono
from lumamark.errors import FileError, needs_extra
from lumamark.storage import StrPath

# Only formats that hold their own sound: a playlist in disguise must not open other files or the network.
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "wav,w64,aiff,caf,au,flac,wv,ape,tta,mp3,ogg,aac,loas,ac3,eac3,dts,amr,"
    "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf",
}
_STATE_THEIR_LENGTH = ("flac", "ogg")  # in the others it may be an estimate, or include gaps
_MAX_MISSING_S = 0.5
_MAX_BAD_PACKETS = 0.05


def from_file(path: StrPath, *, whole: bool = False) -> Iterator[np.ndarray]:
    """Yield a file's sound as 8 kHz mono chunks. If `whole`, a file known to lack some of it is refused."""
    for rate, run in itertools.groupby(mono_blocks(path, whole=whole), key=lambda pair: pair[0]):
        yield from resample((block for _, block in run), checked_rate(rate))


def mono_blocks(path: StrPath, *, whole: bool = False) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (sample rate, mono float32 block) from a file's main sound track. The rate may change midway."""
    with needs_extra("audio"):
        import av

    decoded_s = 0.0
    with _open(path) as container:
        track = container.streams.best("audio")
        if track is None:
            raise FileError(f"{path}: has no sound track that can be decoded")
        stated_s = float((track.duration or 0) * track.time_base)
        check_duration(stated_s)
        frames = _decode(container.demux(track), path)
        for _, run in itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
            converter = av.AudioResampler("flt", frame_size=BLOCK_SAMPLES)
            for frame in itertools.chain(run, [None]):
                for block in converter.resample(frame):
                    decoded_s += block.samples / block.sample_rate
                    yield block.sample_rate, to_mono(block.to_ndarray().reshape(block.samples, -1))
        if whole and container.format.name in _STATE_THEIR_LENGTH and decoded_s < stated_s - _MAX_MISSING_S:
            raise FileError(f"{path}: damaged or cut short: {decoded_s:.1f} s of its {stated_s:.1f} s decode")


@contextmanager
def _open(path: StrPath) -> Iterator[Any]:
    import av

    try:
        with av.open(f"file:{path}", container_options=dict(_OPTIONS), metadata_errors="ignore") as container:
            yield container
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise FileError(f"{path}: cannot read this recording: {error.strerror}") from error
    except (
        av.error.ArgumentError,
        av.error.PatchWelcomeError,
    ) as error:  # the first is the whitelist's refusal
        raise FileError(f"{path}: a kind of file that lumamark does not read as sound") from error
    except av.FFmpegError as error:
        raise FileError(f"{path}: not an audio or video file, or a damaged one: {error.strerror}") from error


def _decode(packets: Iterable[Any], path: StrPath) -> Iterator[Any]:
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
        raise FileError(f"{path}: damaged: {bad} of its {good + bad} audio packets cannot be decoded")

"""Stamping a video file, and reading it back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from lumamark.errors import EmbedError
from lumamark.marking.marker import Marker, refuse_marked
from lumamark.marking.payload import check_payload
from lumamark.storage import StrPath, atomic_output, check_target
from lumamark.video.encoding import Encoding, container_for
from lumamark.video.planes import (
    bit_depth_of,
    grey,
    is_limited_range,
    luma_plane,
)
from lumamark.video.reader import StreamReader
from lumamark.video.reading import Progress, verify_file
from lumamark.video.transcoding import transcode
from lumamark.video.writer import StreamWriter

BOOSTS = (1.0, 2.0, 4.0)  # the strengths tried in turn, until the written file reads back
_LOOK_EVERY = (8, 64)  # frames, for an earlier mark: at the start, and later


@dataclass(frozen=True)
class StampedVideo:
    """A marked file, which has been read back."""

    payload: bytes
    margin_db: float
    notes: tuple[str, ...]  # what the user should be told: another codec, a track left out


def embed_file(
    marker: Marker,
    source: StrPath,
    target: StrPath,
    payload: bytes | None = None,
    *,
    encoding: Encoding | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> StampedVideo:
    """Stamp a video with `payload`, by default a random ID, into the container of `target`'s extension.

    The target appears only once it is whole and has been read back. `progress` is called with the seconds
    done and the length in seconds, if that is known.
    """
    key = marker.keys[0]
    payload = key.random_payload() if payload is None else check_payload(payload, key)
    container = container_for(target)
    check_target(target, overwrite, source)
    with atomic_output(target, overwrite=overwrite) as scratch:
        for boost in BOOSTS:
            notes = transcode(
                source,
                scratch,
                container,
                encoding or Encoding(),
                partial(_TrackStamper, marker, payload, boost),
                progress,
            )
            result = verify_file(marker, scratch, search="none")
            if result.payload == payload:
                if boost != 1:
                    notes.append(f"the mark needed {boost:g} times the strength to read back")
                return StampedVideo(payload, result.margin_db or 0.0, tuple(notes))
        raise EmbedError(
            f"{source}: the mark does not read back, even at {BOOSTS[-1]:g} times the strength; "
            "use a lower CRF or a shorter payload"
        )


class _TrackStamper:
    """Stamps one track's frames, and looks at some of them first, since two marks under one key spoil both."""

    def __init__(self, marker: Marker, payload: bytes, boost: float) -> None:
        self._marker, self._payload, self._boost = marker, payload, boost
        self._writer: StreamWriter | None = None
        self._earlier = StreamReader(marker, search="none")
        self._frames = self._next_look = 0

    def __call__(self, frame: Any) -> None:
        self._frames += 1
        if self._frames > self._next_look:
            self._next_look += min(max(self._next_look, _LOOK_EVERY[0]), _LOOK_EVERY[1])
            self._earlier.add(grey(frame))
            refuse_marked(self._earlier.verdict())
        self._writer = self._writer or StreamWriter(
            self._marker,
            self._payload,
            limited_range=is_limited_range(frame),
            bit_depth=bit_depth_of(frame.format),
            boost=self._boost,
        )
        frame.make_writable()  # the decoder still predicts later frames from this one
        self._writer.stamp(luma_plane(frame))

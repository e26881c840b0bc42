"""Copying a video file with its pictures decoded, changed and encoded again, and all else as it is.

The finished file is opened again and compared with its source. Whatever a muxer or an encoder has dropped is
then an error if it changes how the video is shown, and a note if not.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from lumamark.errors import EmbedError, FileError, InputError, naming, needs_extra
from lumamark.media.video import copying
from lumamark.media.video.containers import MP4_FAMILY
from lumamark.media.video.encoding import Encoding
from lumamark.media.video.look import Look
from lumamark.media.video.source import Origin, Progress, Source, is_footage, named, open_source
from lumamark.media.video.track import ShapeChangeError, Stamp, Track

with needs_extra("video"):
    import av

Watch = Callable[[int, Any], None]  # is given a track's index, and a frame

_JOINED = (
    "its time stamps start again, as where two recordings are joined; remux it first, with ffmpeg -c copy"
)


@dataclass(frozen=True)
class _Survey:
    """What is known only once a file's first packets have been read, by track."""

    looks: dict[int, Look]
    covers: dict[int, bytes]


def transcode(
    source: Origin,
    target: Path | BinaryIO,
    container: str,
    encoding: Encoding,
    new_stamp: Callable[[], Stamp],
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> list[str]:
    """Pass each video track's frames through a stamp of its own, copy the rest, and return notes for the user.

    A track gets a new stamp whenever its frames change in size or kind. A `target` in memory is a BytesIO, or
    another file that can seek and be read. `watch` sees each stamped frame, and may see the tracks start over once.
    """
    try:
        with (
            nullcontext() if isinstance(source, bytes) else naming(source, InputError, EmbedError),
            open_source(source, all_tags=True) as original,
        ):
            write = partial(
                _write, source, _survey(original), target, container, encoding, new_stamp, progress, watch
            )
            try:
                looks, notes = write(varying=False)
            except ShapeChangeError:
                looks, notes = write(varying=True)
            written = _finish(target, copying.xmp_box(original.container, container))
            return list(dict.fromkeys([*notes, *_compare(original, looks, written, container)]))
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else f"with these settings: {error.strerror}"
        raise FileError(named(source, f"cannot be written as {container}: {cause}")) from error


def _survey(video: Source) -> _Survey:
    survey = _Survey({}, {})
    for packet in video.packets():
        stream = packet.stream
        if is_footage(stream) and stream.index not in survey.looks:
            if frame := next(video.decode(packet), None):
                survey.looks[stream.index] = Look.of(stream, frame)
        elif stream.type == "video" and not is_footage(stream):  # these come first
            survey.covers.setdefault(stream.index, bytes(packet))
        if len(survey.looks) == len(video.footage):
            return survey
    raise FileError(named(video.origin, "one of its video tracks holds no frame that can be decoded"))


def _write(
    source: Origin,
    survey: _Survey,
    target: Path | BinaryIO,
    container: str,
    encoding: Encoding,
    new_stamp: Callable[[], Stamp],
    progress: Progress | None,
    watch: Watch | None,
    varying: bool,
) -> tuple[list[Look], list[str]]:
    """Return how each video track should look, and notes on what was converted."""
    if not isinstance(target, Path):
        target.seek(0)
        target.truncate()
    with open_source(source) as video:
        streams = list(video.container.streams)
        copying.refuse_unheld(container, copying.played(streams))
        with copying.open_output(
            f"file:{target}" if isinstance(target, Path) else target, container, streams
        ) as output:
            copying.copy_tags(video.container, output)
            output.container_options.update(_header_options(video, survey, container))
            tracks: dict[int, Track] = {}
            copies: dict[int, Any] = {}
            for stream in streams:
                if look := survey.looks.get(stream.index):
                    tracks[stream.index] = Track(
                        output, container, stream, look, encoding, new_stamp, varying
                    )
                    copying.copy_track_tags(stream, tracks[stream.index].stream)
                elif copy := copying.add_copy(output, container, stream, survey.covers.get(stream.index)):
                    copies[stream.index] = copy
                    copying.copy_track_tags(stream, copy)
            for packet in video.packets():
                index = packet.stream.index
                if index in tracks:
                    for frame in video.decode(packet):
                        time_s = video.time_s(frame)
                        stamped = tracks[index].write(frame)
                        if watch:
                            watch(index, stamped)
                        if progress:
                            progress(time_s, video.duration_s)
                elif index in copies and (packet.size or packet.pts is not None):
                    if video.is_joined:
                        raise InputError(_JOINED)
                    if not copying.is_cut_out(packet, container):
                        packet.stream = copies[index]
                        output.mux(packet)
            for track in tracks.values():
                track.finish()
    return [track.look for track in tracks.values()], [
        note for track in tracks.values() for note in track.notes
    ]


def _header_options(video: Source, survey: _Survey, container: str) -> dict[str, str]:
    options = {}
    stated = {name for look in survey.looks.values() for name in look.side_data}
    if container in MP4_FAMILY and stated & {"SPHERICAL", "STEREO3D"}:
        options["strict"] = "unofficial"  # as FFmpeg counts the boxes for those
    if container in ("mp4", "mov"):
        has_phone_tags = any("." in name for name in video.container.metadata)
        flags = "+use_metadata_tags" * has_phone_tags + "+write_colr+prefer_icc" * ("ICC_PROFILE" in stated)
        options["movflags"] = flags or "0"
    if video.is_broadcast and container not in ("mpegts", "m2ts"):
        options["output_ts_offset"] = f"{-video.start_s:f}"  # its clock starts anywhere, and others' at zero
    return options


def _finish(target: Path | BinaryIO, ending: bytes) -> Origin:
    if isinstance(target, Path):
        with target.open("ab") as file:
            file.write(ending)
        return target
    target.seek(0, 2)
    target.write(ending)
    target.seek(0)
    return target.read()


def _compare(original: Source, looks: list[Look], written: Origin, container: str) -> list[str]:
    with open_source(written, all_tags=True) as copy:
        lost = list(copying.losses(original, copy.container))
        for look, (_, found) in zip(looks, sorted(_survey(copy).looks.items()), strict=True):
            if changes := list(look.changes(found)):
                raise InputError(
                    f"its {' and '.join(changes)} would be lost in this {container} file; "
                    "keep the input's extension, and leave the codec open"
                )
            lost += look.losses(found)
    return [f"left out {part}" for part in lost]

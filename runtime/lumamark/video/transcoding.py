"""Copying a video file with its pictures decoded, changed and encoded again, and all else as it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lumamark.errors import EmbedError, FileError, InputError, naming, needs_extra
from lumamark.storage import StrPath
from lumamark.video.encoding import Encoding, add_track, choose_codec
from lumamark.video.planes import (
    has_luma_plane,
    planar_format,
)
from lumamark.video.reading import Progress
from lumamark.video.source import Source, is_footage, open_source

with needs_extra("video"):
    import av

_STALE_TAGS = ("encoder", "bps", "number_of_", "_statistics_", "duration")

Stamp = Callable[[Any], None]


def transcode(
    source: StrPath,
    target: Path,
    container: str,
    encoding: Encoding,
    new_stamp: Callable[[], Stamp],
    progress: Progress | None = None,
) -> list[str]:
    """Pass each video track's frames through a stamp of its own, copy the rest, and return notes for the user."""
    firsts = _first_frames(source)
    notes: list[str] = []
    try:
        with (
            naming(source, InputError, EmbedError),
            open_source(source) as video,
            av.open(f"file:{target}", "w", container, metadata_errors="surrogateescape") as output,
        ):
            tracks = dict(_add_tracks(video, output, firsts, encoding, notes))
            stamps = {index: new_stamp() for index in firsts}
            for packet in video.packets():
                index = packet.stream.index
                if index in stamps:
                    for frame in video.decode(packet):
                        time_s, planar = video.time_s(frame), _like(frame, firsts[index])
                        stamps[index](planar)
                        output.mux(tracks[index].encode(planar))
                        if progress:
                            progress(time_s, video.duration_s)
                elif index in tracks and (packet.size or packet.pts is not None):
                    packet.stream = tracks[index]
                    output.mux(packet)
            for index in stamps:
                output.mux(tracks[index].encode(None))
    except av.FFmpegError as error:
        raise FileError(
            f"{source}: cannot be written as {container} with these settings: {error.strerror}"
        ) from error
    return notes


def _first_frames(source: StrPath) -> dict[int, Any]:
    """Decode each video track's first frame, since only that states all of its rotation and colours."""
    firsts: dict[int, Any] = {}
    with open_source(source) as video:
        for packet in video.packets():
            if is_footage(packet.stream) and packet.stream.index not in firsts:
                for frame in video.decode(packet):
                    firsts.setdefault(packet.stream.index, _planar(frame))
            if len(firsts) == len(video.footage):
                return firsts
    raise FileError(f"{source}: one of its video tracks holds no frame that can be decoded")


def _planar(frame: Any) -> Any:
    if has_luma_plane(frame.format):
        return frame
    if frame.format.is_rgb or frame.format.has_palette:
        return frame.reformat(
            format=planar_format(frame.format), dst_colorspace="ITU709", dst_color_range="MPEG"
        )
    return frame.reformat(format=planar_format(frame.format))


def _like(frame: Any, first: Any) -> Any:
    """Prepare a frame for the encoder, which has one size and format for a whole track."""
    frame = _planar(frame)
    if (frame.width, frame.height, frame.format.name) != (first.width, first.height, first.format.name):
        frame = frame.reformat(first.width, first.height, first.format.name)
    frame.pict_type = av.video.frame.PictureType.NONE  # or the encoder would copy the source's choice
    return frame


def _add_tracks(
    video: Source, output: Any, firsts: dict[int, Any], encoding: Encoding, notes: list[str]
) -> Iterator[tuple[int, Any]]:
    """Yield the output stream for each index of the source."""
    container, chapters = output.format.name, video.container.chapters()
    output.metadata.update(video.container.metadata)
    output.set_chapters(chapters)
    if container in ("mp4", "mov") and any("." in name for name in output.metadata):
        output.container_options["movflags"] = "use_metadata_tags"  # a phone's own tags
    for stream in video.container.streams:
        if stream.index in firsts:
            if {name.lower(): value for name, value in stream.metadata.items()}.get("alpha_mode") == "1":
                raise InputError("its transparency would be lost; convert it to FFV1 or ProRes 4444 first")
            before = stream.codec_context.codec.canonical_name
            codec = choose_codec(before, firsts[stream.index], container, encoding)
            if codec != before and not encoding.codec:
                notes.append(f"the video is now {codec}, not {before}")
            track = add_track(output, stream, firsts[stream.index], codec, encoding)
        elif stream.type in ("audio", "subtitle"):
            track = _copy_of(stream, output)
        elif container == "matroska" and stream.type == "attachment":
            track = output.add_stream_from_template(stream)
        elif container == "mp4" and stream.type == "video":  # cover art
            track = _copy_of(stream, output)
        else:
            # The muxer makes new tracks of chapters and time code, from the tags.
            if not (stream.type == "data" and (chapters or "timecode" in stream.metadata)):
                notes.append(f"left out track {stream.index}, which is neither footage, sound nor subtitles")
            continue
        stale = _STALE_TAGS if stream.index in firsts else ()
        track.metadata.update({k: v for k, v in stream.metadata.items() if not k.lower().startswith(stale)})
        track.disposition = stream.disposition
        yield stream.index, track


def _copy_of(stream: Any, output: Any) -> Any:
    try:
        return output.add_stream_from_template(stream, opaque=True)
    except ValueError as error:
        codec = stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"
        raise InputError(
            f"its {stream.type} track {stream.index} ({codec}) cannot be copied into {output.format.name}; "
            "give the output the input's extension, or .mkv"
        ) from error

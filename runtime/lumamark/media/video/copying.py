"""All of a video file that is not its footage: copied where the output can hold it, and else named."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from lumamark.errors import InputError, needs_extra
from lumamark.media.video.containers import MP4_FAMILY, SUFFIXES
from lumamark.media.video.pyav import RAW_TAGS
from lumamark.media.video.source import Source, is_footage

with needs_extra("video"):
    import av

# FFmpeg writes any codec into a transport stream, and labels all but these as data that no player reads.
_BROADCAST = {"aac", "aac_latm", "mp2", "mp3", "ac3", "eac3", "dts", "truehd", "opus", "s302m"}
_BROADCAST |= {"dvb_subtitle", "dvb_teletext"}
_BLU_RAY = {"ac3", "eac3", "dts", "truehd", "pcm_bluray", "hdmv_pgs_subtitle"}
_FLASH = {
    "aac",
    "mp3",
    "nellymoser",
    "speex",
    "adpcm_swf",
    "pcm_u8",
    "pcm_s16le",
    "pcm_alaw",
    "pcm_mulaw",
    "text",
}
_STALE_TAGS = ("encoder", "bps", "number_of_", "_statistics_", "duration")
_CONTAINERS_OWN_TAGS = (
    *_STALE_TAGS,
    *("major_brand", "minor_version", "compatible_brands", "handler_name", "vendor_id", "alpha_mode"),
    *("stereo_mode", "software", "©swr", "©too", "©enc"),
)
_RUN_UP_S = 0.1
_C2PA_BOX = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")  # which comes straight after an MP4's first box
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")


def open_output(target: str | BinaryIO, container: str, streams: list[Any]) -> Any:
    """Start a file that is to hold these streams of another."""
    options = {}
    if container == "m2ts":
        container = "mpegts"
        if set(map(_codec, played(streams))) <= _BLU_RAY and sum(map(is_footage, streams)) == 1:
            options["mpegts_m2ts_mode"] = "1"
    return av.open(target, "w", container, container_options=options, **RAW_TAGS)


def played(streams: Iterable[Any]) -> list[Any]:
    """Return the tracks of sound and subtitles, but for those that no container could be told the codec of."""
    return [stream for stream in streams if stream.type in ("audio", "subtitle") and stream.codec_context]


def refuse_unheld(container: str, streams: list[Any]) -> None:
    """Refuse sound or subtitles that `container` cannot hold, and name the containers that can."""
    for count, stream in enumerate(streams, 1):
        if not _holds(container, streams[:count]):
            others = [suffix for name, suffix in SUFFIXES.items() if _holds(name, streams)]
            advice = f"write {' or '.join(others[:3])}" if others else "convert that track first"
            raise InputError(
                f"its {stream.type} track {stream.index} ({_codec(stream)}) cannot be copied into {container}; {advice}"
            )


def _holds(container: str, streams: list[Any]) -> bool:
    codecs = set(map(_codec, streams))
    if container in ("mpegts", "m2ts"):
        return codecs <= _BROADCAST or (container == "m2ts" and codecs <= _BLU_RAY)
    if container == "flv" and not codecs <= _FLASH:  # few players know its recent extension for others
        return False
    with suppress(ValueError, av.FFmpegError), open_output(io.BytesIO(), container, streams) as trial:
        for stream in streams:
            trial.add_stream_from_template(stream, opaque=True)
        trial.start_encoding()
        return True
    return False


def _codec(stream: Any) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"


def add_copy(output: Any, container: str, stream: Any, cover: bytes | None) -> Any:
    """Return a stream for the packets of one that is not footage, or None if they are not to be written."""
    if stream.type in ("audio", "subtitle") and stream.codec_context:
        return output.add_stream_from_template(stream, opaque=True)
    if stream.type == "attachment" and container == "matroska":
        return output.add_stream_from_template(stream)
    if cover and container == "mp4" and _codec(stream) in ("mjpeg", "png", "bmp"):
        return output.add_stream_from_template(stream, opaque=True)
    if cover and container == "matroska":
        kind = _codec(stream).replace("mjpeg", "jpeg")
        output.add_attachment(stream.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", cover)
    return None


def is_cut_out(packet: Any, container: str) -> bool:
    """Say whether an edit list hides this sound, which `container` would play. A decoder's run-up stays."""
    return packet.is_discard and container not in MP4_FAMILY and packet.pts * packet.time_base < -_RUN_UP_S


def copy_tags(source: Any, output: Any) -> None:
    """Copy a file's own tags and its chapters."""
    output.metadata.update(source.metadata)
    output.set_chapters(source.chapters())


def copy_track_tags(source: Any, track: Any) -> None:
    stale = _STALE_TAGS if is_footage(source) else ()
    for name, value in source.metadata.items():
        if not name.lower().startswith(stale):
            track.metadata["title" if name == "name" else name] = (
                value  # MP4's is read as one, written as the other
            )
    track.disposition = source.disposition & ~av.stream.Disposition.multilayer


def xmp_box(source: Any, container: str) -> bytes:
    """Return what to append to a finished file, so that it has the source's XMP. FFmpeg writes none."""
    if container not in MP4_FAMILY or "xmp" not in source.metadata:
        return b""
    xmp = source.metadata["xmp"].encode(errors="surrogateescape")
    return (24 + len(xmp)).to_bytes(4, "big") + b"uuid" + _XMP_BOX + xmp


def losses(video: Source, copy: Any) -> Iterator[str]:
    """Yield what the source has, beside its footage, and a finished copy lacks."""
    source = video.container
    if _C2PA_BOX in video.head:
        yield "its C2PA manifest"
    kinds = [_kind(stream) for stream in copy.streams]
    for stream in source.streams:
        if _kind(stream) in kinds:
            kinds.remove(_kind(stream))
        elif stream.type != "data" or not (source.chapters() or "timecode" in stream.metadata):
            yield f"track {stream.index} ({_kind(stream)})"  # the muxer makes those two from tags
        if stream.disposition & av.stream.Disposition.multilayer:
            yield f"the second view of track {stream.index}"
    kept = {_text(value) for _, value in _tags(copy)}
    if lost := dict.fromkeys(name for name, value in _tags(source) if _text(value) not in kept):
        yield f"the tag{'s' * (len(lost) > 1)} {', '.join(lost)}"
    if len(copy.chapters()) < len(source.chapters()):
        yield "its chapters"


def _kind(stream: Any) -> str:
    if stream.type == "video":
        return "footage" if is_footage(stream) else "cover art"
    if stream.type in ("audio", "subtitle"):
        return (
            f"{stream.type}, {re.sub('^mp[123]$', 'MPEG', _codec(stream))}"  # MP4 has one label for the three
        )
    return stream.type


def _tags(container: Any) -> Iterator[tuple[str, str]]:
    parts = [container, *(s for s in container.streams if s.type != "attachment" and _kind(s) != "cover art")]
    for part in parts:
        for spelling, value in part.metadata.items():
            # FFmpeg lists a QuickTime tag again with its language, and writes a © in its name as a number.
            name = spelling[:-4] if part.metadata.get(spelling[:-4]) == value else spelling
            name = name.replace("[169]", "©")
            if value not in ("", "und") and not name.lower().startswith(_CONTAINERS_OWN_TAGS):
                yield name.lower(), value


def _text(value: str) -> str:
    """Containers keep a time to the second or finer, so that is all that is compared."""
    return value[:19] if value[10:11] == "T" and value.endswith("Z") else value

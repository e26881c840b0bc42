"""Choosing and setting up the encoder of a stamped track, so that it keeps what the source states."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from lumamark.errors import FileError, InputError, needs_extra
from lumamark.storage import StrPath

with needs_extra("video"):
    import av

CONTAINERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
    ".flv": "flv",
    ".ts": "mpegts",
    ".mts": "mpegts",
    ".m2ts": "mpegts",
}
PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")


@dataclass(frozen=True)
class _Codec:
    encoder: str
    options: dict[str, str]
    crf: int | None = None  # at which a copy looks like its source
    worst_crf: int = 51
    preset_option: str = "preset"
    speeds: tuple[object, ...] = PRESETS  # the encoder's own word for each preset


CODECS = {
    "h264": _Codec("libx264", {}, 18),
    "hevc": _Codec("libx265", {"x265-params": "log-level=none"}, 20),
    "vp9": _Codec("libvpx-vp9", {"row-mt": "1"}, 24, 63, "cpu-used", (8, 7, 6, 5, 5, 4, 2, 1, 0)),
    "av1": _Codec("libsvtav1", {}, 24, 63, "preset", (12, 11, 10, 9, 9, 8, 6, 4, 2)),
    "prores": _Codec("prores_ks", {}),
    "ffv1": _Codec("ffv1", {}),
}
_HOMES = {  # the codecs that players expect in a container, beside H.264 and HEVC
    "mp4": ("vp9", "av1"),
    "mov": ("prores",),
    "matroska": ("vp9", "av1", "prores", "ffv1"),
    "avi": ("ffv1",),
}
_HDR_PARAMETERS = {
    "h264": ("x264-params", "mastering-display", "cll"),
    "hevc": ("x265-params", "master-display", "max-cll"),
}
_COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")


@dataclass(frozen=True)
class Encoding:
    """How stamped frames are compressed. By default, in the source's codec at a quality that looks the same."""

    codec: str | None = None
    crf: int | None = None
    preset: str | None = None

    def __post_init__(self) -> None:
        if self.codec is not None and self.codec not in CODECS:
            raise InputError(f"the video codec is one of {', '.join(CODECS)}, not {self.codec!r}")
        if self.preset is not None and self.preset not in PRESETS:
            raise InputError(f"a preset is one of {', '.join(PRESETS)}, not {self.preset!r}")


def container_for(path: StrPath) -> str:
    """Return FFmpeg's name for the container of this extension."""
    suffix = Path(path).suffix.lower()
    if suffix not in CONTAINERS:
        raise FileError(f"{path}: a stamped video's name ends in one of {', '.join(CONTAINERS)}")
    return CONTAINERS[suffix]


def choose_codec(source_codec: str, frame: Any, container: str, encoding: Encoding) -> str:
    """Return the codec asked for, else the source's, else the first that holds this frame without a loss."""
    held = ("vp9", "av1") if container == "webm" else ("h264", "hevc", *_HOMES.get(container, ()))
    if encoding.codec and encoding.codec not in held:
        raise InputError(f"a {container} file takes {', '.join(held)}, not {encoding.codec}")
    wanted = [encoding.codec] if encoding.codec else sorted(held, key=lambda name: name != source_codec)
    for name in wanted:
        if _takes(name, frame):
            return name
    raise InputError(
        f"{' or '.join(wanted)} cannot hold {frame.width}x{frame.height} frames of {frame.format.name} as they "
        "are; write a .mkv file, with the codec left open"
    )


def _pixel_format(codec: str, frame: Any) -> str:
    """Only x264 and x265 take the "yuvj" names for full range; the others go by the range's tag."""
    return frame.format.name if codec in ("h264", "hevc") else frame.format.name.replace("yuvj", "yuv")


def _takes(name: str, frame: Any) -> bool:
    if CODECS[name].encoder not in av.codecs_available:
        return False
    formats = {each.name for each in av.Codec(CODECS[name].encoder, "w").video_formats or ()}
    whole_chroma = (frame.format.chroma_width(2) == 2 or frame.width % 2 == 0) and (
        frame.format.chroma_height(2) == 2 or frame.height % 2 == 0
    )
    name_of_format = _pixel_format(name, frame)
    alpha_is_lost = name_of_format.startswith("yuva") and name not in ("prores", "ffv1")
    return name_of_format in formats and not alpha_is_lost and (whole_chroma or name not in ("h264", "hevc"))


def add_track(output: Any, source: Any, first: Any, codec: str, encoding: Encoding) -> Any:
    """Add a stream that encodes frames like `first`, with the timing, shape and tags of the stream `source`."""
    track = output.add_stream(
        CODECS[codec].encoder,
        source.average_rate or source.guessed_rate,
        _options(codec, first, encoding),
        time_base=source.time_base,
        width=first.width,
        height=first.height,
    )
    context = track.codec_context
    context.pix_fmt = _pixel_format(codec, first)
    context.bit_rate, context.thread_type = 0, "AUTO"
    for tag in _COLOUR_TAGS:
        setattr(context, tag, getattr(first, tag))
    if source.sample_aspect_ratio:
        context.sample_aspect_ratio = source.sample_aspect_ratio
    if first.interlaced_frame and codec == "h264":
        context.flags |= av.codec.context.Flags.interlaced_dct | av.codec.context.Flags.interlaced_me
    if codec == "hevc" and output.format.name in ("mp4", "mov"):
        context.codec_tag = "hvc1"  # Apple's players refuse the default
    if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
        track.set_display_matrix(struct.unpack("9i", bytes(matrix)))
    return track


def _options(name: str, first: Any, encoding: Encoding) -> dict[str, str]:
    codec = CODECS[name]
    options = dict(codec.options)
    if codec.crf is None:
        if encoding.crf is not None or encoding.preset is not None:
            raise InputError(f"{name} has no CRF and no preset; choose another codec to set them")
        return options
    crf = codec.crf if encoding.crf is None else encoding.crf
    if not isinstance(crf, Integral) or not 0 <= crf <= codec.worst_crf:
        raise InputError(f"the CRF of {name} is from 0 to {codec.worst_crf}, not {crf!r}")
    options["crf"] = str(crf)
    options[codec.preset_option] = str(codec.speeds[PRESETS.index(encoding.preset or "medium")])
    display, light = _hdr_levels(first)
    if name in _HDR_PARAMETERS and (display or light):
        option, *keys = _HDR_PARAMETERS[name]
        stated = (f"{key}={value}" for key, value in zip(keys, (display, light), strict=True) if value)
        options[option] = ":".join(filter(None, [options.get(option), *stated]))
    return options


def _hdr_levels(frame: Any) -> tuple[str, str]:
    """Return HDR10's mastering display and light levels as x264 and x265 spell them; PyAV passes on neither."""
    display = light = ""
    if (data := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        *parts, has_primaries, has_luminance = struct.unpack_from("22i", bytes(data))
        if has_primaries and has_luminance:
            values = [top / (bottom or 1) for top, bottom in zip(parts[::2], parts[1::2], strict=True)]
            red, green, blue, white = (
                f"({50000 * values[i]:.0f},{50000 * values[i + 1]:.0f})" for i in (0, 2, 4, 6)
            )
            display = f"G{green}B{blue}R{red}WP{white}L({10000 * values[9]:.0f},{10000 * values[8]:.0f})"
    if (data := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        light = "{},{}".format(*struct.unpack_from("2I", bytes(data)))
    return display, light

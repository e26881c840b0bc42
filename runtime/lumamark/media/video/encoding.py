"""Choosing and setting up the encoder of a stamped track, so that it keeps what the source states."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any

from lumamark.errors import InputError, needs_extra
from lumamark.media.video.look import Look
from lumamark.media.video.planes import has_alpha, planar_formats

with needs_extra("video"):
    import av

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
    "hevc": _Codec("libx265", {"x265-params": "log-level=none", "a53cc": "1"}, 20),
    "vp9": _Codec("libvpx-vp9", {"row-mt": "1"}, 24, 63, "cpu-used", (8, 7, 6, 5, 5, 4, 2, 1, 0)),
    "av1": _Codec("libsvtav1", {}, 24, 63, "preset", (12, 11, 10, 9, 9, 8, 6, 4, 2)),
    "prores": _Codec("prores_ks", {}),
    "ffv1": _Codec("ffv1", {}),
}
_HELD = {  # the codecs that a container takes, if that is not H.264 and HEVC
    "mp4": ("h264", "hevc", "vp9", "av1"),
    "mov": ("h264", "hevc", "prores"),
    "matroska": tuple(CODECS),
    "webm": ("vp9", "av1"),
    "avi": ("h264", "ffv1"),
    "3gp": ("h264",),
    "3g2": ("h264",),
}
_HDR_PARAMETERS = {
    "h264": ("x264-params", "mastering-display", "cll"),
    "hevc": ("x265-params", "master-display", "max-cll"),
    "av1": ("svtav1-params", "mastering-display", "content-light"),
}
_HOLD_FIELDS = ("h264", "prores", "ffv1")
COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")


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


def choose_codec(source_codec: str, frame: Any, container: str, encoding: Encoding) -> tuple[str, str]:
    """Return a codec and a pixel format for frames like this one.

    The codec is the one asked for, else the source's, else the first that needs no other pixel format.
    """
    held = _HELD.get(container, ("h264", "hevc"))
    if encoding.codec and encoding.codec not in held:
        raise InputError(f"a {container} file takes {', '.join(held)}, not {encoding.codec}")
    if container == "flv":  # few players know its recent extension for HEVC
        source_codec = "h264"
    wanted = [encoding.codec] if encoding.codec else sorted(held, key=lambda name: name != source_codec)
    formats = planar_formats(frame)
    for codec, pixel_format in (*product(wanted, formats[:1]), *product(wanted, formats[1:])):
        if codec not in ("h264", "hevc"):  # only these take "yuvj" for full range; the others go by the tag
            pixel_format = pixel_format.replace("yuvj", "yuv")
        if _takes(codec, pixel_format, frame, container):
            return codec, pixel_format
    kind = f"{'interlaced ' * frame.interlaced_frame}{frame.width}x{frame.height} {frame.format.name}"
    raise InputError(
        f"{' or '.join(wanted)} cannot hold its {kind} frames{', with their transparency' * has_alpha(frame)}; "
        "write a .mkv file, with the codec left open"
    )


def _takes(codec: str, pixel_format: str, frame: Any, container: str) -> bool:
    encoder = CODECS[codec].encoder
    if encoder not in av.codecs_available or (frame.interlaced_frame and codec not in _HOLD_FIELDS):
        return False
    if pixel_format.startswith("yuva"):
        in_webm = (codec, pixel_format) == ("vp9", "yuva420p") and container in ("matroska", "webm")
        if (
            not (in_webm or codec in ("prores", "ffv1")) or "p12" in pixel_format
        ):  # only a new FFmpeg reads that
            return False
    layout = av.VideoFormat(pixel_format)
    columns, rows = 2 // layout.chroma_width(2), 2 // layout.chroma_height(2) * (1 + frame.interlaced_frame)
    if codec in ("h264", "hevc") and (frame.width % columns or frame.height % rows):
        return False
    return pixel_format in {each.name for each in av.Codec(encoder, "w").video_formats or ()}


def configure(
    context: Any, codec: str, frame: Any, look: Look, encoding: Encoding, repeat_headers: bool
) -> None:
    """Set up an encoder for frames like this one."""
    context.width, context.height, context.pix_fmt = frame.width, frame.height, frame.format.name
    context.bit_rate, context.thread_type = 0, "AUTO"
    for tag in COLOUR_TAGS:
        setattr(context, tag, getattr(frame, tag))
    if frame.interlaced_frame:
        context.flags |= av.codec.context.Flags.interlaced_dct | av.codec.context.Flags.interlaced_me
    options = _options(codec, encoding)
    if codec == "h264" and b"MDPM" in look.side_data.get("SEI_UNREGISTERED", b""):
        options["udu_sei"] = "1"  # where AVCHD cameras keep each frame's date and exposure
    parameters = _hdr_parameters(codec, look.side_data)
    if repeat_headers and codec in ("h264", "hevc"):
        parameters.append("repeat-headers=1")
    if parameters:
        name = _HDR_PARAMETERS[codec][0]
        options[name] = ":".join(filter(None, [options.get(name), *parameters]))
    context.options = options


def _options(name: str, encoding: Encoding) -> dict[str, str]:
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
    return options


def _hdr_parameters(codec: str, side_data: dict[str, bytes]) -> list[str]:
    """Return HDR10's mastering display and light levels as the encoder spells them; PyAV passes on neither."""
    if codec not in _HDR_PARAMETERS:
        return []
    _, display_key, light_key = _HDR_PARAMETERS[codec]
    parameters = []
    if data := side_data.get("MASTERING_DISPLAY_METADATA"):
        *parts, has_primaries, has_luminance = struct.unpack_from("22i", data)
        if has_primaries and has_luminance:
            values = [top / (bottom or 1) for top, bottom in zip(parts[::2], parts[1::2], strict=True)]
            if codec != "av1":  # x264 and x265 count in their standard's steps
                values = [round(value * (50000 if i < 8 else 10000)) for i, value in enumerate(values)]
            red, green, blue, white = (f"({values[i]},{values[i + 1]})" for i in (0, 2, 4, 6))
            parameters.append(f"{display_key}=G{green}B{blue}R{red}WP{white}L({values[9]},{values[8]})")
    if data := side_data.get("CONTENT_LIGHT_LEVEL"):
        parameters.append("{}={},{}".format(light_key, *struct.unpack_from("2I", data)))
    return parameters

"""Video containers by name and by first bytes. This needs no PyAV."""

from __future__ import annotations

import re
from pathlib import Path

from lumamark.errors import FileError
from lumamark.storage import StrPath

# Those that can be written, by FFmpeg's name. "m2ts" is its "mpegts", laid out as camcorders do.
_WRITTEN = {
    "mp4": ("video/mp4", ".mp4", ".m4v"),
    "mov": ("video/quicktime", ".mov"),
    "3gp": ("video/3gpp", ".3gp"),
    "3g2": ("video/3gpp2", ".3g2"),
    "matroska": ("video/matroska", ".mkv"),
    "webm": ("video/webm", ".webm"),
    "avi": ("video/x-msvideo", ".avi"),
    "flv": ("video/x-flv", ".flv"),
    "mpegts": ("video/mp2t", ".ts"),
    "m2ts": ("video/mp2t", ".mts", ".m2ts"),
}
MEDIA_TYPES = {name: entry[0] for name, entry in _WRITTEN.items()}
SUFFIXES = {name: entry[1] for name, entry in _WRITTEN.items()}
CONTAINERS = {suffix: name for name, entry in _WRITTEN.items() for suffix in entry[1:]}
EXTENSIONS = frozenset(
    [
        *CONTAINERS,
        *(".mpg", ".mpeg", ".vob", ".m2v", ".ogv", ".wmv", ".asf", ".mxf", ".dv", ".y4m", ".ivf"),
        *(".h264", ".264", ".h265", ".hevc"),
    ]
)
MP4_FAMILY = ("mp4", "mov", "3gp", "3g2")

_SIGNATURES = {
    "3gp": rb"....ftyp3g[pesgr]",
    "3g2": rb"....ftyp3g2",
    "mov": rb"....(ftypqt  |moov|mdat|wide|free|skip)",
    "mp4": rb"....ftyp(?!avi[fs]|hei[cxms]|hev[cx]|mif1|msf1|crx )",  # those are pictures
    "webm": rb"\x1aE\xdf\xa3.{0,40}webm",
    "matroska": rb"\x1aE\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "flv": rb"FLV\x01",
    "mpegts": rb"(G.{187}){4}",
    "m2ts": rb"(....G.{187}){4}",
    "mpeg": rb"\0\0\x01[\xba\xb3]",
    "ogg": rb"OggS",
    "asf": rb"0&\xb2u\x8ef\xcf\x11",
    "mxf": rb"\x06\x0e\+4\x02\x05\x01\x01",
    "dv": rb"\x1f\x07\0[?\xbf]",
    "ivf": rb"DKIF",
    "yuv4mpegpipe": rb"YUV4MPEG2",
    "annex b": rb"\0\0\0\x01[\x06\x09'G@Fg]",  # bare H.264 or HEVC
}


def is_video(path: StrPath) -> bool:
    """Say whether a file's name is that of a video."""
    return Path(path).suffix.lower() in EXTENSIONS


def container_for(path: StrPath) -> str:
    """Return the container that an output's extension asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in CONTAINERS:
        raise FileError(f"{path}: a stamped video's name ends in one of {', '.join(CONTAINERS)}")
    return CONTAINERS[suffix]


def sniff(head: bytes) -> str | None:
    """Return the container that a file's first kilobyte announces, or None if it is no video."""
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)


def writable(container: str) -> str:
    """Return the container in which to write a stamped copy of a file in this one."""
    return container if container in _WRITTEN else "matroska"

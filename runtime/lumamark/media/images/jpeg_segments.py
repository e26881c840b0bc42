"""The segments in which a JPEG file keeps its metadata."""

from __future__ import annotations

import hashlib
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lumamark.media.images import embedded, exif, jpeg_trailer, photoshop, xmp
from lumamark.media.images.limits import unsupported
from lumamark.media.images.picture import C2PA_PART, Picture

_START = b"\xff\xd8"
_APP0, _APP1, _APP2, _APP11, _APP13, _APP14, _COMMENT = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xFE
_MAX_BODY_BYTES = 65533
_JFIF, _ICC, _PHOTOSHOP = b"JFIF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0"
_XMP, _MORE_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_MORE_XMP_HEADER_BYTES = 40
# The field of a Picture that each kind of segment belongs to.
_FIELDS = {
    (_APP0, _JFIF): "dpi",
    (_APP1, exif.PREFIX[:5]): "exif",
    (_APP1, _XMP): "xmp",
    (_APP1, _MORE_XMP): "xmp",
    (_APP2, _ICC): "icc",
    (_APP13, _PHOTOSHOP): "iptc",
    (_COMMENT, b""): "comment",
}
_CODINGS = {0xC3: "lossless JPEG", 0xCB: "lossless JPEG", 0xF7: "JPEG-LS"}
_CODINGS |= dict.fromkeys([0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF], "hierarchical JPEG")
_GAIN_MAP_NOTICE = b"urn:iso:std:iso:ts:21496"


@dataclass(frozen=True)
class Header:
    """The segments before a file's first scan, and where that starts."""

    segments: list[bytes]
    scan: int

    @staticmethod
    def of(data: bytes) -> Header:
        segments: list[bytes] = []
        for marker, start, end in embedded.jpeg_markers(data):
            if marker == embedded.SCAN:
                return Header(segments, start)
            segments.append(data[start:end])
        raise ValueError("the file ends early")

    @property
    def _frame(self) -> bytes:
        frames = [segment for segment in self.segments if segment[1] in embedded.FRAMES]
        if not frames or len(set(frames)) > 1:
            raise ValueError("it does not give one size")
        return frames[0]

    @property
    def size(self) -> tuple[int, int]:
        height, width = struct.unpack_from(">HH", self._frame, 5)
        return width, height

    @property
    def exif(self) -> bytes | None:
        return b"".join(body[1:] for body in _bodies(self.segments, _APP1, exif.PREFIX[:5])) or None

    def check_supported(self) -> None:
        marker, bits, channels = self._frame[1], self._frame[4], self._frame[9]
        if marker in _CODINGS:
            raise unsupported(_CODINGS[marker])
        if bits == 12 or channels == 2:
            raise unsupported(f"a JPEG with {channels} channels of {bits} bits")
        if not self.size[1]:
            raise unsupported("a JPEG whose height follows its pixels")

    def bare(self, data: bytes) -> bytes:
        """Return the file with only the segments that bear on decoding."""
        needed = [each for each in self.segments if not _is_metadata(each) or _field(each) == "dpi"]
        return b"".join([_START, *needed, memoryview(data)[self.scan :]])


@dataclass(frozen=True)
class Extras:
    """The bytes to carry over, and what they say."""

    segments: list[bytes]
    trailer: jpeg_trailer.Trailer
    metadata: dict[str, Any]
    own_parts: tuple[str, ...]
    left_out: tuple[str, ...]


def _is_metadata(segment: bytes) -> bool:
    # Adobe's segment names the colour transform, so it goes with the pixels.
    is_adobe = segment[1] == _APP14 and segment.startswith(b"Adobe", 4)
    return (segment[1] >> 4 == 0xE or segment[1] == _COMMENT) and not is_adobe


def _field(segment: bytes) -> str | None:
    matching = (
        name
        for (marker, start), name in _FIELDS.items()
        if marker == segment[1] and segment.startswith(start, 4)
    )
    return next(matching, None)


def _bodies(segments: list[bytes], marker: int, start: bytes) -> list[bytes]:
    return [each[4 + len(start) :] for each in segments if each[1] == marker and each.startswith(start, 4)]


def _part(segment: bytes) -> str:
    """Name a segment that belongs to no field."""
    if segment[1] == _APP11 and segment.startswith(b"JP", 4):
        return "its JPEG XT or JUMBF boxes"
    name = re.match(rb"[A-Za-z][\w ]{2,19}", segment[4:24])
    return f"its APP{segment[1] - _APP0} segment" + (f" ({name[0][:4].decode().strip()})" if name else "")


def further_frames(data: bytes, header: Header) -> list[bytes]:
    """Return the other pictures of a stereo pair or a burst."""
    index = next(filter(jpeg_trailer.is_index, header.segments), None)
    return jpeg_trailer.further_frames(data, header.segments, _rest(data, header)[1]) if index else []


def _rest(data: bytes, header: Header) -> tuple[list[bytes], int]:
    """Return the segments between and after the scans, and where the picture ends."""
    segments, last = [], len(data)
    for marker, start, end in embedded.jpeg_markers(data, header.scan - 2):
        segments.append(data[start:end])
        last = end if marker == embedded.END else last
    return segments, last


def read_extras(data: bytes, header: Header) -> Extras:
    """Collect a file's extras. A stereo pair or a burst is refused, and an unmarked copy left out."""
    later, end = _rest(data, header)
    side = max(header.size)
    trailer = jpeg_trailer.read(data, header.segments, end, side)
    segments = [segment for segment in header.segments + later if _is_metadata(segment)]
    metadata = _metadata(segments)
    groups: dict[str, list[bytes]] = {}
    for segment in segments:
        if _field(segment) == "iptc":
            groups.setdefault(photoshop.PART, []).append(segment)
        elif not (
            _field(segment) or jpeg_trailer.is_index(segment) or segment.startswith(_GAIN_MAP_NOTICE, 4)
        ):
            groups.setdefault(_part(segment), []).append(segment)
    own, left_out, dropped = [], [], set()
    for part, members in groups.items():
        whole = b"".join(members)
        if members[0][1] == _APP11 and members[0].startswith(b"JP", 4):  # they sign or extend the old pixels
            left_out.append(C2PA_PART if b"jumdc2pa" in whole else part)
        elif embedded.holds_copy(whole, side):
            left_out.append(f"{part}, with a large preview in it")
        else:
            resources = b"".join(_bodies(members, _APP13, _PHOTOSHOP))
            own += [part] * (part != photoshop.PART or photoshop.has_more_than_iptc(resources))
            continue
        dropped.update(members)
    segments = [segment for segment in segments if segment not in dropped]
    return Extras(segments, trailer, metadata, (*own, *trailer.own_parts), (*left_out, *trailer.left_out))


def _metadata(segments: list[bytes]) -> dict[str, Any]:
    tags = Header(segments, 0).exif
    dpi = None
    for body in _bodies(segments, _APP0, _JFIF)[:1]:
        unit, across, down = struct.unpack_from(">2xBHH", body.ljust(7, b"\0"))
        dpi = exif.dpi_of(across, down, {1: 1, 2: 1 / exif.CM_PER_INCH}.get(unit))
    packet = next(iter(_bodies(segments, _APP1, _XMP)), b"")
    more = b"".join(body[_MORE_XMP_HEADER_BYTES:] for body in sorted(_bodies(segments, _APP1, _MORE_XMP)))
    return {
        "dpi": dpi or exif.resolution(tags),
        "exif": tags,
        "xmp": xmp.joined(packet, more) or None,
        "icc": b"".join(body[2:] for body in sorted(_bodies(segments, _APP2, _ICC))) or None,
        "iptc": photoshop.iptc(b"".join(_bodies(segments, _APP13, _PHOTOSHOP))) or None,
        "comment": b"\n".join(_bodies(segments, _COMMENT, b"")) or None,
    }


def with_extras(plain: bytes, picture: Picture, extras: Extras | None) -> bytes:
    """Replace the metadata of a freshly encoded file."""
    header = Header.of(plain)
    if extras:
        segments, stored = extras.segments, extras.metadata
    else:  # JFIF would declare a CMYK picture to be YCbCr
        segments, stored = [] if picture.cmyk else list(_written("dpi", None, [])), {}
    for name, value in picture.metadata().items():
        old = [segment for segment in segments if _field(segment) == name]
        if (value != stored.get(name) or (name == "iptc" and not old)) and name in _FIELDS.values():
            place = segments.index(old[0]) if old else 0 if name == "dpi" else len(segments)
            others = [segment for segment in segments if _field(segment) != name]
            segments = [*others[:place], *_written(name, value, old), *others[place:]]
    coding = [segment for segment in header.segments if not _is_metadata(segment)]
    parts: list[bytes | memoryview] = [_START, *segments, *coding, memoryview(plain)[header.scan :]]
    return b"".join(extras.trailer.after(parts) if extras else parts)


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _pieces(value: bytes, header_bytes: int) -> list[tuple[int, bytes]]:
    step = _MAX_BODY_BYTES - header_bytes
    return [(start, value[start : start + step]) for start in range(0, len(value), step)]


def _written(name: str, value: Any, old: list[bytes]) -> Iterator[bytes]:
    """Yield the segments for one field of a Picture, in place of the `old` ones."""
    if name == "dpi":
        density = (1, *(min(max(1, round(each)), 0xFFFF) for each in value)) if value else (0, 1, 1)
        yield _segment(_APP0, _JFIF + struct.pack(">BBBHHH", 1, 1, *density, 0))
    elif name == "iptc":
        block = photoshop.with_iptc(b"".join(_bodies(old, _APP13, _PHOTOSHOP)), value)
        yield from (_segment(_APP13, _PHOTOSHOP + piece) for _, piece in _pieces(block, len(_PHOTOSHOP)))
    elif not value:
        return
    elif name == "exif":
        yield _segment(_APP1, exif.PREFIX + value)
    elif name == "icc":
        pieces = _pieces(value, len(_ICC) + 2)
        for number, (_, piece) in enumerate(pieces, 1):
            yield _segment(_APP2, _ICC + bytes([number, len(pieces)]) + piece)
    elif name == "comment":
        yield from (_segment(_COMMENT, piece) for _, piece in _pieces(value, 0))
    elif len(_XMP + value) <= _MAX_BODY_BYTES:
        yield _segment(_APP1, _XMP + value)
    else:
        yield from _extended_xmp(re.sub(rb"<\?xpacket[^>]*>", b"", value).strip())


def _extended_xmp(packet: bytes) -> Iterator[bytes]:
    """Yield a packet that is too large for one segment, as part 3 of the XMP standard lays it out."""
    name = hashlib.md5(packet, usedforsecurity=False).hexdigest().upper().encode()
    pointer = (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" '
        b'xmpNote:HasExtendedXMP="%s"/></rdf:RDF></x:xmpmeta>' % name
    )
    fits = len(_XMP + packet) <= _MAX_BODY_BYTES  # now that its padding is gone
    yield _segment(_APP1, _XMP + (packet if fits else pointer))
    for start, piece in [] if fits else _pieces(packet, len(_MORE_XMP) + _MORE_XMP_HEADER_BYTES):
        yield _segment(_APP1, _MORE_XMP + name + struct.pack(">II", len(packet), start) + piece)

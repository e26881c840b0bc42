"""What follows a JPEG's picture: gain and depth maps, previews, further frames, a video, a maker's data.

An index among the segments (CIPA DC-007, the Multi-Picture Format) may list the further pictures.
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass

from lumamark.media.images import embedded, ifd
from lumamark.media.images.embedded import Found
from lumamark.media.images.limits import check_single
from lumamark.media.images.picture import DEPTH_PART, GAIN_PART, TRAILER_PART, VIDEO_PART

_INDEX_HEADER_BYTES = 8
_COUNT_TAG, _ENTRIES_TAG = 0xB001, 0xB002
_PREVIEW_CLASS, _FRAME_CLASS = 1, 2
_GAIN_MAP = re.compile(rb"hdr-gain-map|HDRGainMap|iso:ts:21496|hdrgainmap")
_GAIN_MAP_ITSELF = re.compile(rb"hdrgm:GainMapMax")
_DEPTH_MAP = re.compile(rb"apple:photo:20|pixeldatainfo|GDepth")
_VIDEO = re.compile(rb"\0\0\0.ftyp(?!avif|hei[cx]|mif1)", re.DOTALL)
_MOST_QUIET_BYTES = 4096  # of other data: too few to show the scene, and many phones add some
_PREVIEW_PART, _COPY_PART = "its embedded preview", "an unmarked picture after its end"

_Entry = tuple[int, int, int, int]  # a picture's type, size, offset and dependants


@dataclass(frozen=True)
class Trailer:
    data: bytes = b""
    listed: tuple[_Entry, ...] = ()  # the index's further entries, with offsets from the start of `data`
    own_parts: tuple[str, ...] = ()
    unmarked_parts: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    def after(self, parts: list[bytes | memoryview]) -> list[bytes | memoryview]:
        """Return a picture's segments and scans, with their index made true, and then this."""
        place = next((place for place, part in enumerate(parts) if is_index(bytes(part[:8]))), None)
        if place is None:
            return [*parts, self.data]
        index, before, after = bytes(parts[place]), parts[:place], parts[place + 1 :]
        if not self.listed:
            return [*before, *after, self.data]
        size = sum(map(len, parts))
        shift = size - sum(map(len, before)) - _INDEX_HEADER_BYTES
        (kind, _, _, dependants), *further = _entries(index)
        entries = [(kind, size, 0, dependants if len(further) == len(self.listed) else 0)]
        entries += [(kind, size, offset + shift, rest) for kind, size, offset, rest in self.listed]
        return [*before, _with_entries(index, entries), *after, self.data]


def is_index(segment: bytes) -> bool:
    return segment.startswith(b"\xff\xe2") and segment.startswith(b"MPF\0", 4)


def _entries(index: bytes) -> list[_Entry]:
    tags = ifd.read(index[_INDEX_HEADER_BYTES:], children=False)
    table = tags.value(_ENTRIES_TAG) or b""
    return list(struct.iter_unpack(f"{tags.layout.order}4I", table[: len(table) // 16 * 16]))


def _with_entries(index: bytes, entries: list[_Entry]) -> bytes:
    """Return an index of the same length, with these entries, of which there are no more than before."""
    body = bytearray(index[_INDEX_HEADER_BYTES:])
    tags = ifd.read(bytes(body), children=False)
    layout, table = tags.layout, tags.fields[_ENTRIES_TAG]
    packed = b"".join(struct.pack(f"{layout.order}4I", *entry) for entry in entries)
    body[table.offset : table.offset + len(table.value)] = packed.ljust(len(table.value), b"\0")
    for tag, _, _, slot in layout.entries(bytes(body), layout.first_directory(bytes(body))):
        if tag in (_COUNT_TAG, _ENTRIES_TAG):
            place, value = (slot, len(entries)) if tag == _COUNT_TAG else (slot - 4, len(packed))
            struct.pack_into(f"{layout.order}I", body, place, value)
    return index[:_INDEX_HEADER_BYTES] + body


def with_room(data: bytes, place: int, size: int) -> bytes:
    """Return a JPEG whose index, if it has one, will be true once `size` bytes of segments are put at `place`."""
    for marker, start, end in embedded.jpeg_markers(data):
        if marker == embedded.SCAN:
            break
        if is_index(data[start : start + _INDEX_HEADER_BYTES]) and (entries := _entries(data[start:end])):
            (kind, own_size, offset, dependants), *further = entries
            shift = size if place > start else 0  # offsets count from the index
            entries = [(kind, own_size + size, offset, dependants)]
            entries += [(kind, length, offset + shift, rest) for kind, length, offset, rest in further]
            return data[:start] + _with_entries(data[start:end], entries) + data[end:]
    return data


def _video(trailer: bytes) -> range:
    """Return where an MP4 file lies. Its frames may be JPEGs."""
    found = _VIDEO.search(trailer)
    start = end = found.start() if found else 0
    while found and trailer[end + 4 : end + 8].isalnum():
        size = int.from_bytes(trailer[end : end + 4], "big")
        size = int.from_bytes(trailer[end + 8 : end + 16], "big") if size == 1 else size or len(trailer) - end
        if not 8 <= size <= len(trailer) - end or (end > start and trailer.startswith(b"ftyp", end + 4)):
            break
        end += size
    return range(start, end)


def _pictures(
    data: bytes, segments: list[bytes], end: int
) -> tuple[list[tuple[Found, _Entry | None]], range]:
    """Return the pictures after `end`, each with its entry in the index, and where a video lies."""
    trailer = data[end:]
    video = _video(trailer)
    found = list(embedded.pictures_in(trailer[: video.start], whole_files=True))
    for start, stop, side in embedded.pictures_in(trailer[video.stop :], whole_files=True):
        found.append(Found(start + video.stop, stop + video.stop, side))
    index = next(filter(is_index, segments), b"")
    entries, base = _entries(index)[1:], data.find(index) + _INDEX_HEADER_BYTES - end
    by_start = {base + entry[2]: entry for entry in entries}
    if not by_start.keys() & {each.start for each in found}:  # an editor left the offsets stale
        jpegs = (each.start for each in found if trailer.startswith(b"\xff\xd8", each.start))
        by_start = dict(zip(jpegs, entries, strict=False))
    return [(each, by_start.get(each.start)) for each in found], video


def _role(picture: bytes, entry: _Entry | None, segments: list[bytes]) -> str | None:
    """Name a further picture, or return None for a frame that is the first one's equal."""
    head = picture[
        : next((start for marker, start, _ in embedded.jpeg_markers(picture) if marker == embedded.SCAN), 0)
    ]
    if entry is None:
        return GAIN_PART if _GAIN_MAP_ITSELF.search(head) else _COPY_PART
    group = entry[0] >> 16 & 0xFF
    if group in (_PREVIEW_CLASS, _FRAME_CLASS):
        return _PREVIEW_PART if group == _PREVIEW_CLASS else None
    if _GAIN_MAP.search(head):
        return GAIN_PART
    if _DEPTH_MAP.search(head):
        return DEPTH_PART
    return GAIN_PART if any(map(_GAIN_MAP.search, segments)) else None


def further_frames(data: bytes, segments: list[bytes], end: int) -> list[bytes]:
    pictures = (
        (data[end + each.start : end + each.end], entry) for each, entry in _pictures(data, segments, end)[0]
    )
    return [picture for picture, entry in pictures if _role(picture, entry, segments) is None]


def read(data: bytes, segments: list[bytes], end: int, side: int) -> Trailer:
    """Sort out what follows a picture that ends at `end`, and has this longer side."""
    if not data[end:].strip(b"\0\xff\r\n "):
        return Trailer(data[end:])
    pictures, video = _pictures(data, segments, end)
    trailer, other = bytearray(data[end:]), bytearray(data[end:])
    roles = [_role(data[end + each.start : end + each.end], entry, segments) for each, entry in pictures]
    check_single(1 + roles.count(None))
    listed, own, left_out, kept_end = [], [VIDEO_PART] * bool(video), [], video.stop
    other[video.start : video.stop] = bytes(len(video))
    for (found, entry), role in zip(pictures, roles, strict=True):
        span = slice(found.start, min(found.end, len(trailer)))
        if role == _COPY_PART and not found.is_large(side) and _COPY_PART not in left_out:
            continue  # a thumbnail, but not the gain map of a copy
        other[span] = bytes(span.stop - span.start)
        if role in (GAIN_PART, DEPTH_PART):
            own.append(str(role))
            listed += [(entry[0], span.stop - span.start, span.start, entry[3])] if entry else []
            kept_end = max(kept_end, span.stop)
        else:
            # It is blanked and not cut out, since makers count offsets both from the start and from the end.
            left_out.append(str(role))
            trailer[span] = other[span]
    other_bytes = len(other.translate(None, b"\0\xff"))
    if left_out and not other_bytes:
        del trailer[kept_end:]
    unmarked = [VIDEO_PART] * bool(video) + [TRAILER_PART] * (other_bytes > _MOST_QUIET_BYTES)
    own += [TRAILER_PART] * bool(other_bytes)
    return Trailer(
        bytes(trailer),
        tuple(listed),
        tuple(dict.fromkeys(own)),
        tuple(unmarked),
        tuple(dict.fromkeys(left_out)),
    )

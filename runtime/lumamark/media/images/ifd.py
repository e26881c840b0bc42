"""TIFF's directories of tags, which are also EXIF's.

Values stay bytes, so that text in any script, and numbers that are really bytes, pass unchanged. Pillow and
tifffile both decode them, and tifffile cannot write the EXIF and GPS directories.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

BYTE, SHORT, LONG, RATIONAL, UNDEFINED = 1, 3, 4, 5, 7
EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 34665, 34853, 40965, 37500
POINTER_TYPES = (13, 18)
_LONG8 = 16
_CODES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "2I", 6: "b", 7: "B", 8: "h", 9: "i", 10: "2i", 11: "f", 12: "d"}
_CODES |= {13: "I", 16: "Q", 17: "q", 18: "Q", 129: "B"}  # 129 is EXIF 3's UTF-8
_SIZES = {kind: struct.calcsize(f"<{code}") for kind, code in _CODES.items()}
_CHILDREN = {0: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}
_MAX_ENTRIES = 0xFFFF
_MAKER_HEADER_BYTES = range(0, 22, 2)  # a maker's name may come before its directory


class Field(NamedTuple):
    type: int
    value: bytes  # in its file's byte order
    offset: int = 0  # where the value lay


@dataclass(frozen=True)
class Layout:
    """A file's byte order, and whether its offsets have 64 bits."""

    order: str = "<"
    big: bool = False

    @staticmethod
    def of(data: bytes) -> Layout:
        if data[:4] not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
            raise ValueError("no TIFF header")
        return Layout("<" if data[:2] == b"II" else ">", b"+" in data[2:4])

    @property
    def offset(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.big else "I"))

    @property
    def count(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.big else "H"))

    @property
    def entry(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHQ8s" if self.big else "HHI4s"))

    def header(self, first_directory: int) -> bytes:
        version = (43, 8, 0) if self.big else (42,)
        start = (b"II" if self.order == "<" else b"MM") + struct.pack(
            f"{self.order}{len(version)}H", *version
        )
        return start + self.offset.pack(first_directory)

    def first_directory(self, data: bytes) -> int:
        return self.offset.unpack_from(data, self.offset.size)[0]

    def field(self, type: int, *numbers: int) -> Field:
        return Field(type, struct.pack(f"{self.order}{len(numbers)}{_CODES[type][-1]}", *numbers))

    def entries(self, data: bytes, start: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield each tag of a directory with its type, its size in bytes, and where its value or offset lies."""
        entry, first = self.entry, start + self.count.size
        count = min(self.count.unpack_from(data, start)[0], (len(data) - first) // entry.size, _MAX_ENTRIES)
        slot = entry.size - self.offset.size
        for place in range(first, first + count * entry.size, entry.size):
            tag, type, values, _ = entry.unpack_from(data, place)
            yield tag, type, values * _SIZES.get(type, 0), place + slot


@dataclass
class Directory:
    layout: Layout = Layout()
    fields: dict[int, Field] = field(default_factory=dict)
    children: dict[int, Directory] = field(default_factory=dict)
    unread: int = 0  # the tags, here and below, that point outside the file
    has_next: bool = False  # in EXIF, the next directory is the thumbnail's

    def numbers(self, tag: int) -> tuple[float, ...]:
        """Return a tag's values, or none if it is absent. A rational is two."""
        if tag not in self.fields:
            return ()
        type, value, _ = self.fields[tag]
        code = self.layout.order + _CODES[type][-1]
        return tuple(number for (number,) in struct.iter_unpack(code, value))

    def number(self, tag: int, default: int = 0) -> int:
        """Return a tag's first value, if that is a whole number."""
        return next((number for number in self.numbers(tag)[:1] if isinstance(number, int)), default)

    def value(self, tag: int) -> bytes | None:
        return self.fields[tag].value if tag in self.fields else None

    def without(self, tags: set[int]) -> Directory:
        fields = {tag: each for tag, each in self.fields.items() if tag not in tags}
        return Directory(self.layout, fields, dict(self.children))


def read(data: bytes, children: bool = True) -> Directory:
    """Return a file's first directory. As in viewers, damaged tags do not make a picture unreadable."""
    try:
        layout = Layout.of(data)
        return _read(data, layout, layout.first_directory(data), 0 if children else -1)
    except (ValueError, OverflowError, struct.error):
        return Directory(unread=bool(data))


def _read(data: bytes, layout: Layout, start: int, parent_tag: int) -> Directory:
    directory, offset = Directory(layout), layout.offset
    budget, end = 2 * len(data), start + layout.count.size  # many tags could all name the same large value
    for tag, type, size, slot in layout.entries(data, start):
        place = offset.unpack_from(data, slot)[0] if size > offset.size else slot
        end = slot + offset.size
        if place + size > len(data) or size > budget:
            directory.unread += 1
        elif size:
            directory.fields[tag] = Field(type, data[place : place + size], place)
            budget -= size
    directory.has_next = any(data[end : end + offset.size])
    for tag in _CHILDREN.get(parent_tag, ()):
        if 0 < (place := directory.number(tag)) < len(data) - layout.count.size:
            directory.children[tag] = _read(data, layout, place, tag)
            directory.unread += directory.children[tag].unread
        directory.fields.pop(tag, None)
    return directory


def write(directory: Directory, start: int) -> bytes:
    """Return a directory, its values and its children, as they must be to lie at the even offset `start`."""
    layout, entries, values = directory.layout, [], bytearray()
    fields = {tag: each for tag, each in directory.fields.items() if each.type not in POINTER_TYPES}
    tags = sorted({*fields, *directory.children})
    end = start + layout.count.size + len(tags) * layout.entry.size + layout.offset.size
    for tag in tags:
        place = end + len(values)
        if tag in directory.children:
            values += write(replace(directory.children[tag], layout=layout), place)
            type, value, _ = layout.field(_LONG8 if layout.big else LONG, place)
        elif tag == MAKER_NOTE:
            type, value = fields[tag].type, _moved_maker_note(fields[tag], place, layout.order)
        else:
            type, value, _ = fields[tag]
        count = len(value) // _SIZES[type]
        if len(value) > layout.offset.size:
            values += value + bytes(len(value) % 2)
            value = layout.offset.pack(place)
        entries.append(layout.entry.pack(tag, type, count, value))
    return b"".join([layout.count.pack(len(tags)), *entries, layout.offset.pack(0), values])


def to_exif(directory: Directory) -> bytes:
    """Return tags as a block of EXIF, whose offsets always have 32 bits."""
    layout = Layout(directory.layout.order)
    return layout.header(8) + write(replace(directory, layout=layout), 8)


def _moved_maker_note(note: Field, place: int, order: str) -> bytes:
    """Return a maker note for a new place. Canon's, Sony's and others' offsets count from the file's start.

    Those that count from the note's own start, as Nikon's and Apple's do, point before its values' place.
    """
    moved = bytearray(note.value)
    for layout in (Layout(order), Layout("<" if order == ">" else ">")):
        for start in _MAKER_HEADER_BYTES[: max(0, len(moved) // 2 - 1)]:
            entries = list(layout.entries(note.value, start))
            if not entries or len(entries) != layout.count.unpack_from(moved, start)[0]:
                continue
            if sum(type not in _SIZES for _, type, _, _ in entries) > len(entries) // 4:
                continue
            slots = [slot for _, _, size, slot in entries if size > 4]
            offsets = {slot: layout.offset.unpack_from(moved, slot)[0] - note.offset for slot in slots}
            inside = {slot: at for slot, at in offsets.items() if entries[-1][3] < at < len(moved)}
            if not inside or min(inside.values()) > entries[-1][3] + 32:
                return note.value
            for slot, at in inside.items():
                layout.offset.pack_into(moved, slot, at + place)
            if moved[-8:] == layout.header(note.offset):  # Canon ends a note with the place that it had
                moved[-8:] = layout.header(place)
            return bytes(moved)
    return note.value

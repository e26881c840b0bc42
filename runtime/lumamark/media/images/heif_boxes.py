"""The container of AVIF and HEIC (ISO/IEC 23008-12): numbered items, their properties, and their links."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

ALPHA_NAMES = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
_C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
_MOST_ITEMS = 4096  # libheif reads no more than 1000


class Property(NamedTuple):
    kind: bytes
    body: bytes
    essential: bool = False


class Link(NamedTuple):
    kind: bytes  # dimg: is made from; auxl: is alpha or a map of; thmb: is a thumbnail of; cdsc: describes
    source: int
    targets: tuple[int, ...]


class Group(NamedTuple):
    kind: bytes
    flags: bytes
    members: tuple[int, ...]
    rest: bytes


@dataclass
class Item:
    kind: bytes
    data: bytes = b""
    names: bytes = b"\0"  # its name and, for some kinds, its content type
    hidden: bool = False
    properties: list[Property] = field(default_factory=list)

    def property(self, kind: bytes, start: bytes | tuple[bytes, ...] = b"") -> bytes | None:
        return next(
            (each.body for each in self.properties if each.kind == kind and each.body.startswith(start)), None
        )


@dataclass
class Container:
    brands: bytes
    primary: int = 0
    items: dict[int, Item] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    boxes: set[bytes] = field(default_factory=set)  # the kinds at the top level; c2pa for a manifest

    def add(self, item: Item) -> int:
        number = max(self.items, default=0) + 1
        self.items[number] = item
        return number

    def sources(self, kind: bytes, target: int) -> list[int]:
        return [link.source for link in self.links if link.kind == kind and target in link.targets]

    def alpha_of(self, number: int) -> list[int]:
        names = tuple(bytes(4) + name for name in ALPHA_NAMES)
        linked = (each for each in self.sources(b"auxl", number) if each in self.items)
        return [each for each in linked if self.items[each].property(b"auxC", names)]

    def graft(self, other: Container, numbers: dict[int, int]) -> dict[int, int]:
        """Add another's items, and return their new numbers. `numbers` has those that are here already."""
        numbers = {**{number: self.add(item) for number, item in other.items.items()}, **numbers}
        self.links += [
            Link(kind, numbers[source], tuple(numbers[each] for each in targets))
            for kind, source, targets in other.links
        ]
        self.groups += [
            group._replace(members=tuple(numbers.get(each, -1) for each in group.members))
            for group in other.groups
        ]
        return numbers

    def with_inputs(self, numbers: list[int], stop: int | None = None) -> list[int]:
        """Return these items and all that they are made from, but not `stop` or what only that needs."""
        inputs = {link.source: link.targets for link in self.links if link.kind == b"dimg"}
        found: dict[int, None] = {}
        waiting = numbers[::-1]
        while waiting:
            if (number := waiting.pop()) not in found and number != stop and number in self.items:
                found[number] = None
                waiting += inputs.get(number, ())[::-1]
        return list(found)


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self._data, self._place = data, 0

    def take(self, count: int) -> bytes:
        self._place += count
        if self._place > len(self._data):
            raise ValueError("the file ends early")
        return bytes(self._data[self._place - count : self._place])

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "big")

    def rest(self) -> memoryview:
        return self._data[self._place :]


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        reader = _Reader(data)
        size, kind = reader.number(4), reader.take(4)
        size = reader.number(8) if size == 1 else size or len(data)
        if not len(data) - len(reader.rest()) <= size <= len(data):
            raise ValueError("the file ends early")
        yield kind, data[len(data) - len(reader.rest()) : size]
        data = data[size:]


def read(data: bytes) -> Container:
    """Parse a file. One that holds only an animation has no items."""
    top, whole = {}, False
    with suppress(ValueError):  # other data may follow the boxes; a cut is found when the items are read
        for kind, body in _boxes(memoryview(data)):
            top[b"c2pa" if kind == b"uuid" and body[:16] == _C2PA_UUID else kind] = body
        whole = True
    container = Container(bytes(top.get(b"ftyp", b"")), boxes={*top, *[b"data"] * (not whole)})
    if b"meta" not in top:
        if top.keys() & {b"moov", b"mini"}:
            return container
        raise ValueError("the file ends early")
    meta = dict(_boxes(top[b"meta"][4:]))
    if not {b"pitm", b"iinf", b"iloc", b"iprp"} <= meta.keys():
        raise ValueError("it lists no picture")
    container.primary = int.from_bytes(meta[b"pitm"][4:], "big")
    for _, body in _boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
        reader = _Reader(body)
        version, flags = reader.number(1), reader.number(3)
        number, _ = reader.number(4 if version > 2 else 2), reader.number(2)
        container.items[number] = Item(reader.take(4), b"", bytes(reader.rest()), bool(flags & 1))
    if container.primary not in container.items:
        raise ValueError("it lists no picture")
    _read_places(container, _Reader(meta[b"iloc"]), memoryview(data), meta.get(b"idat", memoryview(b"")))
    _read_properties(container, meta[b"iprp"])
    for kind, body in _boxes(meta[b"iref"][4:]) if b"iref" in meta else ():
        reader, size = _Reader(body), 4 if meta[b"iref"][0] else 2
        source = reader.number(size)
        container.links.append(
            Link(kind, source, tuple(reader.number(size) for _ in range(reader.number(2))))
        )
    for kind, body in _boxes(meta[b"grpl"]) if b"grpl" in meta else ():
        reader = _Reader(body)
        head = reader.take(8)[:4]
        members = tuple(reader.number(4) for _ in range(reader.number(4)))
        container.groups.append(Group(kind, head, members, bytes(reader.rest())))
    if max(len(container.items), len(container.links)) > _MOST_ITEMS:
        raise NotImplementedError(f"more than {_MOST_ITEMS} items or links")
    return container


def _read_places(container: Container, reader: _Reader, file: memoryview, inline: memoryview) -> None:
    version, sizes = reader.number(4) >> 24, reader.number(2)
    offset_size, length_size, base_size, index_size = (sizes >> shift & 15 for shift in (12, 8, 4, 0))
    budget = 16 * len(file)  # items may share bytes, as equal tiles do, but not without end
    for _ in range(reader.number(4 if version == 2 else 2)):
        item = container.items.get(reader.number(4 if version == 2 else 2), Item(b""))
        method = reader.number(2) & 15 if version else 0
        if reader.number(2) or method > 1:
            raise NotImplementedError("data that lies in another file or item")
        base, source, parts = reader.number(base_size), inline if method else file, []
        for _ in range(reader.number(2)):
            reader.take(index_size if version else 0)
            start = base + reader.number(offset_size)
            end = start + (reader.number(length_size) or max(0, len(source) - start))
            budget -= end - start + 1
            if end > len(source):
                raise ValueError("the file ends early")
            if budget < 0:
                raise NotImplementedError("many items that share the same bytes")
            parts.append(source[start:end])
        item.data = b"".join(parts)


def _read_properties(container: Container, box: memoryview) -> None:
    listed = [(kind, bytes(body)) for kind, body in _boxes(dict(_boxes(box))[b"ipco"])]
    for reader in (_Reader(body) for kind, body in _boxes(box) if kind == b"ipma"):
        version, bits = reader.number(1), 15 if reader.number(3) & 1 else 7
        for _ in range(reader.number(4)):
            item = container.items.get(reader.number(4 if version else 2), Item(b""))
            for _ in range(reader.number(1)):
                essential, place = divmod(reader.number(bits // 7), 1 << bits)
                if place:
                    item.properties.append(Property(*listed[place - 1], bool(essential)))


def _box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def write(container: Container) -> bytes:
    """Lay a file out, without the links and groups that name an item which it lacks."""
    order = [container.primary, *(number for number in container.items if number != container.primary)]
    new = {number: place for place, number in enumerate(order, 1)}
    items = [(new[number], container.items[number]) for number in order]
    listed = list(dict.fromkeys(each[:2] for _, item in items for each in item.properties))
    places = {each: place for place, each in enumerate(listed, 1)}
    wide = len(listed) > 127
    uses = [
        struct.pack(
            f">HB{len(item.properties)}{'H' if wide else 'B'}",
            number,
            len(item.properties),
            *(each.essential << (15 if wide else 7) | places[each[:2]] for each in item.properties),
        )
        for number, item in items
        if item.properties
    ]
    links = [
        _box(kind, struct.pack(f">{2 + len(targets)}H", new[source], len(targets), *map(new.get, targets)))
        for kind, source, targets in container.links
        if new.keys() >= {source, *targets}
    ]
    groups = [
        _box(
            kind,
            flags,
            struct.pack(f">{2 + len(members)}I", number, len(members), *map(new.get, members)),
            rest,
        )
        for number, (kind, flags, members, rest) in enumerate(container.groups, len(items) + 1)
        if new.keys() >= set(members)
    ]
    entries = [
        _box(b"infe", struct.pack(">B2xBHH4s", 2, item.hidden, number, 0, item.kind), item.names)
        for number, item in items
    ]
    described = [
        _box(b"iinf", struct.pack(">IH", 0, len(items)), *entries),
        _box(b"iref", bytes(4), *links) if links else b"",
        _box(
            b"iprp",
            _box(b"ipco", *(_box(*each) for each in listed)),
            _box(b"ipma", struct.pack(">II", wide, len(uses)), *uses),
        ),
        _box(b"grpl", *groups) if groups else b"",
    ]

    def head(start: int) -> bytes:
        extents = []
        for number, item in items:
            extents.append(struct.pack(">HHHII", number, 0, 1, start, len(item.data)))
            start += len(item.data)
        return _box(b"ftyp", container.brands) + _box(
            b"meta",
            bytes(4),
            _box(b"hdlr", bytes(8), b"pict", bytes(13)),
            _box(b"pitm", struct.pack(">IH", 0, 1)),
            _box(b"iloc", struct.pack(">IHH", 0, 0x4400, len(items)), *extents),
            *described,
        )

    return head(len(head(0)) + 8) + _box(b"mdat", *(item.data for _, item in items))

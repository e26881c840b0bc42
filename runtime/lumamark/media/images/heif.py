"""What AVIF and HEIC share: everything but the coded pixels.

A decoded picture is upright. Written in its own format, it is turned back, so that its gain and depth maps
still fit it and can be carried over.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from lumamark.errors import FileError
from lumamark.media.images import colour, exif, heif_boxes, heif_grid
from lumamark.media.images.heif_boxes import Container, Item, Link, Property
from lumamark.media.images.limits import check_pages, check_single, check_size, inflated, unsupported
from lumamark.media.images.picture import (
    C2PA_PART,
    DEPTH_PART,
    GAIN_PART,
    TRAILER_PART,
    VIDEO_PART,
    Picture,
    packed,
    rescaled,
    turned,
)

_DERIVED = (b"grid", b"iden", b"iovl")
_METADATA = (b"Exif", b"mime", b"uri ")
_XMP_TYPE = b"application/rdf+xml"
_LIGHT_LEVELS = (b"clli", b"mdcv")
_TRANSFORMS = (b"clap", b"irot", b"imir")
# The properties that an encoder or a Picture's fields decide anew.
_REWRITTEN = {
    *(b"av1C", b"hvcC", b"ispe", b"pixi", b"colr", b"pasp", b"a1op", b"a1lx", b"lsel", b"rloc"),
    *(*_LIGHT_LEVELS, *_TRANSFORMS),
}
# For each EXIF orientation: quarter turns anticlockwise, then a mirror (0 swaps top and bottom, 1 the sides).
_TURNS = {1: (0, None), 2: (0, 1), 3: (2, None), 4: (0, 0), 5: (1, 0), 6: (3, None), 7: (3, 0), 8: (1, None)}
_PLAIN_BOXES = {b"ftyp", b"meta", b"mdat", b"free", b"skip", b"c2pa", b"mpvd"}
_USUAL_MATRICES = (1, 5, 6, 9)
_BT601 = 6


@dataclass(frozen=True)
class Coding:
    """How samples are coded. A codec is given this, and the samples at this depth."""

    bits: int
    chroma: str  # 400, 420, 422 or 444
    primaries: int = colour.BT709
    transfer: int = colour.SRGB
    matrix: int = _BT601


@dataclass(frozen=True)
class _Encoding:
    coding: Coding
    orientation: int
    shape: tuple[int, ...]
    exif: bytes | None = field(repr=False)  # as stored, and as the upright picture has it
    upright_exif: bytes | None = field(repr=False)
    properties: list[Property] = field(repr=False)
    carried: Container = field(repr=False, compare=False)


def coded_items(container: Container, number: int) -> list[Item]:
    """Return the coded pictures that an item is made from."""
    items = (container.items[each] for each in container.with_inputs([number]))
    return [item for item in items if item.kind not in _DERIVED]


def size_of(item: Item) -> tuple[int, int]:
    return struct.unpack(">4xII", item.property(b"ispe") or bytes(12))


def pictures(container: Container) -> list[int]:
    """Return the pictures that stand by themselves, the primary one first."""
    parts = {link.source for link in container.links if link.kind in (b"auxl", b"thmb")}
    parts |= {target for link in container.links if link.kind == b"dimg" for target in link.targets}
    others = [
        number
        for number, item in container.items.items()
        if item.property(b"ispe") and item.kind != b"tmap" and not item.hidden and number not in parts
    ]
    return list(dict.fromkeys([container.primary, *others]))


def alone(container: Container, number: int) -> Container:
    """Return one picture and its alpha, so that a decoder meets nothing that was not checked."""
    parts = container.with_inputs([number])
    parts = container.with_inputs([*parts, *(each for part in parts for each in container.alpha_of(part))])
    return replace(
        container, primary=number, items={each: container.items[each] for each in parts}, groups=[]
    )


def pages(container: Container) -> Iterator[tuple[int | None, int]]:
    """Return the page number and the item of each picture."""
    numbers = pictures(container)
    check_pages(len(numbers))
    return ((page if len(numbers) > 1 else None, number) for page, number in enumerate(numbers, 1))


def check_still(container: Container) -> None:
    if b"moov" in container.boxes:
        raise FileError("holds an animation, and only a single picture can be handled")
    check_single(len(pictures(container)))


def check_picture(container: Container, number: int, kind: bytes, max_pixels: int) -> None:
    """Refuse a picture that is not coded as `kind`, or whose tiles, or alpha's, are too large together."""
    if not container.items:
        raise unsupported("a HEIF file with no still picture")
    tiles = coded_items(container, number)
    for other in {tile.kind for tile in tiles} - {kind}:
        raise unsupported(f"a HEIF picture coded as {other.decode('latin-1')!r}")
    alpha = container.alpha_of(number)
    # The decoder's planes lie beside the RGB that is made of them.
    pixel_bytes = 2 * (3 + bool(alpha)) * (1 + (_coding(container, number).bits > 8))
    for each in (number, *alpha):
        for part in container.with_inputs([each]):
            check_size(*size_of(container.items[part]), max_pixels, pixel_bytes)


def _coding(container: Container, number: int) -> Coding:
    tile = coded_items(container, number)[0]
    if config := tile.property(b"av1C"):
        flags = config[2]
        bits = 12 if flags & 0x20 else 10 if flags & 0x40 else 8
        chroma = "400" if flags & 0x10 else "420" if flags & 0x04 else "422" if flags & 0x08 else "444"
    elif config := tile.property(b"hvcC"):
        bits, chroma = 8 + (config[17] & 7), ("400", "420", "422", "444")[config[16] & 3]
    else:
        raise ValueError("a picture has no codec settings")
    codes = _colour_box(container, number, (b"nclx",))
    return Coding(bits, chroma, *struct.unpack_from(">3H", codes)) if codes else Coding(bits, chroma)


def _colour_box(container: Container, number: int, kinds: tuple[bytes, ...]) -> bytes | None:
    """Return a picture's colour box, which some writers put only on its tiles."""
    boxes = (container.items[each].property(b"colr", kinds) for each in container.with_inputs([number])[:2])
    return next((box[4:] for box in boxes if box), None)


def orientation_of(item: Item) -> int:
    """Return the EXIF orientation that an item's turns and mirrors come to."""
    corners = np.arange(4).reshape(2, 2)

    def shown(steps: list[Property]) -> bytes:
        result = corners
        for kind, body, _ in steps:
            if kind in (b"irot", b"imir"):
                result = np.rot90(result, body[0] & 3) if kind == b"irot" else np.flip(result, body[0] & 1)
        return result.tobytes()

    return next(each for each in _TURNS if shown(_transforms(each)) == shown(item.properties))


def _transforms(orientation: int) -> list[Property]:
    turns, mirror = _TURNS[orientation]
    steps = [(b"irot", turns or None), (b"imir", mirror)]
    return [Property(kind, bytes([value]), True) for kind, value in steps if value is not None]


def stretched(container: Container, number: int, samples: np.ndarray) -> Picture:
    """Return a decoder's samples over the full range of their type."""
    bits = _coding(container, number).bits
    if samples.dtype == np.uint8:
        return Picture(samples)
    return Picture(rescaled(samples, bits, 16), bit_depth=bits)


def described(container: Container, format: str, picture: Picture) -> Picture:
    """Add all that the container says to its primary picture, whose pixels are upright."""
    primary = container.items[container.primary]
    coding, turn = _coding(container, container.primary), orientation_of(primary)
    tags, xmp, taken = _metadata(container)
    upright_tags = exif.upright(tags, turn)
    icc = _colour_box(container, container.primary, (b"prof", b"rICC"))
    dpi = exif.resolution(upright_tags)
    width, height = struct.unpack(">II", primary.property(b"pasp") or bytes(8))
    if shape := exif.dpi_of(*((width, height) if turn >= 5 else (height, width)), None):
        dpi = dpi if dpi and dpi[0] != dpi[1] else shape
    carried, own_parts, lost = _carried(container, taken)
    properties = [each for each in primary.properties if each.kind not in _REWRITTEN]
    own_parts += [f"its {each.kind.decode('latin-1')!r} property" for each in properties]
    parts = {
        C2PA_PART: b"c2pa" in container.boxes,
        VIDEO_PART: b"mpvd" in container.boxes,
        TRAILER_PART: container.boxes - _PLAIN_BOXES,
        "its thumbnail": container.sources(b"thmb", container.primary),
        "its hidden pictures": lost,
    }
    return replace(
        picture,
        format=format,
        applied_orientation=turn if turn != 1 else exif.orientation(tags),  # the container overrides EXIF
        icc=icc,
        exif=upright_tags,
        xmp=xmp,
        dpi=dpi,
        colour_space=None if icc else colour.from_codes(coding.primaries, coding.transfer),
        light_levels={kind: body for kind, body, _ in primary.properties if kind in _LIGHT_LEVELS},
        encoding=_Encoding(coding, turn, picture.pixels.shape[:2], tags, upright_tags, properties, carried),
        own_parts=tuple(dict.fromkeys(own_parts)),
        left_out=tuple(part for part, present in parts.items() if present),
    )


def _metadata(container: Container) -> tuple[bytes | None, bytes | None, set[int]]:
    """Return the primary picture's EXIF and XMP, and the items that hold them."""
    subjects = {link.source: link.targets for link in container.links if link.kind == b"cdsc"}
    tags, xmp, taken = None, None, set()
    for number, item in container.items.items():
        if container.primary not in subjects.get(number, (container.primary,)):
            continue
        if item.kind == b"Exif" and not tags:
            tags = item.data[4 + int.from_bytes(item.data[:4], "big") :].removeprefix(exif.PREFIX) or None
        elif item.kind == b"mime" and _XMP_TYPE in item.names and not xmp:
            xmp = (inflated(item.data) if b"deflate" in item.names else item.data) or None
        else:
            continue
        taken.add(number)
    return tags, xmp, taken


def _carried(container: Container, taken: set[int]) -> tuple[Container, list[str], bool]:
    """Return the items to write again, a name for each kind of them, and whether any other picture is lost."""
    primary, items = container.primary, container.items
    alpha = container.alpha_of(primary)
    maps = [each for each in container.sources(b"auxl", primary) if each in items and each not in alpha]
    maps += [
        each for each in container.sources(b"dimg", primary) if each in items and items[each].kind == b"tmap"
    ]
    parts = []
    for number in maps:
        gain = items[number].kind == b"tmap" or b"gainmap" in (items[number].property(b"auxC") or b"")
        parts.append(GAIN_PART if gain else DEPTH_PART)
    kept = set(container.with_inputs(maps, stop=primary))
    subjects = {link.source: set(link.targets) for link in container.links if link.kind == b"cdsc"}
    for number, item in items.items():
        subject = subjects.get(number, {primary})
        if item.kind in _METADATA and number not in taken and subject & {primary, *kept}:
            kept.add(number)
            parts += ["the maker's further metadata"] * (primary in subject)
    replaced = [primary, *alpha, *container.sources(b"thmb", primary)]
    replaced += [each for number in replaced for each in container.sources(b"auxl", number)]
    lost = items.keys() - kept - set(container.with_inputs(replaced))
    links = [
        link._replace(targets=targets)
        for link in container.links
        if link.source in kept
        and (targets := tuple(each for each in link.targets if each in kept or each == primary))
    ]
    carried = Container(
        container.brands, primary, {each: items[each] for each in sorted(kept)}, links, container.groups
    )
    return carried, parts, any(items[number].kind not in _METADATA for number in lost)


def encode(
    picture: Picture, format: str, chroma: str, code: Callable[[np.ndarray, Coding], Container]
) -> bytes:
    """Write a file around what `code` makes of the samples. `chroma` is for a picture from another format."""
    source = picture.encoding if picture.format == format else None
    pixels, turn, tags, dpi = picture.pixels, picture.orientation, picture.exif, picture.dpi
    fits = source is not None and turn == 1 and pixels.shape[:2] == source.shape
    if source and fits:
        turn = source.orientation
        pixels, dpi = turned(pixels, turn, back=True), dpi[::-1] if dpi and turn >= 5 else dpi
        tags = (
            source.exif
            if tags == source.upright_exif
            else exif.with_orientation(exif.upright(tags, turn), turn)
        )
    # The AVIF codec would code grey without loss, at any quality, and a profile here is for RGB.
    if picture.channels <= 2 and (format == "avif" or picture.icc):
        pixels = np.atleast_3d(pixels).take([0, 0, 0, 1][: picture.channels + 2], axis=2)
    coding = _chosen_coding(picture, source.coding if source else Coding(8, chroma))
    height, width = pixels.shape[:2]
    if (tiled := heif_grid.is_needed(height, width, format)) and (height % 2 or width % 2):
        coding = replace(coding, chroma="444")  # a subsampled grid must have even sides

    def coded_part(part: np.ndarray) -> Container:
        return code(packed(rescaled(part, 8 * part.itemsize, coding.bits)), coding)

    container = heif_grid.coded(pixels, format, coded_part) if tiled else coded_part(pixels)
    primary = container.items[container.primary]
    # The matrix and the range are the encoder's to name.
    coded = (
        _colour_box(container, container.primary, (b"nclx",)) or struct.pack(">3HB", 0, 0, _BT601, 0x80)
    )[4:]
    properties = [Property(b"colr", b"prof" + picture.icc)] if picture.icc else []
    properties.append(
        Property(b"colr", b"nclx" + struct.pack(">HH", coding.primaries, coding.transfer) + coded)
    )
    properties += [Property(kind, body) for kind, body in picture.light_levels.items()]
    if dpi and (aspect := Fraction(dpi[1] / dpi[0]).limit_denominator(100)) not in (0, 1):
        properties.append(Property(b"pasp", struct.pack(">II", *aspect.as_integer_ratio())))
    properties += source.properties if source else []
    primary.properties = sorted(
        [each for each in primary.properties if each.kind != b"colr"] + properties,
        key=lambda each: each.kind in _TRANSFORMS,  # which must come last
    )
    for number in (container.primary, *container.alpha_of(container.primary)):
        container.items[number].properties += _transforms(turn)
    blocks = [Item(b"Exif", bytes([0, 0, 0, 6]) + exif.PREFIX + tags)] if tags else []
    blocks += [Item(b"mime", picture.xmp, b"\0" + _XMP_TYPE + b"\0")] if picture.xmp else []
    for block in blocks:
        container.links.append(
            Link(b"cdsc", container.add(replace(block, hidden=True)), (container.primary,))
        )
    if source and fits:
        container.graft(source.carried, {source.carried.primary: container.primary})
        container.brands += b"tmap" * (b"tmap" in source.carried.brands)
    return heif_boxes.write(container)


def _chosen_coding(picture: Picture, source: Coding) -> Coding:
    bits = 8 if picture.pixels.dtype == np.uint8 else 10 if (picture.bit_depth or 12) <= 10 else 12
    codes = (source.primaries, source.transfer)
    if picture.icc and picture.format not in ("avif", "heic"):
        codes = (colour.UNSPECIFIED, colour.UNSPECIFIED)
    elif not picture.icc and colour.from_codes(*codes) != picture.colour_space:
        codes = colour.codes(picture.colour_space) or codes
    chroma = "420" if source.chroma == "400" or picture.channels <= 2 else source.chroma
    return Coding(bits, chroma, *codes, source.matrix if source.matrix in _USUAL_MATRICES else _BT601)

"""PNG: libpng codes the pixels, and the other chunks are carried over byte for byte."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import imagecodecs
import numpy as np

from lumamark.media.images import colour, embedded, exif, logs, photoshop
from lumamark.media.images.conversion import HOLDS
from lumamark.media.images.limits import MAX_INFLATED_BYTES, check_single, check_size, inflated, unsupported
from lumamark.media.images.picture import C2PA_PART, GAIN_PART, TRAILER_PART, ColourSpace, Picture, packed

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_LAYOUT_CHUNKS = {b"bKGD", b"sBIT", b"hIST"}  # they hold only for the same bit depth and colour type
_STORAGE_CHUNKS = {*_PIXEL_CHUNKS, b"iDOT", b"acTL", b"fcTL", b"fdAT"}
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_GAIN_MAP_CHUNKS = (b"gmAP", b"gdAT")
_KNOWN_CHUNKS = {*_GAIN_MAP_CHUNKS, b"tIME", b"sPLT", b"pCAL", b"sCAL", b"sTER"}
_PARTS = {b"caBX": C2PA_PART, b"bKGD": "its background colour", b"tIME": "its time of change"}
_PARTS |= dict.fromkeys(_GAIN_MAP_CHUNKS, GAIN_PART)
_PALETTE = 3
_XMP_KEYWORD = b"XML:com.adobe.xmp"
# The field of a Picture that each chunk, or each text's keyword, belongs to.
_FIELDS = {
    **dict.fromkeys([b"cICP", b"gAMA", b"cHRM", b"sRGB"], "colour_space"),
    **dict.fromkeys([b"cLLI", b"mDCV", b"cLLi", b"mDCv"], "light_levels"),
    **{b"iCCP": "icc", b"eXIf": "exif", b"pHYs": "dpi"},
}
_KEYWORDS = {
    **{_XMP_KEYWORD: "xmp", b"Comment": "comment", b"comment": "comment"},
    **{b"Raw profile type " + name.encode(): name for name in ("exif", "xmp", "iptc")},  # ImageMagick's
    b"Raw profile type APP1": "exif",
}
_LAYOUT = slice(24, 26)
_INTERLACE = 28
_ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_COMPRESSION = 5
_BAND_BYTES = 1 << 20
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_INCHES_PER_METRE = 100 / exif.CM_PER_INCH
_LIGHT_STEPS_PER_NIT = 10_000
_MOST_NAMED = 8


@dataclass(frozen=True)
class _Encoding:
    chunks: list[tuple[bytes, str | None, bytes]]  # each one's type, field and whole bytes
    metadata: dict[str, Any]
    layout: bytes
    interlaced: bool


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type and whole bytes."""
    start, kind = len(_SIGNATURE), b""
    while kind != b"IEND":
        length, kind = int.from_bytes(data[start : start + 4], "big"), bytes(data[start + 4 : start + 8])
        end = start + length + 12
        if end > len(data) or not kind.isalpha():
            raise ValueError("the file ends early")
        yield kind, memoryview(data)[start:end]
        start = end


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(body, zlib.crc32(kind)))


def size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"CgBI":
        raise unsupported("Apple's own variant of PNG")
    if data[12:16] != b"IHDR":
        raise ValueError("it has no header")
    return struct.unpack_from(">II", data, 16)


def _frame_count(chunks: list[tuple[bytes, memoryview]]) -> int:
    counts = [int.from_bytes(chunk[8:12], "big") for kind, chunk in chunks if kind == b"acTL"]
    if len(counts) != 1 or not 0 < counts[0] < len(chunks):
        return 1  # viewers show the still picture of an animation that is not valid
    return max(counts[0], 1 + any(kind == b"fdAT" for kind, _ in chunks))


def _checked_chunks(data: bytes, max_pixels: int) -> list[tuple[bytes, memoryview]]:
    check_size(*size(data), max_pixels)
    if max(size(data)) > HOLDS["png"].side:
        raise NotImplementedError(f"a side of more than {HOLDS['png'].side} pixels")
    return list(_chunks(data))


def _only(chunks: list[tuple[bytes, memoryview]], kinds: set[bytes]) -> bytes:
    return b"".join([_SIGNATURE, *(chunk for kind, chunk in chunks if kind in kinds)])


def _pixels(data: bytes, chunks: list[tuple[bytes, memoryview]]) -> np.ndarray:
    # libpng would inflate every text, but a large file with none is not worth copying.
    if any(kind in (b"zTXt", b"iTXt") for kind, _ in chunks):
        data = _only(chunks, _PIXEL_CHUNKS)
    with logs.muted("imagecodecs"):
        return imagecodecs.png_decode(data)


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    chunks = _checked_chunks(data, max_pixels)
    if _frame_count(chunks) > 1:
        from PIL.PngImagePlugin import PngImageFile

        from lumamark.media.images import animation

        yield from animation.sample(
            PngImageFile(io.BytesIO(_only(chunks, {*_STORAGE_CHUNKS, b"eXIf"}))), max_pixels
        )
    else:
        tags = bytes(dict(chunks).get(b"eXIf", b"")[8:-4]).removeprefix(exif.PREFIX)
        yield None, Picture(_pixels(data, chunks), orientation=exif.orientation(tags))


def decode(data: bytes, max_pixels: int) -> Picture:
    chunks = _checked_chunks(data, max_pixels)
    check_single(_frame_count(chunks))
    kept: list[tuple[bytes, str | None, bytes]] = []
    bodies: dict[bytes, bytes] = {}
    texts: dict[str, bytes] = {}
    own: list[str] = []
    left_out: list[str] = []
    keywords, budget = [], MAX_INFLATED_BYTES
    expanded = (
        data[_LAYOUT][0] < 8 or data[_LAYOUT][1] == _PALETTE or any(kind == b"tRNS" for kind, _ in chunks)
    )
    for kind, chunk in chunks:
        if kind in _STORAGE_CHUNKS:
            continue
        body, name = bytes(chunk[8:-4]), _FIELDS.get(kind)
        if kind in _TEXT_CHUNKS:
            keyword = body.partition(b"\0")[0]
            name = _KEYWORDS.get(keyword)
            if name and name not in texts:
                texts[name] = _text(kind, body, budget)
                budget -= len(texts[name])
            else:
                keywords.append(repr(keyword[:79].decode("latin-1")))
        elif not name:
            stale = expanded if kind in _LAYOUT_CHUNKS else _is_stale(kind, body, max(size(data)))
            (left_out if stale else own).append(_PARTS.get(kind) or f"its {kind.decode()} chunk")
            if stale:
                continue
        bodies.setdefault(kind, body)
        kept.append((kind, name, bytes(chunk)))
    own += [f"its text {', '.join(_few(keywords))}"] * bool(keywords)
    if data[len(_SIGNATURE) + sum(len(chunk) for _, chunk in chunks) :].strip(b"\0\r\n "):
        left_out.append(TRAILER_PART)
    picture = _described(_pixels(data, chunks), bodies, texts)
    encoding = _Encoding(kept, picture.metadata(), data[_LAYOUT], bool(data[_INTERLACE]))
    return replace(picture, encoding=encoding, own_parts=_few(own), left_out=_few(left_out))


def _is_stale(kind: bytes, body: bytes, side: int) -> bool:
    """An unknown chunk whose name ends in a capital depends on the pixels, as an editor's layers do."""
    return kind not in _KNOWN_CHUNKS and (kind[3:].isupper() or embedded.holds_copy(body, side))


def _few(parts: list[str]) -> tuple[str, ...]:
    parts = list(dict.fromkeys(parts))
    more = len(parts) - _MOST_NAMED
    return (*parts[:_MOST_NAMED], f"{more} more") if more > 1 else tuple(parts)


def _text(kind: bytes, body: bytes, limit_bytes: int) -> bytes:
    """Return a text chunk's words as UTF-8, or the bytes that ImageMagick spelt out in it."""
    keyword, _, text = body.partition(b"\0")
    if kind == b"iTXt":
        compressed, text = text[:1] == b"\1", text[2:].split(b"\0", 2)[-1]
    else:
        compressed, text = kind == b"zTXt", text[kind == b"zTXt" :]
    text = inflated(text, limit_bytes) if compressed else text
    if keyword.startswith(b"Raw profile"):
        try:
            return bytes.fromhex(text.split(b"\n", 3)[-1].decode())
        except ValueError:
            return b""
    return text if kind == b"iTXt" or _is_utf8(text) else text.decode("latin-1").encode()


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def _described(pixels: np.ndarray, bodies: dict[bytes, bytes], texts: dict[str, bytes]) -> Picture:
    tags = (bodies.get(b"eXIf") or texts.get("exif", b"")).removeprefix(exif.PREFIX)
    iptc = texts.get("iptc", b"")
    dpi = None
    if len(density := bodies.get(b"pHYs", b"")) == 9:
        across, down, in_metres = struct.unpack(">IIB", density)
        dpi = exif.dpi_of(across, down, _INCHES_PER_METRE if in_metres else None)
    levels = {}
    if len(light := bodies.get(b"cLLI") or bodies.get(b"cLLi", b"")) == 8:
        nits = (min(0xFFFF, round(steps / _LIGHT_STEPS_PER_NIT)) for steps in struct.unpack(">II", light))
        levels[b"clli"] = struct.pack(">HH", *nits)
    if len(display := bodies.get(b"mDCV") or bodies.get(b"mDCv", b"")) == 24:
        levels[b"mdcv"] = display[4:12] + display[:4] + display[12:]  # HEIF lists green and blue before red
    icc = inflated(bodies.get(b"iCCP", b"").partition(b"\0")[2][1:]) or None
    return Picture(
        pixels,
        "png",
        orientation=exif.orientation(tags),
        icc=icc,
        exif=tags or None,
        xmp=texts.get("xmp") or None,
        dpi=dpi,
        colour_space=_colour_space(bodies, has_profile=bool(icc)),
        light_levels=levels,
        iptc=photoshop.iptc(iptc) if iptc.startswith(b"8BIM") else iptc or None,
        comment=texts.get("comment") or None,
    )


def _colour_space(bodies: dict[bytes, bytes], has_profile: bool) -> ColourSpace | None:
    if len(codes := bodies.get(b"cICP", b"")) == 4:
        # Codes for sRGB still override a profile.
        overriding = ColourSpace(colour.BT709, colour.SRGB) if has_profile else None
        return colour.from_codes(codes[0], codes[1], not codes[3]) or overriding
    if has_profile or b"sRGB" in bodies:
        return None
    inverse, points = int.from_bytes(bodies.get(b"gAMA", b"")[:4], "big"), bodies.get(b"cHRM", b"")
    chromaticities = tuple(each / 1e5 for each in struct.unpack(">8I", points)) if len(points) == 32 else None
    return colour.from_gamma(1e5 / inverse if inverse else None, chromaticities)


def encode(picture: Picture, quality: int | None) -> bytes:
    source = (
        picture.encoding if picture.format == "png" and picture.encoding else _Encoding([], {}, b"", False)
    )
    height, width = picture.pixels.shape[:2]
    layout = bytes([8 * picture.pixels.itemsize, _COLOUR_TYPES[picture.channels]])
    header = _chunk(b"IHDR", struct.pack(">II2s3B", width, height, layout, 0, 0, source.interlaced))
    changed = {
        name: value for name, value in picture.metadata().items() if value != source.metadata.get(name)
    }
    if "icc" in changed:  # a profile may not stand beside an sRGB chunk
        changed["colour_space"] = picture.colour_space
    others = [chunk for name, value in changed.items() if value for chunk in _written(name, value)]
    others += [
        chunk
        for kind, name, chunk in source.chunks
        if name not in changed and (source.layout == layout or kind not in _LAYOUT_CHUNKS)
    ]
    pixels = _pixel_chunks(picture.pixels, source.interlaced)
    return b"".join([_SIGNATURE, header, *others, *pixels, _chunk(b"IEND", b"")])


def _filtered(pixels: np.ndarray) -> Iterator[bytes]:
    """Yield the filtered rows. libpng makes them, but neither interlaces here nor compresses as fast as libdeflate."""
    step = max(2, _BAND_BYTES // pixels[0].nbytes)
    for top in range(0, len(pixels), step):
        band = packed(pixels[max(0, top - 1) : top + step])  # a row is filtered against the one above it
        room = band.nbytes + band.nbytes // 100 + len(band) + 4096
        stored = imagecodecs.png_encode(band, 0, filter=imagecodecs.PNG.FILTER.PAETH, out=room)
        rows = zlib.decompress(
            b"".join(chunk[8:-4] for kind, chunk in _chunks(bytes(stored)) if kind == b"IDAT")
        )
        yield rows[len(rows) // len(band) :] if top else rows


def _pixel_chunks(pixels: np.ndarray, interlaced: bool) -> Iterator[bytes]:
    rows = bytearray()
    for top, left, down, across in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if (part := pixels[top::down, left::across]).size:
            for band in _filtered(part):
                rows += band
    stream = imagecodecs.deflate_encode(rows, _COMPRESSION)
    del rows
    for start in range(0, len(stream), _BAND_BYTES):
        yield _chunk(b"IDAT", bytes(stream[start : start + _BAND_BYTES]))


def _written(name: str, value: Any) -> Iterator[bytes]:
    """Yield the chunks for one field of a Picture."""
    if name == "icc":
        yield _chunk(b"iCCP", b"icc\0\0" + zlib.compress(value))
    elif name == "exif":
        yield _chunk(b"eXIf", value)
    elif name == "xmp":
        yield _chunk(b"iTXt", _XMP_KEYWORD + bytes(5) + value)
    elif name == "comment":
        text = value.rstrip(b"\0")
        yield (
            _chunk(b"iTXt", b"Comment" + bytes(5) + text)
            if _is_utf8(text)
            else _chunk(b"tEXt", b"Comment\0" + text)
        )
    elif name == "iptc":
        spelt = f"\niptc\n{len(value):8}\n{value.hex(chr(10), -36)}\n"
        yield _chunk(b"zTXt", b"Raw profile type iptc\0\0" + zlib.compress(spelt.encode()))
    elif name == "dpi":
        dots = (min(round(each * _INCHES_PER_METRE), (1 << 31) - 1) for each in value)
        yield _chunk(b"pHYs", struct.pack(">IIB", *dots, 1))
    elif name == "colour_space":
        yield from _colour_chunks(value)
    else:
        if len(light := value.get(b"clli", b"")) == 4:
            steps = (nits * _LIGHT_STEPS_PER_NIT for nits in struct.unpack(">HH", light))
            yield _chunk(b"cLLI", struct.pack(">II", *steps))
        if len(display := value.get(b"mdcv", b"")) == 24:
            yield _chunk(b"mDCV", display[8:12] + display[:8] + display[12:])


def _colour_chunks(space: ColourSpace) -> Iterator[bytes]:
    if codes := colour.codes(space):
        yield _chunk(b"cICP", bytes([*codes, 0, not space.limited_range]))
    if isinstance(space.transfer, float):
        yield _chunk(b"gAMA", struct.pack(">I", round(1e5 / space.transfer)))
    if isinstance(space.primaries, tuple):
        yield _chunk(b"cHRM", struct.pack(">8I", *(round(each * 1e5) for each in space.primaries)))

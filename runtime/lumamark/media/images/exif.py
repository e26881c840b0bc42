"""The EXIF fields that bear on what a viewer shows. A block is changed without moving any of its values."""

from __future__ import annotations

from fractions import Fraction

from lumamark.media.images import ifd

PREFIX = b"Exif\0\0"
ORIENTATION = 274
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
CM_PER_INCH = 2.54
USUAL_DPI = 72.0
_INCH, _CENTIMETRE = 2, 3
_WIDTH_AND_HEIGHT = (40962, 40963)


def orientation(exif: bytes | None) -> int:
    """Return the orientation, 1 to 8."""
    value = ifd.read(exif or b"", children=False).number(ORIENTATION)
    return value if value in range(1, 9) else 1


def resolution(exif: bytes | None) -> tuple[float, float] | None:
    """Return the dots to an inch, across and down."""
    tags = ifd.read(exif or b"", children=False)
    x, y = tags.numbers(X_RESOLUTION), tags.numbers(Y_RESOLUTION)
    if len(x) != 2 or len(y) != 2 or not all(0 < number < 1 << 32 for number in x + y):
        return None
    inches = {_INCH: 1, _CENTIMETRE: 1 / CM_PER_INCH}.get(tags.number(RESOLUTION_UNIT, _INCH))
    return dpi_of(x[0] / x[1], y[0] / y[1], inches)


def dpi_of(across: float, down: float, unit_inches: float | None) -> tuple[float, float] | None:
    """Return a density in dots to an inch. One with no unit says only how far pixels are from square."""
    if not across or not down or (unit_inches is None and across == down):
        return None
    return (
        (across / unit_inches, down / unit_inches) if unit_inches else (USUAL_DPI, USUAL_DPI * down / across)
    )


def with_orientation(exif: bytes | None, value: int) -> bytes | None:
    """Return EXIF that names this orientation."""
    if orientation(exif) == value:
        return exif
    return _amended(exif, {ORIENTATION: (ifd.SHORT, value)})


def with_resolution(exif: bytes | None, dpi: tuple[float, float]) -> bytes:
    """Return EXIF that names this resolution."""
    x, y = (Fraction(min(each, 1e6)).limit_denominator(1000).as_integer_ratio() for each in dpi)
    tags = {X_RESOLUTION: (ifd.RATIONAL, *x), Y_RESOLUTION: (ifd.RATIONAL, *y)}
    return _amended(exif, {**tags, RESOLUTION_UNIT: (ifd.SHORT, _INCH)})


def upright(exif: bytes | None, turn: int) -> bytes | None:
    """Return EXIF for pixels to which the orientation `turn` has been applied."""
    exif = with_orientation(exif, 1)
    if exif is None or turn < 5:
        return exif
    tags, changed = ifd.read(exif), bytearray(exif)
    pairs = [(tags, (X_RESOLUTION, Y_RESOLUTION)), (tags.children.get(ifd.EXIF, tags), _WIDTH_AND_HEIGHT)]
    for directory, pair in pairs:
        across, down = (directory.fields.get(tag) for tag in pair)
        if across and down and len(across.value) == len(down.value):
            for place, value in ((across.offset, down.value), (down.offset, across.value)):
                changed[place : place + len(value)] = value
    return bytes(changed)


def _amended(exif: bytes | None, changes: dict[int, tuple[int, ...]]) -> bytes:
    """Set tags of the first directory, each given as its type and numbers."""
    tags = ifd.read(exif or b"", children=False)
    layout = tags.layout
    fields = {tag: layout.field(*change) for tag, change in changes.items()}
    if not exif or not tags.fields or layout.big:
        return ifd.to_exif(ifd.Directory(layout, fields))
    block = bytearray(exif + bytes(len(exif) % 2))
    old = {tag: tags.fields.get(tag) for tag in fields}
    if all(
        was and (was.type, len(was.value)) == (fields[tag].type, len(fields[tag].value))
        for tag, was in old.items()
    ):
        for tag, new in fields.items():
            block[tags.fields[tag].offset : tags.fields[tag].offset + len(new.value)] = new.value
        return bytes(block[: len(exif)])
    # A longer first directory goes at the end, and points to the old values where they lie.
    slots = {tag: slot for tag, _, _, slot in layout.entries(exif, layout.first_directory(exif))}
    entries = {tag: exif[slot - 8 : slot + 4] for tag, slot in slots.items()}
    for tag, new in fields.items():
        inline = len(new.value) <= 4
        entries[tag] = layout.entry.pack(
            tag, new.type, 1, new.value if inline else layout.offset.pack(len(block))
        )
        block += b"" if inline else new.value
    following = exif[max(slots.values()) + 4 :][:4].ljust(4, b"\0")
    block[:8] = layout.header(len(block))
    return b"".join(
        [block, layout.count.pack(len(entries)), *(entries[tag] for tag in sorted(entries)), following]
    )

"""The members of a version 2 line: which are private, and what each may hold. A stolen device can sign anything."""

from __future__ import annotations

import re
from typing import Any

from lumamark.marking.format.payload import MAX_PAYLOAD_BYTES
from lumamark.marking.inputs import MAX_ASPECT_RATIO, MIN_EMBED_SIDE
from lumamark.records.fields import PUBLIC_FIELDS, check_fields
from lumamark.records.kept_manifest import manifest_id_of
from lumamark.records.lines import Line
from lumamark.records.thumbnail import MAX_PIXELS

PRIVATE = ("path", "source", "source_sha256", "private_fields", "salt", "c2pa_with_parents")
NONCE_BYTES = 12

_SHA256 = re.compile("[0-9a-f]{64}")
_PATTERNS = {
    "id": re.compile(f"(?:[0-9a-f]{{2}}){{1,{MAX_PAYLOAD_BYTES}}}"),
    "key_id": re.compile("[0-9a-f]{8}"),
    "time": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", re.ASCII),
    "commitment": re.compile("[0-9a-f]{32}"),
}
_TIMELINE_NAME = re.compile("[0-9a-f]{16}")
_MAX_SIDE = 1 << 31
_MAX_CELLS = 4096  # of a frame's summary
_MAX_START_MS = 1 << 47  # in the year 6429


def private_part(line: Line) -> Line:
    return {name: line[name] for name in PRIVATE if name in line}


def is_well_formed(line: Line) -> bool:
    """Check every member's type. JSON of a wrong shape may raise one of `DAMAGE` instead."""
    _ = bytes.fromhex(line.get("signature", "")), manifest_id_of(line)
    return (
        all(pattern.fullmatch(line[name]) for name, pattern in _PATTERNS.items())
        and all(
            line.get(name) is None or _SHA256.fullmatch(line[name]) for name in ("sha256", "source_sha256")
        )
        and all(isinstance(line.get(name), str | None) for name in ("path", "source"))
        and ("thumbnail" not in line or _has_sound_thumbnail(line))
        and ("timelines" not in line or _has_sound_timelines(line))
        and (_is_sound_piece(line) if "piece" in line else _has_sound_fields(line))
    )


def _has_sound_fields(line: Line) -> bool:
    return (
        _SHA256.fullmatch(line["private_sha256"]) is not None
        and check_fields(line["fields"]) == line["fields"]
        and check_fields(line.get("private_fields")) == line.get("private_fields", {})
        and line["fields"].keys() <= PUBLIC_FIELDS
        and not line.get("private_fields", {}).keys() & PUBLIC_FIELDS
    )


def _is_sound_piece(line: Line) -> bool:
    piece = line["piece"]
    return (
        _TIMELINE_NAME.fullmatch(piece["timeline"]) is not None
        and (type(piece["number"]), type(piece["last"])) == (int, bool)
        and piece["number"] >= 0
        and isinstance(piece["previous"], str | None)
        and not line.keys() & {"fields", "thumbnail", "timelines", *PRIVATE}
    )


def _has_sound_timelines(line: Line) -> bool:
    start_ms = line.get("start_ms", 0)
    return (
        type(start_ms) is int
        and 0 <= start_ms < _MAX_START_MS
        and isinstance(line["timelines"], list)
        and all(
            _TIMELINE_NAME.fullmatch(each["name"])
            and _are_sound_sizes(each["size"], each["grid"], _MAX_CELLS)
            and min(each["grid"]) > 1
            for each in line["timelines"]
        )
    )


def _has_sound_thumbnail(line: Line) -> bool:
    thumbnail = line["thumbnail"]
    return (
        _are_sound_sizes(line["size"], thumbnail["size"], MAX_PIXELS)
        and thumbnail["format"] in ("webp", "fingerprint")
        and isinstance(thumbnail["data"], str)
        and len(bytes.fromhex(line["nonce"])) == NONCE_BYTES
    )


def _are_sound_sizes(size: Any, small: Any, max_area: int) -> bool:
    """Sizes that no stamped picture has could make a thumbnail match any copy."""
    (width, height), (columns, rows) = size, small
    return (
        all(type(side) is int and side > 0 for side in (width, height, columns, rows))
        and min(width, height) >= MIN_EMBED_SIDE
        and max(width, height) <= min(MAX_ASPECT_RATIO * min(width, height), _MAX_SIDE)
        and abs(columns * height - rows * width) <= (width + height) / 2  # one shape, but for rounding
        and columns * rows <= max_area
    )

"""An ID as people type it and read it."""

from __future__ import annotations

import re

from lumamark.errors import InputError

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def parse_payload(payload_hex: str | None, text: str | None) -> bytes | None:
    """Return the bytes of an ID given as hex, a UUID or text, or None if none was given."""
    if payload_hex is not None and text is not None:
        raise InputError("give the ID in hex or as text, not both")
    if text is not None:
        try:
            return text.encode()
        except UnicodeEncodeError:
            raise InputError("the text is not valid Unicode; give the ID in hex") from None
    if payload_hex is None:
        return None
    digits = payload_hex.strip()
    try:
        return bytes.fromhex(
            digits.replace("-", "") if _UUID.fullmatch(digits) else digits.removeprefix("0x")
        )
    except ValueError:
        raise InputError(f"an ID is an even number of hex digits or a UUID, not {payload_hex!r}") from None


def as_text(payload: bytes | None) -> str | None:
    """Return an ID as text, if it is printable UTF-8."""
    text = (payload or b"").decode(errors="surrogateescape")
    return text if text and text.isprintable() else None

"""Who signed a record, when, and with what fields, in words."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lumamark.records.lookup import Listing

_SIGNERS = {
    "fleet": "signed by the fleet key",
    "adopted": "unsigned, adopted by the fleet key",
    None: "unsigned",
}


def describe_origin(listing: Listing) -> str:
    """Users' text is in quotes, so that none of it can pass for the verdict's own words."""
    if device := listing.device:
        parts = [f"device {device['number']}" + (f" {_quoted(device['name'])}" if device["name"] else "")]
    else:
        parts = [_SIGNERS[listing.signer]]
    parts += filter(
        None, [listing.time, listing.existed_by and f"its record existed by {listing.existed_by}"]
    )
    return ", ".join(
        [*parts, *(f"{name} {_quoted(value)}" for name, value in sorted(listing.fields.items()))]
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

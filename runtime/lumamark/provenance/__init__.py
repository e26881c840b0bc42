"""What ties an ID to one picture: C2PA manifests, and under their first public names, manifests of records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy
from lumamark.provenance.binding import Binding, Trust
from lumamark.provenance.credentials import Credentials
from lumamark.provenance.origin import Origin

if TYPE_CHECKING:
    from lumamark.records import Listing, Manifest

__all__ = ["Binding", "Credentials", "Listing", "Manifest", "Origin", "Trust"]

__getattr__ = lazy.loader(__name__, dict.fromkeys(("Listing", "Manifest"), "records"))

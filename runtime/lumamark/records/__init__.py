"""Signed records of what was stamped, and where they are kept. docs/registry.md has the manual.

a stamper    thumbnail ─ record ─ appending            no database, no reader
the stores   manifest, registry (database, revocation)
a reader     lookup ─ shortlist ─ judging ─ compare    the same for both stores
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy

if TYPE_CHECKING:
    from lumamark.records.catalogue import Catalogue
    from lumamark.records.database import RegistryError
    from lumamark.records.listing import Listing
    from lumamark.records.manifest import Manifest
    from lumamark.records.record import Record
    from lumamark.records.registry import Registry

__all__ = ["Catalogue", "Listing", "Manifest", "Record", "Registry", "RegistryError"]

_HOMES = {
    "Catalogue": "records.catalogue",
    "Listing": "records.listing",
    "Manifest": "records.manifest",
    "Record": "records.record",
    "Registry": "records.registry",
    "RegistryError": "records.database",
}
__getattr__ = lazy.loader(__name__, _HOMES)

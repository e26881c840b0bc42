"""What ties an ID to one picture: manifests with their fingerprints, and C2PA."""

from lumamark.provenance.binding import Binding
from lumamark.provenance.credentials import Credentials
from lumamark.provenance.manifest import Listing, Manifest

__all__ = ["Binding", "Credentials", "Listing", "Manifest"]

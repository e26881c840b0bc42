"""The few XMP properties that a change to the file would make untrue. All other bytes stay as they are."""

from __future__ import annotations

import base64
import re

from lumamark.media.images import embedded

# Google's directory lists the files that follow a picture.
GAIN_MAP_NAMES = rb"hdrgm:\w+|xmlns:hdrgm|HDRGainMap:\w+|G?Container:Directory"
VIDEO_NAMES = rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*|G?Container:Directory"
MANIFEST_LINK = rb"dcterms:provenance"
_ORIENTATION = re.compile(rb"(tiff:Orientation(?:=[\"']|>))[2-8]")
_BASE64_PICTURE = re.compile(rb"(?<=[>\"'])\s*(?:/9j/|iVBORw0KGgo)(?:[A-Za-z0-9+/=\s]+|&#x[AD];)*")
_RDF_END = b"</rdf:RDF>"


def upright(xmp: bytes) -> bytes:
    """Return XMP for pixels that have been turned."""
    return _ORIENTATION.sub(rb"\g<1>1", xmp)


def without(xmp: bytes, names: bytes) -> bytes:
    """Remove the properties whose names match a pattern, written as attributes or as elements."""
    xmp = re.sub(rb"\s(?:%s)=(?:\"[^\"<]*\"|'[^'<]*')" % names, b"", xmp)
    for name in dict.fromkeys(re.findall(rb"<(%s)[\s>]" % names, xmp)[:100]):
        start, end = xmp.find(b"<" + name + b">"), xmp.find(b"</" + name + b">")
        start = start if start >= 0 else xmp.find(b"<" + name + b" ")
        if 0 <= start < end:
            xmp = xmp[:start] + xmp[end + len(name) + 3 :]
    return xmp


def without_copies(xmp: bytes, side: int) -> bytes:
    """Empty the properties that hold a large picture, as a phone's portrait mode stores its original."""

    def kept(match: re.Match[bytes]) -> bytes:
        if b"GDepth:" in xmp[max(0, match.start() - 24) : match.start()]:
            return match[0]
        letters = re.sub(rb"&#x.;|[\s=]", b"", match[0])
        return (
            b"" if embedded.holds_copy(base64.b64decode(letters[: len(letters) // 4 * 4]), side) else match[0]
        )

    return _BASE64_PICTURE.sub(kept, xmp)


def joined(xmp: bytes, extension: bytes) -> bytes:
    """Return one packet with the properties of both, since only JPEG splits XMP."""
    start, end = extension.find(b"<rdf:Description"), extension.rfind(_RDF_END)
    if not 0 <= start < end or _RDF_END not in xmp:
        return xmp or extension
    xmp = without(xmp, rb"\w+:HasExtendedXMP")
    if not re.search(rb"[<\s](?!xmlns:|rdf:|x:)\w+:\w", xmp):
        return extension  # the first packet only pointed to it
    return xmp.replace(_RDF_END, extension[start:end] + _RDF_END, 1)

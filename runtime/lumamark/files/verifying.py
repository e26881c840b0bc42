"""The verdict on a file, and its JSON record."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lumamark.errors import naming
from lumamark.files import formats
from lumamark.ids import as_text
from lumamark.marking.result import Result, region_of
from lumamark.provenance.binding import Binding, read_binding
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker
    from lumamark.provenance.fingerprint import Glimpse
    from lumamark.provenance.manifest import Listing, Manifest

_SEARCH_PIXELS = 3_000_000
_COLLAGE_PIXELS = 12_000_000


def result_record(result: Result) -> dict[str, Any]:
    """Return a reader's result as JSON values. `text` is the payload where that is printable UTF-8."""
    return {
        "found": result.found,
        "payload": None if result.payload is None else result.payload.hex(),
        "text": as_text(result.payload),
        "key_id": result.key_id,
        "margin_db": result.margin_db,
        "geometry": None if result.geometry is None else dict(vars(result.geometry)),
        "region": None if result.region is None else [list(corner) for corner in result.region],
    }


@dataclass(frozen=True)
class Report:
    """The verdict on a file. It is true if the file carries a mark that nothing speaks against."""

    results: tuple[Result, ...]  # the marks found
    listings: tuple[Listing, ...] = ()  # what a manifest says of each, if one was asked
    c2pa: Binding | None = None  # None if the file has no C2PA manifest
    glimpse: Glimpse | None = field(default=None, repr=False, compare=False)

    @property
    def result(self) -> Result:
        """The first mark, or a result that is not found."""
        return self.results[0] if self.results else Result()

    def __bool__(self) -> bool:
        contradicted = self.c2pa is not None and self.c2pa.binding == "differs"
        return bool(self.results) and all(self.listings) and not contradicted

    def against(self, manifest: Manifest | None) -> Report:
        """Add whether each mark lies on the picture that got its ID."""
        if manifest is None or not self.results:
            return self
        assert self.glimpse is not None
        return replace(self, listings=tuple(manifest.check(result, self.glimpse) for result in self.results))

    def record(self, with_marks: bool = False) -> dict[str, Any]:
        """Return JSON values: the first mark's `result_record`, and `with_marks` a list of all of them."""
        marks = [result_record(result) for result in self.results]
        for mark, listing in zip(marks, self.listings, strict=False):
            mark["manifest"] = asdict(listing)
        record = {**(marks[0] if marks else result_record(Result())), "ok": bool(self)}
        if self.c2pa is not None:
            record["c2pa"] = asdict(self.c2pa)
        if with_marks:
            record["marks"] = marks
        return record


def verify_bytes(
    marker: Marker,
    data: bytes,
    *,
    search: str = "full",
    find_all: bool = False,
    manifest: Manifest | None = None,
    trust_anchors: str | None = None,
    glimpse: bool = False,
) -> Report:
    """Read an image file's bytes. Regions are in the pixels of the picture as a viewer shows it.

    `find_all` looks for every mark in a collage. `trust_anchors` is PEM text, for a C2PA manifest's signer.
    `glimpse` keeps what `Report.against` needs, for a manifest that is in another process.
    """
    from lumamark.provenance.fingerprint import Glimpse

    image, reduction = formats.decode_for_reading(data, _COLLAGE_PIXELS if find_all else _SEARCH_PIXELS)
    found = marker.verify_all(image) if find_all else filter(None, [marker.verify(image, search=search)])
    results = tuple(_enlarged(result, reduction) for result in found)
    payloads = [result.payload for result in results]
    return Report(
        results,
        c2pa=read_binding(data, formats.sniff(data), payloads, trust_anchors),
        glimpse=Glimpse.of(image, reduction) if results and (glimpse or manifest is not None) else None,
    ).against(manifest)


def verify_file(marker: Marker, path: StrPath, **options: Any) -> Report:
    """Read an image file, with the options of `verify_bytes`. Every error about the file names it."""
    data = formats.read_image_bytes(path)
    with naming(path):
        return verify_bytes(marker, data, **options)


def _enlarged(result: Result, factor: float) -> Result:
    if result.region is None:
        return result
    return replace(result, region=region_of((x * factor, y * factor) for x, y in result.region))

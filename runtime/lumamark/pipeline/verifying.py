"""The verdict on a picture or a video."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lumamark.errors import naming
from lumamark.marking.result import Result, Span, Trace
from lumamark.media.images.picture import MAX_PIXELS
from lumamark.pipeline.results import Report
from lumamark.pipeline.sources import Source, format_of, is_video, load, sha256_of
from lumamark.provenance.binding import Trust, read_binding
from lumamark.records.opening import check_opened
from lumamark.storage import StrPath

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker
    from lumamark.media.video.source import Progress
    from lumamark.records.lookup import Store


def verify_bytes(
    marker: Marker,
    data: Source,
    *,
    search: str = "full",
    find_all: bool = False,
    manifest: Store | None = None,
    trust_anchors: Trust | str | None = None,
    glimpse: bool = False,
    max_pixels: int = MAX_PIXELS,
    progress: Progress | None = None,
    **checking: Any,
) -> Report:
    """Read a picture's or a video's bytes, as far as the first mark. With records, judge all that is on every page.

    `find_all` looks for every mark: in a collage, on each page, or in a video by time. `trust_anchors` is PEM
    text, for a C2PA manifest's signer, or a `Trust`. `manifest` is a `Manifest` or a `Registry`. Where that is in
    another process, give its `checker`, and `glimpse` to keep what `Report.against` needs.
    """
    check_opened(manifest)
    checking["trace"] = trace = checking.get("trace") or Trace()
    if manifest is not None:
        glimpse = True
        checking.setdefault("checker", manifest.checker)
    if is_video(data):
        from lumamark.pipeline.videos import video_marks

        found = video_marks(marker, data, search, find_all, progress, glimpse, **checking)
    else:
        from lumamark.pipeline.pages import picture_marks

        assert isinstance(data, bytes)
        found = picture_marks(marker, data, search, find_all, glimpse, max_pixels, **checking)
    seen = list(found)
    marks = tuple(mark for mark in seen if mark.result)
    unmarked = tuple(mark.place for mark in seen if not mark.result)
    payloads = [mark.result.payload for mark in marks]
    c2pa = read_binding(data, format_of(data), payloads, trust_anchors)
    report = Report(marks, c2pa, trace, sha256_of(data) if glimpse else None, trust_anchors, unmarked)
    return report.against(manifest, marker.keys)


def verify_file(marker: Marker, path: StrPath, **options: Any) -> Report:
    """Read a file, with the options of `verify_bytes`. Every error about the file names it."""
    data = load(path)
    with naming(path):
        return verify_bytes(marker, data, **options)


def first_mark(marker: Marker, path: StrPath, **options: Any) -> Result:
    """Return only the result of `verify_file`."""
    return verify_file(marker, path, **options).result


def list_spans(marker: Marker, path: StrPath, **options: Any) -> list[Span]:
    """Return each stretch of a video that carries a mark, in order. A damaged file is an error."""
    marks = verify_file(marker, path, find_all=True, **options).marks
    return [Span(mark.place.get("start_s", 0.0), mark.place.get("end_s", 0.0), mark.result) for mark in marks]

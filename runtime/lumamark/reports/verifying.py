"""The page of `lumamark verify --report`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lumamark.ids import as_text
from lumamark.pipeline.results import Mark, Report
from lumamark.records.timeline.footage import Footage
from lumamark.records.timeline.verdict import Change
from lumamark.reports.page import Figure, render
from lumamark.reports.timeline import drawing_of


def page_of(report: Report, name: str, command: Sequence[str] = ()) -> bytes:
    """Return the HTML page about a file that was verified with records, or with `glimpse=True`."""
    if report.sha256 is None:
        raise ValueError("a page needs the report of a verify with `manifest` or `glimpse=True`")
    marks = [{**vars(mark), "text": as_text(mark.result.payload), **_figures(mark)} for mark in report.marks]
    return render(
        "verify.html",
        name=name,
        sha256=report.sha256,
        command=command,
        marks=marks,
        c2pa=report.c2pa,
        report=report,
    )


def _figures(mark: Mark) -> dict[str, Any]:
    glimpse, listing = mark.glimpse, mark.listing
    if isinstance(glimpse, Footage):
        if listing is None or listing.timeline is None:
            return {"examined": None, "drawing": None}
        changes = [each for each in listing.edits or () if isinstance(each, Change)]
        return {"examined": None, "drawing": drawing_of(listing.timeline, changes)}
    areas: dict[str, Any] = {}
    if listing is not None and listing.shown is not None:
        areas = {"shown": [listing.shown], "hidden": listing.unclear, "edits": listing.edits or ()}

    def outlines(side: str) -> dict[str, list[Any]]:
        return {kind: [getattr(area, side) for area in group] for kind, group in areas.items()}

    thumbnail = None if listing is None else listing.thumbnail
    is_picture = thumbnail is not None and thumbnail.format == "webp"
    return {
        "drawing": None,
        "examined": glimpse and Figure.of(glimpse.pixels, glimpse.shape[::-1], **outlines("outline")),
        "recorded": Figure.of(thumbnail.luma(), thumbnail.picture_size, **outlines("in_original"))
        if thumbnail and is_picture
        else None,
    }

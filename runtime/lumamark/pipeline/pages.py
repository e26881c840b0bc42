"""The search of a picture file's pages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import cv2
import numpy as np

from lumamark.marking.marker import Marker
from lumamark.marking.read.report import mapped
from lumamark.marking.result import Result
from lumamark.media.images import formats
from lumamark.pipeline.results import Mark
from lumamark.pixels.plane import affine, uncovered_share
from lumamark.records.comparison.glimpse import Glimpse

_SEARCH_PIXELS = 3_000_000
_COLLAGE_PIXELS = 12_000_000
_GLIMPSE_PIXELS = 500_000
_ROOM_SHARE = 0.1  # of a picture: so much beside its marks is searched for more
_FURTHER_SEARCHES = 4  # each finds all IDs, but only one place of each
_RIM_SHARE = 0.03  # of a region's size, by which its outline may fall short
_LEAN_FROM_BYTES = 16_000_000  # of colour, which is then dropped: the search needs only luma, and much memory


@dataclass(frozen=True, eq=False)
class _Page(formats.View):
    glimpse: Callable[[], Glimpse | None]  # a collage's marks share one


def glimpse_of(data: bytes, view: formats.View, max_pixels: int) -> Glimpse:
    """A JPEG is searched in its luma alone, but only its colours tell a colour filter from an edit."""
    if formats.sniff(data) == "jpeg":
        coloured = formats.views(data, _GLIMPSE_PIXELS, max_pixels=max_pixels, colour=True)
        view = next(each for each in coloured if each.page == view.page)
    return Glimpse.of(view.pixels, view.reduction)


def picture_marks(
    marker: Marker, data: bytes, search: str, find_all: bool, glimpse: bool, max_pixels: int, **checking: Any
) -> Iterator[Mark]:
    """Yield the first mark, with its region in the pixels of the picture as a viewer shows it.

    With `find_all` or `glimpse`, yield each page's marks, and one that is not found if the page shows none.
    """

    def page_of(view: formats.View) -> _Page:
        glimpsed: Callable[[], Glimpse | None] = cache(partial(glimpse_of, data, view, max_pixels))
        if view.pixels.ndim == 2 or view.pixels.nbytes < _LEAN_FROM_BYTES:
            return _Page(view.pixels, view.reduction, view.page, glimpsed if glimpse else lambda: None)
        taken = glimpsed() if glimpse else None
        return _Page(cv2.cvtColor(view.pixels, cv2.COLOR_RGB2GRAY), view.reduction, view.page, lambda: taken)

    def marks_in(view: _Page, number: int, is_expected: bool) -> list[Mark]:
        results = []
        if not find_all and (first := marker.verify(view.pixels, search=search, **checking)):
            results = [first]
        elif find_all or is_expected:
            results = marker.verify_all(view.pixels, **checking)
        if glimpse and results:
            results += _beside(marker, view.pixels, results, **checking)
        to_picture = affine(view.reduction * np.eye(2), ((view.reduction - 1) / 2,) * 2)
        place: dict[str, float] = {"page": view.page} if view.page else {}
        return [Mark(mapped(each, to_picture), place, view.glimpse(), view=number) for each in results]

    least_pixels = _COLLAGE_PIXELS if find_all else _SEARCH_PIXELS
    views = map(page_of, formats.views(data, least_pixels, max_pixels=max_pixels))
    if not (find_all or glimpse):
        yield from itertools.islice((mark for view in views for mark in marks_in(view, 0, False)), 1)
        return
    marked_pages, last_page = set(), None
    for last_page, of_page in itertools.groupby(views, lambda view: view.page):
        sightings: dict[object, list[Mark]] = {}
        for number, view in enumerate(of_page):
            # A PDF's last view is the drawn page, on which the pictures that it stores may be small.
            latest = marks_in(view, number, bool(sightings))
            for mark in latest:
                sightings.setdefault((mark.result.key_id, mark.result.payload), []).append(mark)
        yield from (replace(first, repeats=tuple(others)) for first, *others in sightings.values())
        if latest:
            marked_pages.add(last_page)
    for page in range(1, (formats.page_count(data) or last_page or 0) + 1):
        if page not in marked_pages:
            yield Mark(Result(), {"page": page})


def _beside(marker: Marker, pixels: np.ndarray, known: list[Result], **checking: Any) -> list[Result]:
    """Return the marks outside the known ones' regions, those with the same IDs too.

    A true picture must not vouch for a forged one next to it.
    """
    found: list[Result] = []
    for _ in range(_FURTHER_SEARCHES):
        regions = [np.array(each.region) for each in known + found]
        outlines = [each + 2 * _RIM_SHARE * (each - each.mean(0)) for each in regions]
        if uncovered_share(outlines, pixels.shape[:2]) < _ROOM_SHARE:
            break
        rest = pixels.copy()
        for outline in outlines:
            cv2.fillConvexPoly(rest, np.rint(outline).astype(np.int32), cv2.mean(pixels))
        if not (more := marker.verify_all(rest, **checking)):
            break
        found += more
    return found

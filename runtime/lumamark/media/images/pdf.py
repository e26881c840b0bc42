"""PDF, which is only read, through PDFium. No script is run, and nothing outside the file is opened."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from lumamark.errors import FileError, needs_extra
from lumamark.media.images.limits import check_pages, check_size
from lumamark.media.images.picture import Picture

with needs_extra("pdf"):
    import pypdfium2 as pdfium

_LEAST_SIDE = 96  # of a picture that is searched by itself; a smaller one is still drawn on its page
_MOST_PICTURES = 32  # of a page, the largest first
_PAGE_PIXELS = 4_000_000  # about 200 dots to an inch on A4
_BYTES_PER_PIXEL = 12  # PDFium's decoded picture, its bitmap and our copy
_FORM_DEPTH = 15

# PDFium serves one thread at a time, and a forked child must not inherit a call that is half done.
_LOCK = threading.RLock()
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK._at_fork_reinit)  # type: ignore[attr-defined]


def decode(data: bytes, max_pixels: int) -> Picture:
    raise FileError("a PDF is only searched for marks; stamp its pictures before they go into it")


def page_count(data: bytes) -> int:
    with _LOCK, closing(pdfium.PdfDocument(data)) as document:
        return len(document)


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    """Yield each page's pictures as they are stored, and then the page as it is drawn."""
    steps = _frames(data, max_pixels)
    try:
        while True:
            with _LOCK:
                step = next(steps, None)
            if step is None:
                return
            yield step
    finally:
        with _LOCK:
            steps.close()


def _frames(data: bytes, max_pixels: int) -> Generator[tuple[int, Picture], None, None]:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise FileError("this PDF is encrypted; save a copy that needs no password") from error
        raise
    with closing(document):
        check_pages(len(document))
        count = 0
        for index in range(len(document)):
            with closing(document[index]) as page:
                for pixels in _page_views(page, max_pixels, first=index == 0):
                    count += 1
                    check_pages(count - index - 1)  # the pictures, without the drawn pages
                    yield index + 1, Picture(pixels)


def _page_views(page: pdfium.PdfPage, max_pixels: int, first: bool) -> Iterator[np.ndarray]:
    objects = list(page.get_objects(max_depth=_FORM_DEPTH))
    images = [(each.get_px_size(), each) for each in objects if each.type == pdfium.raw.FPDF_PAGEOBJ_IMAGE]
    images.sort(key=lambda each: -math.prod(each[0]))
    for (width, height), image in images[:_MOST_PICTURES]:
        check_size(width, height, max_pixels, _BYTES_PER_PIXEL)
        if min(width, height) >= _LEAST_SIDE:
            try:
                pixels = _pixels(image.get_bitmap())
            except pdfium.PdfiumError:
                continue  # the drawn page shows what a viewer makes of it
            yield pixels
    # Drawing joins a picture that was cut into strips, and finds those in patterns and annotations.
    only_text = all(each.type == pdfium.raw.FPDF_PAGEOBJ_TEXT for each in objects)
    if first or not only_text or pdfium.raw.FPDFPage_GetAnnotCount(page):
        width, height = page.get_size()
        scale = min(math.sqrt(_PAGE_PIXELS / (width * height)), _PAGE_PIXELS / max(width, height) / 256)
        yield _pixels(page.render(scale=scale, may_draw_forms=False))


def _pixels(bitmap: pdfium.PdfBitmap) -> np.ndarray:
    pixels = bitmap.to_numpy()
    grey = pixels.ndim == 2 or pixels.shape[2] == 1
    return (pixels.reshape(pixels.shape[:2]) if grey else pixels[..., 2::-1]).copy()

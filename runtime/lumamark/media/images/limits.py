"""What is refused before any pixel is decoded."""

from __future__ import annotations

import zlib

from lumamark.errors import FileError, LimitError

MAX_PIXELS = 250_000_000
MAX_PAGES = 1000
MAX_INFLATED_BYTES = 64_000_000  # of one file's compressed metadata
_BYTES_PER_PIXEL = 8  # 16-bit RGBA. A limit in pixels is also a limit of this much memory for each


def check_size(width: int, height: int, max_pixels: int, bytes_per_pixel: float = 0) -> None:
    """Refuse a picture from its header's figures. `bytes_per_pixel` is what its decoder will hold."""
    limit, kind = float(max_pixels), ""
    if width * height <= max_pixels and bytes_per_pixel > _BYTES_PER_PIXEL:
        limit, kind = max_pixels * _BYTES_PER_PIXEL / bytes_per_pixel, " for a picture stored this way"
    if width * height > limit:
        raise LimitError(f"{width}x{height} is past the limit of {round(limit / 1e6, 2):g} megapixels{kind}")


def check_single(frames: int) -> None:
    """Refuse a file that would otherwise be cut to its first frame."""
    if frames > 1:
        raise FileError(f"holds {frames} frames or pages, and only a single picture can be handled")


def check_pages(pages: int) -> None:
    """Refuse a document that would take hours to search."""
    if pages > MAX_PAGES:
        raise LimitError(f"is past the limit of {MAX_PAGES} pages or pictures; split it")


def unsupported(what: str) -> FileError:
    """Return the error for a sound file of a kind that cannot be handled."""
    return FileError(f"{what} is not supported; convert it to PNG first")


def inflated(data: bytes, limit_bytes: int = MAX_INFLATED_BYTES) -> bytes:
    """Decompress metadata. As in viewers, damage there does not make a picture unreadable."""
    try:
        plain = zlib.decompressobj().decompress(data, limit_bytes + 1)
    except zlib.error:
        return b""
    if len(plain) > limit_bytes:
        raise LimitError(f"its metadata is past the limit of {MAX_INFLATED_BYTES // 10**6} MB")
    return plain

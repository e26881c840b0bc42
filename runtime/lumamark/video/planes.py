"""The luma of PyAV's frames, in any pixel format."""

from __future__ import annotations

from typing import Any

import numpy as np

_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG


def has_luma_plane(pixel_format: Any) -> bool:
    """Say whether a format's first plane is luma alone, in the low bits of this machine's integers."""
    name = pixel_format.name
    return name.startswith(("yuv", "gray", "nv")) and not (pixel_format.is_big_endian or "f" in name)


def bit_depth_of(pixel_format: Any) -> int:
    return max(min(pixel_format.components[0].bits, 16), 8)


def planar_format(pixel_format: Any) -> str:
    """Return the name of the format with a luma plane that is closest to this one."""
    if has_luma_plane(pixel_format):
        return pixel_format.name
    alpha = any(component.is_alpha for component in pixel_format.components) and not pixel_format.has_palette
    chroma = "422" if pixel_format.chroma_width(2) == 1 else "444"
    bits = bit_depth_of(pixel_format)
    depth = "" if bits == 8 else "10le" if bits <= 10 else "16le"
    return f"yuv{'a' * alpha}{chroma}p{depth}"


def luma_plane(frame: Any) -> np.ndarray:
    """Return a view of the luma of a frame that has a plane of it."""
    dtype = np.dtype(np.uint8 if bit_depth_of(frame.format) == 8 else np.uint16)
    plane = frame.planes[0]
    return np.frombuffer(plane, dtype).reshape(frame.height, -1)[:, : frame.width]


def is_limited_range(frame: Any) -> bool:
    """An untagged frame is limited, as players take it."""
    return frame.color_range != _FULL_RANGE and not frame.format.name.startswith("yuvj")


def grey(frame: Any) -> np.ndarray:
    """Return a PyAV frame's luma as a picture of uint8 or uint16."""
    if not has_luma_plane(frame.format):
        frame = frame.reformat(format="gray16le")
    plane, bits = luma_plane(frame), bit_depth_of(frame.format)
    return plane if bits in (8, 16) else plane << 16 - bits

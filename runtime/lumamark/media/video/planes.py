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


def has_alpha(frame: Any) -> bool:
    if frame.format.has_palette:
        return bool((np.frombuffer(frame.planes[1], np.uint32) >> 24 != 255).any())
    return any(component.is_alpha for component in frame.format.components)


def planar_formats(frame: Any) -> list[str]:
    """Return the formats with a luma plane that can hold a frame, closest first. The last may have fewer bits."""
    own = frame.format
    is_grey = own.name.startswith(("gray", "mono"))
    least = "420" if is_grey or own.chroma_height(2) == 1 else "422" if own.chroma_width(2) == 1 else "444"
    if own.chroma_width(2) == 2 and not is_grey:
        least = "444"
    chromas = [chroma for chroma in ("420", "422", "444") if chroma >= least]
    depths = [bits for bits in (8, 10, 12, 16) if bits >= bit_depth_of(own)]
    names = [
        f"yuv{'a' * has_alpha(frame)}{chroma}p{f'{bits}le' * (bits > 8)}"
        for bits in dict.fromkeys([*depths, 10])
        for chroma in chromas
    ]
    return (
        [own.name, *names] if has_luma_plane(own) and own.chroma_width(4) > 1 else names
    )  # few codecs take 4:1:1


def luma_plane(frame: Any) -> np.ndarray:
    """Return a view of the luma of a frame that has a plane of it."""
    dtype = np.dtype(np.uint8 if bit_depth_of(frame.format) == 8 else np.uint16)
    plane = frame.planes[0]
    return np.frombuffer(plane, dtype).reshape(frame.height, -1)[:, : frame.width]


def is_limited_range(frame: Any) -> bool:
    """An untagged frame is limited, as players take it, unless it is grey. RGB counts as the YUV made of it."""
    name = frame.format.name
    if frame.format.is_rgb or frame.format.has_palette:
        return True
    return frame.color_range != _FULL_RANGE and not name.startswith(("yuvj", "gray", "ya", "mono"))


def grey(frame: Any) -> np.ndarray:
    """Return a PyAV frame's luma as a picture of uint8 or uint16."""
    if not has_luma_plane(frame.format):
        frame = frame.reformat(format="gray16le")
    plane, bits = luma_plane(frame), bit_depth_of(frame.format)
    return plane if bits in (8, 16) else plane << 16 - bits

"""The checks on what a caller hands to a stamper or a reader."""

from __future__ import annotations

import math
from numbers import Real

from lumamark.errors import InputError, LimitError
from lumamark.pixels.luma import Luma, is_on_gpu

SEARCHES = ("none", "quick", "full")
MIN_EMBED_SIDE = 128
MIN_VERIFY_SIDE = 64
MAX_ASPECT_RATIO = 64
MAX_STRENGTH = 16.0


def check_size(luma: Luma, min_side: int = MIN_VERIFY_SIDE) -> Luma:
    """Return `luma` if it is neither too small nor too thin."""
    height, width = luma.shape
    if min(height, width) < min_side:
        raise InputError(f"the picture is {width}x{height}; the smallest that works is {min_side}x{min_side}")
    if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
        raise LimitError(
            f"the picture is {width}x{height}; one side may be at most {MAX_ASPECT_RATIO} times the other"
        )
    return luma


def luma_type(array: object) -> type[Luma]:
    """Return the class that reads this array where it lies."""
    if not is_on_gpu(array):
        return Luma
    from lumamark.gpu.luma import GpuLuma

    return GpuLuma


def check_search(search: str) -> str:
    if search not in SEARCHES:
        raise InputError(f"search is one of {', '.join(SEARCHES)}, not {search!r}")
    return search


def check_strength(strength: object, name: str = "strength") -> float:
    if not isinstance(strength, Real) or math.isnan(strength) or not 0 < float(strength) <= MAX_STRENGTH:
        raise InputError(f"{name} is a number above 0 and at most {MAX_STRENGTH:g}, not {strength!r}")
    return float(strength)

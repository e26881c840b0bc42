"""Repairing salt-and-pepper noise before a read."""

from __future__ import annotations

import numpy as np

_NEIGHBOURS = np.array([(1, 1, 1), (1, 0, 1), (1, 1, 1)], np.uint8)
_JUMP = 20  # grey levels
_LONE_JUMP = 64
_CALM_RANGE = 40
_NOISY_SHARE = 0.0005


def repair_impulses(luma: np.ndarray) -> np.ndarray:
    """Replace pure black and white specks by their 3x3 median. `luma` is HxW float32, 0 to 255.

    A picture with few lone specks in calm surroundings is returned as it is: its black and white pixels
    are text, lines or clipped edges.
    """
    import cv2  # a camera has none, and only stamps

    black, white = luma < 0.5, luma > 254.5
    darkest, lightest = cv2.erode(luma, _NEIGHBOURS), cv2.dilate(luma, _NEIGHBOURS)
    lone = (black & (darkest > _LONE_JUMP)) | (white & (lightest < 255 - _LONE_JUMP))
    lone &= lightest - darkest < _CALM_RANGE
    if np.count_nonzero(lone) < _NOISY_SHARE * luma.size:
        return luma
    median = cv2.medianBlur(luma, 3)
    return np.where((black | white) & (cv2.absdiff(luma, median) > _JUMP), median, luma)

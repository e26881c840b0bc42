"""The fingerprint of a version 1 line, which the runtime reads but does not write."""

from __future__ import annotations

import numpy as np

from lumamark.pixels.luma import Luma
from lumamark.records.fingerprint import PLACE_VALUES, cells_of
from lumamark.records.thumbnail import Thumbnail

_DEAD_ZONE = 0.35


def fingerprint_of(luma: Luma) -> Thumbnail:
    """Return what a version 1 line holds of a picture: its cells, rounded to -1, 0 and 1, five to a byte."""
    digits = np.digitize(cells_of(luma), (-_DEAD_ZONE, _DEAD_ZONE))
    packed = np.pad(digits.ravel(), (0, -digits.size % 5)).reshape(-1, 5) @ PLACE_VALUES
    return Thumbnail(luma.shape[::-1], digits.shape[::-1], "fingerprint", packed.astype(np.uint8).tobytes())

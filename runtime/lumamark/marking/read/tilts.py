"""Finding a tilted print with no help from its edges: straighten one window for each tilt, and search them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lumamark.marking.format.grid import scaled
from lumamark.marking.format.tile import Carrier
from lumamark.marking.read import candidates, pinhole
from lumamark.marking.read.decoding import Guess
from lumamark.marking.read.spectrum import Spectrum
from lumamark.marking.read.thresholds import Window
from lumamark.marking.read.views import View
from lumamark.pixels.plane import affine, corners_of, translation

_SMOOTHING = 0.35  # of a window's pixel, before the estimate is sampled at that size
_ROOM = 1.15  # the size of a whole straightened view, over the original's


def tilted_guesses(
    view: View, centre: np.ndarray, window: Window, carriers: Sequence[Carrier]
) -> Iterator[Guess]:
    """Yield each key's best guess about the window around an (x, y) centre. `view` must show the whole frame."""
    side, pixel, sizes = window
    smooth = View.of(cv2.GaussianBlur(view.estimate, (5, 5), _SMOOTHING * pixel), view.to_picture)
    to_views = pinhole.straightenings(view.shape, centre)
    to_plane = affine(pixel * np.eye(2), np.full(2, pixel * (1 - side) / 2))
    windows = [smooth.resampled(each, (side, side), cv2.INTER_LINEAR) for each in to_views @ to_plane]
    untilted = windows[len(windows) // 2].spectrum
    spectra = [Spectrum(each.estimate, untilted) for each in windows]

    shape = scaled(view.shape, 1 / _ROOM)
    from_whole = translation(corners_of(view.shape).mean(0) - centre - corners_of(shape).mean(0))
    for carrier in carriers:
        index, candidate = candidates.among(spectra, carrier, (sizes[0] / pixel, sizes[1] / pixel))
        windows[index].whole = view.resampled(to_views[index] @ from_whole, shape, cv2.INTER_CUBIC)
        yield Guess(windows[index], candidate, carrier)

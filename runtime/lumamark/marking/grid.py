"""`GridMarker`: the papers' own mode, a bit for each 16x16 pixels at the picture's own size."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lumamark.backends.card import Card
from lumamark.errors import InputError
from lumamark.keys import Key
from lumamark.marking.inputs import check_strength
from lumamark.marking.papers.networks import BIT_SIDE, GridNetworks, Window
from lumamark.marking.papers.scrambling import Scrambler, scrambler_for
from lumamark.pixels.luma import Luma, Shape
from lumamark.storage import StrPath


class GridMarker:
    """Hides a grid of bits, such as a logo, in a picture. Safe to share between threads.

    The bits have no error correction and no tag: any picture gives some grid under any key. `model` is "lee",
    "dari" or the path of a card. `strength` multiplies the mark's amplitude.
    """

    def __init__(
        self,
        key: Key,
        model: StrPath = "lee",
        strength: float = 1.0,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        if not isinstance(key, Key):
            raise InputError("a GridMarker needs one Key, from Key.generate() or Key.load(path)")
        self.key = key
        self.strength = check_strength(strength)
        self.networks = GridNetworks(Card.load(model), backend, threads)
        self.backend = self.networks.extractor.backend

    def grid_shape(self, image: np.ndarray) -> Shape:
        """Return the rows and columns of bits that `image` holds: its sides over 16, rounded down."""
        height, width = Luma.of_image(image).shape
        if min(height, width) < BIT_SIDE:
            raise InputError(f"the picture is {width}x{height}; one bit needs {BIT_SIDE}x{BIT_SIDE} pixels")
        return height // BIT_SIDE, width // BIT_SIDE

    def embed(self, image: np.ndarray, bits: np.ndarray, *, bgr: bool = False) -> np.ndarray:
        """Return a copy of `image` (HxW, HxWx3 or HxWx4; uint8 or uint16) that carries `bits`.

        `bits` has the shape `grid_shape(image)`, and holds booleans, or 0 and 1.
        """
        shape = self.grid_shape(image)
        signs = self._scrambler(shape).spread(np.where(_check_bits(bits, shape), -1, 1))
        marked = np.empty(image.shape, image.dtype)
        for tile, residual in self.networks.residuals(_luma_of(image, bgr), image.shape[:2], signs):
            marked[tile] = Luma.of_image(image[tile], bgr).plus(np.float32(self.strength) * residual)
        return marked

    def extract(self, image: np.ndarray, *, bgr: bool = False) -> np.ndarray:
        """Return the bits of a marked picture, which has its original size and frame, as a bool array."""
        scrambler = self._scrambler(self.grid_shape(image))
        return scrambler.gather(self.networks.scores(_luma_of(image, bgr), image.shape[:2])) < 0

    def _scrambler(self, shape: Shape) -> Scrambler:
        return scrambler_for(self.key, "grid-bits", shape, self.networks.cell)


def _luma_of(image: np.ndarray, bgr: bool) -> Callable[[Window], np.ndarray]:
    def part(window: Window) -> np.ndarray:
        luma = Luma.of_image(image[window], bgr)
        return luma.grid(luma.shape)

    return part


def _check_bits(bits: np.ndarray, shape: Shape) -> np.ndarray:
    try:
        values = np.asarray(bits)
    except ValueError as error:
        raise InputError("the bits' rows differ in length") from error
    if values.shape != shape:
        raise InputError(f"this picture holds bits of the shape {shape}, not {values.shape}")
    if values.dtype.kind not in "biuf" or not ((values == 0) | (values == 1)).all():
        raise InputError("bits are booleans, or 0 and 1; for a picture, use lumamark.logo.to_logo first")
    return values

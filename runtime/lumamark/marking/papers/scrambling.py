"""Where a key puts each bit, and which ones it inverts. Part of the format."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from lumamark.keys import Key
from lumamark.marking.papers.networks import BIT_SIDE
from lumamark.pixels.luma import Shape

ID_BITS = (32, 32)  # an ID's coded bits, which lie on the picture at ID_SHAPE
ID_SHAPE = (ID_BITS[0] * BIT_SIDE, ID_BITS[1] * BIT_SIDE)


class Scrambler:
    """Spreads a grid of bits over the cells that cover it. Where cells are smaller, each bit gets several."""

    def __init__(self, key: Key, purpose: str, bits: Shape, cell: int) -> None:
        self._bits = bits
        self._cells = (bits[0] * BIT_SIDE // cell, bits[1] * BIT_SIDE // cell)
        count = self._cells[0] * self._cells[1]
        draws = np.frombuffer(key.stream(f"{purpose}/1/{self._cells[0]}x{self._cells[1]}", 8 * count), ">u8")
        self._bit_of_cell = np.argsort(draws >> np.uint64(1), kind="stable") % (bits[0] * bits[1])
        self._flips = np.where(draws & np.uint64(1), np.float32(-1), np.float32(1))

    def spread(self, bit_signs: np.ndarray) -> np.ndarray:
        """Return each cell's sign as float32, from each bit's."""
        return (bit_signs.ravel()[self._bit_of_cell] * self._flips).astype(np.float32).reshape(self._cells)

    def gather(self, scores: np.ndarray) -> np.ndarray:
        """Return the sum of each bit's scores as float32. Cells past the last whole bit are ignored."""
        unflipped = scores[: self._cells[0], : self._cells[1]].ravel() * self._flips
        return np.bincount(self._bit_of_cell, unflipped).astype(np.float32).reshape(self._bits)


scrambler_for = lru_cache(maxsize=8)(Scrambler)

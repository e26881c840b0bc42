"""A paper's embedder and extractor, run on luma of any size, a tile at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from lumamark.backends import Network, open_network
from lumamark.backends.card import Card
from lumamark.errors import ModelError
from lumamark.marking.papers.impulses import repair_impulses
from lumamark.pixels.luma import Shape, pad_to_multiple

BIT_SIDE = 16  # a picture carries one bit for each square of this side

Window = tuple[slice, slice]
LumaSource = Callable[[Window], np.ndarray]  # gives that part of a picture as float32, 0 to 255


@dataclass(frozen=True)
class _Geometry:
    cell: int  # the side of the pixels under one sign
    multiple: int  # of the sides that the networks take
    reach: int  # no output depends on pixels this far from its tile
    tile: int


_GEOMETRIES = {"lee": _Geometry(16, 16, 64, 480), "dari": _Geometry(8, 32, 64, 512)}


class GridNetworks:
    """Signs to a residual, and luma to scores. The results do not depend on where the tiles meet."""

    def __init__(self, card: Card, backend: str = "auto", threads: int | None = None) -> None:
        if card.model not in _GEOMETRIES:
            raise ModelError(f"a bit grid needs the model {' or '.join(_GEOMETRIES)}, not {card.model!r}")
        self.card, self._options = card, (backend, threads)
        self._geometry = _GEOMETRIES[card.model]
        self.cell = self._geometry.cell

    @cached_property
    def extractor(self) -> Network:
        """Loaded on first use, since a stamper never needs it."""
        return open_network(self.card, "extractor", *self._options)

    @cached_property
    def embedder(self) -> Network:
        """Loaded on first use, since a reader never needs it."""
        return open_network(self.card, "embedder", *self._options)

    def residuals(
        self, luma: LumaSource, shape: Shape, signs: np.ndarray
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield each tile with its residual in grey levels. `signs` holds +1 or -1 for each cell."""
        for tile, context, inner in self._tiles(shape):
            picture = pad_to_multiple(luma(context), self._geometry.multiple)
            # Cells past the last whole bit get a sign too: the networks know no third value.
            cells = signs[self._cells(context)]
            missing = [
                (0, side // self.cell - have)
                for side, have in zip(picture.shape[2:], cells.shape, strict=True)
            ]
            yield tile, self.embedder(picture, np.pad(cells, missing, "edge")[None, None])[0, 0][inner]

    def residual(self, luma: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Return the whole residual of an HxW float32 picture."""
        residual = np.empty_like(luma)
        for tile, values in self.residuals(luma.__getitem__, luma.shape, signs):
            residual[tile] = values
        return residual

    def scores(self, luma: LumaSource, shape: Shape) -> np.ndarray:
        """Return a float32 score for each whole cell, whose sign is the one embedded."""
        scores = np.empty((shape[0] // self.cell, shape[1] // self.cell), np.float32)
        for tile, context, inner in self._tiles(shape):
            picture = pad_to_multiple(repair_impulses(luma(context)), self._geometry.multiple)
            scores[self._cells(tile)] = self.extractor(picture)[0, 0][self._cells(inner)]
        return scores

    def _cells(self, window: Window) -> Window:
        rows, columns = (slice(part.start // self.cell, part.stop // self.cell) for part in window)
        return rows, columns

    def _tiles(self, shape: Shape) -> Iterator[tuple[Window, Window, Window]]:
        """Yield a tile, the tile with what it depends on, and the first's place in the second."""
        for down, across in product(*map(self._spans, shape)):
            tile, context, inner = zip(down, across, strict=True)
            yield tile, context, inner

    def _spans(self, length: int) -> Iterator[tuple[slice, slice, slice]]:
        reach, step = self._geometry.reach, self._geometry.tile
        if length <= step + 2 * reach:  # no larger than a tile with its margins
            step = length
        for start in range(0, length, step):
            stop, first = min(start + step, length), max(start - reach, 0)
            yield (
                slice(start, stop),
                slice(first, min(stop + reach, length)),
                slice(start - first, stop - first),
            )

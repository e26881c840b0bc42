"""The `lee` and `dari` models behind `Marker`: the coded bits as a 32x32 grid, on the picture at 512x512."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lumamark.backends.card import Card
from lumamark.keys import Key
from lumamark.marking.luma import Luma
from lumamark.marking.papers.networks import BIT_SIDE, GridNetworks
from lumamark.marking.papers.scrambling import Scrambler
from lumamark.marking.payload import Verdict
from lumamark.marking.plane import corners_of
from lumamark.marking.result import Geometry, Result, region_of

_BITS = (32, 32)
_WORKING_SHAPE = (_BITS[0] * BIT_SIDE, _BITS[1] * BIT_SIDE)


class GridScheme:
    """Stamps with the first key, and reads with all. There is no search for a changed frame."""

    def __init__(self, card: Card, keys: Sequence[Key], backend: str, threads: int | None) -> None:
        self.networks = GridNetworks(card, backend, threads)
        self.backend = self.networks.extractor.backend
        self._scramblers = [(key, Scrambler(key, "grid-id", _BITS, self.networks.cell)) for key in keys]

    def residual(self, luma: Luma, code_signs: np.ndarray, strength: float) -> np.ndarray:
        signs = self._scramblers[0][1].spread(code_signs)
        return np.float32(strength) * self.networks.residual(luma.grid(_WORKING_SHAPE), signs)

    def read(self, luma: Luma, search: str, verdict: Verdict) -> Result:
        scores = self.networks.scores(luma.grid(_WORKING_SHAPE).__getitem__, _WORKING_SHAPE)
        for key, scrambler in self._scramblers:
            if decoded := verdict.decode(scrambler.gather(scores).ravel(), key):
                region = region_of(corners_of(luma.shape) + 0.5)
                return Result(decoded.payload, decoded.margin_db, key.id, Geometry(), region)
        return Result()

    def read_all(self, luma: Luma, verdict: Verdict) -> list[Result]:
        result = self.read(luma, "none", verdict)
        return [result] if result else []

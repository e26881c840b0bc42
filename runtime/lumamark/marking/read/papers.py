"""Reading an ID with the `lee` or `dari` model. There is no search for a changed frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lumamark.backends.card import Card
from lumamark.keys import Key
from lumamark.marking.papers.networks import GridNetworks
from lumamark.marking.papers.scrambling import ID_BITS, ID_SHAPE, Scrambler
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.report import whole_picture_result
from lumamark.marking.result import Result
from lumamark.pixels.luma import Luma


class GridReader:
    """Has the methods of `Reader`."""

    def __init__(self, card: Card, keys: Sequence[Key], backend: str, threads: int | None) -> None:
        self._networks = GridNetworks(card, backend, threads)
        self.backend = self._networks.extractor.backend
        self._scramblers = {key: Scrambler(key, "grid-id", ID_BITS, self._networks.cell) for key in keys}

    def read(self, luma: Luma, search: str, checks: Checks) -> Result:
        strongest = max(self.read_all(luma, checks), key=lambda each: each.margin_db or 0, default=Result())
        return replace(strongest, trace=checks.trace)

    def read_back(self, luma: Luma, key: Key) -> Result:
        return next((each for each in self.read_all(luma, Checks()) if each.key_id == key.id), Result())

    def read_all(self, luma: Luma, checks: Checks) -> list[Result]:
        checks.trace.begin("bit grid")
        scores = self._networks.scores(luma.grid(ID_SHAPE).__getitem__, ID_SHAPE)
        tried = (checks.decode(bits.gather(scores).ravel(), key) for key, bits in self._scramblers.items())
        found = {decoded.key.id: decoded for decoded in tried if decoded}
        checks.trace.begin(None)
        return [whole_picture_result(each, np.eye(2), luma.shape) for each in found.values()]

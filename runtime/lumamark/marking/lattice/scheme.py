"""The `lattice` model behind `Marker`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lumamark.backends import open_network
from lumamark.backends.card import Card
from lumamark.blas import one_blas_thread
from lumamark.cores import default_threads
from lumamark.errors import InputError
from lumamark.keys import Key
from lumamark.marking.lattice.collage import find_all
from lumamark.marking.lattice.decoding import Reading
from lumamark.marking.lattice.embedder import Embedder
from lumamark.marking.lattice.report import marked_corners, to_result, whole_picture_result
from lumamark.marking.lattice.search import Search
from lumamark.marking.lattice.tile import carrier_of
from lumamark.marking.lattice.views import Views
from lumamark.marking.luma import Luma
from lumamark.marking.marker import Marker
from lumamark.marking.payload import Verdict
from lumamark.marking.plane import apply, corners_of, stretch_of
from lumamark.marking.result import Result


class LatticeScheme:
    """Stamps with the first key, and reads with all."""

    def __init__(self, card: Card, keys: Sequence[Key], backend: str, threads: int | None) -> None:
        self.carriers = [carrier_of(key) for key in keys]
        self.embedder = Embedder(card, open_network(card, "gain", backend, threads), self.carriers[0])
        self.filter = open_network(card, "filter", backend, threads)
        self.backend = self.filter.backend
        self._threads = threads or default_threads()

    @one_blas_thread
    def residual(self, luma: Luma, code_signs: np.ndarray, strength: float) -> np.ndarray:
        return self.embedder.residual(luma, code_signs, strength)

    def read(self, luma: Luma, search: str, verdict: Verdict) -> Result:
        return self.read_views(Views(luma, self.filter), search, verdict)

    @one_blas_thread
    def read_views(self, views: Views, search: str, verdict: Verdict) -> Result:
        if search != "read-back" and (result := self._read_coarse(views, verdict)):
            return result
        if search == "glance":
            return Result()
        reading = self.search(views, "none" if search == "read-back" else search, verdict)
        return describe(reading, views) if reading else Result()

    @one_blas_thread
    def search(self, views: Views, effort: str, verdict: Verdict) -> Reading | None:
        """Look for the tile."""
        return Search(views, self.carriers, verdict, self._threads).run(effort)

    @one_blas_thread
    def read_all(self, luma: Luma, verdict: Verdict) -> list[Result]:
        views = Views(luma, self.filter)
        if found := find_all(views, self.carriers, verdict, self._threads):
            return [to_result(reading, corners, luma.shape) for reading, corners in found]
        result = self.read_views(views, "full", verdict)
        return [result] if result else []

    def _read_coarse(self, views: Views, verdict: Verdict) -> Result | None:
        grid = views.grid(max(views.nominal_zoom, 1.0))
        for carrier in self.carriers:
            if seen := carrier.coarse.soft_bits(grid):
                soft_bits, pose = seen
                if decoded := verdict.decode(soft_bits, carrier.key):
                    return whole_picture_result(decoded, carrier.key, pose, views.shape)
        return None


def describe(reading: Reading, views: Views) -> Result:
    """Report a reading. The marked area is its view, unless that is far larger than a stamped picture."""
    view = reading.view
    pixel = abs(np.linalg.det(stretch_of(np.linalg.inv(reading.to_view), corners_of(view.shape).mean(0))))
    if view.estimate.size * pixel > 1.3 * np.prod(views.shape) / views.nominal_zoom**2:
        return to_result(reading, marked_corners(reading, view), views.shape)
    return to_result(reading, apply(view.to_picture, corners_of(view.shape)), views.shape)


def lattice_of(marker: Marker) -> LatticeScheme:
    """Return the scheme of a marker that streams can use."""
    if not isinstance(marker, Marker):
        raise InputError(f"a stream needs a Marker, not {type(marker).__name__}")
    if not isinstance(marker.scheme, LatticeScheme):
        raise InputError(f"streams and video files need the model 'lattice', not {marker.card.model!r}")
    return marker.scheme

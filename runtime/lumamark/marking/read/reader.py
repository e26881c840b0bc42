"""`Reader`: the coarse layer first, and then the search for the tile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lumamark.backends import open_network
from lumamark.backends.card import Card
from lumamark.blas import one_blas_thread
from lumamark.cores import default_threads
from lumamark.keys import Key
from lumamark.marking.format.tile import carrier_of
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.coarse import coarse_table, guess_coarse
from lumamark.marking.read.collage import find_all
from lumamark.marking.read.decoding import read_aligned
from lumamark.marking.read.hints import hint_for
from lumamark.marking.read.report import tile_result, whole_picture_result
from lumamark.marking.read.search import Search
from lumamark.marking.read.thresholds import SEEN_COARSE_EVIDENCE
from lumamark.marking.read.views import Views
from lumamark.marking.result import Geometry, Result
from lumamark.pixels.luma import Luma


class Reader:
    """Reads marks of the `lattice` model, under any of the keys."""

    def __init__(self, card: Card, keys: Sequence[Key], backend: str, threads: int | None) -> None:
        self.carriers = [carrier_of(key) for key in keys]
        self.filter = open_network(card, "filter", backend, threads)
        self.backend = self.filter.backend
        self._threads = threads or default_threads()

    def views(self, luma: Luma) -> Views:
        return Views(luma.shape, luma.grid, self.filter)

    def read(self, luma: Luma, search: str, checks: Checks) -> Result:
        """Return the strongest mark, with the search's trace."""
        return self.read_picture(self.views(luma), search, checks)

    def read_picture(self, views: Views, search: str, checks: Checks) -> Result:
        """Search one picture, and say why if a full search reads nothing."""
        result = self.read_views(views, search, checks)
        if result or search != "full":
            return result
        checks.trace.hint = hint_for(views, checks.lead)
        return replace(result, hint=checks.trace.hint)

    @one_blas_thread
    def read_views(self, views: Views, search: str, checks: Checks) -> Result:
        result = self._read_coarse(views, checks)
        # The coarse layer holds only the last stamp, so the tile must show if another fleet's is stronger.
        if not result or any(carrier.key.id != result.key_id for carrier in self.carriers):
            if result and search != "none":
                search = "none" if result.geometry == Geometry() else "quick"
            readings = Search(views, self.carriers, checks, self._threads).run(search)
            if not result or any(reading.decoded.key.id != result.key_id for reading in readings):
                strongest = max(readings, key=lambda reading: reading.decoded.margin_db, default=None)
                result = tile_result(strongest, views) if strongest else Result()
        checks.trace.begin(None)
        return replace(result, trace=checks.trace)

    @one_blas_thread
    def read_back(self, luma: Luma, key: Key) -> Result:
        """Read one key's tile where a stamp puts it."""
        views = self.views(luma)
        reading = read_aligned(views.at_zoom(views.working_zoom), [carrier_of(key)], Checks())
        return tile_result(reading, views) if reading else Result()

    @one_blas_thread
    def read_all(self, luma: Luma, checks: Checks) -> list[Result]:
        """Return every distinct mark."""
        views = self.views(luma)
        found = find_all(views, self.carriers, checks, self._threads)
        results = [
            replace(tile_result(reading, views, corners), trace=checks.trace) for reading, corners in found
        ]
        return results or list(filter(None, [self.read_picture(views, "full", checks)]))

    def _read_coarse(self, views: Views, checks: Checks) -> Result:
        checks.trace.begin("coarse layer")
        checks.coarse_bits.clear()
        grid = views.grid(views.working_zoom)
        table = coarse_table(grid)
        for carrier in self.carriers:
            evidence, pose, soft_bits = guess_coarse(carrier.coarse, table, grid)
            checks.note(evidence, pose)
            if evidence > SEEN_COARSE_EVIDENCE:
                checks.trace.key_seen = carrier.key.id
            if pose is not None:
                if decoded := checks.decode(soft_bits, carrier.key):
                    return whole_picture_result(decoded, pose, views.shape)
                checks.coarse_bits[carrier.key] = soft_bits
        return Result()

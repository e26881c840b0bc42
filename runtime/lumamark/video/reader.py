"""`StreamReader`: pool the evidence of frames until a tag checks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.marking.lattice.scheme import lattice_of
from lumamark.marking.lattice.views import Views
from lumamark.marking.luma import Luma
from lumamark.marking.marker import MIN_VERIFY_SIDE, Marker, check_search, check_size
from lumamark.marking.payload import Verdict
from lumamark.marking.plane import apply
from lumamark.marking.result import Result, region_of
from lumamark.video.pooling import BitPool, PicturePool
from lumamark.video.tracking import Stack


class StreamReader:
    """Reads one stream of frames, each with the help of those before it. Use one for each stream.

    Frames are pictures as `Marker.verify` takes them, or luma planes; `bit_depth` is that of a uint16 plane
    whose values lie in its low bits. `search` is as for `Marker.verify`. A reader forgets its frames once it
    finds a mark, so the next picture starts afresh.
    """

    def __init__(
        self, marker: Marker, *, search: str = "full", bgr: bool = False, bit_depth: int | None = None
    ) -> None:
        self._scheme = lattice_of(marker)
        self._search, self._bgr, self._bit_depth = check_search(search), bgr, bit_depth
        self._pictures = PicturePool(self._scheme.filter, search)
        self._bits = BitPool()
        self._stack = Stack()
        self.tag_checks = 0  # so far; each is a false accept with probability 2^-40

    @one_blas_thread
    def read(self, frame: np.ndarray) -> Result:
        """Search this frame, which may have moved since the last, as a hand-held print does."""
        views, verdict = self._views(frame), self._bits.verdict()
        result = self._judge(views, self._search, verdict)
        if result:
            return result
        # A mark may be too faint for any one frame's search to find. The two pools take turns, to save time.
        self._pictures.add(views)
        self._stack.add(views)
        shared = Verdict()
        shared.checks = verdict.checks  # one allowance for the whole call
        if self._pictures.frames % 4 == 3:
            return self._judge(self._pictures.views(), "none" if self._search == "none" else "quick", shared)
        if self._pictures.frames % 2 == 0 and self._stack.frames > 1:
            mean, to_latest = self._stack.picture()
            result = self._judge(Views(mean, self._scheme.filter), self._search, shared)
            if result.region:
                corners = apply(to_latest, np.array(result.region) - 0.5) + 0.5
                return replace(result, region=region_of(corners))
        return result

    @one_blas_thread
    def add(self, frame: np.ndarray) -> None:
        """Pool a frame of steady video without searching it, which is much quicker. See `verdict`."""
        self._pictures.add(self._views(frame))

    def verdict(self) -> Result:
        """Search the pooled frames."""
        return (
            self._judge(self._pictures.views(), self._search, Verdict())
            if self._pictures.frames
            else Result()
        )

    def reset(self) -> None:
        """Forget all frames."""
        self._pictures.clear()
        self._bits.clear()
        self._stack.clear()

    def _views(self, frame: np.ndarray) -> Views:
        luma = (
            Luma.of_plane(frame, bit_depth=self._bit_depth)
            if self._bit_depth
            else Luma.of_image(frame, self._bgr)
        )
        return Views(check_size(luma, MIN_VERIFY_SIDE), self._scheme.filter)

    def _judge(self, views: Views, effort: str, verdict: Verdict) -> Result:
        spent = verdict.checks
        result = self._scheme.read_views(views, effort, verdict)
        self.tag_checks += verdict.checks - spent
        if result:
            self.reset()
        return result

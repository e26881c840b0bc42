"""`StreamReader`: the one loop that pools frames until a tag checks. Its callers differ in their schedules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.marking.format.payload import code_signs
from lumamark.marking.inputs import check_search, check_size
from lumamark.marking.read.checks import Checker, Checks, check_tag, usable
from lumamark.marking.read.pooling import BitPool, PicturePool
from lumamark.marking.read.reader import Reader
from lumamark.marking.read.report import mapped, presence
from lumamark.marking.read.thresholds import (
    GLIMPSE_EVIDENCE,
    MEMORY_FRAMES,
    OWN_AGREEMENT,
    STRANGER_AGREEMENT,
)
from lumamark.marking.read.tracking import Stack
from lumamark.marking.read.views import Views, stand_in
from lumamark.marking.result import Result, Trace
from lumamark.pixels.luma import Luma

SAMPLES_PER_S = 8  # of a recording; neighbouring frames share their picture and their codec's errors
SCREENED_PER_S = 4


class Sample(NamedTuple):
    """One of a recording's frames, which stands for those until the next sample."""

    start_s: float
    end_s: float
    views: Views
    is_key: bool = False  # a key frame among others that are predicted


class Plan(NamedTuple):
    """How hard to search at one frame, if at all."""

    alone: str | None = None  # the frame itself, with earlier frames' soft bits
    steady: str | None = None  # the sum of the filtered frames
    tracked: str | None = None  # the mean of the frames, laid over each other


Schedule = Callable[[int, str], Plan]  # from the frames pooled, this one included, and the hardest search


def live(frames: int, search: str) -> Plan:
    """A camera's frames. A mark may be too faint for any one of them, and the two pools take turns."""
    return Plan(search, _brief(search) if frames % 4 == 3 else None, None if frames % 2 else search)


def recorded(frames: int, search: str) -> Plan:
    """A file's samples: for an uncropped mark each second, for a crop every other, and hardest every fourth."""
    seconds, rest = divmod(frames, SAMPLES_PER_S)
    if frames == 1:
        return Plan(search)  # usually a key frame, the only kind in which a filmed screen may keep its mark
    if rest:
        return Plan(steady="none" if frames in (2, 4) else None)
    if seconds % 8 == 3:
        return Plan(steady=search)
    # Where the mark moves, as when a print is filmed, one frame shows more than the sum of many.
    return Plan(
        "full" if search == "full" and seconds % 8 == 7 else None, _brief(search) if seconds % 2 else "none"
    )


def screening(frames: int, search: str) -> Plan:
    """Samples of a video that is to be stamped: each for an uncropped mark, and every third second for a crop."""
    alone = "quick" if frames % (3 * SCREENED_PER_S) == 1 else "none"
    return Plan(alone, None if frames % SCREENED_PER_S else "none")


def _brief(search: str) -> str:
    return "none" if search == "none" else "quick"


class HasReader(Protocol):
    @property
    def reader(self) -> object: ...


class StreamReader:
    """Reads one stream of frames, each with the help of those before it. Use one for each stream.

    Frames are pictures as `Marker.verify` takes them, or luma planes; `bit_depth` is that of a uint16 plane
    whose values lie in its low bits. The other options are as for `Marker.verify`. A reader forgets its frames
    once it finds a mark, so the next picture starts afresh.
    """

    def __init__(
        self,
        marker: HasReader,
        *,
        search: str = "full",
        bgr: bool = False,
        bit_depth: int | None = None,
        checker: Checker = check_tag,
        trace: Trace | None = None,
    ) -> None:
        if not isinstance(reader := getattr(marker, "reader", None), Reader):
            raise InputError("streams and video files need a Marker of the model 'lattice'")
        self._reader, self._search, self._trace = reader, check_search(search), trace
        self._checker = usable(checker, (carrier.key for carrier in reader.carriers))
        self._bgr, self._bit_depth = bgr, bit_depth
        self.tag_checks = 0  # so far; each is a false accept with probability 2^-40
        self.reset()

    def read(self, frame: np.ndarray) -> Result:
        """Search this frame, which may have moved since the last, as a hand-held print does."""
        return self._take(self.views(frame), live)

    def add(self, frame: np.ndarray) -> None:
        """Pool a frame of steady video without searching it, which is much quicker. See `verdict`."""
        self._take(self.views(frame), lambda frames, search: Plan())

    def verdict(self) -> Result:
        """Search the pooled frames."""
        checks, plan = Checks(self._checker, self._trace), Plan(steady=self._search)
        return self._conclude(self._read_pools(plan, checks) if self._pictures.frames else Result(), checks)

    def first_mark(self, samples: Iterable[Sample]) -> Result:
        """Return the first mark in a recording, and take no more of its frames."""
        for sample in samples:
            if result := self._take(sample.views, recorded, sample.is_key):
                return result
        return self.verdict() if self._unsearched else Result()

    def screen(self, views: Views) -> Result:
        """Search a sample of a video that is to be stamped."""
        return self._take(views, screening)

    def rival(self, frames: Iterable[Views], known: Iterable[Result]) -> Result:
        """Return the mark of these frames, even if a codec has kept enough of the `known` ones to drown it."""
        words = np.array([code_signs(each.payload, each.tag) for each in known if each.payload and each.tag])
        checks, shares = Checks(self._checker, self._trace), np.linalg.pinv(words, 1e-4)
        checks.with_earlier = lambda soft_bits, key: soft_bits - soft_bits @ shares @ words
        self.reset()
        for views in frames:
            if self._pictures.shape != views.shape:
                self.reset()
            self._pictures.pool(views)
        return self._conclude(self._read_pools(Plan(steady=self._search), checks), checks)

    def reset(self) -> None:
        """Forget all frames."""
        self._pictures = PicturePool(self._reader.filter, self._search)
        self._bits, self._stack = BitPool(), Stack()
        self._unsearched = 0  # frames pooled since the hardest search
        self._is_glimpsed = False  # whether the last frame that was searched alone seemed to hold a mark

    def views(self, frame: np.ndarray) -> Views:
        depth = self._bit_depth
        luma = Luma.of_plane(frame, bit_depth=depth) if depth else Luma.of_image(frame, self._bgr)
        return self._reader.views(check_size(luma))

    def presence(self, views: Views, result: Result) -> float:
        """Return how clearly one frame holds a mark that was read, in standard deviations of chance."""
        return presence(result, views, self._reader.carriers)

    @one_blas_thread
    def _take(self, views: Views, schedule: Schedule, is_key: bool = False) -> Result:
        if self._pictures.shape != views.shape:
            self.reset()
        plan, checks = schedule(self._pictures.frames + 1, self._search), Checks(self._checker, self._trace)
        if schedule is recorded and self._is_glimpsed and self._pictures.frames < MEMORY_FRAMES:
            plan = plan._replace(alone=self._search)  # a mark that moves adds up only as soft bits
        result, hint = Result(), None
        if plan.alone:
            self._bits.next_frame()
            checks.with_earlier = self._bits.with_earlier
            result = self._reader.read_picture(views, plan.alone, checks)
            checks.with_earlier, hint = None, result.hint
            self._is_glimpsed = checks.lead.evidence > GLIMPSE_EVIDENCE and not checks.trace.unchecked
        if not result:
            self._pictures.pool(views, bool(plan.alone), is_key)
            self._unsearched = 0 if plan.steady == self._search else self._unsearched + 1
            if schedule is live:
                self._stack.add(views)
            result = self._read_pools(plan, checks)
            # A live answer is about this frame, which may show another picture than those before it.
            if result and schedule is live and (own := self.presence(views, result)) < OWN_AGREEMENT:
                result = Result()
                if own < STRANGER_AGREEMENT:
                    self.reset()
        return self._conclude(result or Result(hint=hint), checks)

    def _read_pools(self, plan: Plan, checks: Checks) -> Result:
        if plan.steady:
            return self._reader.read_views(self._pictures.views(plan.steady), plan.steady, checks)
        if plan.tracked and self._stack.frames > 1:
            mean, to_latest = self._stack.picture()
            views = stand_in(mean, self._pictures.shape, self._reader.filter)
            return mapped(self._reader.read_views(views, plan.tracked, checks), to_latest)
        return Result()

    def _conclude(self, result: Result, checks: Checks) -> Result:
        self.tag_checks += checks.spent
        if result:
            self.reset()
        return replace(result, trace=checks.trace)

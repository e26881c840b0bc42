"""The progress of `embed` and `verify`, through a video or over many files."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from lumamark.cli.output import warn

if TYPE_CHECKING:
    from lumamark.folders.recordings import Recording
    from lumamark.media.video.source import Progress
    from lumamark.pipeline.results import Outcome

Done = TypeVar("Done", "Outcome", "Recording")


@contextmanager
def video_progress() -> Iterator[Progress | None]:
    """Yield what draws a bar for each video, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {n:.0f} s of video [{elapsed}<{remaining}]"
    with tqdm(leave=False, dynamic_ncols=True, bar_format=layout, delay=0.1) as bar:

        def advance(done_s: float, length_s: float | None) -> None:
            bar.total = length_s and max(length_s, done_s)
            bar.update(done_s - bar.n)

        yield advance


def follow(
    outcomes: Iterable[Done], show: Callable[[Done], str], count: Callable[[], int] | None
) -> Counter[str]:
    """Show each outcome, and tally the words that `show` returns. With `count`, a terminal gets a bar."""
    bar = None
    if sys.stderr.isatty():
        from tqdm import tqdm

        bar = tqdm(total=count and count(), unit="file", leave=False, dynamic_ncols=True, disable=not count)
    tally: Counter[str] = Counter()
    with nullcontext() if bar is None else bar:
        for outcome in outcomes:
            with nullcontext() if bar is None else bar.external_write_mode():
                if outcome.status == "skipped":
                    warn(f"{outcome.path}: skipped")
                    tally["skipped"] += 1
                    continue
                tally[show(outcome)] += 1
                if outcome.error:
                    warn(outcome.error)
            if bar is not None:
                bar.update()
    if count:
        warn(", ".join(f"{number} {word}" for word, number in tally.items()))
    return tally

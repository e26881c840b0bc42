"""What `embed` and `verify` do with a video file."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli.options import output_for
from lumamark.cli.output import warn
from lumamark.errors import InputError, LumamarkError

if TYPE_CHECKING:
    from lumamark.folders import Outcome, Workers
    from lumamark.marking.marker import Marker

_EXTENSIONS = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".ogv", ".wmv", ".mxf", ".y4m", ".ivf", ".h264", ".264", ".h265", ".hevc"),
}

codec_option = click.option(
    "--codec", help="For video: h264, hevc, vp9, av1, prores or ffv1.  [default: the input's]"
)
crf_option = click.option(
    "--crf", type=int, help="For video: lower is better and larger.  [default: 18 for h264]"
)
preset_option = click.option("--preset", help="For video: the encoder's speed, such as veryfast.")


def is_video(path: str | Path) -> bool:
    """Say whether a file's name is that of a video."""
    return Path(path).suffix.lower() in _EXTENSIONS


@contextmanager
def _progress() -> Iterator[Callable[[float, float | None], None] | None]:
    """Yield what draws a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {n:.0f} s of video [{elapsed}<{remaining}]"
    with tqdm(leave=False, dynamic_ncols=True, bar_format=layout) as bar:

        def advance(done_s: float, length_s: float | None) -> None:
            bar.total = length_s and max(length_s, done_s)
            bar.update(done_s - bar.n)

        yield advance


def embed_video(
    marker: Marker, source: str, output: str, payload: bytes | None, force: bool, **encoding: Any
) -> Outcome:
    """Stamp one video. `output` may be a folder."""
    from lumamark import video
    from lumamark.folders import Outcome

    target = output_for(source, output)
    with _progress() as progress:
        stamped = video.embed_file(
            marker,
            source,
            target,
            payload,
            encoding=video.Encoding(**encoding),
            overwrite=force,
            progress=progress,
        )
    return Outcome(Path(source), "marked", None, target, stamped.payload, stamped.notes)


def naming_skipped(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Warn of each video that a folder run passes over, so that nobody takes it for stamped."""
    for outcome in outcomes:
        if outcome.status == "skipped" and is_video(outcome.path):
            warn(f"{outcome.path}: not stamped; give a video to `lumamark embed` by itself")
        yield outcome


def verify_paths(workers: Workers, names: Iterable[str], **reading: Any) -> Iterator[Outcome]:
    """Read files and folders in order: pictures on the workers, and videos here."""
    from lumamark import folders

    marker = cache(workers.recipe.build)

    def read(path: Path) -> Outcome:
        if reading["manifest"] is not None or reading["trust_anchors"] is not None:
            error = InputError(f"{path}: --manifest and --c2pa-trust check pictures, and this is a video")
            return folders.Outcome(path, "failed", error)
        return _verify_video(marker(), path, reading["search"], reading["find_all"])

    for videos, run in itertools.groupby(map(Path, names), lambda path: is_video(path) and not path.is_dir()):
        if videos:
            yield from map(read, run)
            continue
        with_videos: set[Path] = set()
        for outcome in folders.verify_paths(workers, run, **reading):
            if outcome.status == "skipped" and is_video(outcome.path) and outcome.path.is_file():
                with_videos.update(outcome.path.parents)
                yield read(outcome.path)
            elif outcome.path not in with_videos:  # else the complaint that a folder holds no picture
                yield outcome


def _verify_video(marker: Marker, path: Path, search: str, find_all: bool) -> Outcome:
    """Read one video's first mark, or all of them by time."""
    from lumamark import video
    from lumamark.folders import Outcome
    from lumamark.video.report import VideoReport

    try:
        with _progress() as progress:
            if find_all:
                spans = tuple(video.list_spans(marker, path, search=search, progress=progress))
                report = VideoReport(tuple(span.result for span in spans), spans=spans)
            else:
                result = video.verify_file(marker, path, search=search, progress=progress)
                report = VideoReport((result,) if result else ())
    except LumamarkError as error:
        return Outcome(path, "failed", error)
    return Outcome(path, "read", report=report)

"""A stamped clip, and copies of it: spliced, painted or honest, then resized and encoded as a sharing site would."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np

from lumamark.marking.marker import Marker
from lumamark.media.video.encoding import Encoding
from lumamark.media.video.source import open_source
from lumamark.pipeline.results import Mark
from lumamark.pipeline.stamping import embed_file
from lumamark.pipeline.verifying import verify_file
from lumamark.records import Listing, Manifest
from lumamark.records.timeline.footage import Footage
from lumamark_calibration.bench.video import cameras

CRF, RESIZE = 28, 0.75
FOREIGN = -1  # in a list of frames

_HAND_HELD_S = 15

Painter = Callable[[int, np.ndarray], None]  # changes a frame's luma, given its place in the copy


@dataclass
class Clip:
    """All files lie in `folder`, and one that is there already is not made again."""

    marker: Marker
    source: Path
    folder: Path
    preset: str

    @cached_property
    def stamped(self) -> Path:
        if not (path := self.folder / "stamped.mp4").exists():
            with Manifest(self.folder / "manifest.jsonl", write=True) as manifest:
                embed_file(
                    self.marker,
                    self.source,
                    path,
                    encoding=Encoding("h264", preset=self.preset),
                    manifest=manifest,
                )
        return path

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(self.stamped.with_name("manifest.jsonl"))

    @cached_property
    def rate(self) -> Fraction:
        with open_source(self.stamped) as video:
            return video.frame_rate

    @cached_property
    def honest(self) -> Mark:
        """The whole clip's copy, with its summaries."""
        return verify_file(self.marker, self.encoded("whole", None), glimpse=True).marks[0]

    @property
    def footage(self) -> Footage:
        assert isinstance(self.honest.glimpse, Footage)
        return self.honest.glimpse

    def encoded(
        self,
        name: str,
        order: Sequence[int] | None,
        rate: Fraction | None = None,
        other: Clip | None = None,
        paint: Painter | None = None,
    ) -> Path:
        """Write these frames, or all. `FOREIGN` stands for the next of `other`'s unmarked frames."""
        if (path := self.folder / f"{name}.mp4").exists():
            return path
        frames: Iterable[np.ndarray] = _decoded(self.stamped)
        if order is not None:
            wanted = set(order)
            kept = {at: each for at, each in zip(range(max(order) + 1), frames, strict=False) if at in wanted}
            height, width = kept[max(order)].shape
            foreign = _decoded((other or self).source, (width, height * 2 // 3))
            frames = (next(foreign) if at == FOREIGN else kept[at].copy() for at in order)
        with av.open(part := path.with_name("part.mp4"), "w") as output:
            track = output.add_stream("libx264", rate or self.rate, {"crf": str(CRF), "preset": self.preset})
            encoder = track.codec_context
            for number, planes in enumerate(frames):
                if paint:
                    paint(number, planes[: len(planes) * 2 // 3])
                frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
                if not number:
                    encoder.width, encoder.height = (
                        2 * round(RESIZE * side / 2) for side in (frame.width, frame.height)
                    )
                output.mux(
                    track.encode(frame.reformat(encoder.width, encoder.height, interpolation="BICUBIC"))
                )
            output.mux(track.encode(None))
        return part.rename(path)

    def verdict(self, path: Path) -> Listing | None:
        """Return what `verify` says, or None if it finds no mark."""
        return next(iter(verify_file(self.marker, path, manifest=self.manifest).listings), None)

    def spliced_verdict(self, order: Sequence[int], other: Clip) -> Listing:
        """The same for frames of the honest copy in this order, which are not encoded again."""
        samples, details = self.footage.samples[list(order)], self.footage.details[list(order)]
        for ours, theirs in ((samples, other.footage.samples), (details, other.footage.details)):
            for at, frame in zip(np.flatnonzero(np.equal(order, FOREIGN)), theirs, strict=False):
                ours[at] = cv2.resize(frame, ours.shape[:0:-1], interpolation=cv2.INTER_AREA)
        footage = Footage(self.footage.shape, np.arange(len(order) + 1) / float(self.rate), samples, details)
        return self.manifest.check(self.marker.keys, self.honest.result, footage)


def hand_held(source: Path, folder: Path, seed: int) -> Path:
    """Write a clip's start as a hand-held camera would have filmed it."""
    if not (path := folder / f"{source.stem}-hand-held-{seed}.mp4").exists():
        footage = cameras.Footage.of(source, _HAND_HELD_S).shaken(np.random.default_rng(seed))
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(footage.encoded(crf=12, preset="ultrafast"))
    return path


def _decoded(path: Path, size: tuple[int, int] | tuple[()] = ()) -> Iterator[np.ndarray]:
    with open_source(path) as video:
        for frame in video.frames():
            yield frame.reformat(*size, format="yuv420p").to_ndarray()

"""What is kept of a video that is examined, to lay along a timeline. It needs no record, so a worker can take it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from lumamark.pixels.luma import Luma, Shape
from lumamark.records.timeline.details import DETAIL_SAMPLES, detail_of
from lumamark.records.timeline.summaries import grid_for

FINE = 2  # samples along a cell's side, so that a copy of another shape can be resampled
DETAIL_STEPS = 3  # in a byte, to each of `detail_of`'s
MAX_FRAMES = 220_000  # two hours at 30 frames a second, which take 850 MB here


@dataclass(frozen=True)
class Footage:
    shape: Shape  # of its first frame
    times_s: np.ndarray = field(repr=False)  # [frames + 1]: when each begins, and when the last ends
    samples: np.ndarray = field(repr=False)  # [frames, rows, columns] uint8
    details: np.ndarray = field(repr=False)  # [frames, rows / FINE, columns / FINE] uint8
    is_all: bool = True  # whether this is all that a player shows of the file

    @property
    def length_s(self) -> float:
        return float(self.times_s[-1] - self.times_s[0])

    @classmethod
    def of(cls, frames: Iterable[tuple[float, Luma]]) -> Footage:
        """Take at least one frame, each with its time."""
        frames, times_s, data, details = iter(frames), list[float](), bytearray(), bytearray()
        first = next(frames)
        rows, columns = grid_for(first[1].shape)
        for time_s, luma in itertools.chain([first], itertools.islice(frames, MAX_FRAMES - 1)):
            times_s.append(max(time_s, times_s[-1] + 1e-4) if times_s else time_s)
            finest = np.maximum(luma.grid((DETAIL_SAMPLES * rows, DETAIL_SAMPLES * columns)), 0)
            data += cv2.convertScaleAbs(
                cv2.resize(finest, (FINE * columns, FINE * rows), interpolation=cv2.INTER_AREA)
            ).data
            details += cv2.convertScaleAbs(detail_of(finest), alpha=DETAIL_STEPS).data
        times_s.append(times_s[-1] + (float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0.04))
        samples = np.frombuffer(data, np.uint8).reshape(-1, FINE * rows, FINE * columns)
        maps = np.frombuffer(details, np.uint8).reshape(-1, rows, columns)
        return cls(first[1].shape, np.array(times_s), samples, maps, next(frames, None) is None)

"""`Recording`: stamp a live stream, and sign its timeline as the frames pass."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from lumamark.errors import InputError
from lumamark.marking.format.payload import check_payload
from lumamark.marking.stamp import Stamper, StreamWriter
from lumamark.pixels.frames import FrameFormat
from lumamark.pixels.luma import Luma, Shape
from lumamark.records.appending import append
from lumamark.records.fields import check_fields
from lumamark.records.record import Record
from lumamark.records.timeline.pieces import Cutter, Piece, Signer
from lumamark.records.timeline.summaries import grid_for
from lumamark.storage import StrPath

ROLL_OVER_S = 600.0

_MAX_ROLL_OVER_S = 86_400.0
_MAX_WAITING = 16  # pieces, about a minute; beyond that `stamp` waits for the disk
_SUMMED_ROWS = 180  # at least; of a taller frame, only every second or further row is summarised
_FASTEST_CLOCKED_FPS = 75  # frames that come faster with no times are taken to be played at the usual rate
_USUAL_FPS = 30


class Recording:
    """Stamps one stream's frames in place, under one ID, and appends their timeline to a manifest. Close it.

    Frames and options are as for `StreamWriter`. `payload` is the ID, or a function that gives each new one; by
    default they are random. After `roll_over_s`, or when the frames' size changes or their time goes back, the stream
    goes on as a new recording. A thread signs and writes, and the next call raises its failure.
    """

    def __init__(
        self,
        marker: Stamper,
        manifest: StrPath,
        layout: FrameFormat | None = None,
        *,
        payload: bytes | Callable[[], bytes] | None = None,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
        boost: float = 1.0,
        roll_over_s: float = ROLL_OVER_S,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(layout, FrameFormat | None):
            raise InputError(f"a recording's layout is a FrameFormat, not {type(layout).__name__}")
        if not (isinstance(roll_over_s, float | Real) and 1 <= roll_over_s <= _MAX_ROLL_OVER_S):
            raise InputError(f"roll_over_s is from 1 to {_MAX_ROLL_OVER_S:g} seconds, not {roll_over_s!r}")
        if layout:
            bit_depth, msb_aligned = layout.bit_depth, layout.msb_aligned
        self._coding: dict[str, Any] = {
            "limited_range": limited_range,
            "bit_depth": bit_depth,
            "msb_aligned": msb_aligned,
        }
        self._key, self._layout, self._roll_over_s = marker.key, layout, roll_over_s
        self._manifest, self._fields = Path(manifest).absolute(), check_fields(fields)
        self._ids: bytes | Callable[[], bytes] = marker.key.random_payload if payload is None else payload
        self._new_writer: Callable[[bytes], StreamWriter] = partial(
            StreamWriter, marker, boost=boost, **self._coding
        )
        self._closed = self._is_timed = False
        self._first_s = self._latest_s = 0.0
        self._before = b""
        self._cutter: Cutter | None = None
        self._writer, self._signer = self._next()
        append(self._manifest)
        self._disk = ThreadPoolExecutor(1, "lumamark-recording")
        self._writes: deque[Future[None]] = deque()

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def payload(self) -> bytes:
        """The ID that frames now get."""
        return self._signer.payload

    def stamp(self, frame: Any, time_s: float | None = None) -> None:
        """Stamp the next frame. `time_s` is when it was taken, on any steady clock; by default, now."""
        if self._closed:
            raise InputError("this recording is closed")
        if time_s is not None and not (isinstance(time_s, float | Real) and math.isfinite(time_s)):
            raise InputError(f"a frame's time is a number of seconds, not {time_s!r}")
        now_s = time.monotonic() if time_s is None else float(time_s)
        plane = self._layout.luma(frame) if self._layout else frame
        if not isinstance(plane, np.ndarray):
            raise InputError(f"a recording takes frames in the host's memory, not {type(plane).__name__}")
        self._collect(_MAX_WAITING)
        if self._cutter and (
            plane.shape != self._cutter.shape
            or not self._latest_s <= now_s < self._first_s + self._roll_over_s
        ):
            self._roll_over(now_s - self._latest_s, (plane.shape[0], plane.shape[1]))
        self._writer.stamp(plane)
        self._latest_s, self._is_timed = now_s, time_s is not None
        cutter = self._cutter or self._open((plane.shape[0], plane.shape[1]))
        step = max(len(plane) // _SUMMED_ROWS, 1)
        luma = Luma.of_plane(plane[step // 2 :: step], **self._coding)
        if piece := cutter.add(luma, now_s - self._first_s):
            self._write(piece, self._signer, self._before)

    def close(self) -> None:
        """Sign what is left, and return once all is on the disk."""
        if not self._closed:
            self._closed = True
            if self._cutter:
                self._write(self._cutter.rest(), self._signer, self._before, last=True)
            self._disk.shutdown()
            self._collect(0)

    def _next(self) -> tuple[StreamWriter, Signer]:
        payload = check_payload(self._ids() if callable(self._ids) else self._ids, self._key)
        return self._new_writer(payload), Signer(self._key, payload)

    def _open(self, shape: Shape) -> Cutter:
        self._cutter, self._first_s = Cutter(shape), self._latest_s
        video = {
            "timelines": [self._signer.entry(shape, self._cutter.grid)],
            "start_ms": max(time.time_ns() // 10**6, 0),
        }
        self._append(partial(Record.sign, self._key, self.payload, None, self._fields, video=video))
        return self._cutter

    def _roll_over(self, pause_s: float, shape: Shape) -> None:
        """Link the two recordings, so that a reader can join them, unless their summaries differ in shape."""
        cutter, signer, before = self._cutter, self._signer, self._before
        assert cutter is not None
        self._writer, self._signer = self._next()
        linked = grid_for(shape) == cutter.grid
        self._cutter, self._before = None, signer.link if linked else b""
        piece = cutter.rest(pause_s if 0 <= pause_s < _MAX_ROLL_OVER_S else None)
        self._write(piece, signer, before, last=True, after=self._signer.link if linked else b"")

    def _write(
        self, piece: Piece, signer: Signer, before: bytes, last: bool = False, after: bytes = b""
    ) -> None:
        if not self._is_timed and len(piece.cells) > _FASTEST_CLOCKED_FPS * piece.length_s:
            piece = replace(piece, length_s=len(piece.cells) / _USUAL_FPS)
        self._append(lambda: signer.sign(piece.packed(), last, before, after))

    def _append(self, record: Callable[[], Record]) -> None:
        self._writes.append(self._disk.submit(lambda: append(self._manifest, record().to_bytes())))

    def _collect(self, waiting: int) -> None:
        """Raise the failure of a write that has ended, and wait until only so many are left."""
        while self._writes and (self._writes[0].done() or len(self._writes) > waiting):
            self._writes.popleft().result()

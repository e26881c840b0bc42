"""A stamper's side of a timeline: cutting frames into pieces, and signing each after the one before."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lumamark.keys import Key
from lumamark.marking.format.payload import tag
from lumamark.pixels.luma import Luma, Shape
from lumamark.records.lines import Line
from lumamark.records.record import Record
from lumamark.records.timeline.details import DETAIL_SAMPLES, Details, detail_of
from lumamark.records.timeline.summaries import MAX_FRAMES, grid_for, pack

PIECE_MS = 4000
BYTES_PER_S = 1200  # before Base64

_LINE_BYTES = 300  # that each piece gives up, towards the 800 that its line adds
_USUAL_FRAME_MS = 40
_DETAIL_MS, _DETAIL_FRAMES = 220, 20  # after either, a frame's detail is mapped


@dataclass(frozen=True)
class Piece:
    """A few seconds of summaries, not yet packed."""

    times_ms: list[int]  # as `Run` has them
    cells: list[np.ndarray]
    details: dict[int, np.ndarray]  # by frame
    length_s: float  # for which it may spend bytes

    def packed(self) -> bytes:
        details = Details(np.array([*self.details]), np.array([*self.details.values()]))
        return pack(
            self.times_ms, np.array(self.cells), details, round(BYTES_PER_S * self.length_s) - _LINE_BYTES
        )


class Cutter:
    """Takes one track's frames. All are summarised on the first one's grid, whatever their own size."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.grid = shape, grid_for(shape)
        self._times_ms: list[int] = []
        self._cells: list[np.ndarray] = []
        self._details: dict[int, np.ndarray] = {}
        self._frame_ms = _USUAL_FRAME_MS

    def add(self, luma: Luma, time_s: float) -> Piece | None:
        """Take a frame, and return the piece that ends as it begins, if one does."""
        time_ms, piece = max(round(1000 * time_s), *self._times_ms[-1:], 0), None
        if self._cells:
            self._frame_ms = time_ms - self._times_ms[-1]
            if time_ms - self._times_ms[0] >= PIECE_MS or len(self._cells) == MAX_FRAMES:
                piece = self.rest()
        self._times_ms.append(time_ms)
        index, mapped = len(self._cells), next(reversed(self._details), -_DETAIL_FRAMES)
        if index - mapped >= _DETAIL_FRAMES or time_ms - self._times_ms[mapped] >= _DETAIL_MS:
            self._details[index] = detail_of(
                luma.grid((DETAIL_SAMPLES * self.grid[0], DETAIL_SAMPLES * self.grid[1]))
            )
        self._cells.append(luma.grid(self.grid))
        return piece

    def rest(self, last_s: float | None = None) -> Piece:
        """Return the frames that no piece has yet. The last lasts as long as the one before, or `last_s`."""
        self._frame_ms = self._frame_ms if last_s is None else round(1000 * last_s)
        times_ms, cells = [*self._times_ms, self._times_ms[-1] + self._frame_ms], self._cells
        details, self._times_ms, self._cells, self._details = self._details, [], [], {}
        return Piece(times_ms, cells, details, min(times_ms[-1] - times_ms[0], 2 * PIECE_MS) / 1000)


@dataclass
class Signer:
    """Signs one timeline's pieces, in order."""

    key: Key
    payload: bytes
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    _number: int = 0
    _previous: str | None = None

    @property
    def link(self) -> bytes:
        """All that a reader needs to find this timeline and open it: its name, its ID's tag, and its ID."""
        return bytes.fromhex(self.name) + (tag(self.payload, self.key) or b"") + self.payload

    def entry(self, shape: Shape, grid: Shape) -> Line:
        """Return what the video's record says of this timeline."""
        return {"name": self.name, "size": list(shape[::-1]), "grid": list(grid[::-1])}

    def sign(self, packed: bytes, last: bool = False, before: bytes = b"", after: bytes = b"") -> Record:
        """`before` and `after` are the `link`s of the recordings from and to which the stream rolled over."""
        facts = {"timeline": self.name, "number": self._number, "previous": self._previous, "last": last}
        links = b"".join(bytes([len(each)]) + each for each in (before, after))
        record = Record.sign_piece(self.key, self.payload, facts, links + packed)
        self._number, self._previous = self._number + 1, record.digest[:16].hex()
        return record


@dataclass
class Timeline:
    """A whole track's packed pieces, kept until its file has been read back."""

    cutter: Cutter
    packed: list[bytes] = field(default_factory=list)

    def add(self, luma: Luma, time_s: float) -> None:
        if piece := self.cutter.add(luma, time_s):
            self.packed.append(piece.packed())

    def finished(self) -> Timeline:
        self.packed.append(self.cutter.rest().packed())
        return self


def signed(timelines: Sequence[Timeline], key: Key, payload: bytes) -> tuple[list[Record], Line | None]:
    """Return the pieces of a file's timelines, and what its record says of them."""
    pieces, entries = [], []
    for each in timelines:
        signer = Signer(key, payload)
        entries.append(signer.entry(each.cutter.shape, each.cutter.grid))
        pieces += [
            signer.sign(data, last=number == len(each.packed)) for number, data in enumerate(each.packed, 1)
        ]
    return pieces, {"timelines": entries} if entries else None

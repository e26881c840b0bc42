"""A reader's side of a timeline: its pieces in order, and those of the recordings that it rolled over from and to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lumamark.errors import InputError
from lumamark.keys import Key
from lumamark.marking.format.payload import TAG_BITS
from lumamark.pixels.luma import Shape
from lumamark.records.record import Record
from lumamark.records.timeline.details import Details
from lumamark.records.timeline.summaries import Run, unpack

UNIT = 16  # cells are int16, in this many steps to a grey level

_PEAK_TO_RMS = 3.4
_NAME_BYTES = 8
_TAG_END = _NAME_BYTES + TAG_BITS // 8
_MAX_FRAMES = 500_000  # of one recording, which take 800 MB; what follows counts as missing
_REACH_S = 60.0  # beyond the copy's length, to which the neighbours are followed


class Link(NamedTuple):
    """What finds a timeline, and opens it."""

    name: str
    tag: bytes
    payload: bytes

    @classmethod
    def of(cls, data: bytes) -> Link | None:
        return cls(data[:_NAME_BYTES].hex(), data[_NAME_BYTES:_TAG_END], data[_TAG_END:]) if data else None


Fetch = Callable[[Link], Iterable[Record]]  # the valid, trusted pieces of a timeline, the preferred first


@dataclass(frozen=True)
class Recorded:
    """The summaries that can be believed. Times are seconds from the first frame of the mark's own recording."""

    shape: Shape  # of a frame
    starts_s: np.ndarray  # [frames]
    ends_s: np.ndarray  # [frames]; before a gap, this is not the next frame's start
    cells: np.ndarray  # [frames, rows, columns] int16, in `UNIT`s
    peaks: np.ndarray  # these three as in `Run`
    steps: np.ndarray
    details: Details
    gaps: list[tuple[float, float]]  # the first may start, and the last end, at infinity
    ids: list[tuple[float, str]]  # each recording's start

    @cached_property
    def noise(self) -> np.ndarray:
        """About each frame's RMS error, in grey levels."""
        return np.sqrt(np.square(self.peaks).mean((1, 2))) / _PEAK_TO_RMS


@dataclass
class _Chain:
    """One recording's pieces. Each is opened when it is first needed."""

    link: Link
    key: Key
    grid: Shape
    records: dict[int, Record] = field(default_factory=dict)

    def take(self, records: Iterable[Record]) -> _Chain:
        """Keep one piece of each number. It must name the one before it, unless that is missing."""
        for record in sorted(records, key=lambda each: each.line["piece"]["number"]):
            piece = record.line["piece"]
            earlier = self.records.get(piece["number"] - 1)
            follows = earlier is None or piece["previous"] == earlier.digest[:16].hex()
            if follows and self.records.setdefault(piece["number"], record).line["piece"]["last"]:
                break
        return self

    def runs(self, backwards: bool = False) -> Iterator[Run]:
        frames = 0
        for number in sorted(self.records, reverse=backwards):
            yield (run := unpack(self._opened(number)[2], self.grid))
            if (frames := frames + len(run.cells)) > _MAX_FRAMES:
                return

    @property
    def is_closed(self) -> bool:
        return bool(self.records) and self.records[max(self.records)].line["piece"]["last"]

    def neighbour(self, backwards: bool) -> Link | None:
        if not self.records or not (backwards or self.is_closed):
            return None
        return Link.of(self._opened(max(self.records))[0 if backwards else 1])

    def _opened(self, number: int) -> tuple[bytes, bytes, bytes]:
        data, links = self.records[number].unsealed("piece", self.key, self.link.tag), []
        for _ in range(2):
            end = 1 + int.from_bytes(data[:1], "big")
            links.append(data[1:end])
            data = data[end:]
        return links[0], links[1], data


class _Part(NamedTuple):
    times_s: np.ndarray
    cells: np.ndarray
    peaks: np.ndarray
    steps: np.ndarray
    details: Details
    payload: bytes


def load(link: Link, key: Key, shape: Shape, grid: Shape, fetch: Fetch, copy_s: float) -> Recorded | None:
    """Return a timeline with as much of its neighbours as a copy of this length could show, if it has pieces."""
    own = _Chain(link, key, grid).take(fetch(link))
    parts = [_part(run, 0.0, link) for run in own.runs()]
    if not parts:
        return None
    is_read = len(parts) == len(own.records)
    open_start, open_end = False, not (own.is_closed and is_read)
    for backwards in (True, False) if is_read else (True,):
        chain, border_s, seen = own, 0.0 if backwards else parts[-1].times_s[-1], {link}
        limit_s = abs(border_s) + copy_s + _REACH_S
        while abs(border_s) < limit_s and (further := chain.neighbour(backwards)) and further not in seen:
            seen.add(further)
            chain = _Chain(further, key, grid).take(fetch(further))
            more = _beyond(chain, border_s, limit_s, backwards)
            parts = more[::-1] + parts if backwards else parts + more
            if backwards:
                open_start = not more
            else:
                open_end = not (more and chain.is_closed)
            if not more:
                break
            border_s = more[-1].times_s[0 if backwards else -1]
    return _joined(parts, shape, open_start, open_end)


def _beyond(chain: _Chain, border_s: float, limit_s: float, backwards: bool) -> list[_Part]:
    """Return a neighbour's parts, the nearest first. There are none if its end is lost, and with that its place."""
    parts: list[_Part] = []
    if backwards and not chain.is_closed:
        return parts
    for run in chain.runs(backwards):
        if not parts:
            zero_s = border_s - (run.times_ms[-1] / 1000 if backwards else 0)
        parts.append(_part(run, zero_s, chain.link))
        if np.abs(parts[-1].times_s).max() >= limit_s:
            break
    return parts


def _part(run: Run, zero_s: float, link: Link) -> _Part:
    cells = np.rint(UNIT * run.cells.clip(0, 255)).astype(np.int16)
    return _Part(zero_s + run.times_ms / 1000, cells, run.peaks, run.steps, run.details, link.payload)


def _joined(parts: list[_Part], shape: Shape, open_start: bool, open_end: bool) -> Recorded:
    starts_s, ends_s = (
        np.concatenate([each.times_s[part] for each in parts]) for part in (np.s_[:-1], np.s_[1:])
    )
    if (np.diff(starts_s) < -1e-6).any():
        raise InputError("the timeline is damaged")
    gaps = [(ends_s[each], starts_s[each + 1]) for each in np.flatnonzero(starts_s[1:] - ends_s[:-1] > 1e-4)]
    if open_start or starts_s[0] > 0:
        gaps.insert(0, (-np.inf if open_start else 0.0, starts_s[0]))
    ids = {each.payload.hex(): float(each.times_s[0]) for each in reversed(parts)}
    firsts = np.cumsum([0, *(len(each.cells) for each in parts[:-1])])
    mapped = np.concatenate([first + each.details.frames for first, each in zip(firsts, parts, strict=True)])
    return Recorded(
        shape,
        starts_s,
        ends_s,
        np.concatenate([each.cells for each in parts]),
        np.concatenate([each.peaks for each in parts]),
        np.concatenate([each.steps for each in parts]),
        Details(mapped, np.concatenate([each.details.maps for each in parts])),
        [(float(start), float(end)) for start, end in gaps] + [(float(ends_s[-1]), np.inf)] * open_end,
        sorted((start_s, name) for name, start_s in ids.items()),
    )

"""How often a print reads before a simulated webcam: in one frame, in a hand-held run, and after a swap."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lumamark import Key, Marker
from lumamark.marking.read.frames import StreamReader
from lumamark_calibration import attacks, scenes
from lumamark_calibration.bench.report import table
from lumamark_calibration.camera import raycast, strips
from lumamark_calibration.camera.shots import EIGHT_VIEWS, FRAMES_PER_S, HAND_HELD, SHOTS, Simulator
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.trials import generator, in_parallel

SIMULATORS: dict[str, Simulator] = {"strips": strips.film, "raycast": raycast.film}
_PRINT_SIDE = 1920  # a larger photo is shrunk to this before it is stamped
_RUN_FRAMES = 2 * FRAMES_PER_S
_SWAP_SIDE = 320

Tally = Counter[tuple[str, str]]  # by row and column


@dataclass(frozen=True)
class Job:
    photo: Path
    rooms: Sequence[Path]
    simulator: str
    parts: Sequence[str]
    swaps: int
    seed: int


class _Visit:
    """One photo, printed in landscape with a key and an ID of its own."""

    def __init__(self, job: Job) -> None:
        self._job, self.tally = job, Tally()
        rng = self._chance("stamp")
        self._marker, self._payload = Marker(Key.from_seed(rng.bytes(16)), threads=1), rng.bytes(8)
        photo = load_rgb(job.photo)
        photo = attacks.long_side(photo, min(max(photo.shape), _PRINT_SIDE))
        self._photo = np.ascontiguousarray(np.rot90(photo)) if photo.shape[0] > photo.shape[1] else photo
        self._marked = self._marker.embed(self._photo, self._payload, check=False)

    def _chance(self, *words: str) -> np.random.Generator:
        return generator(self._job.seed, self._job.photo.name, *words)

    def _count(self, row: str, column: str, payload: bytes | None) -> None:
        self.tally[row, column] += payload == self._payload
        self.tally["wrong", ""] += payload not in (self._payload, None)

    def film(self, name: str) -> None:
        """Read a view's first frame, with and without its true geometry, and go on for 2 s if it is hand-held."""
        rng, picture = self._chance(name), attacks.greyscale(self._marked)
        room = attacks.greyscale(load_rgb(self._job.rooms[int(rng.integers(len(self._job.rooms)))]))
        frames = SIMULATORS[self._job.simulator](picture, room, SHOTS[name], rng)
        first, reader = next(frames), StreamReader(self._marker)
        result = reader.read(first.pixels)  # with no frames before it, this is `verify`
        self._count(name, "frame", result.payload)
        straight = first.straightened((picture.shape[0], picture.shape[1]))
        self._count(name, "true", self._marker.verify(straight, search="none").payload)
        if not result:
            self.tally[name, f"hint {result.hint}"] += 1
        if name in HAND_HELD and "runs" in self._job.parts:
            later = (reader.read(frame.pixels) for frame in itertools.islice(frames, _RUN_FRAMES - 1))
            self._count(name, "run", (result or next(filter(None, later), result)).payload)

    def copies(self) -> None:
        """Read the attack suite's recapture before a tiled wall, and a trimmed thumbnail."""
        rng = self._chance("copies")
        wall = np.dstack([strips.wall(SHOTS["tiles"], rng)] * 3)
        trimmed = attacks.jpeg(attacks.long_side(attacks.crop(self._marked, 0.9, rng), 320), 80)
        for name, copy in (("recapture", scenes.recapture(self._marked, rng, wall)), ("trimmed", trimmed)):
            self._count(name, "copy", self._marker.verify(copy).payload)

    def swap(self) -> None:
        """Show three frames too noisy to read alone, and then three of another copy in the very same place."""
        rng = self._chance("swaps")
        plain = attacks.greyscale(attacks.long_side(self._photo, _SWAP_SIDE))
        first, sigma = self._marker.embed(plain, self._payload, check=False), 4.0
        while sigma < 100 and any(
            self._marker.verify(attacks.noise(first, sigma, rng), search="none") for _ in "ab"
        ):
            sigma *= 1.15
        for index in range(self._job.swaps):
            ids, reader = (rng.bytes(8), rng.bytes(8)), StreamReader(self._marker, search="none")
            first = self._marker.embed(plain, ids[0], check=False)
            second = self._marker.embed(plain, ids[1], check=False) if index % 2 else plain
            for _ in range(3):
                reader.read(attacks.noise(first, sigma, rng))
            answers = {reader.read(attacks.noise(second, sigma, rng)).payload for _ in range(3)}
            self.tally["swaps", "all"] += 1
            self.tally["swaps", "wrong"] += bool(answers - {None, ids[1] if index % 2 else None})


def _visit(job: Job) -> Tally:
    visit = _Visit(job)
    for name in SHOTS:
        is_wanted = ("views" if name in EIGHT_VIEWS else "walls") in job.parts
        if is_wanted or (name in HAND_HELD and "runs" in job.parts):
            visit.film(name)
    if "copies" in job.parts:
        visit.copies()
    if "swaps" in job.parts:
        visit.swap()
    return visit.tally


def report(jobs: Sequence[Job], workers: int | None) -> Iterator[str]:
    """Yield the table of views, and a line for each further figure."""
    tally = Tally()
    for each in in_parallel(_visit, jobs, "camera", workers):
        tally.update(each)

    def rate(names: Sequence[str], column: str) -> str:
        if any((name, column) not in tally for name in names):
            return ""
        return f"{100 * sum(tally[name, column] for name in names) / (len(names) * len(jobs)):.0f}"

    def hints(names: Sequence[str]) -> str:
        given = [
            (column[5:], count)
            for (row, column), count in tally.items()
            if [row] == names and "hint" in column
        ]
        return ", ".join(f"{hint.lower()} {count}" for hint, count in sorted(given))

    groups = {name: [name] for name in SHOTS} | {
        "**eight views**": [*EIGHT_VIEWS],
        "**hand-held**": [*HAND_HELD],
    }
    rows = [
        (label, *(rate(names, column) for column in ("frame", "true", "run")), hints(names))
        for label, names in groups.items()
        if rate(names, "frame")
    ]
    if rows:
        yield table(("Read, %", "One frame", "With the true geometry", "Within 2 s", "Hints when not"), rows)
    if tiled := rate(["recapture"], "copy"):
        yield f"The suite's recapture, before tiles: {tiled}%. Trimmed, 320 px: {rate(['trimmed'], 'copy')}%."
    if tally["swaps", "all"]:
        yield f"Wrong IDs after a swap: {tally['swaps', 'wrong']} in {tally['swaps', 'all']}."
    yield f"{len(jobs)} photos, {tally['wrong', '']} wrong IDs. The camera is simulated."

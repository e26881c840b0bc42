"""The recordings under a data folder, split by whether the shipped basis was fitted to them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lumamark.audio.basis import shipped_card
from lumamark.audio.decoding import mono_blocks
from lumamark.errors import InputError
from lumamark_calibration.bench.audio.attacks import Sound, filtered

KINDS = ("speech", "music")
EXCERPT_S = 10


@dataclass(frozen=True)
class Recording:
    name: str
    kind: str
    sound: Sound

    def pieces(self, length_s: float) -> list[Recording]:
        """Cut into equal, separate pieces of `length_s` or more; a shorter recording stays whole."""
        count = max(1, int(self.sound.duration_s // length_s))
        parts = np.array_split(self.sound.samples, count)
        return [Recording(self.name, self.kind, Sound(part, self.sound.rate)) for part in parts]


def load(data: Path, fitted: bool) -> list[Recording]:
    """Read the files in speech/ and music/ that the shipped basis was fitted to, or else all the others."""
    names = shipped_card()["training_files"]
    paths = [path for kind in KINDS for path in sorted((data / kind).glob("[!.]*"))]
    recordings = []
    for path in paths:
        if (path.name in names) == fitted:
            rates, blocks = zip(*mono_blocks(path), strict=True)
            recordings.append(Recording(path.name, path.parent.name, Sound(np.concatenate(blocks), rates[0])))
    return recordings


def joined(recordings: list[Recording], rate: int) -> Sound:
    """Play recordings one after another."""
    return Sound(np.concatenate([filtered(one.sound, rate=rate).samples for one in recordings]), rate)


def long_recordings(recordings: list[Recording]) -> list[Recording]:
    """Return each music track, and all the speech joined into one, if longer than an excerpt."""
    long = [one for one in recordings if one.kind == "music"]
    if talks := [one for one in recordings if one.kind == "speech"]:
        long.append(Recording("all speech", "speech", joined(talks, 16_000)))
    long = [one for one in long if one.sound.duration_s > EXCERPT_S]
    if not long:
        raise InputError(f"excerpts need a recording of more than {EXCERPT_S} s")
    return long


def excerpts(
    long: list[Recording], count: int, rng: np.random.Generator
) -> Iterator[tuple[int, float, Sound]]:
    """Yield excerpts from random places, of each kind by turns, each with its recording's index and its start."""
    groups = [group for kind in KINDS if (group := [i for i, one in enumerate(long) if one.kind == kind])]
    for number in range(count):
        turn, group = number // len(groups), groups[number % len(groups)]
        index = group[turn % len(group)]
        start_s = rng.uniform(0, long[index].sound.duration_s - EXCERPT_S)
        yield index, start_s, long[index].sound.part(start_s, start_s + EXCERPT_S)

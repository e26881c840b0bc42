"""Whether a checked stamp refuses what is already marked, and nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lumamark import Key, Marker
from lumamark.errors import AlreadyMarkedError
from lumamark_calibration import attacks, suite
from lumamark_calibration.bench.report import table
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.trials import generator, in_parallel

_LONG_SIDE = 1920
_ATTACKS_A_PHOTO = 4
_COLUMNS = ("Pictures", "Refused", "Stamped over an ID that read")


def report(photos: Sequence[Path], workers: int | None) -> str:
    counts = sum(in_parallel(_try, list(enumerate(photos)), "refusals", workers), Counter[tuple[str, str]]())
    kinds = sorted({kind for kind, _ in counts})
    rows = [(kind, *(counts[kind, column] for column in _COLUMNS)) for kind in kinds]
    return table(("Input", *_COLUMNS), rows)


def _try(job: tuple[int, Path]) -> Counter[tuple[str, str]]:
    """Stamp a photo, and then some copies of it again. The photos take the attacks in turn."""
    index, photo = job
    rng, image, counts = generator("refusals", photo.name), load_rgb(photo), Counter[tuple[str, str]]()
    image = attacks.long_side(image, min(max(image.shape), _LONG_SIDE))
    key = Key.from_seed(rng.bytes(16))
    fleet, camera, neighbour = (
        Marker(each, threads=1) for each in (key, key.for_device(7), key.for_device(8))
    )

    def stamp(kind: str, marker: Marker, picture: np.ndarray) -> np.ndarray | None:
        counts[kind, "Pictures"] += 1
        try:
            marked = marker.embed(picture, marker.key.prefix + rng.bytes(8 - len(marker.key.prefix)))
        except AlreadyMarkedError:
            counts[kind, "Refused"] += 1
            return None
        counts[kind, _COLUMNS[2]] += picture is not image and fleet.verify(picture).found
        return marked

    marked = stamp("clean photo", camera, image)
    choices = [(tier, name) for tier in ("everyday", "hard") for name in suite.TIERS[tier]]
    for turn in range(0 if marked is None else _ATTACKS_A_PHOTO):
        tier, name = choices[(index * _ATTACKS_A_PHOTO + turn) % len(choices)]
        copy, kind = suite.TIERS[tier][name](marked, rng), name if name == "screenshot" else f"{tier} copy"  # type: ignore[arg-type]
        stamp(f"{kind}, fleet key", fleet, copy)
        stamp(f"{kind}, another device's key", neighbour, copy)
    return counts

"""How often a manifest accepts true copies, and how often it rejects a mark on another picture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lumamark import Key, Marker, Result
from lumamark.pixels.luma import Luma
from lumamark.records.fingerprint import MIN_SIMILARITY, Glimpse, similarity, take_fingerprint
from lumamark_calibration import attacks
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.suite import TIERS

_LONG_SIDE = 1920


@dataclass(frozen=True)
class Copy:
    """A damaged copy from which the mark was read."""

    photo: int
    tier: str
    attack: str
    glimpse: Glimpse
    result: Result


def read_copies(paths: Sequence[Path], tiers: Sequence[str]) -> tuple[list[dict[str, object]], list[Copy]]:
    """Stamp each photo, and return their fingerprints and every attacked copy that still reads."""
    marker, rng = Marker(Key.from_seed(b"fingerprints"), threads=1), np.random.default_rng(0)
    fingerprints, copies = [], []
    for photo, path in enumerate(paths):
        image = load_rgb(path)
        image = attacks.long_side(image, min(_LONG_SIDE, max(image.shape[:2])))
        fingerprints.append(take_fingerprint(Luma.of_image(image)))
        marked = marker.embed(image, photo.to_bytes(8, "big"))
        for tier in tiers:
            for name, attack in TIERS[tier].items():
                damaged = attack(marked, rng)
                if result := marker.verify(damaged):
                    copies.append(Copy(photo, tier, name, Glimpse.of(damaged), result))
    return fingerprints, copies


def rows(paths: Sequence[Path], tiers: Sequence[str], strangers: int) -> Iterator[tuple[str, str, str]]:
    """Yield, for each tier, the shares of copies accepted and of moved marks rejected.

    A moved mark is a perfect transplant: the copy is judged as if it carried another photo's ID.
    """
    fingerprints, copies = read_copies(paths, tiers)
    rng = np.random.default_rng(1)
    for tier in tiers:
        accepted, rejected = [], []
        for copy in (copy for copy in copies if copy.tier == tier):
            others = rng.permutation([photo for photo in range(len(paths)) if photo != copy.photo])
            own, *moved = (
                similarity(fingerprints[photo], copy.glimpse, copy.result) >= MIN_SIMILARITY
                for photo in (copy.photo, *others[:strangers])
            )
            accepted.append(own)
            rejected += [not passed for passed in moved]
        yield tier, _share(accepted), _share(rejected)


def _share(passes: Sequence[bool]) -> str:
    return f"{sum(passes)} of {len(passes)} ({np.mean(passes):.1%})" if passes else "none to judge"

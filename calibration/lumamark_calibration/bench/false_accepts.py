"""Count false accepts: with the real tag, and with a shortened one against the bound."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lumamark import Key, Marker
from lumamark.marking.format import polar
from lumamark.marking.format.payload import TAG_BITS, tag
from lumamark.marking.read.checks import Checker, Checks
from lumamark.marking.read.reader import Reader
from lumamark.marking.read.thresholds import MAX_TAG_CHECKS
from lumamark.pixels.luma import Luma
from lumamark_calibration import attacks
from lumamark_calibration.bench.report import table
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.trials import generator, in_parallel

_KINDS = ("unmarked", "wrong key", "damaged mark")
_BATCH = 50
_KEYS_A_COPY = 10
_SHORT_TAG_BITS = (10, 12, 14)


def report(photos: Sequence[Path], trials: int, search: str, workers: int | None) -> Iterator[str]:
    size = min(_BATCH, -(-trials // len(_KINDS)))
    batches = [(photos[index % len(photos)], index, size, search) for index in range(-(-trials // size))]
    counts = sum(in_parallel(_run_batch, batches, "verdicts", workers), Counter[tuple[str, str]]())
    columns = ("trials", "read", "false accepts", "tag checks")
    rows = [(kind, *(counts[kind, column] for column in columns)) for kind in _KINDS]
    yield table(("Picture", "Trials", "Read correctly", "False accepts", "Tag checks"), rows)
    header = ("Tag bits", "Verdicts", "Tag checks", "False accepts", "Expected", "Bound")
    yield table(header, [_shortened(bits, max(trials // 40, 20)) for bits in _SHORT_TAG_BITS])


def _run_batch(job: tuple[Path, int, int, str]) -> Counter[tuple[str, str]]:
    """Search copies of one photo, with a new reading key each time."""
    photo, index, size, search = job
    rng, image, counts = generator("false accepts", index), load_rgb(photo), Counter[tuple[str, str]]()
    image = attacks.greyscale(attacks.long_side(image, min(max(image.shape), 768)))
    kind = _KINDS[index % len(_KINDS)]
    for trial in range(size):
        marker = Marker(Key.from_seed(rng.bytes(16)), threads=1)
        assert isinstance(marker.reader, Reader)
        payload = rng.bytes(int(rng.integers(1, 33)))
        # The filtered views do not depend on the key, so several wrong keys share them.
        if kind == "damaged mark" or trial % _KEYS_A_COPY == 0:
            stamper = Marker(Key.from_seed(rng.bytes(16)), threads=1) if kind == "wrong key" else marker
            copy = image if kind == "unmarked" else stamper.embed(image, payload, check=False)
            views = marker.reader.views(Luma.of_image(_damaged(copy, rng)))
        verdict = Checks()
        found = marker.reader.read_views(views, search, verdict).payload
        correct = kind == "damaged mark" and found == payload
        counts[kind, "trials"] += 1
        counts[kind, "read"] += correct
        counts[kind, "false accepts"] += found is not None and not correct
        counts[kind, "tag checks"] += verdict.spent
    return counts


def _damaged(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crop, shrink and compress to around the point at which a mark is lost."""
    cropped = attacks.crop(image, min(rng.uniform(0.15, 1.4), 1), rng)
    return attacks.jpeg(attacks.long_side(cropped, int(rng.integers(200, 600))), int(rng.integers(40, 95)))


def short_checker(tag_bits: int) -> Checker:
    """Return a checker that compares only the start of a tag, so that false accepts can be counted."""

    def check(key: Key, payload: bytes, claimed: bytes) -> bool:
        difference = int.from_bytes(tag(payload, key) or b"", "big") ^ int.from_bytes(claimed, "big")
        return not difference >> TAG_BITS - tag_bits

    return check


def _shortened(tag_bits: int, verdicts: int) -> tuple[object, ...]:
    """Feed noise to verdicts until each accepts or has spent its whole allowance."""
    rng = generator("short tag", tag_bits)
    accepts = checks = 0
    for _ in range(verdicts):
        key, verdict = Key.from_seed(rng.bytes(16)), Checks(short_checker(tag_bits))
        decoded = None
        while decoded is None and verdict.spent < MAX_TAG_CHECKS:
            decoded = verdict.decode(rng.standard_normal(polar.CODE_BITS, np.float32), key)
        accepts += decoded is not None
        checks += verdict.spent
    bound = verdicts * min(MAX_TAG_CHECKS / 2**tag_bits, 1)
    return tag_bits, verdicts, checks, accepts, f"{checks / 2**tag_bits:.1f}", f"{bound:.1f}"

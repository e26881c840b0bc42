"""Count the verdicts on honest copies, forgeries and moved marks, and time the comparison."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lumamark import Key, Marker
from lumamark.pixels.luma import Luma
from lumamark.records.compare import compare
from lumamark.records.comparison.differences import SQUARE_LEVELS
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.comparison.verdict import Comparison
from lumamark.records.thumbnail import Thumbnail
from lumamark_calibration import attacks
from lumamark_calibration.bench.edits.cases import Case, cases_of, load, shared
from lumamark_calibration.bench.edits.forgeries import caption
from lumamark_calibration.bench.edits.version_1 import fingerprint_of
from lumamark_calibration.bench.report import table
from lumamark_calibration.trials import generator, in_parallel

_COLUMNS = ("copy", "edited", "edited elsewhere", "moved", "unsure", "not read")
_SQUARES = 4


def verdicts(paths: Sequence[Path], workers: int | None) -> str:
    trios = [(path, paths[index - 1], paths[(index + 1) % len(paths)]) for index, path in enumerate(paths)]
    counts = sum(in_parallel(_count, trios, "edits", workers), Counter[tuple[str, str]]())
    rows = [
        (row, *(counts[row, column] for column in _COLUMNS))
        for row in dict.fromkeys(row for row, _ in counts)
    ]
    return table(("Copies", *_COLUMNS), rows)


def _count(trio: tuple[Path, Path, Path]) -> Counter[tuple[str, str]]:
    """A moved mark is a perfect transplant: an honest copy is judged as if it carried another photo's ID.

    Half of the honest copies are tried so, and a quarter against version 1 lines.
    """
    image, donor, stranger = map(load, trio)
    own, other = (Thumbnail.of(Luma.of_image(each)) for each in (image, stranger))
    own_cells, other_cells = (fingerprint_of(Luma.of_image(each)) for each in (image, stranger))
    counts: Counter[tuple[str, str]] = Counter()
    rng = generator("sample", trio[0].name)
    for case in cases_of(image, donor, trio[0].name):
        row = f"{'forged' if case.forged else 'honest'}: {case.group}"
        if not case.result:
            counts[row, "not read"] += 1
            continue
        glimpse = Glimpse.of(case.image)
        counts[row, _column(comparison := compare(own, glimpse, case.result), case)] += 1
        others = {"version 1: meme text": own_cells} if case.name == "meme text" else {}
        if not case.forged and (draw := rng.random()) < 0.5:
            others["moved mark"] = other
            if draw < 0.25:
                others |= {"version 1: honest": own_cells, "version 1: moved mark": other_cells}
        for name, thumbnail in others.items():
            counts[name, compare(thumbnail, glimpse, case.result).status] += 1
        if case.name == "none" and comparison.smallest_edit_px:
            for number in range(_SQUARES):
                side = comparison.smallest_edit_px * case.image.shape[1] / image.shape[1]
                planted = _with_square(case.image, round(side), generator(trio[0].name, number))
                counts[
                    "a square of the stated size", compare(own, Glimpse.of(planted), case.result).status
                ] += 1
    return counts


def _column(comparison: Comparison, case: Case) -> str:
    """An outline is on the patch if it meets it, and is not far larger."""
    if not comparison.edits or case.box is None:
        return comparison.status
    low, high = np.array(case.box[:2]), np.array(case.box[2:])
    for edit in comparison.edits:
        start, end = np.min(edit.outline, 0), np.max(edit.outline, 0)
        if (
            (start < high).all()
            and (end > low).all()
            and edit.share < 0.02 + 3 * np.prod(high - low) / np.prod(case.image.shape[:2])
        ):
            return "edited"
    return "edited elsewhere"


def _with_square(image: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    top, left = (rng.integers(each - side + 1) for each in image.shape[:2])
    planted = image.copy()
    square = planted[top : top + side, left : left + side]
    square[:] = attacks.to_uint8(square + float(SQUARE_LEVELS if square.mean() < 128 else -SQUARE_LEVELS))
    return planted


def speed(paths: Sequence[Path]) -> str:
    """Time a checked stamp and the comparison by turns, at 1920x1080, in CPU time on one thread."""
    marker, rng = Marker(Key.from_seed(b"edits"), threads=1), np.random.default_rng(0)
    times: dict[str, list[float]] = {}
    for path in paths:
        image = attacks.resize_to(load(path), 1920, 1080)
        thumbnail, start = Thumbnail.of(Luma.of_image(image)), time.process_time()
        marked = marker.embed(image, rng.bytes(8))
        times.setdefault("a checked embed", []).append(time.process_time() - start)
        copies = {
            "the marked picture": marked,
            "a shared crop": shared(attacks.crop(marked, 0.5, rng)),
            "under meme text": caption(marked, image, rng),
        }
        for name, copy in copies.items():
            if result := marker.verify(copy):
                start = time.process_time()
                compare(thumbnail, Glimpse.of(copy), result)
                times.setdefault(f"comparing {name}", []).append(time.process_time() - start)
    return table(
        ("1920x1080", "median ms"),
        [(name, f"{1000 * statistics.median(each):.0f}") for name, each in times.items()],
    )

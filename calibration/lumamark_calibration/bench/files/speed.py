"""What stamping a camera's JPEG costs: beside a plain recode, and on more cores."""

from __future__ import annotations

import io
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from PIL import Image

from lumamark import Key, Marker
from lumamark.cores import usable_cores
from lumamark.files import embed_bytes
from lumamark_calibration import attacks
from lumamark_calibration.bench.child import Children
from lumamark_calibration.photos import load_rgb

_WIDTH, _HEIGHT = 4000, 3000
_QUALITY = 90
_REPEATS = 5
_KEY = Key.from_seed(b"files")


def camera_jpeg(path: Path) -> bytes:
    """Return a photo as a camera would save it: 12 MP, baseline, 4:2:0."""
    output = io.BytesIO()
    Image.fromarray(attacks.resize_to(load_rgb(path), _WIDTH, _HEIGHT)).save(output, "JPEG", quality=_QUALITY)
    return output.getvalue()


def _recode(data: bytes) -> None:
    Image.open(io.BytesIO(data)).save(io.BytesIO(), "JPEG", quality="keep")


def recode_rows(jpegs: dict[str, bytes]) -> Iterator[tuple[str, ...]]:
    """Yield each JPEG's milliseconds for Pillow's decode plus encode, and for stamping on one thread and on all."""
    markers = Marker(_KEY, threads=1), Marker(_KEY)
    for name, data in jpegs.items():
        alone, threaded = (partial(embed_bytes, marker, data, b"8 bytes!") for marker in markers)
        growth = len(threaded().data) / len(data) - 1
        # In turns, so that a busy moment slows all alike.
        calls = partial(_recode, data), alone, threaded
        plain_ms, *stamp_ms = 1000 * np.median(
            [[timeit(call, number=1) for call in calls] for _ in range(_REPEATS)], 0
        )
        yield (
            name,
            f"{plain_ms:.0f}",
            *(f"{ms:.0f} ({ms / plain_ms:.2f}x)" for ms in stamp_ms),
            f"{growth:+.1%}",
        )


def folder_rows(jpegs: Sequence[bytes], count: int, scratch: Path) -> Iterator[tuple[str, ...]]:
    """Yield the seconds of whole `embed` commands over a folder, with one process and with all cores."""
    _KEY.save(scratch / "key")
    (scratch / "in").mkdir()
    for number in range(count):
        (scratch / "in" / f"{number}.jpg").write_bytes(jpegs[number % len(jpegs)])
    times: list[float] = []
    for jobs in dict.fromkeys([1, 2, usable_cores()]):
        times.append(Children(scratch).lumamark(f"embed in -o out --key key --jobs {jobs}").seconds)
        shutil.rmtree(scratch / "out")
        yield str(jobs), f"{times[-1]:.1f}", f"{count / times[-1]:.1f}", f"{times[0] / times[-1]:.2f}"

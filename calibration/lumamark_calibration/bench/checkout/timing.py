"""The cases, and the turns that two checkouts take at each."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

import lumamark
from lumamark.errors import LumamarkError
from lumamark_calibration import attacks
from lumamark_calibration.bench.checkout import worker

HEADER = ("Case", "This, ms", "Other, ms", "Times as fast", "Note")
SIZES = {"2": (1920, 1080), "4K": (3840, 2160), "12": (4000, 3000)}


@dataclass(frozen=True)
class Case:
    label: str
    step: str  # as `worker` names it
    file: str
    calls: int = 1  # in each turn
    turns: int = 7
    threads: int = 1
    keys: int = 1


_FRAME = Case("embed_frame, 4K", "frame", "4K-grey.npy", 8, 15)
_LARGE = Case("embed, check=False, 12 MP RGB", "unchecked", "12.npy", 4, 15)
_FILL = Case("hide, LASSO, 95% of a 12 MP picture's capacity", "fill", "12.npy", turns=1)
PARTS = {
    "stamp": (
        Case("embed, check=False, 1920x1080 RGB", "unchecked", "2.npy", 8, 15),
        Case("embed, check=False, 1920x1080 grey", "unchecked", "2-grey.npy", 8, 15),
        _LARGE,
        Case("embed, check=False, 12 MP grey", "unchecked", "12-grey.npy", 4, 15),
        _FRAME,
    ),
    "check": (Case("embed, 1920x1080", "checked", "2.npy", 2), Case("embed, 12 MP", "checked", "12.npy", 2)),
    "read": (
        Case("verify an uncropped copy", "found", "marked.npy", 8),
        Case("verify a turned crop", "found", "turned.npy", 2),
        Case("verify, not found", "not-found", "2.npy", turns=5),
        Case("verify, not found, 20 keys", "not-found", "2.npy", turns=3, keys=20),
        Case("verify_all, not found", "none-of-all", "2.npy", turns=3),
    ),
    "jpeg": (Case("embed_bytes, 12 MP JPEG", "embed_bytes", "12.jpg"),),
    "lasso": (_FILL,),
    "threads": tuple(
        replace(case, label=f"{case.label}, two threads", threads=2) for case in (_LARGE, _FRAME, _FILL)
    ),
}


class _Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def ms(self, case: Case) -> np.ndarray:
        """Return the CPU time and the wall time of one call, averaged over a turn."""
        assert self._process.stdin and self._process.stdout
        print(case.step, case.file, case.threads, case.keys, case.calls, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise LumamarkError(f"a checkout could not run {case.label!r}")
        return 1000 * np.array(answer.split(), float) / case.calls


@contextmanager
def _started(runtime: Path, folder: Path) -> Iterator[_Worker]:
    search_path = os.pathsep.join(filter(None, [str(runtime), os.environ.get("PYTHONPATH")]))
    environment = {
        **os.environ,
        "PYTHONPATH": search_path,
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, worker.__file__, str(folder)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
    ) as process:
        yield _Worker(process)


def rows(photo: np.ndarray, runtime: Path, cases: Sequence[Case], folder: Path) -> Iterator[tuple[str, ...]]:
    """Time this checkout and the one in `runtime` on resized copies of an RGB photo, which go into `folder`."""
    _write_inputs(photo, folder)
    with _started(Path(lumamark.__file__).parents[1], folder) as this, _started(runtime, folder) as other:
        for case in cases:
            entrants = [(this, case), (other, case)]
            if case.threads > 1:
                entrants.append((this, replace(case, threads=1)))
            elif case.step == "embed_bytes":
                entrants.append((this, replace(case, step="recode")))
            for process, each in entrants * (case.turns > 1):
                process.ms(replace(each, calls=1))  # to warm it
            turns = np.array([[process.ms(each) for process, each in entrants] for _ in range(case.turns)])
            times = turns[..., int(case.threads > 1)]
            ratios, note = np.median(times / times[:, :1], 0), ""
            if case.threads > 1:
                note = f"{ratios[2]:.2f} times as fast as with one"
            elif case.step == "embed_bytes":
                note = f"{1 / ratios[2]:.2f} times as long as Pillow's recode"
            yield case.label, *(f"{ms:,.1f}" for ms in np.median(times, 0)[:2]), f"{ratios[1]:.2f}", note


def _write_inputs(photo: np.ndarray, folder: Path) -> None:
    images = {name: attacks.resize_to(photo, *size) for name, size in SIZES.items()}
    images |= {f"{name}-grey": attacks.greyscale(image) for name, image in images.items()}
    images["marked"] = worker.marker().embed(images["2"], worker.PAYLOAD, check=False)
    images["turned"] = attacks.crop(attacks.rotate(images["marked"], 30), 0.5, np.random.default_rng(0))
    for name, image in images.items():
        np.save(folder / name, image)
    Image.fromarray(images["12"]).save(folder / "12.jpg", quality=90)

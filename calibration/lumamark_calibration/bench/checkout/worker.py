"""A script that runs one case for each line of its input, and prints the CPU and wall seconds.

It runs on either checkout, so it uses only names that 0.1.0 documents. Its argument is the folder of inputs.
"""

from __future__ import annotations

import inspect
import io
import itertools
import sys
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lumamark import Key, Marker, rdh

PAYLOAD = bytes.fromhex("0123456789abcdef")
Call = Callable[[], object]


@cache
def marker(threads: int = 1, keys: int = 1) -> Marker:
    return Marker([Key.from_seed(b"speed %d" % number) for number in range(keys)], threads=threads)


def _expect(call: Call, wanted: bool) -> None:
    if bool(call()) != wanted:
        raise SystemExit("the read that was to be timed gave the wrong verdict; try another photo")


def _frames(stamper: Marker, plane: np.ndarray) -> Call:
    """Each frame is another buffer and gets another payload, as in a camera."""
    planes, numbers = itertools.cycle([plane.copy() for _ in range(8)]), itertools.count()
    return lambda: stamper.embed_frame(next(planes), next(numbers).to_bytes(8, "big"))


def _fill(image: np.ndarray, threads: int) -> Call:
    hide = partial(rdh.hide, predictor="lasso")
    options = {"threads": threads} if "threads" in inspect.signature(hide).parameters else {}
    data = np.random.default_rng(0).bytes(int(0.95 * rdh.capacity(image)))
    hide(image[:256, :256], b"compiles the kernels")
    return partial(hide, image, data, **options)


def _prepare(step: str, path: Path, threads: int, keys: int) -> Call:
    tool = marker(threads, keys)
    if step == "recode":
        data = path.read_bytes()
        return lambda: Image.open(io.BytesIO(data)).save(io.BytesIO(), "JPEG", quality="keep")
    if step == "embed_bytes":
        from lumamark.files import embed_bytes

        return partial(embed_bytes, tool, path.read_bytes(), PAYLOAD)
    image = np.load(path)
    steps: dict[str, Callable[[], Call]] = {
        "unchecked": lambda: partial(tool.embed, image, PAYLOAD, check=False),
        "checked": lambda: partial(tool.embed, image, PAYLOAD),
        "frame": lambda: _frames(tool, image),
        "found": lambda: partial(_expect, partial(tool.verify, image), True),
        "not-found": lambda: partial(_expect, partial(tool.verify, image), False),
        "none-of-all": lambda: partial(_expect, partial(tool.verify_all, image), False),
        "fill": lambda: _fill(image, threads),
    }
    return steps[step]()


def main(folder: Path) -> None:
    cv2.setNumThreads(1)
    prepare = lru_cache(maxsize=2)(_prepare)
    for line in sys.stdin:
        step, name, threads, keys, calls = line.split()
        call = prepare(step, folder / name, int(threads), int(keys))
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        for _ in range(int(calls)):
            call()
        print(time.process_time() - cpu_s, time.perf_counter() - wall_s, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

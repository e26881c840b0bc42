"""How long one call of `trace` takes, from the files and an unopened manifest to the finding."""

from __future__ import annotations

import hashlib
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import lumamark
from lumamark.files import Picture, encode_image
from lumamark.pixels.luma import Luma
from lumamark.records import Manifest, Record
from lumamark.records.thumbnail import Thumbnail
from lumamark_calibration import attacks
from lumamark_calibration.bench.report import table
from lumamark_calibration.bench.tracing.leaks import LEAKS
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.trials import generator

_PHOTOS = 3
_TIMED = ("crop-2-shared", "thumbnail-256", "five", "screenshot")
_YARDSTICK = "verify, not found"


def report(photos: Sequence[Path], recipients: int) -> str:
    """Time originals of 1920x1080 on one thread, in processor time."""
    cv2.setNumThreads(1)
    rng, key = generator("trace speed"), lumamark.Key.from_seed(b"trace speed")
    marker, times = lumamark.Marker(key, threads=1), defaultdict(list)
    payloads = [rng.bytes(8) for _ in range(recipients)]

    def trace(copy: bytes, original: bytes, path: Path) -> None:
        with Manifest(path) as manifest:
            lumamark.trace(copy, original, key, manifest, threads=1)

    with tempfile.TemporaryDirectory() as scratch:
        for number, path in enumerate(photos[:_PHOTOS]):
            data = encode_image(Picture(attacks.resize_to(load_rgb(path), 1920, 1080)), "jpeg", quality=95)
            photo = lumamark.files.decode_image(data).upright()
            thumbnail, sha256 = Thumbnail.of(Luma.of_image(photo)), hashlib.sha256(data).hexdigest()
            manifest = Path(scratch, f"{number}.jsonl")
            manifest.write_bytes(
                b"".join(
                    Record.sign(key, each, thumbnail, source_sha256=sha256).to_bytes() for each in payloads
                )
            )
            marked = [marker.embed(photo, each, check=False) for each in payloads[:5]]
            copies = {
                name: LEAKS[name].damage(attacks.to_uint8(np.mean(marked[: LEAKS[name].culprits], 0)), rng)
                for name in _TIMED
            }
            copies["wrong original"] = attacks.resize_to(load_rgb(photos[-1 - number]), 1920, 1080)
            calls: dict[str, Callable[[], object]] = {_YARDSTICK: partial(marker.verify, photo)}
            for name, copy in copies.items():
                calls[f"trace, {name}"] = partial(trace, encode_image(Picture(copy), "png"), data, manifest)
            for call in list(calls.values())[:2] if number == 0 else ():
                call()  # to load the kernels
            for name, call in calls.items():
                start = time.process_time()
                call()
                times[name].append(1000 * (time.process_time() - start))
    rows = [(name, f"{statistics.median(each):.0f}", f"{max(each):.0f}") for name, each in times.items()]
    return table(("Call", "Median, ms", "Slowest, ms"), rows)

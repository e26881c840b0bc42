"""A new process's CPU time and memory up to its first mark, beside another checkout's."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import lumamark

HEADER = ("New process, 1920x1080", "This", "The other", "Times as quick")
# Each uses only names that 0.1.0 documents.
_START = """
import numpy, lumamark
grey = numpy.add.outer(numpy.arange(1080) % 97, numpy.arange(1920) % 131).astype("uint8")
marker = lumamark.Marker(lumamark.Key.generate(), threads=1)
"""
_END = """
import re, time
print(time.process_time(), re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""
_FRAME, _EMBED = "marker.embed_frame(grey, b'id')", "marker.embed(numpy.dstack([grey] * 3), b'id')"


def rows(other: Path) -> Iterator[Sequence[object]]:
    runtimes = Path(lumamark.__file__).parents[1], other
    with tempfile.TemporaryDirectory() as kept:
        for runtime in runtimes:
            _run(runtime, _FRAME, kept)
        yield _row(
            "first `embed_frame`, kernels cached",
            [[_run(each, _FRAME, kept) for each in runtimes] for _ in range(9)],
        )
    for label, call in (("embed_frame", _FRAME), ("embed", _EMBED)):
        yield _row(
            f"first `{label}`, nothing cached", [[_run(each, call) for each in runtimes] for _ in range(3)]
        )


def _run(runtime: Path, call: str, cache: str = "") -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as empty:
        path = os.pathsep.join([str(runtime), os.environ.get("PYTHONPATH", "")])
        settings = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": cache or empty, "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", _START + call + _END]
        seconds, peak_kib = subprocess.check_output(
            command, env={**os.environ, **settings}, cwd=empty
        ).split()
    return float(seconds), int(peak_kib) * 1024 / 1e6


def _row(label: str, pairs: list[list[tuple[float, float]]]) -> Sequence[object]:
    medians = (map(statistics.median, zip(*runs, strict=True)) for runs in zip(*pairs, strict=True))
    ratio = statistics.median(theirs[0] / ours[0] for ours, theirs in pairs)
    return label, *(f"{seconds:.2f} s, {peak_mb:.0f} MB" for seconds, peak_mb in medians), f"{ratio:.2f}"

"""The time and peak memory of a whole process."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lumamark.errors import LumamarkError

# A child's peak memory starts from its parent's, so a small process stands between the benchmark and it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
_PEAK_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB"


@dataclass(frozen=True)
class Children:
    """Runs processes in a folder, and takes the median of `repeats`."""

    folder: Path
    repeats: int = 1
    environment: Mapping[str, str] | None = None

    def lumamark(self, line: str, status: int = 0) -> Cost:
        """Run a command line, whose words hold no spaces, and insist on its exit status."""
        return self.python("-m", "lumamark", *line.split(), status=status)

    def python(self, *arguments: str, status: int = 0) -> Cost:
        runs = []
        for _ in range(self.repeats):
            done = subprocess.run(
                [sys.executable, "-c", _LAUNCHER, sys.executable, *arguments],
                cwd=self.folder,
                env={**os.environ, **(self.environment or {})},
                capture_output=True,
                text=True,
            )
            if done.returncode != status:
                cause = done.stderr.strip().rpartition("\n")[2]
                raise LumamarkError(f"`{' '.join(arguments)}` gave exit status {done.returncode}. {cause}")
            runs.append(tuple(map(float, done.stdout.split())))
        seconds, peak = map(statistics.median, zip(*runs, strict=True))
        return Cost(seconds, peak * _PEAK_UNIT_BYTES / 1e6)

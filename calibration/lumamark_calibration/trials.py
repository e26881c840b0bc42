"""Stamping photos and reading their damaged copies, repeatably and on all cores."""

from __future__ import annotations

import multiprocessing
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from lumamark import Key, Marker
from lumamark.cores import usable_cores
from lumamark.errors import InputError, naming
from lumamark_calibration import attacks, metrics, suite
from lumamark_calibration.photos import load_rgb

Job = TypeVar("Job")
Answer = TypeVar("Answer")


class Tool(Protocol):
    """A watermarker under test, on HxWx3 RGB uint8."""

    def embed(self, image: np.ndarray, payload: bytes) -> np.ndarray: ...

    def read(self, image: np.ndarray, length: int) -> bytes | None:
        """`length` is for the tools that must be told it."""


class Lumamark:
    """A `Marker` on one thread, with a key of its own for each seed. `check` is off, so nothing is strengthened."""

    def __init__(self, seed: bytes, model: str = "lattice", strength: float = 1.0) -> None:
        self.marker = Marker(Key.from_seed(seed), model, strength, threads=1)

    def embed(self, image: np.ndarray, payload: bytes) -> np.ndarray:
        return self.marker.embed(image, payload, check=False)

    def read(self, image: np.ndarray, length: int) -> bytes | None:
        return self.marker.verify(image).payload


@dataclass(frozen=True)
class Trial:
    """One photo, stamped once and put through some attacks."""

    photo: Path
    make_tool: Callable[[bytes], Tool]  # from a seed
    attack_names: tuple[str, ...]
    payload_bytes: int = 8
    long_side: int | None = None  # a larger photo is shrunk to this first
    with_quality: bool = True
    seed: int = 0


@dataclass(frozen=True)
class Outcome:
    passed: dict[str, bool]  # by attack
    wrong_payloads: int
    quality: metrics.Quality | None


def generator(*words: object) -> np.random.Generator:
    """Return a generator that depends on these words alone, and not on the order of a run."""
    return np.random.default_rng([zlib.crc32(str(word).encode()) for word in words])


def run_trial(trial: Trial) -> Outcome:
    image = load_rgb(trial.photo)
    if trial.long_side and max(image.shape) > trial.long_side:
        image = attacks.long_side(image, trial.long_side)
    rng = generator(trial.seed, trial.photo.name)
    tool, payload = trial.make_tool(rng.bytes(16)), rng.bytes(trial.payload_bytes)
    with naming(trial.photo):
        marked = tool.embed(image, payload)

    read = {}
    for name, attack in suite.select(trial.attack_names).items():
        copy = attack(marked, generator(trial.seed, trial.photo.name, name))
        try:
            read[name] = tool.read(
                cv2.cvtColor(copy, cv2.COLOR_GRAY2RGB) if copy.ndim == 2 else copy, len(payload)
            )
        except InputError:  # the attack left too little to look at
            read[name] = None
    return Outcome(
        {name: answer == payload for name, answer in read.items()},
        sum(answer not in (payload, None) for answer in read.values()),
        metrics.measure(image, marked) if trial.with_quality else None,
    )


def read_rate(outcomes: Iterable[Outcome], attack_names: Iterable[str]) -> float:
    """Return the share of exact payloads over these attacks."""
    names = list(attack_names)
    return float(np.mean([outcome.passed[name] for outcome in outcomes for name in names]))


def in_parallel(
    work: Callable[[Job], Answer], jobs: Sequence[Job], label: str, workers: int | None
) -> list[Answer]:
    """Map `work` over jobs in single-threaded processes, with a progress bar."""
    workers = min(workers or usable_cores(), len(jobs))
    if workers <= 1:
        return [work(job) for job in tqdm(jobs, label, disable=None)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        return list(tqdm(pool.map(work, jobs), label, len(jobs), disable=None))

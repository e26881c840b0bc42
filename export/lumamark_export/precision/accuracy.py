"""A converted model's read rate and distortion, beside those of its FP32 source, on the same trials."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lumamark import GridMarker, Key
from lumamark.backends.card import Card
from lumamark_calibration import attacks, suite, trials
from lumamark_calibration.photos import load_rgb
from lumamark_export.papers.robustness import SUMMARY, measure

_LONG_SIDE = 1024
_QUALITY_TRIALS = 4  # SSIMULACRA2 is slow, and two versions of one mark differ little from photo to photo
_GRID_SIDE = 128
_PSNR_ALLOWANCE_DB = 0.25


@dataclass(frozen=True)
class Figure:
    """One measure of both models."""

    name: str
    source: float
    converted: float
    allowance: float  # how far the converted model may rise or, if negative, fall

    @property
    def passes(self) -> bool:
        return (self.converted - self.source) / self.allowance <= 1


def compare(
    source: Card, converted: Card, photos: Sequence[Path], count: int, jobs: int | None
) -> list[Figure]:
    """Stamp `count` pictures with each model, going round the photos as often as that takes."""
    spread = photos[:: max(1, len(photos) // count)]
    chosen = list(itertools.islice(itertools.cycle(spread), count))
    if source.model == "lattice":
        return _compare_reads(source, converted, chosen, jobs)
    return _compare_bits(source, converted, chosen)


def _compare_reads(source: Card, converted: Card, photos: list[Path], jobs: int | None) -> list[Figure]:
    scored = range(0, len(photos), -(-len(photos) // _QUALITY_TRIALS))
    means = []
    for card in (source, converted):
        tool = partial(trials.Lumamark, model=str(card.path))
        planned = [
            trials.Trial(photo, tool, ("hard",), long_side=_LONG_SIDE, with_quality=seed in scored, seed=seed)
            for seed, photo in enumerate(photos)
        ]
        outcomes = trials.in_parallel(trials.run_trial, planned, card.precision, jobs)
        scores = [(each.quality.psnr_db, each.quality.ssimulacra2) for each in outcomes if each.quality]
        means.append((100 * trials.read_rate(outcomes, suite.TIERS["hard"]), *np.mean(scores, 0).tolist()))
    allowances = {"Hard tier read, %": -1.0, "PSNR, dB": -_PSNR_ALLOWANCE_DB, "SSIMULACRA2": -0.5}
    return [
        Figure(name, before, after, allowance)
        for (name, allowance), before, after in zip(allowances.items(), *means, strict=True)
    ]


def _compare_bits(source: Card, converted: Card, photos: list[Path]) -> list[Figure]:
    """These models' weights are their format, so each must also read what the other stamps."""
    small = {path: attacks.resize_to(load_rgb(path), _GRID_SIDE, _GRID_SIDE) for path in set(photos)}
    key = Key.from_seed(b"precision")

    def run(stamper: Card, reader: Card) -> tuple[float, float]:
        marker = GridMarker(key, reader.path, backend="onnxruntime")
        marker.networks.embedder = GridMarker(key, stamper.path, backend="onnxruntime").networks.embedder
        found = measure(marker, [small[path] for path in photos], _GRID_SIDE, SUMMARY)
        return float(np.mean(list(found.ber_percent.values()))), found.psnr

    (source_ber, source_psnr), (ber, psnr) = run(source, source), run(converted, converted)
    return [
        Figure("BER, %", source_ber, ber, 0.5),
        Figure("BER when FP32 stamps, %", source_ber, run(source, converted)[0], 0.5),
        Figure("BER when FP32 reads, %", source_ber, run(converted, source)[0], 0.5),
        Figure("PSNR, dB", source_psnr, psnr, -_PSNR_ALLOWANCE_DB),
    ]

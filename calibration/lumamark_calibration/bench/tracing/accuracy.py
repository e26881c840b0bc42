"""Whom `trace` names. Each photo has its own key and IDs, and is stamped with no check, so nothing is strengthened."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lumamark import Key, Marker
from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.tracing.original import MIN_LIKENESS, Copy, Original
from lumamark.tracing.suspects import Suspects
from lumamark.tracing.tracer import BOUND
from lumamark_calibration import attacks
from lumamark_calibration.bench.report import table
from lumamark_calibration.bench.tracing.leaks import LEAKS, removals, shared
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.trials import generator, in_parallel

_BOUNDS = (1.0, 0.1, 0.01, BOUND)
_LONG_SIDE = 1920
_WRONG = "wrong original"


@dataclass(frozen=True)
class _Outcome:
    likeness: float
    all_named: bool
    innocents: tuple[int, ...]  # named at each of _BOUNDS


def report(
    photos: Sequence[Path], parts: Sequence[str], leaks: Sequence[str], recipients: int, workers: int | None
) -> str:
    if unknown := set(leaks) - set(LEAKS):
        raise InputError(f"no leak is called {min(unknown)!r}; choose from {', '.join(LEAKS)}")
    pairs = [(photo, photos[index - 1]) for index, photo in enumerate(photos)]
    results = in_parallel(
        partial(_trials, parts=parts, leaks=leaks or list(LEAKS), recipients=recipients),
        pairs,
        "trace",
        workers,
    )
    rows = []
    for name in results[0]:
        outcomes = [result[name] for result in results]
        likeness = [each.likeness for each in outcomes]
        rows.append(
            (
                name,
                f"{sum(each >= MIN_LIKENESS for each in likeness)} of {len(results)}",
                f"{min(likeness):.1f} to {max(likeness):.1f}",
                f"{sum(each.all_named for each in outcomes)} of {len(results)}",
                sum(each.innocents[-1] for each in outcomes),
            )
        )
    tested = [
        each.innocents for result in results for each in result.values() if each.likeness >= MIN_LIKENESS
    ]
    lowered = [
        (f"{bound:g}", len(tested), f"{bound * len(tested):.3g}", sum(each[place] for each in tested))
        for place, bound in enumerate(_BOUNDS)
    ]
    return (
        table(("Copy", "Matches", "Likeness", "All culprits named", "Innocents named"), rows)
        + "\n\n"
        + table(("Bound", "Traces", "Innocents that it allows", "Innocents named"), lowered)
    )


@one_blas_thread
def _trials(
    pair: tuple[Path, Path], parts: Sequence[str], leaks: Sequence[str], recipients: int
) -> dict[str, _Outcome]:
    photo, other = (attacks.long_side(rgb, min(max(rgb.shape), _LONG_SIDE)) for rgb in map(load_rgb, pair))
    rng = generator("trace", pair[0].name)
    marker = Marker(Key.from_seed(rng.bytes(16)), threads=1)
    original = Original(marker, photo)
    at_random = Suspects(marker.key, [rng.bytes(8) for _ in range(recipients)])
    in_sequence = Suspects(marker.key, [number.to_bytes(8, "big") for number in range(recipients)])

    def leaked(name: str, image: np.ndarray) -> tuple[np.ndarray, Suspects, list[bytes]]:
        leak, rng = LEAKS[name], generator("trace", pair[0].name, name)
        suspects = in_sequence if leak.sequential else at_random
        culprits = [
            suspects.payloads[index] for index in rng.choice(recipients, leak.culprits, replace=False)
        ]
        total = sum(marker.embed(image, payload, check=False).astype(np.float32) for payload in culprits)
        return leak.damage(attacks.to_uint8(np.divide(total, len(culprits))), rng), suspects, culprits

    def copies() -> Iterator[tuple[str, np.ndarray, Suspects, list[bytes]]]:
        for name in leaks if "leaks" in parts else ():
            yield name, *leaked(name, photo)
        culprit = at_random.payloads[0]
        if "removal" in parts:
            for amount, forged in removals(marker.embed(photo, culprit, check=False)).items():
                trimmed = attacks.crop(forged, 0.95, rng)
                yield f"removal x{amount:g}", trimmed, at_random, [culprit]
                if amount == 1:
                    yield "removal x1, shared", shared(trimmed), at_random, [culprit]
        for name in ("crop-2-shared", "thumbnail-256") if "wrong" in parts else ():
            yield f"{_WRONG}, {name}", *leaked(name, other)  # with the same key and IDs

    return {name: _outcome(original, Copy(image), *rest) for name, image, *rest in copies()}  # type: ignore[arg-type]


def _outcome(original: Original, copy: Copy, suspects: Suspects, culprits: list[bytes]) -> _Outcome:
    alignment = original.align(copy)
    likeness = alignment.likeness if alignment else 0.0
    layers = original.soft_bits(copy, alignment) if alignment and likeness >= MIN_LIKENESS else {}
    named = [
        {each.payload for each in suspects.named(layers, bound, len(suspects.payloads))} for bound in _BOUNDS
    ]
    return _Outcome(likeness, named[-1] >= set(culprits), tuple(len(each - set(culprits)) for each in named))

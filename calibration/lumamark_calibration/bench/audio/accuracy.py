"""How often each scheme finds a copy, and how often a stranger."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lumamark.errors import InputError
from lumamark_calibration.bench.audio import corpus
from lumamark_calibration.bench.audio.attacks import ATTACKS, EDITS, Sound
from lumamark_calibration.bench.audio.corpus import KINDS, Recording
from lumamark_calibration.bench.audio.schemes import Reading, Scheme
from lumamark_calibration.bench.report import table

_PIECE_S = 4
_PLACED_S = 0.15  # more than one step of Chromaprint's offsets


def _registered(schemes: Sequence[Scheme], recordings: list[Recording]) -> list[tuple[Recording, list]]:
    """Pair each recording with its record in every scheme, leaving out those refused as silent or short."""
    kept = []
    for recording in recordings:
        try:
            kept.append((recording, [scheme.register(recording.sound) for scheme in schemes]))
        except InputError:
            continue
    return kept


def _noises() -> list[Recording]:
    rng, rate = np.random.default_rng(0), 16_000
    sounds = {"silence": np.zeros(8 * rate), "dither": rng.integers(-1, 2, 8 * rate) / 32768}
    for slope in (0, 0.5, 1):  # white, pink and brown
        for take in range(2):
            spectrum = np.fft.rfft(rng.standard_normal(8 * rate))
            shaped = np.fft.irfft(spectrum / (np.arange(len(spectrum)) + 160) ** slope)
            sounds[f"noise {slope} {take}"] = 0.1 * shaped / shaped.std()
    return [Recording(name, "noise", Sound(one.astype(np.float32), rate)) for name, one in sounds.items()]


def unrelated(schemes: Sequence[Scheme], recordings: list[Recording]) -> str:
    """Try short pieces on each other, and long ones on whole files. Sets the thresholds of schemes that have none."""
    short, long = (
        [p for one in recordings for p in one.pieces(s)] + _noises() for s in (_PIECE_S, corpus.EXCERPT_S)
    )
    trials = {
        f"{_PIECE_S} s, each other": (short, _registered(schemes, short)),
        f"{corpus.EXCERPT_S} s, whole files": (long, _registered(schemes, recordings)),
    }
    rows = []
    for column, scheme in enumerate(schemes):
        readings: dict[str, list[Reading]] = {name: [] for name in trials}
        for name, (clips, registered) in trials.items():
            for clip in clips:
                # Two pieces of one talk are unrelated, but a tune repeats itself.
                spares_own = clips is long or clip.kind == "music"
                others = [
                    records[column]
                    for piece, records in registered
                    if piece is not clip and not (spares_own and piece.name == clip.name)
                ]
                readings[name] += scheme.compare(clip.sound, others)
        granted = scheme.threshold is None
        if granted:
            scheme.threshold = max(reading.score for some in readings.values() for reading in some)
        for name, some in readings.items():
            scores = [reading.score for reading in some]
            figures = (f"{value:.1f}" for value in (statistics.median(scores), max(scores), scheme.threshold))
            accepted = "0 by design" if granted else sum(map(scheme.accepts, some))
            rows.append([scheme.name, name, f"{len(scores):,}", *figures, accepted])
    return table(
        ["Scheme", "Clips, against", "Pairs", "Median score", "Highest", "Threshold", "Accepted"], rows
    )


def attacked(schemes: Sequence[Scheme], recordings: list[Recording], piece_s: float) -> str:
    """Register pieces of `piece_s` or more, and verify each one's attacked copy."""
    cases = _registered(schemes, [piece for recording in recordings for piece in recording.pieces(piece_s)])
    rows = []
    for name, attack in ATTACKS.items():
        readings: list[list[Reading]] = [[] for _ in schemes]
        for piece, records in cases:
            copy = attack(piece.sound)
            for scheme, record, column in zip(schemes, records, readings, strict=True):
                column += scheme.compare(copy, [record])
        row = [name]
        for scheme, column in zip(schemes, readings, strict=True):
            row.append(f"{sum(map(scheme.accepts, column))}, {statistics.mean(r.ber for r in column):.1%}")
        own = readings[0]
        rows.append([*row, f"{max(r.ber for r in own):.1%}", f"{min(r.score for r in own):.1f}"])
    counts = " and ".join(f"{sum(piece.kind == kind for piece, _ in cases)} {kind}" for kind in KINDS)
    header = ["Attack", *(scheme.name for scheme in schemes), "Our worst BER", "Our lowest score"]
    return f"Copies found, and mean BER, of {len(cases)} cases ({counts})\n\n{table(header, rows)}"


def excerpts(schemes: Sequence[Scheme], recordings: list[Recording], count: int) -> str:
    """Verify excerpts from random places in each music track, and in all the speech joined into one."""
    long = corpus.long_recordings(recordings)
    records = [[scheme.register(one.sound) for scheme in schemes] for one in long]
    rng = np.random.default_rng(0)
    rows = []
    for name, edit in EDITS.items():
        found: list[Counter[str]] = [Counter() for _ in schemes]
        for index, start_s, excerpt in corpus.excerpts(long, count, rng):
            clip = edit(excerpt, rng)
            for scheme, record, tally in zip(schemes, records[index], found, strict=True):
                (reading,) = scheme.compare(clip, [record])
                if scheme.accepts(reading):
                    tally[long[index].kind] += 1
                    tally["placed"] += (
                        reading.offset_s is not None and abs(reading.offset_s - start_s) <= _PLACED_S
                    )
        cells = (f"{t['speech'] + t['music']} ({t['speech']} + {t['music']}), {t['placed']}" for t in found)
        rows.append([name, *cells])
    header = [f"{corpus.EXCERPT_S} s clip", *(scheme.name for scheme in schemes)]
    return f"Found (speech + music), and placed to within {_PLACED_S} s, of {count} excerpts\n\n{table(header, rows)}"

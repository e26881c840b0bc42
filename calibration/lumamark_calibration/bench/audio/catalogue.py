"""Lookups in a registry's index, beside the exhaustive search of a folder: what they find, their time and memory."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lumamark import audio
from lumamark.audio.stream import RATE, from_samples
from lumamark.records import Catalogue, Registry
from lumamark.records.catalogue import Filing
from lumamark.signing import PublicKey, SigningKey
from lumamark_calibration.bench.audio import corpus, exhaustive, filler
from lumamark_calibration.bench.audio.attacks import EDITS, Sound
from lumamark_calibration.bench.audio.speed import write_wav
from lumamark_calibration.bench.child import Children
from lumamark_calibration.bench.records.postgres import running_postgres
from lumamark_calibration.bench.report import table

_ADDED_AT_ONCE = 3000
_STRANGER = "a stranger"  # an excerpt played backwards, which takes every round of a lookup
_POSTGRES_LOOKUPS = 6


class _Case(NamedTuple):
    samples: np.ndarray  # at RATE
    marks: set[bytes]  # of the real recordings that the exhaustive search finds


def tables(
    recordings: list[corpus.Recording],
    unheard: Sound,
    sizes: Sequence[int],
    lookups: int,
    against: Path | None,
    postgres: bool,
) -> Iterator[str]:
    """Grow a catalogue of the recordings to each size, with certificates that are made up from `unheard`."""
    signer, long = SigningKey.generate(), corpus.long_recordings(recordings)
    real = [audio.register(*one.sound, b"real %d" % number, signer) for number, one in enumerate(long)]
    cases = _cases(long, real, lookups)
    supply = chain(real, filler.certificates(unheard, sizes[-1], signer))
    with tempfile.TemporaryDirectory() as name, Catalogue(Path(name, "audio.db"), create=True) as catalogue:
        folder, adding_s = Path(name), 0.0
        (folder / "certificates").mkdir()
        signer.public_key.save(folder / "signer.pub")
        np.save(folder / "clip.npy", stranger := cases[_STRANGER][0].samples)
        write_wav(folder / "clip.wav", Sound(stranger, RATE))
        for size in sizes:
            while batch := list(islice(supply, min(_ADDED_AT_ONCE, size - catalogue.count()))):
                for certificate in batch:
                    (folder / f"certificates/{certificate.digest.hex()}.lmcert").write_bytes(
                        bytes(certificate)
                    )
                start = time.process_time()
                catalogue.add_all(list(map(Filing, batch)))
                adding_s += time.process_time() - start
            megabytes = (folder / "audio.db").stat().st_size / 1e6
            yield f"{catalogue.count():,} certificates, indexed in {adding_s:.1f} s, in {megabytes:,.0f} MB of SQLite"
            yield _lookups(catalogue, cases, signer.public_key)
            yield _processes(folder, against)
        if postgres:
            with running_postgres() as server, Registry(folder / "audio.db") as registry:
                registry.export(url := server.new_database())
                with Catalogue(url) as copy:
                    few = {kind: some[:_POSTGRES_LOOKUPS] for kind, some in cases.items()}
                    yield "The same in PostgreSQL, whose own work is only in the wall time"
                    yield _lookups(copy, few, signer.public_key)


def _cases(long: list[corpus.Recording], real: list[audio.Certificate], count: int) -> dict[str, list[_Case]]:
    """Each certificate's verdict stands alone, so the real ones show what an exhaustive search of all finds of them."""
    rng, cases = np.random.default_rng(1), {}
    edits = {**EDITS, _STRANGER: lambda sound, _: Sound(sound.samples[::-1], sound.rate)}
    for kind, edit in edits.items():
        clips = [
            np.concatenate(list(from_samples(*edit(one, rng))))
            for _, _, one in corpus.excerpts(long, count, rng)
        ]
        cases[kind] = [_Case(clip, _marks(audio.search(clip, RATE, real, real[0].signer))) for clip in clips]
    return cases


def _marks(matches: list[audio.Match]) -> set[bytes]:
    return {match.mark for match in matches if isinstance(match.mark, bytes)}


def _lookups(catalogue: Catalogue, cases: dict[str, list[_Case]], key: PublicKey) -> str:
    catalogue.search(cases[_STRANGER][0].samples, RATE, key)
    measured: dict[str, list[list[float]]] = {kind: [] for kind in cases}
    for turn in zip(*cases.values(), strict=True):
        for kind, case in zip(cases, turn, strict=True):
            cpu_s, wall_s = time.process_time(), time.perf_counter()
            marks = _marks(catalogue.search(case.samples, RATE, key))
            cpu_s, wall_s = time.process_time() - cpu_s, time.perf_counter() - wall_s
            wrong = sum(not mark.startswith(b"real") for mark in marks)
            measured[kind].append([len(case.marks), len(marks & case.marks), wrong, cpu_s, wall_s])
    measured["all"] = [row for rows in measured.values() for row in rows]
    rows = []
    for kind, values in measured.items():
        counts, times = np.hsplit(np.array(values), [3])
        rows.append([kind, *counts.sum(axis=0).astype(int), *(f"{1000 * s:.0f}" for s in times.mean(axis=0))])
    header = ["10 s clip", "Exhaustive finds", "Index finds of them", "Wrong", "Mean CPU ms", "Mean wall ms"]
    return table(header, rows)


def _processes(folder: Path, against: Path | None) -> str:
    """Time the stranger in fresh processes."""
    verify = "audio verify clip.wav --key signer.pub"
    rows = [
        ["`audio verify --registry`", *_command(Children(folder, 3), f"{verify} --registry audio.db"), ""]
    ]
    checkouts = {"this": Children(folder)}
    if against:
        path = os.pathsep.join(
            filter(None, (str(against.absolute() / "runtime"), os.environ.get("PYTHONPATH")))
        )
        checkouts["other"] = Children(folder, environment={"PYTHONPATH": path})
    for name, children in checkouts.items():
        cost = children.python(
            "-c", f"import runpy; runpy.run_path({exhaustive.__file__!r}, None, '__main__')", "times"
        )
        from_folder_s, in_memory_s, found = json.loads((folder / "times").read_text())
        rows.append(
            [
                f"{name}: `load_certificates` and `search`",
                f"{from_folder_s:.2f}",
                f"{cost.peak_mb:,.0f}",
                found,
            ]
        )
        rows.append([f"{name}: `search` again", f"{in_memory_s:.2f}", "", found])
    if against:
        rows.append(
            ["other: `audio verify FOLDER`", *_command(checkouts["other"], f"{verify} certificates"), ""]
        )
    return table(["A stranger, by checkout", "CPU s", "Peak MB", "Matches"], rows)


def _command(children: Children, line: str) -> tuple[str, str]:
    before = os.times()
    cost, after = children.lumamark(line, status=1), os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return f"{cpu_s / children.repeats:.2f}", f"{cost.peak_mb:,.0f}"

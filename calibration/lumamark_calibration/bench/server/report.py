"""The benchmark's tables."""

from __future__ import annotations

import secrets
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lumamark import files
from lumamark.keys import Key
from lumamark.marking.marker import Marker
from lumamark_calibration import scenes
from lumamark_calibration.bench.report import table
from lumamark_calibration.bench.server import pictures, soak, speed
from lumamark_calibration.bench.server.launching import Request, Server, serving

_PAYLOAD = bytes(range(8))
_CLIENTS = 32


def tables(photo: np.ndarray, parts: Sequence[str], workers: int, requests: int, seed: int) -> Iterator[str]:
    """`requests` is the number of mixed ones; the other parts grow and shrink with it."""
    key, token = Key.from_seed(f"server benchmark {seed}".encode()), secrets.token_hex()
    marker, rng = speed.marker_like_a_workers(key), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        key.save(path := Path(folder, "fleet.key"))
        options = ["--key", path, "--workers", workers, "--max-body-mb", soak.MAX_BODY_MB]
        with serving(options, {"LUMAMARK_TOKEN": token}) as server:
            if "latency" in parts:
                yield _latency(server, marker, photo, token, max(1, requests // 10), rng)
            if "throughput" in parts:
                yield _throughput(server, marker, photo, workers, seconds=requests / 1000)
            if "soak" in parts:
                mix = soak.Mix(marker, photo, token, rng)
                mixed = soak.soak(server, mix, requests, _CLIENTS)
                yield _soak(mixed)
                alone = soak.soak(server, mix, max(requests // 4, soak.STAGES), 1, "marked, 1920x1080")
                yield _disturbance({f"{_CLIENTS} clients, mixed": mixed, "1 client, verify 1920x1080": alone})


def _marked(marker: Marker, photo: np.ndarray, width: int, height: int) -> bytes:
    return files.embed_bytes(marker, pictures.sized(photo, width, height), _PAYLOAD).data


def _latency(
    server: Server, marker: Marker, photo: np.ndarray, token: str, count: int, rng: np.random.Generator
) -> str:
    plain, marked = pictures.sized(photo, 1920, 1080), _marked(marker, photo, 1920, 1080)
    recaptured = pictures.encoded(scenes.recapture(files.decode_image(marked).pixels, rng))
    verify, embed = partial(files.verify_bytes, marker), partial(files.embed_bytes, marker, payload=_PAYLOAD)

    def reading(data: bytes) -> Request:
        return Request("/v1/verify", data)

    stamping = Request(f"/v1/embed?payload={_PAYLOAD.hex()}", plain, (("Authorization", f"Bearer {token}"),))
    small, large = _marked(marker, photo, 640, 480), _marked(marker, photo, 4000, 3000)
    cases: list[tuple[str, Request, Callable[[], object], int]] = [
        ("verify 1920x1080", reading(marked), partial(verify, marked), count),
        ("verify 1920x1080, as a form", reading(marked).as_form(), partial(verify, marked), count // 5),
        ("verify 640x480", reading(small), partial(verify, small), count // 5),
        ("verify 4000x3000", reading(large), partial(verify, large), count // 40),
        ("verify a recapture", reading(recaptured), partial(verify, recaptured), count // 100),
        ("verify 1920x1080, unmarked", reading(plain), partial(verify, plain), count // 200),
        ("embed 1920x1080", stamping, partial(embed, plain), count // 100),
    ]
    rows = []
    for name, request, in_process, times in cases:
        local, served = speed.latencies_ms(server, request, in_process, max(times, 1))
        figures = (np.median(local), np.median(served), np.median(served) - np.median(local))
        tail = f"{np.percentile(served, 99):.1f}" if len(served) >= 100 else ""
        rows.append([name, len(served), *(f"{figure:.1f}" for figure in figures), tail])
    return table(
        ["JPEG, one client", "requests", "in process, ms", "served, ms", "added, ms", "p99, ms"], rows
    )


def _throughput(server: Server, marker: Marker, photo: np.ndarray, workers: int, seconds: float) -> str:
    data = _marked(marker, photo, 1920, 1080)
    local, served = speed.throughputs(server, marker.keys[0], data, workers, seconds)
    names = f"in process, {workers} processes", f"served, {speed.CLIENTS_PER_WORKER * workers} clients"
    rows = [
        [name, f"{rate.per_s:.0f}", f"{rate.per_s / local.per_s:.0%}", f"{rate.cpu_ms:.1f}"]
        for name, rate in zip(names, (local, served), strict=True)
    ]
    return table(["verify 1920x1080 JPEG", "pictures/s", "share", "CPU, ms a picture"], rows)


def _soak(outcome: soak.Outcome) -> str:
    def row(name: str, statuses: Counter[int], wrong: int) -> list[object]:
        answers = ", ".join(str(status) for status in sorted(statuses) if status)
        return [name, statuses.total(), answers, statuses[500], wrong]

    rows = [row(kind, statuses, outcome.wrong[kind]) for kind, statuses in sorted(outcome.statuses.items())]
    rows.append(row("all", sum(outcome.statuses.values(), Counter()), outcome.wrong.total()))
    memory = ", ".join(f"{figure:.0f}" for figure in outcome.memory_mb)
    return (
        table([f"{_CLIENTS} clients", "requests", "statuses", "500s", "wrong"], rows)
        + f"\n\nThe server's allocated memory after each of {soak.STAGES} equal stages: {memory} MB."
    )


def _disturbance(outcomes: dict[str, soak.Outcome]) -> str:
    rows = []
    for name, outcome in outcomes.items():
        quiet, disturbed = (
            np.percentile(outcome.latencies_ms[each] or [np.nan], 99) for each in (False, True)
        )
        figures = f"{quiet:.1f}", f"{disturbed:.1f}", f"{disturbed / quiet:.2f}"
        rows.append([name, *figures, outcome.wrong.total()])
    counts = sum((outcome.nuisances for outcome in outcomes.values()), Counter[str]())
    return (
        table(["honest clients", "p99 alone, ms", "p99 beside the others, ms", "ratio", "wrong"], rows)
        + f"\n\nThe others: {', '.join(f'{count} {kind}' for kind, count in counts.items())}."
    )

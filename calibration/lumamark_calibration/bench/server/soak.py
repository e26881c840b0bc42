"""Many clients with good and bad requests, each of whose answers is checked."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import TypeVar

import numpy as np

from lumamark import files
from lumamark.keys import Key
from lumamark.marking.marker import Marker
from lumamark_calibration import attacks
from lumamark_calibration.bench.server import pictures
from lumamark_calibration.bench.server.launching import Answer, Client, Request, Server
from lumamark_calibration.bench.server.nuisances import nuisances

_T = TypeVar("_T")

MAX_BODY_MB = 8
STAGES = 10
_PAYLOADS = 12
_SIZE = (640, 480)
_FORMATS = ("jpeg", "png", "webp", "tiff", "avif")


@dataclass(frozen=True)
class Case:
    """A request, and the judge of its answer. With no judge, the client hangs up halfway through."""

    request: Request
    is_right: Callable[[Answer], bool] | None


@dataclass
class Outcome:
    statuses: dict[str, Counter[int]] = field(default_factory=dict)  # by kind of request; 0 is a hang-up
    wrong: Counter[str] = field(default_factory=Counter)
    memory_mb: list[float] = field(default_factory=list)  # after each stage
    nuisances: Counter[str] = field(default_factory=Counter)
    # Of the answered requests, by whether nuisances were about.
    latencies_ms: dict[bool, list[float]] = field(default_factory=lambda: defaultdict(list))


def _reads(payload: bytes | None) -> Callable[[Answer], bool]:
    return lambda answer: answer.status == 200 and answer.json()["payload"] == (payload and payload.hex())


def _refuses(*statuses: int) -> Callable[[Answer], bool]:
    return lambda answer: answer.status in statuses and bool(answer.json()["error"])


class Mix:
    """Draws requests. Pictures carry many IDs, so an answer that went to the wrong client would show."""

    def __init__(self, marker: Marker, photo: np.ndarray, token: str, rng: np.random.Generator) -> None:
        self._marker, self._rng = marker, rng
        self._bearer = (("Authorization", f"Bearer {token}"),)
        self._plain = pictures.sized(photo, *_SIZE)
        self._marked = [files.embed_bytes(marker, self._plain, rng.bytes(8)) for _ in range(_PAYLOADS)]
        self._formats = [files.embed_bytes(marker, self._plain, rng.bytes(8), format=f) for f in _FORMATS]
        self._large = files.embed_bytes(marker, pictures.sized(photo, 1920, 1080), rng.bytes(8))
        pixels = files.decode_image(self._formats[1].data).pixels
        self._cropped = pictures.encoded(pixels[40:-40, 90:-30])
        stranger = Marker(Key.from_seed(b"another fleet"), threads=1)
        self._others = [self._plain, files.embed_bytes(stranger, self._plain).data]
        self._bomb = pictures.claiming_size(self._formats[1].data, 30_000, 30_000)
        self._tiny = pictures.encoded(attacks.resize_to(photo, 20, 20))
        self._oversized = self._plain + bytes(MAX_BODY_MB * 10**6)
        self._kinds: dict[str, tuple[float, Callable[[], Case]]] = {
            "marked": (40, self._whole),
            "marked, as a form": (10, self._form),
            "marked, 1920x1080": (4, lambda: _verify(self._large.data, _reads(self._large.payload))),
            "marked, other formats": (3, self._other_format),
            "marked, cropped": (1, lambda: _verify(self._cropped, _reads(self._formats[1].payload))),
            "kiosk frame": (2, self._frame),
            "unmarked, or another key's": (0.5, lambda: _verify(self._one_of(self._others), _reads(None))),
            "embed": (1, self._embed),
            "embed, wrong token": (4, lambda: Case(Request("/v1/embed", self._plain), _refuses(401))),
            "damaged header": (10, self._damaged),
            "truncated": (6, self._truncated),
            "not a picture": (6, lambda: _verify(b"text" + rng.bytes(5000), _refuses(415))),
            "empty": (2, lambda: _verify(b"", _refuses(400))),
            "too small": (2, lambda: _verify(self._tiny, _refuses(422))),
            "too many pixels": (2, lambda: _verify(self._bomb, _refuses(413))),
            "too many bytes": (1, lambda: _verify(self._oversized, _refuses(413))),
            "bad option": (3.5, lambda: Case(Request("/v1/verify?search=x", self._plain), _refuses(400))),
            "client hangs up": (2, lambda: Case(Request("/v1/verify", self._plain), None)),
        }

    @property
    def unmarked(self) -> bytes:
        return self._plain

    def draw(self, count: int, only: str | None = None) -> Iterator[tuple[str, Case]]:
        names = [only] if only else list(self._kinds)
        shares = np.array([self._kinds[name][0] for name in names])
        for index in self._rng.choice(len(names), count, p=shares / shares.sum()):
            yield names[index], self._kinds[names[index]][1]()

    def _one_of(self, choices: list[_T]) -> _T:
        return choices[self._rng.integers(len(choices))]

    def _whole(self, target: str = "/v1/verify") -> Case:
        stamped = self._one_of(self._marked)
        return Case(Request(target, stamped.data), _reads(stamped.payload))

    def _form(self) -> Case:
        case = self._whole()
        return Case(case.request.as_form(), case.is_right)

    def _frame(self) -> Case:
        return self._whole(f"/v1/frames?session={self._rng.bytes(8).hex()}")

    def _other_format(self) -> Case:
        stamped = self._one_of(self._formats[1:])
        return _verify(stamped.data, _reads(stamped.payload))

    def _embed(self) -> Case:
        payload = self._rng.bytes(8)

        def carries_it(answer: Answer) -> bool:
            return (
                answer.status == 200
                and files.verify_bytes(self._marker, answer.body).result.payload == payload
            )

        return Case(Request(f"/v1/embed?payload={payload.hex()}", self._plain, self._bearer), carries_it)

    def _damaged(self) -> Case:
        stamped = self._one_of(self._formats)
        acceptable = (_reads(stamped.payload), _reads(None), _refuses(413, 415, 422))
        request = Request("/v1/verify?search=none", pictures.damaged(stamped.data, self._rng))
        return Case(request, lambda answer: any(judge(answer) for judge in acceptable))

    def _truncated(self) -> Case:
        data = self._one_of(self._formats).data
        return _verify(data[: self._rng.integers(40, len(data) // 2)], _refuses(422))


def _verify(data: bytes, is_right: Callable[[Answer], bool]) -> Case:
    return Case(Request("/v1/verify", data), is_right)


def soak(server: Server, mix: Mix, requests: int, clients: int, only: str | None = None) -> Outcome:
    """Send the requests in stages, and take the server's memory after each.

    Every second stage repeats the one before it, with stalled and abandoned clients beside it.
    """
    outcome = Outcome()
    with ThreadPoolExecutor(clients) as threads, ExitStack() as stack:
        connections = [stack.enter_context(closing(Client(server.port))) for _ in range(clients)]
        for number, stage in enumerate(np.array_split(np.arange(requests), STAGES)):
            if not (disturbed := number % 2 == 1):
                drawn = list(mix.draw(len(stage), only))
            cases = iter(drawn[: len(stage)])  # a list's iterator can be shared between threads
            beside = nuisances(server.port, mix.unmarked, MAX_BODY_MB * 10**6)
            with beside if disturbed else nullcontext(Counter[str]()) as counts:
                sent = list(chain(*threads.map(_send_all, connections, repeat(cases))))
            for kind, status, right, seconds in sent:
                outcome.statuses.setdefault(kind, Counter())[status] += 1
                outcome.wrong[kind] += not right
                if status:
                    outcome.latencies_ms[disturbed].append(1000 * seconds)
            outcome.nuisances += counts
            outcome.memory_mb.append(server.memory_mb())
    return outcome


def _send_all(client: Client, cases: Iterator[tuple[str, Case]]) -> list[tuple[str, int, bool, float]]:
    results = []
    for kind, case in cases:
        if case.is_right is None:
            body = case.request.body
            client.request(
                "POST", case.request.target, body[: len(body) // 2], {"Content-Length": str(len(body))}
            )
            client.close()
            results.append((kind, 0, True, 0.0))
        else:
            start = time.perf_counter()
            answer = client.post(case.request)
            seconds = time.perf_counter() - start
            results.append((kind, answer.status, case.is_right(answer), seconds))
    return results

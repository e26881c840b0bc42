"""Two servers stamp into one PostgreSQL registry, while one of them is killed and the database crashes."""

from __future__ import annotations

import hashlib
import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPException
from pathlib import Path

from lumamark.errors import LumamarkError
from lumamark.records import Registry
from lumamark_calibration import attacks
from lumamark_calibration.bench.records.measures import FLEET, READER, Table
from lumamark_calibration.bench.records.postgres import Postgres
from lumamark_calibration.bench.server.launching import Client, Request, serving
from lumamark_calibration.bench.server.pictures import encoded
from lumamark_calibration.photos import load_rgb

_CLIENTS = 4
_OUTAGE_S = 2
_PATIENCE_S = 120


def run(path: Path, count: int, postgres: Postgres | None, scratch: Path) -> Table:
    """Ask until `count` pictures are delivered. Then look for each one's record, by its ID and its hash."""
    assert postgres is not None
    url, token = postgres.new_database(), secrets.token_hex()
    body = encoded(attacks.long_side(load_rgb(path), 384), "jpeg")
    request = Request("/v1/embed?field=customer=Acme", body, (("Authorization", f"Bearer {token}"),))
    delivered: list[tuple[str, str]] = []
    failures: Counter[str] = Counter()
    counting = threading.Lock()
    with ExitStack() as stack:
        servers = []
        for number in (1, 2):
            FLEET.for_device(number, f"Server {number}").save(key := scratch / f"server{number}.key")
            log = stack.enter_context((scratch / f"server{number}.log").open("wb"))
            options = ["--key", key, "--registry", url, "--workers", 1]
            servers.append(stack.enter_context(serving(options, {"LUMAMARK_TOKEN": token}, log=log)))

        def deliver(number: int) -> None:
            deadline = time.monotonic() + _PATIENCE_S
            while time.monotonic() < deadline:
                alive = [server for server in servers if server.process.returncode is None]
                try:
                    with closing(Client(alive[number % len(alive)].port)) as client:
                        answer = client.post(request)
                    failure = None if answer.status == 200 else f"status {answer.status}"
                except (OSError, HTTPException):
                    failure = "a lost connection"
                if failure is None:
                    delivered.append(
                        (answer.headers["Lumamark-Payload"], hashlib.sha256(answer.body).hexdigest())
                    )
                    return
                with counting:
                    failures[failure] += 1
                time.sleep(0.2)
            raise LumamarkError(f"no server answered for {_PATIENCE_S} s: {failure}")

        clients = ThreadPoolExecutor(_CLIENTS)
        stack.callback(clients.shutdown, cancel_futures=True)
        asked = [clients.submit(deliver, number) for number in range(count)]
        asked[count // 4].result()
        postgres.stop()
        time.sleep(_OUTAGE_S)
        postgres.start()
        asked[count // 2].result()
        servers[0].process.kill()
        servers[0].process.wait()
        for each in asked:
            each.result()
    with Registry(url) as registry:
        recorded = {
            (entry.record.line["id"], entry.record.line["sha256"]) for entry, _ in registry.entries(READER)
        }
    return [
        ["two servers, one killed, and a database that crashes", "count"],
        ["pictures delivered", len(delivered)],
        ["of those, without a record", sum(each not in recorded for each in delivered)],
        ["records of pictures that were not delivered", len(recorded - set(delivered))],
        *([f"requests sent again after {failure}", times] for failure, times in sorted(failures.items())),
    ]

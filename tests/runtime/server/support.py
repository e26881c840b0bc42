"""Pictures, and ways to talk to a real server."""

import shutil
import time
from contextlib import closing, contextmanager
from functools import cache

import pytest
from prometheus_client.parser import text_string_to_metric_families
from skimage import data

from lumamark import Key, Marker, files
from lumamark.marking.recipe import Recipe
from lumamark.records import Record
from lumamark.server.settings import WorkerSettings
from lumamark_calibration.bench.server.launching import Client, Request
from lumamark_calibration.bench.server.pictures import encoded

KEY = Key.from_seed(b"server tests")
TOKEN = "a-secret-that-no-log-may-hold"
BEARER = (("Authorization", f"Bearer {TOKEN}"),)
PAYLOAD = bytes.fromhex("00c0ffee1234abcd")
OFFLINE_BROWSER = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--no-proxy-server", "--disable-quic", "--disable-gpu", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}: run .ci/deploy-tools")


@cache
def marker():
    return Marker(KEY, threads=1)


@cache
def plain(name="coffee", format="jpeg"):
    return encoded(getattr(data, name)(), format)


@cache
def marked(name="coffee", payload=PAYLOAD, format="jpeg"):
    return files.embed_bytes(marker(), plain(name, format), payload).data


@cache
def captured(device, name="coffee"):
    """Return a device's picture, and the line of its record."""
    key = KEY.for_device(device, "<b>North</b> gate")
    stamped = files.embed_bytes(marker(), plain(name), key.random_payload(), recorded=True)
    fields = {"title": "Gate", "case": "secret"}
    return stamped.data, Record.sign(
        key, stamped.payload, stamped.thumbnail, fields, path="secret.jpg"
    ).to_bytes()


def worker_settings(*signers):
    return WorkerSettings(Recipe((KEY,), threads=1), 120, True, signers, None)


def post(server, target, body=b"", headers=()):
    with closing(Client(server.port)) as client:
        return client.post(target if isinstance(target, Request) else Request(target, body, headers))


def get(server, target, headers=()):
    with closing(Client(server.port)) as client:
        client.request("GET", target, headers=dict(headers))
        return client.answer()


def begin_post(server, request, sent_bytes=None):
    """Send a request, or only the start of its body, and return the client that can read the answer."""
    client = Client(server.port)
    headers = {"Content-Length": str(len(request.body)), **dict(request.headers)}
    client.request("POST", request.target, request.body[:sent_bytes], headers)
    return client


def metric(server, name, **labels):
    families = text_string_to_metric_families(get(server, "/metrics").body.decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(
        s.value for s in samples if s.name == f"lumamark_{name}" and labels.items() <= s.labels.items()
    )


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def workers(server):
    return [process for process in server.processes()[1:] if "spawn_main" in " ".join(process.cmdline())]


@contextmanager
def stalled(server):
    """Stop the workers, so that requests stay in flight for as long as a test needs."""
    stopped = workers(server)
    for worker in stopped:
        worker.suspend()
    try:
        yield stopped
    finally:
        for worker in stopped:
            if worker.is_running():
                worker.resume()

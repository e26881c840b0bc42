import asyncio
import gc
import multiprocessing
import signal
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from operator import methodcaller

import numpy as np
import psutil
import pytest
from skimage import data
from starlette.requests import Request as IncomingRequest

import lumamark
from lumamark import files
from lumamark.cli.serve import serve
from lumamark.errors import LimitError
from lumamark.jit.kernel import Kernel
from lumamark.pipeline.pool import Pool
from lumamark.server import jobs
from lumamark.server.refusals import Refusal
from lumamark.server.uploads import Uploads
from lumamark_calibration import scenes
from lumamark_calibration.bench.server.launching import Request, serving
from lumamark_calibration.bench.server.pictures import encoded
from tests.runtime.server.support import (
    begin_post,
    get,
    marked,
    metric,
    plain,
    post,
    stalled,
    wait_until,
    worker_settings,
)


def test_the_default_address_is_loopback():
    assert next(option.default for option in serve.params if option.name == "host") == "127.0.0.1"


def test_sigterm_finishes_what_is_running_queued_and_still_uploading(home):
    request = Request("/v1/verify", marked())
    with serving(["--key", home / "fleet.key", "--workers", 1]) as server:
        main = server.processes()[0]
        with stalled(server) as (worker,):
            clients = [
                begin_post(server, request),
                begin_post(server, request),
                begin_post(server, request, 999),
            ]
            wait_until(lambda: metric(server, "upload_bytes") == 2 * len(marked()) + 999)
            for process in (main, worker):  # as a service manager may
                process.send_signal(signal.SIGTERM)
            wait_until(lambda: all(each.status != psutil.CONN_LISTEN for each in main.net_connections()))
        clients[-1].send(marked()[999:])
        assert all(client.answer().json()["found"] for client in clients)
        assert server.process.wait() == 0
        assert not worker.is_running()


def test_a_worker_that_dies_costs_one_request_and_is_replaced(small_server):
    request = Request("/v1/verify", marked())
    with stalled(small_server) as (worker,):
        doomed = begin_post(small_server, request)
        wait_until(lambda: metric(small_server, "workers_busy") == 1)
        queued = begin_post(small_server, Request("/v1/frames?session=a", marked()))
        wait_until(lambda: metric(small_server, "queue_length") == 1)
        worker.kill()
        assert "died" in doomed.answer().json()["error"]
    assert get(small_server, "/healthz").status == 503
    assert queued.answer().json()["found"]
    assert post(small_server, request).json()["found"]
    assert metric(small_server, "worker_restarts_total") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--port=0", "--model=absent"], "absent"),
        (["--port=0", "--manifest=absent"], "absent"),
        (["--port={taken}"], "in use"),
    ],
)
def test_a_server_that_cannot_start_says_why(home, options, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["serve", "--key=fleet.key", "--workers=1", *options]
        command = [word.format(taken=taken.getsockname()[1]) for word in command]
        done = subprocess.run(
            [sys.executable, "-m", "lumamark", *command], cwd=home, capture_output=True, text=True
        )
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_job_past_its_time_limit_is_ended():
    with closing(Pool(worker_settings().prepare, 1, limit_s=0.01)) as pool:
        error = pool.submit(methodcaller("verify", plain(), find_all=True)).result()
    assert isinstance(error, LimitError)
    assert "0.01 seconds" in str(error)


def test_an_upload_past_its_time_limit_is_ended():
    async def stall():
        request = IncomingRequest({"type": "http", "headers": []}, asyncio.Event().wait)
        async with Uploads(1000, limit_s=0.01).receive(request):
            pass

    with pytest.raises(Refusal, match="upload took more"):
        asyncio.run(stall())


def test_sessions_are_bounded_in_number_and_age(monkeypatch):
    work = jobs.Jobs(worker_settings())
    first, *_ = (work._reader(str(number)) for number in range(jobs.MAX_SESSIONS))
    assert work._reader("0") is first
    work._reader("one more")
    assert (len(work._sessions), "0" in work._sessions, "1" in work._sessions) == (
        jobs.MAX_SESSIONS,
        True,
        False,
    )
    monkeypatch.setattr(jobs, "SESSION_IDLE_S", 0)
    assert work._reader("0") is not first


def kernels_first_used_after_warming(signer, requests):
    def loaded():
        kernels = (each for each in gc.get_objects() if type(each) is Kernel)
        return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}

    work = jobs.Jobs(worker_settings(signer))
    warmed = loaded()
    assert warmed
    for name, body, options in requests:
        getattr(work, name)(body, **options)
    return loaded() - warmed


def test_no_request_meets_a_cold_kernel():
    signer, rng = lumamark.SigningKey.generate(), np.random.default_rng(0)
    recaptured = encoded(scenes.recapture(files.decode_image(marked()).pixels, rng))
    deep = encoded(data.camera() * np.uint16(257), "tiff")
    clear = encoded(np.dstack([data.astronaut(), data.camera()]), "png")
    requests = [
        *(("verify", body, {"glimpse": True}) for body in (marked(), recaptured, deep, clear)),
        ("verify", marked(), {"find_all": True, "glimpse": True}),
        *[("frames", plain("chelsea"), {"session": "a", "glimpse": True})] * 3,
        *(("embed", body, {}) for body in (plain(), deep, clear, plain("camera", "webp"))),
        ("unseal", encoded(lumamark.seal(data.camera(), signer, {}), "png"), {}),
    ]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(kernels_first_used_after_warming, signer.public_key, requests).result() == set()

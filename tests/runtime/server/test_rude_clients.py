"""Clients that send too much, stall or leave."""

import asyncio
import socket
import time
from contextlib import closing, suppress

import pytest
import uvicorn
from starlette.responses import Response

from lumamark.pipeline import pool
from lumamark.server import connections, jobs
from lumamark_calibration.bench.server.launching import Request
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
from tests.runtime.video.footage import pan, write_clip

GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
LONG = b"a" * 100_000


@pytest.mark.parametrize(
    "data",
    [
        GET + b"X: " + LONG + b"\r\n\r\n",
        GET + b"X: " + LONG,
        GET + b"X: a\r\n" * 20_000 + b"\r\n",
        b"GET /" + LONG,
        CHUNKED + b"1\r\na\r\n0\r\nX: " + LONG,
        CHUNKED + b"1;" + LONG,
    ],
    ids=["header", "endless", "many", "url", "trailer", "extension"],
)
def test_all_but_the_body_is_bounded(small_server, data):
    with socket.create_connection(("127.0.0.1", small_server.port), 300) as link:
        with suppress(ConnectionError):
            link.sendall(data)
        assert link.recv(12) == b"HTTP/1.1 431"
    assert get(small_server, "/healthz", [("Cookie", "a" * 30_000)]).status == 200


def test_a_head_that_follows_a_long_body_is_bounded_too():
    async def visit(connect):
        reader, writer = await connect()
        writer.write(POST + b"Content-Length: 50000\r\n\r\n" + bytes(50_000) + GET + b"X: " + LONG[:70_000])
        assert b"HTTP/1.1 431" in await reader.read(1000)
        writer.close()

    with_bare_server(600, visit)


def with_bare_server(keep_alive_s, visit):
    async def run():
        config = uvicorn.Config(
            Response(), http=connections.Connection, lifespan="off", log_config=None, interface="asgi3"
        )
        config.timeout_keep_alive = keep_alive_s
        state = uvicorn.server.ServerState()
        protocol = lambda: connections.Connection(config, state, {})  # noqa: E731
        async with await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0) as server:
            await asyncio.wait_for(
                visit(lambda: asyncio.open_connection(*server.sockets[0].getsockname())), 300
            )

    asyncio.run(run())


@pytest.mark.parametrize(
    ("start", "drip"),
    [(b"", b""), (GET + b"X: ", b"a"), (POST + b"Content-Length: 999999999\r\n\r\n", b"a")],
    ids=["silent", "in the head", "after the answer"],
)
def test_a_connection_that_brings_no_request_is_closed(start, drip):
    async def visit(connect):
        reader, writer = await connect()
        writer.write(start)
        ended = asyncio.gather(reader.read(), return_exceptions=True)
        while not ended.done():
            writer.write(drip)
            await asyncio.sleep(0.02)
        assert reader.at_eof() or reader.exception()
        writer.close()

    with_bare_server(0.2, visit)


def test_the_longest_idle_connection_makes_room_for_a_new_one(monkeypatch):
    async def visit(connect):
        links = []
        for _ in range(4):
            links.append(await connect())
            links[-1][1].write(GET + b"\r\n")
            assert b"200" in await links[-1][0].readuntil(b"\r\n\r\n")
            await asyncio.sleep(0.01)
        assert await links[0][0].read() == b""
        assert not any(reader.at_eof() for reader, _ in links[1:])
        for _, writer in links:
            writer.close()

    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    with_bare_server(600, visit)


def test_stalled_uploads_give_way_and_hold_bounded_memory(small_server):
    request = Request("/v1/verify", marked().ljust(2_000_000, b"\0"))
    stalling = []
    for count, each in enumerate([request, request.as_form()] * 2, 1):
        stalling.append(
            begin_post(small_server, Request(each.target, each.body[:2_000_000], each.headers), 1_999_000)
        )
        wait_until(lambda count=count: metric(small_server, "upload_bytes") == count * 1_999_000)
    assert post(small_server, request).json()["found"]
    ended = stalling[0].answer()
    assert (ended.status, metric(small_server, "upload_bytes")) == (408, 3 * 1_999_000)
    assert "send it again" in ended.json()["error"]
    stalling[2].send(request.body[1_999_000:])
    assert stalling[2].answer().json()["found"]
    for client in stalling:
        client.close()
    wait_until(lambda: metric(small_server, "upload_bytes") == 0)


def test_a_client_that_leaves_frees_its_place_and_its_worker(small_server):
    request, before = Request("/v1/verify", plain()), metric(small_server, "requests_total", status="499")
    with stalled(small_server):
        clients = [begin_post(small_server, request)]
        wait_until(lambda: metric(small_server, "workers_busy") == 1)
        clients += [begin_post(small_server, request) for _ in range(2)]
        wait_until(lambda: metric(small_server, "queue_length") == 2)
        for client in clients:
            client.close()
        wait_until(lambda: metric(small_server, "requests_total", status="499") == before + 3)
        assert metric(small_server, "queue_length") == metric(small_server, "upload_bytes") == 0
    assert post(small_server, "/v1/verify", marked()).json()["found"]


def until_unwanted(_):
    while True:
        pool.stop_if_unwanted()
        time.sleep(0.01)


def test_an_abandoned_call_ends_and_the_next_is_left_alone():
    with closing(pool.Pool(object, 1, limit_s=300)) as workers:
        endless = workers.submit(until_unwanted)
        wait_until(endless.running)
        workers.abandon(endless)
        assert isinstance(endless.result(), pool.UnwantedError)
        workers.abandon(endless)
        assert workers.submit(pool.stop_if_unwanted).result() is None
        assert workers.restarts == 0


def test_long_jobs_ask_whether_they_are_wanted(monkeypatch, tmp_path):
    work, clip = jobs.Jobs(worker_settings()), write_clip(tmp_path / "in.mp4", pan(8)).read_bytes()
    near, far = socket.socketpair()
    with near, far:
        near.send(b"!")
        monkeypatch.setattr(pool, "_alarm", far)
        for job in (
            lambda: work.verify(plain()),
            lambda: work.verify(clip),
            lambda: work.embed(clip),
            lambda: work.inspect(plain(), glimpse=False),
        ):
            with pytest.raises(pool.UnwantedError):
                job()

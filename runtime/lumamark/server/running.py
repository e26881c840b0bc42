"""Starting and stopping: bind, warm the workers, listen, and finish what is in flight."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

import uvicorn
import uvloop
from fastapi.concurrency import run_in_threadpool

from lumamark.errors import LumamarkError
from lumamark.pipeline.pool import Pool
from lumamark.server import connections
from lumamark.server.app import build_app, guarded
from lumamark.server.limiting import in_both_forms
from lumamark.server.listings import warm_comparing
from lumamark.server.settings import Settings

if TYPE_CHECKING:
    from lumamark.records.lookup import Store

_KEEP_ALIVE_S = 75  # longer than a proxy usually keeps a connection, so that it never meets a closed one


def run(settings: Settings, store: Store | None, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT. `on_ready` is given the URL once requests are answered at full speed."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put keys and pictures on the disk
    logging.basicConfig(format="lumamark: %(message)s")
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # its warnings quote the upload
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)  # or any malformed request would add a line
    with _bind(settings.host, settings.port) as listener, suppress(asyncio.CancelledError):
        uvloop.run(_serve(settings, listener, store, on_ready))


async def _serve(
    settings: Settings, listener: socket.socket, store: Store | None, on_ready: Callable[[str], None]
) -> None:
    # While it serves, uvicorn takes these signals itself, and raises them again when it has finished.
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))

    address, port = listener.getsockname()[:2]
    threads = settings.worker.recipe.threads or 1
    pool = Pool(settings.worker.prepare, settings.workers, threads, settings.job_limit_s)
    config = uvicorn.Config(
        guarded(build_app(settings, pool, store, address), settings),
        http=connections.Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # a URL holds the ID to stamp
        proxy_headers=bool(settings.proxies),
        forwarded_allow_ips=in_both_forms(settings.proxies),
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=settings.shutdown_limit_s,
    )
    with closing(pool):
        if store:
            warm_comparing()
        await asyncio.gather(*map(asyncio.wrap_future, pool.started))
        # By way of a thread, so that no request has to load AnyIO's backend.
        await run_in_threadpool(gc.freeze)
        with _listening_errors(address, port):
            listener.listen()  # fails if another server, started at the same time, was warm sooner
        await _Server(config, lambda: _report_ready(address, port, on_ready)).serve([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_started: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_started = on_started

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_started()


@contextmanager
def _listening_errors(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise LumamarkError(f"cannot listen on {host} port {port}: {cause}") from error


def _bind(host: str, port: int) -> socket.socket:
    """Take the port before the slow start, but do not listen yet: until then, connections are refused."""
    with _listening_errors(host, port):
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        connections.prepare(listener)
        listener.bind(address)
    return listener


def _report_ready(address: str, port: int, on_ready: Callable[[str], None]) -> None:
    on_ready(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
    if sys.platform == "linux" and (manager := os.environ.get("NOTIFY_SOCKET")):  # systemd's Type=notify
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notice:
            notice.sendto(b"READY=1", "\0" + manager[1:] if manager.startswith("@") else manager)

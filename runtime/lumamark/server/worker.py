"""The life of a worker process: warm up, report ready, and answer jobs until the server goes."""

from __future__ import annotations

import gc
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lumamark.cores import limit_codec_threads
from lumamark.errors import LumamarkError
from lumamark.server import wire
from lumamark.server.refusals import Refusal
from lumamark.server.settings import WorkerSettings

if TYPE_CHECKING:
    from lumamark.server.jobs import Jobs


def work(link: socket.socket, settings: WorkerSettings) -> None:
    """The process's entry point. Its first message is None when it is ready, or else the reason why not."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError), link.makefile("rb") as requests:
        try:
            jobs = _prepare(settings)
        except LumamarkError as error:
            _send(link, error)
            return
        # A service manager may signal every process, yet the requests in flight must be finished.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _send(link, None)
        while True:
            _send(link, *_answer(jobs, *wire.read(requests)))


def _prepare(settings: WorkerSettings) -> Jobs:
    limit_codec_threads(settings.recipe.threads or 1)
    from lumamark.files import picture
    from lumamark.server.jobs import Jobs
    from lumamark.server.warming import warm

    jobs = Jobs(settings)
    warm(jobs.marker, embedding=settings.embedding, seals=bool(settings.signers))
    # Every codec checks its header against this, and the process serves nothing else.
    picture.MAX_PIXELS = settings.max_megapixels * 10**6
    gc.freeze()  # a full collection would otherwise walk all of Numba's objects in the midst of a request
    return jobs


def _answer(jobs: Jobs, order: tuple[str, dict[str, Any]], data: bytes) -> tuple[object, bytes]:
    name, options = order
    try:
        return getattr(jobs, name)(data, **options)
    except LumamarkError as error:
        return Refusal.of(error), b""
    except MemoryError:
        return Refusal("the picture is too large for this server's memory", 413), b""
    except Exception as error:
        # The message may quote the upload, so the log gets only the kind of fault and its place.
        place = "".join(traceback.format_tb(error.__traceback__))
        print(f"lumamark: {name} failed with {type(error).__name__}\n{place}", end="", file=sys.stderr)
        return Refusal(f"the server failed on this picture ({type(error).__name__})", 500), b""


def _send(link: socket.socket, value: object, data: bytes = b"") -> None:
    for part in filter(None, wire.pack(value, data)):
        link.sendall(part)

"""Worker processes behind one queue, for the server and for folder runs.

Processes, not threads: a search holds the interpreter's lock for much of its time, and a codec that crashes
must cost only its own file. The standard library's pool and loky fail every task when one worker dies, and
neither they nor Pebble can send a camera's frames to the worker that holds its earlier ones.
"""

from __future__ import annotations

import atexit
import gc
import itertools
import logging
import multiprocessing.util
import os
import pickle
import signal
import socket
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from lumamark.cores import limit_codec_threads
from lumamark.errors import FileError, LimitError, LumamarkError

Call = Callable[[Any], Any]  # takes what the worker has prepared; it and its value are pickled

_BUFFER_BYTES = 1 << 20  # so that a usual picture crosses in one write
_WATCH_S = 0.5
_RETRY_S = 5

log = logging.getLogger("lumamark")

_alarm: socket.socket | None = None  # in a worker: holds a byte while its call is abandoned


class CrashError(FileError):
    """A fault of ours, or of a codec's, on one file."""


class UnwantedError(LumamarkError):
    """A call gave up, since nobody waits for its value any more."""


def stop_if_unwanted(*_: object) -> None:
    """End a worker's call if it has been abandoned. Long calls ask between their steps."""
    with suppress(BlockingIOError):
        if _alarm is not None and _alarm.recv(1, socket.MSG_PEEK):
            raise UnwantedError("abandoned")


def attempt(call: Call, prepared: object) -> Any:
    """Return a call's value, or its failure as a LumamarkError, so that other files are still done."""
    try:
        return call(prepared)
    except LumamarkError as error:
        return error.with_traceback(None)
    except MemoryError:
        return LimitError("too large for the memory that is free")
    except Exception as error:  # its message may quote the file, so only its kind and place are told
        place = traceback.extract_tb(error.__traceback__)[-1]
        return CrashError(f"failed unexpectedly: {type(error).__name__} in {place.name}, line {place.lineno}")


class _Job(NamedTuple):
    call: Call
    place: int | None  # of the one worker that may take it
    future: Future[Any]


class Pool:
    """`size` workers that each call `prepare` once, and are replaced if they die or pass `limit_s` on a call."""

    def __init__(
        self, prepare: Callable[[], object], size: int, threads: int = 1, limit_s: float | None = None
    ):
        self.size, self._arguments, self._limit_s = size, (prepare, threads), limit_s
        self.waiting: list[_Job] = []
        self.warm: set[int] = set()
        self.busy: dict[int, _Job] = {}
        self.restarts = 0
        self.started: list[Future[None]] = [Future() for _ in range(size)]  # or why a worker could not
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._processes: dict[int, Any] = {}
        self._alarms = [socket.socketpair() for _ in range(size)]
        for end in itertools.chain(*self._alarms):
            end.setblocking(False)
        self._keepers = [threading.Thread(target=self._keep, args=(n,), daemon=True) for n in range(size)]
        atexit.register(self.close)  # or multiprocessing would wait for the workers for ever
        for keeper in self._keepers:
            keeper.start()

    def submit(self, call: Call, affinity: str | None = None) -> Future[Any]:
        """Queue an `attempt`. Calls with one `affinity` go to one worker. The future raises if no worker starts."""
        job = _Job(call, None if affinity is None else hash(affinity) % self.size, Future())
        with self._changed:
            self.waiting.append(job)
            self._changed.notify_all()
        return job.future

    def abandon(self, future: Future[Any]) -> None:
        """Take a call from the queue or, if it has started, have it end at its next `stop_if_unwanted`."""
        with self._changed:
            if future.cancel():
                self.waiting[:] = [job for job in self.waiting if job.future is not future]
            for place, job in self.busy.items():
                if job.future is future:
                    self._alarms[place][0].send(b"!")

    def close(self) -> None:
        """Kill the workers."""
        atexit.unregister(self.close)
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
            for process in self._processes.values():
                process.kill()
        for keeper in self._keepers:
            keeper.join()
        for end in itertools.chain(*self._alarms):
            end.close()

    def _keep(self, place: int) -> None:
        while not self._closed.is_set():
            try:
                self._live(place)
                self.restarts += 1
            except (LumamarkError, OSError) as error:
                if not self.started[place].done():
                    self.started[place].set_exception(error)
                elif not self._closed.is_set():
                    log.error("cannot replace a worker process: %s", error)
                with self._changed:
                    while not self.warm and (job := self._take(place, any_job=True)):
                        job.future.set_exception(error)
                self._closed.wait(_RETRY_S)

    def _live(self, place: int) -> None:
        """Run one worker from its start to its death."""
        link, far_end = socket.socketpair()
        for end in (link, far_end):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        # Not "fork": the caller may hold threads of ONNX Runtime, or a CUDA context.
        arguments = (far_end, self._alarms[place][1], *self._arguments)
        process = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
        with link, link.makefile("rb") as answers:
            with far_end, self._changed:
                if self._closed.is_set():
                    return
                process.start()
                self._processes[place] = process
            try:
                if problem := _receive(answers, "as it started"):
                    raise problem
                link.settimeout(self._limit_s)
                self.warm.add(place)
                if not self.started[place].done():
                    self.started[place].set_result(None)
                while job := self._next_job(place, process):
                    self._run(job, place, link, answers)
            finally:
                self.warm.discard(place)
                process.kill()
                process.join()

    def _next_job(self, place: int, process: Any) -> _Job | None:
        with self._changed:
            while place in self.warm and process.is_alive() and not self._closed.is_set():
                if job := self._take(place):
                    self.busy[place] = job
                    return job
                self._changed.wait(_WATCH_S)
        return None

    def _take(self, place: int, any_job: bool = False) -> _Job | None:
        for job in list(self.waiting):
            # The jobs of a worker that is being replaced may go to any other.
            if any_job or job.place == place or job.place not in self.warm:
                self.waiting.remove(job)
                if job.future.set_running_or_notify_cancel():
                    return job
        return None

    def _run(self, job: _Job, place: int, link: socket.socket, answers: Any) -> None:
        try:
            with suppress(ConnectionError):  # the answer will be missing too
                link.sendall(pickle.dumps(job.call))
            (value,) = _receive(answers, "on this file")
        except (TimeoutError, CrashError) as error:
            self.warm.discard(place)
            late = isinstance(error, TimeoutError)
            value = LimitError(f"past the limit of {self._limit_s:g} seconds of work") if late else error
        with self._changed, suppress(BlockingIOError):
            del self.busy[place]
            self._alarms[place][1].recv(1024)
        job.future.set_result(value)


def _receive(answers: Any, when: str) -> Any:
    try:
        return pickle.load(answers)
    except (EOFError, ConnectionError, pickle.UnpicklingError):
        raise CrashError(f"the worker process died {when}, perhaps for lack of memory") from None


def _work(link: socket.socket, alarm: socket.socket, prepare: Callable[[], object], threads: int) -> None:
    """A worker's life. Its first message is None when it is ready, or else the reason why not."""
    global _alarm
    _alarm = alarm
    alarm.setblocking(False)

    def exit_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    # A terminal or a service manager may signal every process, but the parent decides what that means.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    limit_codec_threads(threads)
    os.environ.setdefault("PILLOW_BLOCKS_MAX", "6")  # reuse a photo's memory, which is slow to get afresh
    with suppress(EOFError, ConnectionError), link.makefile("rb") as calls:
        prepared = attempt(lambda _: prepare(), None)
        link.sendall(pickle.dumps(prepared if isinstance(prepared, LumamarkError) else None))
        gc.freeze()  # a full collection would otherwise walk all of Numba's objects in the midst of a call
        while True:
            link.sendall(pickle.dumps([attempt(pickle.load(calls), prepared)]))

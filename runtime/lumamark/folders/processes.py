"""Workers as local processes, which outlive neither a crash of their own nor their parent."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from lumamark.cores import limit_codec_threads
from lumamark.errors import FileError
from lumamark.folders.workers import Job, work
from lumamark.marking.recipe import Recipe


def _start_worker() -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    limit_codec_threads(1)
    os.environ.setdefault("PILLOW_BLOCKS_MAX", "6")  # reuse a photo's memory, which is slow to get afresh
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _executor(size: int) -> ProcessPoolExecutor:
    # Not "fork": the caller may hold threads of ONNX Runtime or libvips, or a CUDA context.
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start_worker)


class ProcessPool:
    """When a worker dies, each file that was under way is tried again alone, to find the one to blame."""

    def __init__(self, size: int, recipe: Recipe) -> None:
        self.size, self._recipe = size, recipe
        self._shared = _executor(size)
        self._alone: ProcessPoolExecutor | None = None

    def submit(self, function: Callable[..., Any], job: Job[Any]) -> Future[Any]:
        try:
            return self._send(self._shared, function, job)
        except BrokenProcessPool:
            self._shared = _executor(self.size)
            return self._send(self._shared, function, job)

    def result(self, future: Future[Any], function: Callable[..., Any], job: Job[Any]) -> Any:
        try:
            return future.result()
        except BrokenProcessPool:
            self._alone = self._alone or _executor(1)
        try:
            return self._send(self._alone, function, job).result()
        except BrokenProcessPool:
            self._alone = None
            return FileError("the worker process died on this file, perhaps for lack of memory")

    def close(self) -> None:
        for executor in filter(None, (self._shared, self._alone)):
            executor.shutdown(cancel_futures=True)

    def _send(
        self, executor: ProcessPoolExecutor, function: Callable[..., Any], job: Job[Any]
    ) -> Future[Any]:
        return executor.submit(work, self._recipe, function, job.data or b"", job.options)

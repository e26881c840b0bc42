"""Keeping NumPy's matrix products on the calling thread."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any

import numpy  # noqa: F401  (loads the library that the controller must find)
from threadpoolctl import OpenBLASController, ThreadpoolController


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _OneThread(ContextDecorator):
    """Our products are small and many. BLAS's helper threads gain nothing on them, and spin between them, so
    that two processes run slower than one. The limit is process-wide, so the last thread to leave
    puts back what the program had.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = _libraries().limit(limits=1)
                OpenBLASController.clear_controlling_thread()  # or only this thread could ever change it
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()
                OpenBLASController.clear_controlling_thread()


one_blas_thread = _OneThread()

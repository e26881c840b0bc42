"""The process's GPU, and a stream with reusable buffers on it."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lumamark.errors import ModelError, needs_extra

_OPENING = threading.Lock()


class UnavailableError(ModelError):
    """This machine lacks a GPU, or software that a backend needs."""


class Gpu:
    """The first visible device, in its primary context, which CuPy, PyTorch and TensorRT also use."""

    def __init__(self) -> None:
        try:
            with needs_extra("cuda"):
                import pycuda.driver as driver
        except ImportError as error:  # the package, or the driver's library that it is linked to
            raise UnavailableError(f"cannot load PyCUDA: {error}") from error
        self.driver = driver
        try:
            driver.init()
            device = driver.Device(0)
            self.name: str = device.name()
            self.architecture = "sm_{}{}".format(*device.compute_capability())
            self.cuda_version = "{}.{}".format(*divmod(driver.get_driver_version() // 10, 100))
            self._context = device.retain_primary_context()
        except driver.Error as error:
            raise UnavailableError(f"no usable NVIDIA GPU: {error}") from error

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context this thread's for a while. PyCUDA aborts if a thread ends with one pushed."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self.driver.Error as error:
            raise ModelError(f"the GPU failed: {' '.join(str(error).split())}") from error


def open_gpu() -> Gpu:
    """Return the one `Gpu`, or raise UnavailableError."""
    with _OPENING:
        return _the_gpu()


_the_gpu = cache(Gpu)


@dataclass
class _Buffer:
    host: np.ndarray  # page-locked bytes
    device: Any
    table: np.ndarray | None = None  # what the device side holds, if that never changes


class Lane:
    """A stream, and named buffers that grow to the largest size asked for. Use it inside `with lane.use():`."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.held: dict[str, Any] = {}  # CUDA objects, which go with the lane
        self._lock = threading.Lock()
        weakref.finalize(self, _release, gpu, self.held, self._lock)
        with gpu.current():
            self.held["stream"] = gpu.driver.Stream()

    @property
    def stream(self) -> Any:
        return self.held["stream"]

    @contextmanager
    def use(self) -> Iterator[None]:
        """Give one thread the lane and the context, and wait at the end for all that it has queued."""
        with self._lock, self.gpu.current():
            try:
                yield
            finally:
                self.stream.synchronize()

    def reserve(self, name: str, size_bytes: int) -> int:
        """Return the address of a buffer of at least this size."""
        return int(self._buffer(name, size_bytes).device)

    def scratch(self, size_bytes: int) -> tuple[int, int]:
        """Return the address and size of a buffer that only the GPU uses. Call it with no work that uses it queued."""
        if "scratch" not in self.held or self.held["scratch"][1] < size_bytes:
            self.held.pop("scratch", None)
            size = max(size_bytes + size_bytes // 4, 256)  # so that sizes that creep up allocate seldom
            self.held["scratch"] = self.gpu.driver.mem_alloc(size), size
        memory, size = self.held["scratch"]
        return int(memory), size

    def upload(self, name: str, values: np.ndarray) -> int:
        """Queue a copy of `values` to a buffer, and return its address."""
        buffer = self._buffer(name, values.nbytes)
        staged = buffer.host[: values.nbytes]
        staged.view(values.dtype).reshape(values.shape)[...] = values
        buffer.table = None
        self.gpu.driver.memcpy_htod_async(int(buffer.device), staged, self.stream)
        return int(buffer.device)

    def upload_table(self, name: str, table: np.ndarray) -> int:
        """Upload an array that is never changed, unless the buffer holds it already."""
        buffer = self._buffer(name, table.nbytes)
        if buffer.table is not table:
            self.upload(name, table)
            buffer.table = table
        return int(buffer.device)

    def download(self, name: str, out: np.ndarray) -> None:
        """Wait for the queued work, and fill `out` from a buffer."""
        buffer = self._buffer(name, out.nbytes)
        staged = buffer.host[: out.nbytes]
        self.gpu.driver.memcpy_dtoh_async(staged, int(buffer.device), self.stream)
        self.stream.synchronize()
        out[...] = staged.view(out.dtype).reshape(out.shape)

    def _buffer(self, name: str, size_bytes: int) -> _Buffer:
        key, driver = f"buffer {name}", self.gpu.driver
        if key not in self.held or self.held[key].host.size < size_bytes:
            size = 1 << math.ceil(math.log2(size_bytes))  # so that sizes that creep up allocate seldom
            self.held[key] = _Buffer(driver.pagelocked_empty(size, np.uint8), driver.mem_alloc(size))
        return self.held[key]


def _release(gpu: Gpu, held: dict[str, Any], lock: threading.Lock) -> None:
    """Drop objects last first, inside the context: on any other thread than its first, PyCUDA would leak them."""
    with suppress(ModelError), lock, gpu.current():
        while held:
            held.popitem()

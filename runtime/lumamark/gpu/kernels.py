"""Compiles kernels.cu for this GPU, and queues its kernels."""

from __future__ import annotations

import hashlib
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from lumamark.errors import FileError, ModelError
from lumamark.gpu.device import Gpu, Lane, UnavailableError, open_gpu
from lumamark.gpu.toolkit import find_nvcc
from lumamark.pixels.kernels import RESIDUAL_LIMIT, RESIDUAL_STEPS
from lumamark.pixels.luma import Coding, Shape
from lumamark.pixels.resident import Frame
from lumamark.pixels.taps import Taps, dither
from lumamark.storage import cache_folder, read_file, write_file

Launch = Callable[[], None]  # queues a kernel whose arguments are already on the GPU

NAMES = tuple(
    f"{step}_{dtype}" for step in ("shrink", "add", "add_runs", "lay") for dtype in ("uint8", "uint16")
)

_RUN, _ROWS = 4, 8  # the columns and rows that one thread stamps
_BLOCK = (32, 4, 1)
_LOADING = threading.Lock()


def source() -> str:
    """Return the CUDA source, with the constants that it shares with Python."""
    constants = {
        "RESIDUAL_STEPS": RESIDUAL_STEPS,
        "RESIDUAL_LIMIT": f"{RESIDUAL_LIMIT:f}f",
        "RUN": _RUN,
        "ROWS": _ROWS,
    }
    lines = "".join(f"#define {name} {value}\n" for name, value in constants.items())
    return lines + Path(__file__).with_suffix(".cu").read_text(encoding="utf-8")


class Kernels:
    """Each method uploads a kernel's arguments and returns its launch. Call both inside `lane.use()`."""

    def __init__(self, gpu: Gpu) -> None:
        self.lane = Lane(gpu)
        cubin = _compiled(gpu)
        with self.lane.use():
            module = self.lane.held["module"] = gpu.driver.module_from_buffer(cubin)
            self.lane.held.update({name: module.get_function(name) for name in NAMES})

    def shrink(self, frame: Frame, weights: np.ndarray, row_taps: Taps, column_taps: Taps) -> Launch:
        """Average luma by area into the lane's buffer "grid"."""
        height, width = len(row_taps[0]), len(column_taps[0])
        arguments = (
            _frame(frame),
            struct.pack("3fi", *np.resize(weights, 3), len(weights)),
            self._taps("area rows", row_taps),
            self._taps("area columns", column_taps),
            struct.pack("Q2i", self.lane.reserve("grid", 4 * height * width), height, width),
        )
        return self._launch(f"shrink_{frame.dtype}", (height, width), arguments)

    def add(
        self, plane: Frame, coding: Coding, residual: np.ndarray, row_taps: Taps, column_taps: Taps
    ) -> Launch:
        """Add the enlarged, dithered residual to a plane, in place."""
        arguments = (
            _frame(plane),
            _coding(coding),
            self._taps("bilinear rows", row_taps),
            self._taps("bilinear columns", column_taps),
            struct.pack("Q2i", self.lane.upload("residual", residual), *residual.shape),
            struct.pack("Q", self.lane.upload_table("dither", dither(coding.dropped_bits))),
        )
        (height, width), size = plane.shape, plane.itemsize
        in_runs = plane.strides[1] == size and not any(
            offset % (_RUN * size) for offset in (plane.address, plane.strides[0], width * size)
        )
        threads = -(-height // _ROWS), width // _RUN if in_runs else width
        return self._launch(f"{'add_runs' if in_runs else 'add'}_{plane.dtype}", threads, arguments)

    def lay(self, plane: Frame, coding: Coding, overlay: int) -> Launch:
        """Add the overlay at this address to a plane, in place."""
        arguments = _frame(plane), _coding(coding), struct.pack("Q2i", overlay, coding.middle, 0)
        return self._launch(f"lay_{plane.dtype}", (-(-plane.shape[0] // _ROWS), plane.shape[1]), arguments)

    def _taps(self, name: str, taps: Taps) -> bytes:
        firsts, weights = taps
        addresses = self.lane.upload_table(f"{name} firsts", firsts), self.lane.upload_table(name, weights)
        return struct.pack("2Qq", *addresses, weights.size // len(firsts))

    def _launch(self, name: str, threads: Shape, arguments: tuple[bytes, ...]) -> Launch:
        # PyCUDA passes an array by value, with no padding. Each structure's size is a multiple of 8.
        packed = np.frombuffer(b"".join(arguments), np.uint8)
        blocks = -(-threads[1] // _BLOCK[0]), -(-threads[0] // _BLOCK[1])
        return partial(self.lane.held[name], packed, block=_BLOCK, grid=blocks, stream=self.lane.stream)


def load_kernels() -> Kernels:
    """Return the process's one set of kernels, or raise UnavailableError."""
    with _LOADING:
        return _kernels_on(open_gpu())


_kernels_on = cache(Kernels)


def _frame(frame: Frame) -> bytes:
    return struct.pack("Q3q2i", frame.address, *(*frame.strides, 0)[:3], *frame.shape[:2])


def _coding(coding: Coding) -> bytes:
    return struct.pack("4i", coding.dropped_bits, coding.padding_bits, coding.black, coding.white)


def _compiled(gpu: Gpu) -> bytes:
    """Return the cubin. PyCUDA's own cache needs nvcc at every start, and is not safe between processes."""
    code = source()
    digest = hashlib.sha256(f"{gpu.cuda_version} {code}".encode()).hexdigest()[:16]
    path = cache_folder() / f"kernels-{gpu.architecture}-{digest}.cubin"
    with suppress(FileError):
        stored = read_file(path, 1 << 24, "cubin", replaceable=True)
        if stored[-32:] == hashlib.sha256(stored[:-32]).digest():  # the driver does not check what it loads
            return stored[:-32]
    if not (nvcc := find_nvcc()):
        raise UnavailableError("the CUDA kernels are compiled on first use, and nvcc is not on the PATH")
    from pycuda import compiler

    try:
        cubin = compiler.compile(code, nvcc, no_extern_c=True, arch=gpu.architecture, cache_dir=False)
    except gpu.driver.CompileError as error:
        cause = " ".join(str(error.stderr or error).split())
        raise ModelError(f"nvcc cannot compile the kernels for {gpu.architecture}: {cause}") from error
    with suppress(FileError):  # a read-only home costs a compilation at each start
        write_file(path, cubin + hashlib.sha256(cubin).digest(), overwrite=True)
    return cubin

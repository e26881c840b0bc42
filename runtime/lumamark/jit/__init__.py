"""Kernels: Numba functions that compile quickly, load quickly, and are cached for a family of processors.

Numba types and lowers a kernel to LLVM's IR. From there, `compiler` makes one object file of the kernel and all that it
calls, and `files` keeps that file. Nothing here changes how the host program's own Numba functions are compiled.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core import config

from lumamark.jit.kernel import Kernel

_OPTIONS: dict[str, Any] = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Everything in fast-math but the promise that no NaN or infinity occurs.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def _kernel(function: Callable[..., Any], fastmath: set[str] | bool) -> Callable[..., Any]:
    return (
        function if config.DISABLE_JIT else Kernel(function, targetoptions={**_OPTIONS, "fastmath": fastmath})
    )


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose result must be the same bits on every processor."""
    return _kernel(function, False)


def fast_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a floating-point kernel that may reorder and fuse its arithmetic."""
    return _kernel(function, _FAST_MATH)

"""Kernels: functions that Numba compiles once for a family of processors, and that then load without it.

    first call ─ `kinds` of the arguments ─ `fingerprint` ─ `files` ─ found ─ `loader`
                                                               └ missing ─ `compiler`, the one user of Numba's Python

Importing Numba would be half of a short process's time. Nothing here changes the host program's own Numba functions.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from lumamark.jit.kernel import Kernel

# Everything in fast-math but the promise that no NaN or infinity occurs.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def _kernel(function: Callable[..., Any], fastmath: set[str] | bool) -> Callable[..., Any]:
    return Kernel(function, fastmath) if os.environ.get("NUMBA_DISABLE_JIT", "0") == "0" else function


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose result must be the same bits on every processor."""
    return _kernel(function, False)


def fast_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a floating-point kernel that may reorder and fuse its arithmetic."""
    return _kernel(function, _FAST_MATH)

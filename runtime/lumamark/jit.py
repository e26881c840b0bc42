"""The Numba settings that all kernels share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Everything in fast-math but the promise that no NaN or infinity occurs.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


class _Cache(caching.FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it could ever compile, which is half of a short process's time."""
        rtsys.initialize(target_context)  # the allocator: all that finished machine code needs
        return self._load_overload(sig, target_context)


class _InstalledLocator(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """Numba passes over a cache that it cannot write to, even a full one."""


class _InstalledCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_InstalledLocator]  # noqa: RUF012


class _InstalledCache(_Cache):
    """The kernels that were compiled before the install became read-only."""

    _impl_class: Any = _InstalledCacheImpl

    def save_overload(self, sig: Any, data: Any) -> None:
        """There is nowhere to write."""


def _compile(function: Callable[..., Any], fastmath: set[str] | bool) -> Callable[..., Any]:
    kernel: Any = numba.njit(function, fastmath=fastmath, **_OPTIONS)
    if kernel is not function:  # NUMBA_DISABLE_JIT leaves it as it is
        try:
            kernel._cache = _Cache(function)
        except RuntimeError:  # neither the install nor the home folder is writable
            kernel._cache = _InstalledCache(function)
    return kernel


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose result must be the same bits on every processor."""
    return _compile(function, False)


def fast_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a floating-point kernel that may reorder and fuse its arithmetic."""
    return _compile(function, _FAST_MATH)

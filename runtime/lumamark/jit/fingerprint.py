"""All that a kernel's machine code depends on. Numba's own cache looks only at the kernel's file."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_VERSIONED = {"numba", "numpy", "llvmlite", "math", "builtins", "operator"}  # the cache's key has these


@cache
def digest_of_module(name: str) -> bytes:
    """Hash a module's file, without running it."""
    spec = find_spec(name)
    assert spec and spec.origin
    return hashlib.sha256(Path(spec.origin).read_bytes()).digest()


class Fingerprint:
    """A hash of a kernel's code and options, and of every function and constant that it reaches.

    A module whose functions have code of their own in LLVM's IR names the module that holds it in `LOWERED_BY`.
    """

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self.lowerings: set[str] = set()
        self._seen: set[int] = set()
        self.digest = hashlib.sha256(repr(list(self._parts(kernel, []))).encode()).hexdigest()

    def _parts(self, value: Any, names: list[str]) -> Iterator[object]:
        """`names` are those in the code that uses `value`, and so the attributes that it may take."""
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] not in _VERSIONED:
                rest = [name for name in names if name not in vars(value)]  # modules may hold each other
                yield from self._parts([vars(value)[name] for name in names if name in vars(value)], rest)
            yield value.__name__
        elif isinstance(value, FunctionType) or (callable(value) and hasattr(value, "__wrapped__")):
            yield from self._function_parts(value)
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names, value.co_argcount, getattr(value, "co_exceptiontable", b"")
            yield from self._parts(value.co_consts, names)
        elif isinstance(value, tuple | list):
            yield getattr(value, "_fields", len(value))
            for item in value:
                yield from self._parts(item, names)
        elif isinstance(value, set | frozenset):
            yield sorted(map(repr, value))
        elif isinstance(value, np.ndarray | np.generic):
            yield value.dtype.str, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
        else:
            yield repr(value), getattr(value, "_fields", None)

    def _function_parts(self, value: Any) -> Iterator[object]:
        """For a plain function, or a kernel or an intrinsic around one."""
        yield value.__module__, value.__qualname__
        if id(value) in self._seen or value.__module__.partition(".")[0] in _VERSIONED:
            return
        self._seen.add(id(value))
        if not isinstance(value, FunctionType):
            yield from self._parts([getattr(value, "fastmath", None), value.__wrapped__], [])
            return
        if lowering := value.__globals__.get("LOWERED_BY"):
            self.lowerings.add(lowering)
            yield digest_of_module(lowering), digest_of_module(value.__module__)
            return
        names = list(dict.fromkeys(_names(value.__code__)))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from self._parts([value.__code__, value.__defaults__, enclosed, used], names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

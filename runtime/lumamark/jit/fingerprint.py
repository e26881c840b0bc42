"""All that a kernel's machine code depends on. Numba's own cache looks only at the kernel's file."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_VERSIONED = {"numba", "numpy", "llvmlite", "math", "builtins", "operator"}  # the cache's key has these


def fingerprint(function: Callable[..., Any]) -> str:
    """Return a hash of a kernel's code and options, and of every function and constant that it reaches."""
    return hashlib.sha256(repr(list(_parts(function, [], []))).encode()).hexdigest()


def _parts(value: Any, names: list[str], seen: list[object]) -> Iterator[object]:
    """`names` are those in the code that uses `value`, and so the attributes that it may take."""
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] not in _VERSIONED:
            inner = [name for name in names if name in vars(value)]
            rest = [name for name in names if name not in inner]  # modules may hold each other
            for name in inner:
                yield from _parts(vars(value)[name], rest, seen)
        yield value.__name__
    elif callable(value) and (value.__class__ is FunctionType or hasattr(value, "__wrapped__")):
        yield from _function_parts(value, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_argcount, getattr(value, "co_exceptiontable", b"")
        yield from _parts(value.co_consts, names, seen)
    elif isinstance(value, tuple | list):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _parts(item, names, seen)
    elif isinstance(value, dict):
        yield from _parts(list(value.items()), names, seen)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, np.ndarray | np.generic):
        yield str(value.dtype), value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    else:
        yield repr(value), getattr(value, "_fields", None)


def _function_parts(value: Any, seen: list[object]) -> Iterator[object]:
    """For a plain function, or a kernel or an intrinsic around one."""
    yield value.__module__, value.__qualname__
    if any(value is other for other in seen) or value.__module__.partition(".")[0] in _VERSIONED:
        return
    seen.append(value)
    if not isinstance(value, FunctionType):
        yield from _parts([getattr(value, "targetoptions", None), value.__wrapped__], [], seen)
        return
    names = list(dict.fromkeys(_names(value.__code__)))
    used = [value.__globals__[name] for name in names if name in value.__globals__]
    enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
    yield from _parts([value.__code__, value.__defaults__, vars(value), enclosed, used], names, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

"""`Kernel`: a function that finds or makes machine code for the kinds of its arguments."""

from __future__ import annotations

import importlib
import inspect
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, update_wrapper
from typing import Any

from lumamark.jit import files, loader, waiting
from lumamark.jit.families import Family, own_family
from lumamark.jit.fingerprint import Fingerprint
from lumamark.jit.kinds import kinds_of
from lumamark.lazy import uncollected


@dataclass
class _Warming:
    families: Sequence[Family]
    unsaved: list[OSError] = field(default_factory=list)


_warmings: list[_Warming] = []  # for all threads, as some kernels run only on a writer's own
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit it held
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


@contextmanager
def warming(families: Sequence[Family]) -> Iterator[list[OSError]]:
    """Cache each kernel that is first called meanwhile for these families too. Yields the failures to do so."""
    _warmings.append(_Warming(families))
    try:
        yield _warmings[-1].unsaved
    finally:
        _warmings.pop()


class Kernel:
    def __init__(self, function: Callable[..., Any], fastmath: set[str] | bool) -> None:
        update_wrapper(self, function)
        self.py_func, self.fastmath = function, fastmath
        self.signatures: dict[tuple[object, ...], Callable[..., Any]] = {}  # by the kinds of the arguments
        self._arity = function.__code__.co_argcount

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != self._arity:
            bound = inspect.signature(self.py_func).bind(*arguments, **named)
            bound.apply_defaults()
            arguments = bound.args
        kinds = kinds_of(arguments)
        return (self.signatures.get(kinds) or self._load(kinds, arguments))(*arguments)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def assembly(self, *arguments: Any, family: Family | None = None) -> str:
        """Compile for arguments like these, and return the result to read."""
        return self._lower(arguments).assembly(family or own_family())

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when another kernel calls this one."""
        return self._callee._numba_type_

    @cached_property
    def _callee(self) -> Any:
        from lumamark.jit import compiler

        return compiler.callee(self.py_func, self.fastmath)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint(self)

    def _lower(self, arguments: tuple[Any, ...]) -> Any:
        from lumamark.jit import compiler

        for module in self._fingerprint.lowerings:
            importlib.import_module(module)
        return compiler.Lowered(self.py_func, self.fastmath, arguments)

    def _load(self, kinds: tuple[object, ...], arguments: tuple[Any, ...]) -> Callable[..., Any]:
        with _loading, uncollected():
            if kinds not in self.signatures:
                self.signatures[kinds] = loader.load(
                    self._object_file(kinds, arguments), self.py_func.__name__
                )
            return self.signatures[kinds]

    def _object_file(self, kinds: tuple[object, ...], arguments: tuple[Any, ...]) -> loader.ObjectFile:
        families = dict.fromkeys([own_family(), *(family for each in _warmings for family in each.families)])
        names = [
            files.name_of(self.py_func.__name__, each, kinds, self._fingerprint.digest) for each in families
        ]
        found, lowered = [], None
        for family, name in zip(families, names, strict=True):
            if (data := files.read(name)) is None:
                if not _warmings:
                    waiting.announce()
                lowered = lowered or self._lower(arguments)
                data = pickle.dumps(lowered.object_file(family, name))
                _keep(name, data)
            found.append(data)
        return pickle.loads(found[0])


def _keep(name: str, data: bytes) -> None:
    try:
        files.write(name, data)
    except OSError as error:  # a read-only system or a full disk: the next process compiles again
        for each in _warmings:
            each.unsaved.append(error)

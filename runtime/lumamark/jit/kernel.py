"""`Kernel`: Numba's dispatcher, over this package's compiler and cache."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from numba.core import caching, sigutils, types
from numba.core.compiler import compile_result
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from lumamark.jit import compiler, files, waiting
from lumamark.jit.families import Family, own_family
from lumamark.jit.fingerprint import fingerprint
from lumamark.lazy import uncollected


@dataclass
class _Warming:
    families: Sequence[Family]
    unsaved: list[OSError] = field(default_factory=list)


_warmings: list[_Warming] = []  # for all threads, as some kernels run only on a writer's own


@contextmanager
def warming(families: Sequence[Family]) -> Iterator[list[OSError]]:
    """Cache each kernel that is first called meanwhile for these families too. Yields the failures to do so."""
    _warmings.append(_Warming(families))
    try:
        yield _warmings[-1].unsaved
    finally:
        _warmings.pop()


class Kernel(CPUDispatcher):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cache = _KernelCache(self)

    @cached_property
    def _numba_type_(self) -> types.Dispatcher:
        """What other kernels call: a twin with no wrapper for Python, and so with no machine code of its own."""
        options = {**self.targetoptions, "no_cpython_wrapper": True}
        self._twin = CPUDispatcher(self.py_func, targetoptions=options)  # the type holds it only weakly
        return types.Dispatcher(self._twin)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, uncollected(), compiler.linking_only(self.targetctx):
            return super().compile(signature)


class _KernelCache(caching.NullCache):
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def _name(self, signature: Any, family: Family) -> str:
        arguments = [_describe(each) for each in sigutils.normalize_signature(signature)[0]]
        return files.name_of(self._kernel.__name__, family, arguments, fingerprint(self._kernel), _pipeline())

    def load_overload(self, signature: Any, context: Any) -> Any:
        data, *others = (files.read(self._name(signature, each)) for each in _families())
        if data is None or None in others:
            if not _warmings:
                waiting.announce()
            compiler.prepare(context)
            return None
        object_file, description, environment, typed = pickle.loads(data)
        library = context.codegen().create_library(description.qualname)
        library.object_file = object_file
        return compile_result(
            target_context=context,
            typing_context=context.typing_context,
            library=library,
            environment=environment,
            entry_point=context.get_executable(library, description, environment),
            fndesc=description,
            signature=typed,
            objectmode=False,
            lifted=(),
        )

    def save_overload(self, signature: Any, result: Any) -> None:
        result.fndesc.typemap = result.fndesc.calltypes = None  # large, and of no more use
        for family in _families():
            object_file = (
                result.library.object_file if family == own_family() else result.library.emit(family)
            )
            if not object_file.holds_addresses:
                entry = object_file, result.fndesc, result.environment, result.signature
                try:
                    files.write(self._name(signature, family), pickle.dumps(entry))
                except OSError as error:  # a read-only system or a full disk: the next process compiles again
                    for each in _warmings:
                        each.unsaved.append(error)


def _describe(kind: types.Type) -> object:
    """A named tuple's own text leaves out its fields."""
    if isinstance(kind, types.BaseTuple):
        return str(kind), getattr(kind, "fields", None), [_describe(each) for each in kind]
    return str(kind)


def _families() -> list[Family]:
    return list(dict.fromkeys([own_family(), *(family for each in _warmings for family in each.families)]))


@cache
def _pipeline() -> str:
    return fingerprint(compiler.optimise)

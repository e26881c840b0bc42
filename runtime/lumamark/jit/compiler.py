"""From a Python function to an object file.

Numba optimises each function that a kernel calls, down to `min` and `np.empty`, and makes machine code of it, and then
does both again inside each caller. Here it only types, lowers and links them, and LLVM runs once, on the whole kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import codegen, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.llvm_bindings import create_pass_builder

from lumamark.jit.families import Family, target_machine
from lumamark.jit.loader import UNPICKLE, ObjectFile

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Library(codegen.JITCodeLibrary):
    """A function's IR, with no optimising and no machine code."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Left to `Lowered`."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Codegen(codegen.JITCPUCodegen):
    _library_class = _Library

    def __init__(self, usual: Any) -> None:
        vars(self).update(vars(usual))

    def set_env(self, name: str, environment: Any) -> None:
        """Left to the loader."""


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Only under Numba's compiler lock, so that no other compilation sees it."""
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


@cache
def _remembering(resolve: Callable[..., Any]) -> Callable[..., Any]:
    """Numba types each `+` and `[]` by trying dozens of rules, and again in each round and when it lowers them."""
    known: dict[object, Any] = {}

    def remembered(function: Any, context: Any, arguments: Any, named: Any) -> Any:
        if named or getattr(function.typing_key, "__module__", None) != "_operator":
            return resolve(function, context, arguments, named)
        if (key := (function, *arguments)) not in known:
            known[key] = resolve(function, context, arguments, named)
        return known[key]

    return remembered


def callee(function: Callable[..., Any], fastmath: set[str] | bool) -> Any:
    """Return a kernel as other kernels call it, with no wrapper for Python."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(function, fastmath=fastmath, **options)


class Lowered:
    """A kernel and all that it calls, for arguments like these, as IR that suits any processor."""

    def __init__(
        self, function: Callable[..., Any], fastmath: set[str] | bool, arguments: tuple[Any, ...]
    ) -> None:
        dispatcher: Any = numba.njit(function, fastmath=fastmath, **_OPTIONS)
        context, signature = dispatcher.targetctx, tuple(map(numba.typeof, arguments))
        with global_compiler_lock:
            context.refresh()  # this makes Numba's runtime in the usual way, as the host program shares it
            with (
                _replaced(context, "_internal_codegen", _Codegen(context._internal_codegen)),
                _replaced(
                    types.BaseFunction, "get_call_type", _remembering(types.BaseFunction.get_call_type)
                ),
            ):
                dispatcher.compile(signature)
        self._result = dispatcher.overloads[signature]

    def object_file(self, family: Family, entry: str) -> ObjectFile:
        """`entry` names the one public function, and sets this file's symbols apart from all others."""
        module = self._optimised(family)
        constants: dict[str, list[object]] = {}
        module.get_function(self._result.fndesc.llvm_cpython_wrapper_name).name = entry
        own = self._result.fndesc.env_name
        for variable in sorted(module.global_variables, key=lambda each: each.name != own):
            if variable.name.startswith("numba.dynamic.globals"):
                raise TypeError(
                    f"{self._result.fndesc.qualname} holds an address, as of a large global array"
                )
            if (environment := lookup_environment(variable.name)) is not None:
                variable.name = f"{entry}_{len(constants)}"
                constants[variable.name] = list(environment.consts)
        undefined = [each for each in (*module.functions, *module.global_variables) if each.is_declaration]
        for each in undefined:
            if each.name == "numba_unpickle":
                each.name = UNPICKLE
        needs = [each.name for each in undefined if not each.name.startswith("llvm.")]
        return ObjectFile(target_machine(family).emit_object(module), entry, constants, needs)

    def assembly(self, family: Family) -> str:
        return target_machine(family).emit_assembly(self._optimised(family))

    def _optimised(self, family: Family) -> llvm.ModuleRef:
        module, machine = self._result.library._final_module.clone(), target_machine(family)
        entry = self._result.fndesc.llvm_cpython_wrapper_name
        for function in module.functions:
            # The pruner knows the functions that count references by their names and arguments.
            if not (function.is_declaration or function.name == entry or function.name.startswith("NRT_")):
                function.linkage = "internal"
                if function.name.startswith("_ZN5numba"):  # Numba's own, such as `min`
                    function.add_function_attribute("alwaysinline")
        # Counts of references are atomic and hinder all other passes, so those that cancel go first.
        builder = create_pass_builder(machine, 0)
        passes = builder.getModulePassManager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, builder)
        builder = create_pass_builder(machine, 3, loop_vectorize=True)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(module, builder)
        return module

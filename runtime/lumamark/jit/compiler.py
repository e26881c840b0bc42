"""From Numba's IR to an object file, and from an object file to a function.

Numba optimises each function that a kernel calls, down to `min` and `np.empty`, and makes machine code of it, and then
does both again inside each caller. Here they are only linked, and LLVM runs once, on the whole kernel.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, config
from numba.core.environment import lookup_environment
from numba.core.llvm_bindings import create_pass_builder
from numba.core.runtime import _nrt_python, rtsys

from lumamark.jit.families import Family, own_family, target_machine


@dataclass(frozen=True)
class ObjectFile:
    code: bytes
    environments: list[Any]  # the Python constants that the code reaches, as for an error's message
    holds_addresses: bool  # and so is good for this process only


def optimise(linked: llvm.ModuleRef, entry: str, family: Family) -> llvm.ModuleRef:
    """Return a copy whose one public function is `entry`."""
    module, machine = linked.clone(), target_machine(family)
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
    builder = create_pass_builder(machine, int(config.OPT), True, config.SLP_VECTORIZE)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)
    return module


class Library(codegen.JITCodeLibrary):
    """A function's IR, unoptimised. It gets machine code only if Python can call it."""

    object_file: ObjectFile | None = None

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Left to `emit`."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Numba asks for the wrapper that Python calls, even of a function that has none."""
        self._entry = name
        if self.object_file is None:
            self._ensure_finalized()
            if not any(function.name == name for function in self.get_defined_functions()):
                return 0
            self.object_file = self.emit(own_family())
        _add_allocator()
        engine = self._codegen._engine._ee
        engine.add_object_file(llvm.ObjectFileRef.from_data(self.object_file.code))
        engine.finalize_object()
        for environment in self.object_file.environments:
            self._codegen.set_env(environment.env_name, environment)
        return engine.get_function_address(name)

    def emit(self, family: Family) -> ObjectFile:
        module = optimise(self._final_module, self._entry, family)
        names = [variable.name for variable in module.global_variables]
        return ObjectFile(
            target_machine(family).emit_object(module),
            [each for each in map(lookup_environment, names) if each is not None and each.can_cache()],
            any(name.startswith("numba.dynamic.globals") for name in names),
        )

    def get_llvm_str(self) -> str:
        return str(optimise(self._final_module, self._entry, own_family()))

    def get_asm_str(self) -> str:
        family = own_family()
        return target_machine(family).emit_assembly(optimise(self._final_module, self._entry, family))


class _Codegen(codegen.JITCPUCodegen):
    """Numba's, with the same engine."""

    _library_class = Library

    def __init__(self, usual: Any) -> None:
        vars(self).update({"usual": usual, **vars(usual)})

    def set_env(self, name: str, environment: Any) -> None:
        if self._engine.get_global_value_address(name):  # a function that was only linked has none
            super().set_env(name, environment)


@cache
def _add_allocator() -> None:
    """The half of Numba's `rtsys.initialize` that machine code needs. The other half runs LLVM, for 30 MB."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


@contextmanager
def linking_only(context: Any) -> Iterator[None]:
    """Have Numba make a `Library` of each function meanwhile. The caller holds Numba's compiler lock."""
    before = context._internal_codegen
    context._internal_codegen = _Codegen(before)
    try:
        yield
    finally:
        context._internal_codegen = before


def prepare(context: Any) -> None:
    """Before compiling, make Numba's runtime in the usual way, since the host program's functions share it."""
    rtsys.initialize(context.subtarget(_internal_codegen=context.codegen().usual))

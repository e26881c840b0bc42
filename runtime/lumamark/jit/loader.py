"""Making a function of an object file, with only LLVM's linker and Numba's three C modules."""

from __future__ import annotations

import builtins
import ctypes
import importlib
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm

from lumamark.jit.families import own_family, target_machine

UNPICKLE = "lumamark_unpickle"  # stands for numba_unpickle, which imports all of Numba


@dataclass(frozen=True)
class ObjectFile:
    code: bytes
    entry: str  # the symbol that Python calls
    constants: dict[
        str, list[object]
    ]  # by the symbol of each of Numba's environments; the entry's own is first
    needs: list[str]  # the symbols that it leaves undefined


def numba_folder() -> Path:
    spec = find_spec("numba")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'numba'", name="numba")
    return Path(spec.origin).parent


def load(file: ObjectFile, name: str) -> Callable[..., Any]:
    """One thread at a time. Machine code is never unloaded."""
    engine, functions = _engine(), _c_module("_dynfunc")
    for symbol in file.needs:
        if not llvm.address_of_symbol(symbol):  # LLVM would end the process
            raise ImportError(f"the kernel {name} needs {symbol}, which is not loaded")
    engine.add_object_file(llvm.ObjectFileRef.from_data(file.code))
    engine.finalize_object()
    environments = []
    for symbol, constants in file.constants.items():
        environments.append(functions.Environment({}))
        environments[-1].consts[:] = constants
        ctypes.c_void_p.from_address(engine.get_global_value_address(symbol)).value = id(environments[-1])
    address = engine.get_function_address(file.entry)
    return functions.make_function(
        sys.modules[__name__], name, "", address, environments[0], tuple(environments)
    )


@cache
def _engine() -> llvm.ExecutionEngine:
    """The symbols are those that Numba itself gives its code, with the same names and addresses."""
    helpers, functions, allocator = map(_c_module, ("_helperlib", "_dynfunc", "core.runtime._nrt_python"))
    allocator.memsys_use_cpython_allocator()
    errors = (
        each for each in vars(builtins).values() if isinstance(each, type) and issubclass(each, BaseException)
    )
    symbols = {
        "_Py_NoneStruct": id(None),
        UNPICKLE: ctypes.cast(_unpickle, ctypes.c_void_p).value,
        **{f"PyExc_{each.__name__}": id(each) for each in errors},
        **{f"numba_{name}": address for name, address in (helpers.c_helpers | functions.c_helpers).items()},
        **{
            name if name[0] == "_" else f"NRT_{name}": address
            for name, address in allocator.c_helpers.items()
        },
    }
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine.__wrapped__(own_family()))


@cache
def _c_module(name: str) -> Any:
    """Load a C module without its package. Python runs it only once, even if the package is imported later."""
    full_name = f"numba.{name}"
    if "numba" in sys.modules:
        return importlib.import_module(full_name)
    spec = PathFinder.find_spec(full_name, [str(numba_folder().joinpath(*name.split(".")[:-1]))])
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    sys.modules.pop(full_name, None)  # or a later import would not make it an attribute of its package
    return module


_constants: dict[int, object] = {}


@ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
def _unpickle(address: int, size: int, digest: int) -> object:
    """Return a constant in a kernel's own code, such as the class of an array that it returns."""
    if address not in _constants:
        _constants[address] = pickle.loads(ctypes.string_at(address, size))
    return _constants[address]

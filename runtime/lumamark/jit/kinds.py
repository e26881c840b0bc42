"""What Numba compiles a kernel anew for. Arguments of the same kinds have the same types in Numba."""

from __future__ import annotations

from typing import Any

import numpy as np

_C_ORDER, _FORTRAN_ORDER, _WRITABLE = 0x1, 0x2, 0x400  # NumPy's flags
_FLAGS = _C_ORDER | _FORTRAN_ORDER | _WRITABLE
_LAYOUTS = {
    order | writable: ("ACFC"[order], bool(writable)) for order in range(4) for writable in (0, _WRITABLE)
}
_NUMBERS = np.typecodes["AllInteger"] + np.typecodes["AllFloat"] + "?"
_PLAIN = {bool, float, complex, type(None), *(np.dtype(code).type for code in _NUMBERS)}


def kinds_of(values: tuple[Any, ...]) -> tuple[object, ...]:
    """This runs at every call, so the commonest cases come first and call nothing."""
    kinds: list[object] = []
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            kinds.append((value.dtype, value.ndim, _LAYOUTS[value.flags.num & _FLAGS]))
        elif (kind is int and -(2**63) <= value < 2**63) or kind in _PLAIN:
            kinds.append(kind)
        elif kind is tuple:
            kinds.append(kinds_of(value))
        elif isinstance(value, tuple):
            kinds.append((repr(kind), getattr(kind, "_fields", ()), kinds_of(value)))
        elif isinstance(value, np.ndarray) and not hasattr(value, "mask"):  # such as a memmap
            kinds += kinds_of((np.asarray(value),))
        else:
            from numba import typeof

            kinds.append(str(typeof(value)))
    return tuple(kinds)

"""Public names that load on first use, so that a program pays the import time only of what it calls."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def loader(package: str, homes: Mapping[str, str | None]) -> Callable[[str], Any]:
    """Return a package's `__getattr__`. `homes` gives each name's module within it, or None for a subpackage."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module

    return load

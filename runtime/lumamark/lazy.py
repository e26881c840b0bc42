"""Public names that load on first use, so that a program pays the import time only of what it calls."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def loader(package: str, homes: Mapping[str, str | None]) -> Callable[[str], Any]:
    """Return a module's `__getattr__`. Each name's home is "module" or "module:name" in lumamark, or None for one."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, _, own_name = (homes[name] or name).partition(":")
        home = importlib.import_module(f"lumamark.{module}")
        return getattr(home, own_name or name) if homes[name] else home

    return load

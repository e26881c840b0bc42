"""Public names that load on first use, so that a program pays the import time only of what it calls."""

from __future__ import annotations

import gc
import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def uncollected() -> Iterator[None]:
    """Put off garbage collection. Imports and compilers make so many objects that it takes a seventh of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def loader(package: str, homes: Mapping[str, str | None]) -> Callable[[str], Any]:
    """Return a module's `__getattr__`. Each name's home is "module" or "module:name" in lumamark, or None for one."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, _, own_name = (homes[name] or name).partition(":")
        with uncollected():
            home = importlib.import_module(f"lumamark.{module}")
        return getattr(home, own_name or name) if homes[name] else home

    return load

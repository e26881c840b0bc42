"""A `Marker`'s arguments, for the command line to gather and for other processes to build from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from lumamark.keys import Key

if TYPE_CHECKING:
    from lumamark.marking.marker import Marker


@dataclass(frozen=True)
class Recipe:
    """Holding one loads neither a kernel nor a network."""

    keys: tuple[Key, ...]
    model: str = "lattice"
    strength: float = 1.0
    backend: str = "auto"
    threads: int | None = None

    def build(self) -> Marker:
        from lumamark.marking.marker import Marker

        return Marker(self.keys, self.model, self.strength, self.backend, self.threads)


def shared_marker(recipe: Recipe) -> Marker:
    """Return this process's marker, which is built once."""
    return _built(recipe, tuple(key.certificate for key in recipe.keys))


@lru_cache(maxsize=1)
def _built(recipe: Recipe, certificates: object) -> Marker:
    """Equal keys stamp the same marks, but may sign under different names."""
    return recipe.build()

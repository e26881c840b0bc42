"""Options that several benchmarks and tools share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

photos_argument = click.argument("photos", type=FOLDER)
photo_argument = click.argument("photo", required=False, type=click.Path(exists=True, path_type=Path))
jobs_option = click.option("--jobs", type=click.IntRange(1), help="Processes.  [default: one for each core]")


def part_option(*parts: str) -> Callable[[Any], Any]:
    """Give a command `parts`: those asked for, or else all."""
    choices = click.Choice(parts)
    return click.option("--part", "parts", type=choices, multiple=True, default=parts, help="Repeatable.")

"""Exit statuses, and lines that hold a user's text."""

from __future__ import annotations

import click

EXIT_NOT_FOUND = 1
EXIT_ERROR = 2


def printable(text: object) -> str:
    """Escape control characters, so that a user's text cannot break a line or steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def warn(message: object) -> None:
    """Print one line on standard error."""
    click.echo(f"lumamark: {printable(message)}", err=True)

"""`lumamark doctor`."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from lumamark.cli.output import EXIT_ERROR, printable

_PACKAGES = ("lumamark", "numpy", "numba", "onnxruntime", "opencv-python-headless", "pillow", "av", "pycuda")
_BOARD_FILES = {"board": "/proc/device-tree/model", "Jetson Linux": "/etc/nv_tegra_release"}


@click.command()
@click.option("--model", default="lattice", help="A shipped model's name, or a card.")
def doctor(model: str) -> None:
    """Print versions, and test and time each backend, for a bug report. Exits with 2 if a test fails.

    It uses a made-up picture and key. Where TensorRT can run, it builds the model's engines if they are missing.
    """
    from lumamark.backends.card import Card
    from lumamark.cli import self_test
    from lumamark.gpu.device import UnavailableError

    card = Card.load(model)
    for label, text in (*_versions(), ("model", f"{card.model}, {card.precision}")):
        _show(label, text)
    click.echo()
    failed = False
    for label, test in self_test.CHECKS.items():
        try:
            _show(label, test(card))
        except UnavailableError as error:
            _show(label, f"unavailable: {error}")
        except Exception as error:  # whatever it is, it belongs in the report
            _show(label, f"FAILED: {type(error).__name__}: {error}")
            failed = True
    if failed:
        sys.exit(EXIT_ERROR)


def _show(label: str, text: str) -> None:
    click.echo(f"{label:<24}{printable(text)}")


def _versions() -> Iterator[tuple[str, str]]:
    from importlib import metadata

    yield "system", f"{platform.platform()}, {os.cpu_count()} cores"
    for label, file in _BOARD_FILES.items():
        if os.access(file, os.R_OK):
            yield label, Path(file).read_text(errors="replace").partition("\n")[0].strip("\0# ")
    yield "python", platform.python_version()
    for package in _PACKAGES:
        try:
            yield package, metadata.version(package)
        except metadata.PackageNotFoundError:
            yield package, "not installed"

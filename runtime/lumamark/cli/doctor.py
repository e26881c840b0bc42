"""`lumamark doctor`. It imports no backend itself, so that it outlives one that aborts."""

from __future__ import annotations

import multiprocessing
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli.output import EXIT_ERROR, printable
from lumamark.cores import describe_cores
from lumamark.packages import installed

if TYPE_CHECKING:
    from lumamark.backends.card import Card

_PACKAGES = ("lumamark", "numpy", "numba", "onnxruntime", "opencv-python-headless", "pillow", "av", "pycuda")
_BOARD_FILES = {"board": "/proc/device-tree/model", "Jetson Linux": "/etc/nv_tegra_release"}
_START_METHOD = "spawn"


@click.command()
@click.option("--model", default="lattice", help="A shipped model's name, or a card.")
def doctor(model: str) -> None:
    """Print versions, test and time each backend, and name known causes of failure. Exits with 2 if a test fails.

    It uses a made-up picture and key. Where TensorRT can run, it builds the model's engines if they are missing.
    """
    from lumamark.backends.card import Card
    from lumamark.cli.causes import CAUSES
    from lumamark.cli.self_test import CHECKS

    card = Card.load(model)
    for label, text in (*_versions(), ("model", f"{card.model}, {card.precision}")):
        _show(label, text)
    for cause in filter(None, (find() for find in CAUSES)):
        _show("note", cause)
    click.echo()
    failed = False
    for label in CHECKS:
        _show(label, text := _apart(label, card))
        failed |= text.startswith("FAILED")
    if failed:
        sys.exit(EXIT_ERROR)


def _apart(label: str, card: Card) -> str:
    """Run a check in a process of its own. If that dies, its last words are the report."""
    context: Any = multiprocessing.get_context(_START_METHOD)
    with tempfile.TemporaryDirectory() as folder:
        answer, errors = Path(folder, "answer"), Path(folder, "errors")
        errors.touch()
        process = context.Process(target=_check, args=(label, card, answer, errors))
        process.start()
        process.join()
        if not process.exitcode and answer.exists():
            return answer.read_text(encoding="utf-8")
        last = " ".join(errors.read_text(errors="replace").strip().splitlines()[-2:])[-400:]
    how = signal.strsignal(-process.exitcode) if process.exitcode < 0 else f"exit status {process.exitcode}"
    return f"FAILED: the process died ({how}){last and ': '}{last}"


def _check(label: str, card: Card, answer: Path, errors: Path) -> None:
    from lumamark.cli.self_test import CHECKS
    from lumamark.gpu.device import UnavailableError

    os.dup2(os.open(errors, os.O_WRONLY), 2)
    try:
        text = CHECKS[label](card)
    except UnavailableError as error:
        text = f"unavailable: {error}"
    except Exception as error:  # whatever it is, it belongs in the report
        text = f"FAILED: {type(error).__name__}: {error}"
    answer.write_text(printable(text), encoding="utf-8")


def _show(label: str, text: str) -> None:
    click.echo(f"{label:<24}{printable(text)}")


def _versions() -> Iterator[tuple[str, str]]:
    yield "system", platform.platform()
    yield "cores", describe_cores()
    for label, file in _BOARD_FILES.items():
        if os.access(file, os.R_OK):
            yield label, Path(file).read_text(errors="replace").partition("\n")[0].strip("\0# ")
    yield "python", platform.python_version()
    for package in _PACKAGES:
        yield package, installed(package) or "not installed"

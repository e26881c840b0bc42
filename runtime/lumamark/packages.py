"""Other packages' versions, found without importing them."""

from __future__ import annotations

import re


def installed(package: str) -> str:
    """Return a distribution's version, or "" if it is not installed."""
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""


def numbers(version: str) -> tuple[int, ...]:
    """Return the numbers in a version, to compare."""
    return tuple(map(int, re.findall(r"\d+", version)))


def triton_problem() -> str | None:
    """Say what is wrong with this environment for a Triton before 24.11."""
    if numbers(version := installed("numpy")) < (2,):
        return None
    return (
        f"Triton before 24.11 garbles every input under NumPy {version}: take a later Triton, or run "
        "pip install 'numpy<2' 'opencv-python-headless<4.12'"
    )

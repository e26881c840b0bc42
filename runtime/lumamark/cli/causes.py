"""Known causes of failure that `lumamark doctor` looks for. None of them imports the package that it is about."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable

from lumamark.backends.arm_abort import abort_problem
from lumamark.gpu import toolkit
from lumamark.packages import installed, numbers, triton_problem

_OLDEST_SYSTEMD = 248


def _old_coverage() -> str | None:
    if (version := installed("coverage")) and numbers(version) < (7, 6, 1):
        return (
            f"coverage {version} is visible here, and crashes Numba's import: make the environment without "
            "--system-site-packages, as deploy/jetson/install does, or run pip install --upgrade coverage"
        )
    return None


def _pycuda() -> str | None:
    if not (version := installed("pycuda")):
        return toolkit.build_problem() if toolkit.find_nvcc() or shutil.which("nvidia-smi") else None
    if numbers(version) < (2025, 1, 2):
        return f"PyCUDA {version} does not work with CUDA 13: run pip install 'pycuda>=2025.1.2'"
    return None


def _triton() -> str | None:
    # NVIDIA's images say which server they hold, and PyTriton up to 0.7 holds 2.51 or an earlier one.
    server = os.environ.get("TRITON_SERVER_VERSION", "")
    old = () < numbers(server) < (2, 52) or () < numbers(installed("nvidia-pytriton")) < (0, 8)
    return triton_problem() if old else None


def _old_systemd() -> str | None:
    if not shutil.which("systemctl"):
        return None
    version = numbers(subprocess.run(["systemctl", "--version"], capture_output=True, text=True).stdout)
    if version and version[0] < _OLDEST_SYSTEMD:
        return f"systemd {version[0]} is too old for lumamark.service, which needs {_OLDEST_SYSTEMD}"
    return None


CAUSES: tuple[Callable[[], str | None], ...] = (
    abort_problem,
    _old_coverage,
    _pycuda,
    _triton,
    _old_systemd,
)

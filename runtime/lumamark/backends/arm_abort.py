"""ONNX Runtime 1.19 to 1.26 abort on an Arm board that has a core offline, as in most of Orin's power modes.

See microsoft/onnxruntime 24221 and 25103. pyproject.toml keeps pip from picking them; this is for other installs.
"""

from __future__ import annotations

import platform

from lumamark.cores import offline_cores
from lumamark.packages import installed, numbers

_FIRST, _MENDED = (1, 19), (1, 27)


def abort_problem() -> str | None:
    """Say what is wrong, if this is an Arm board with such a version. It imports nothing of ONNX Runtime."""
    if (
        platform.machine() != "aarch64"
        or not _FIRST <= numbers(version := installed("onnxruntime")) < _MENDED
    ):
        return None
    cores = offline_cores()
    return (
        f"ONNX Runtime {version} aborts on Arm when a core is offline, as "
        f"{f'cores {cores} are in this power mode' if cores else 'in most power modes of a Jetson'}: run pip install "
        "'onnxruntime>=1.27' or, on Python 3.10, pip install onnxruntime==1.18.1 'opencv-python-headless<4.12'"
    )

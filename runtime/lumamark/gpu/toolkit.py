"""The CUDA toolkit, and whether PyCUDA can be built with it: its own build says so only after minutes.

It needs only the standard library, so that an installer can run it first: `python3 -m lumamark.gpu.toolkit`.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_NVCC_OFF_THE_PATH = "/usr/local/cuda/bin/nvcc"  # where JetPack leaves it
_HEADERS = {
    "Python.h": "Python's headers (python3-dev)",
    "cuda.h": "CUDA's headers (cuda-cudart-dev)",
    "cudaProfiler.h": "the profiler's header (cuda-profiler-api)",
    "curand.h": "cuRAND's headers (libcurand-dev)",
}
_LIBRARIES = {"cuda": "the driver's stub (cuda-driver-dev)", "curand": "cuRAND's library (libcurand-dev)"}


def find_nvcc() -> str | None:
    return shutil.which("nvcc") or shutil.which(_NVCC_OFF_THE_PATH)


def build_problem() -> str | None:
    """Say why `pip install pycuda` would fail with this PATH. The compiler is asked, with PyCUDA's own options."""
    if not (nvcc := find_nvcc()):
        return "PyCUDA's build needs the CUDA toolkit, and nvcc is not on the PATH"
    if not shutil.which("g++"):
        return "PyCUDA's build needs g++"
    root = _true_root(nvcc)
    if missing := _missing(root):
        return f"PyCUDA's build lacks {', '.join(missing)}; it looks in {root}"
    # PyCUDA takes the folder above nvcc's for the toolkit, and follows no link.
    if not shutil.which("nvcc") or _missing(Path(os.path.abspath(nvcc)).parents[1]):  # noqa: PTH100
        return f"PyCUDA's build would not find the toolkit: first run export PATH={root / 'bin'}:$PATH"
    return None


def _true_root(nvcc: str) -> Path:
    """Behind a link or a wrapper script, nvcc still knows where it lies."""
    real = Path(nvcc).resolve()
    said = subprocess.run([real, "--dryrun", "--cubin", "any.cu"], capture_output=True, text=True).stderr
    here = [line.partition("=")[2] for line in said.splitlines() if line.startswith("#$ _HERE_=")]
    return Path(here[0]).parent if here else real.parents[1]


def _missing(root: Path) -> list[str]:
    def fails(*options: str) -> bool:
        return subprocess.run(["g++", "-x", "c++", os.devnull, *options], capture_output=True).returncode != 0

    includes = [f"-I{root / 'include'}", f"-I{sysconfig.get_path('include')}"]
    folders = [f"-L{root / name}" for name in ("lib", "lib64", "lib/stubs", "lib64/stubs")]
    return [
        *(what for header, what in _HEADERS.items() if fails("-M", *includes, "-include", header)),
        *(
            what
            for name, what in _LIBRARIES.items()
            if fails("-shared", *folders, f"-l{name}", "-o", os.devnull)
        ),
    ]


if __name__ == "__main__":
    sys.exit(build_problem())

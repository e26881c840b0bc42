"""Running Python on an emulated aarch64 processor, in the root that `.ci/arm-root` builds."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.arm.boards import lay_out_orin

REPOSITORY = Path(__file__).parents[2]
_TIMEOUT_S = 1200

# Pickle keeps arrays and bytes as they are; the file is this process's own, in a private folder.
_DRIVER = """
import pickle, pkgutil, platform, sys
assert platform.machine() == "aarch64", platform.machine()
with open(sys.argv[2], "rb") as file:
    arguments = pickle.load(file)
result = pkgutil.resolve_name(sys.argv[1])(*arguments)
with open(sys.argv[2], "wb") as file:
    pickle.dump(result, file)
"""


def call_on_arm(function, *arguments, packages="site", online=6):
    """Return `function(*arguments)` as computed on aarch64, or skip the test if there is no root.

    It runs on an Orin with `online` of its 8 cores on. `packages` is a folder of the root that comes before its `site`.
    The function's module may import only lumamark's runtime and its base dependencies, so not pytest.
    Each call starts Python and compiles kernels under emulation: put all of a test's work into one.
    """
    if not os.environ.get("LUMAMARK_ARM_ROOT"):
        pytest.skip("needs qemu and an aarch64 root: run `.ci/arm-root FOLDER`, and set LUMAMARK_ARM_ROOT")
    root = Path(os.environ["LUMAMARK_ARM_ROOT"]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        lay_out_orin(board := Path(folder, "board"), online)
        for name in ("etc", "lib", "usr"):
            (board / name).symlink_to(root / name)
        emulator = [root / "usr/bin/qemu-aarch64-static", "-L", board, "-cpu", "cortex-a76"]
        environment = {
            "HOME": folder,
            "PYTHONPATH": os.pathsep.join(
                map(str, (root / packages, root / "site", REPOSITORY / "runtime", REPOSITORY))
            ),
            "NUMBA_CACHE_DIR": str(root / "kernels"),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        exchange = Path(folder) / "exchange"
        exchange.write_bytes(pickle.dumps(arguments))
        name = f"{function.__module__}:{function.__qualname__}"
        command = [*emulator, root / "usr/bin/python3", "-c", _DRIVER, name, exchange]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=_TIMEOUT_S)
        assert done.returncode == 0, f"{name} failed on aarch64:\n{done.stderr}"
        return pickle.loads(exchange.read_bytes())

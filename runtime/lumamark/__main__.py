"""The `lumamark` program: settings that suit a whole process, and then the commands."""

import atexit
import gc
import os

from lumamark.cli.main import main


def run() -> None:
    # NumPy and OpenCV each start a BLAS thread for every core as they load, and these spin for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The interpreter's last collections would walk all of Numba, for a tenth of the run.
    atexit.register(gc.freeze)
    main(prog_name="lumamark")


if __name__ == "__main__":
    run()

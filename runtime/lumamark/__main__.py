"""The `lumamark` program: settings that suit a whole process, and then the commands."""

import atexit
import gc
import os
import signal

from lumamark.cli.main import main
from lumamark.cli.output import replace_standard_streams
from lumamark.storage import remove_unfinished


def _die_tidily(number: int, frame: object) -> None:
    remove_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signals


def run() -> None:
    # NumPy and OpenCV each start a BLAS thread for every core as they load, and these spin for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder otherwise prints its settings
    replace_standard_streams()
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT") and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _die_tidily)
    # The interpreter's last collections would walk every module's objects, and after a compilation all of Numba's.
    atexit.register(gc.freeze)
    main(prog_name="lumamark")


if __name__ == "__main__":
    run()

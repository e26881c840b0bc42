import os
import signal
import subprocess
from pathlib import Path

import psutil

from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.support import OFFLINE_BROWSER, metric, program, wait_until

KIOSK = Path(__file__).parents[2] / "deploy/kiosk"


def test_the_desktop_entry_is_valid():
    done = subprocess.run(
        [program("desktop-file-validate"), KIOSK / "lumamark-kiosk.desktop"], capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b"")


def test_the_script_gets_the_camera_with_nobody_there_and_outlives_a_crash(key_file, recorded, tmp_path):
    program("chromium"), program("curl")
    flags = [
        *OFFLINE_BROWSER,
        "--headless",
        "--use-fake-device-for-media-stream",
        "--remote-debugging-port=0",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    with serving(["--key", key_file, "--registry", recorded / "snapshot.db", "--workers", 1]) as server:
        environment = {**os.environ, "LUMAMARK_URL": server.url, "XDG_RUNTIME_DIR": str(tmp_path)}
        script = psutil.Popen([KIOSK / "lumamark-kiosk", *flags], env=environment, start_new_session=True)
        try:
            wait_until(lambda: metric(server, "requests_total", route="/v1/frames", status="200") > 0)
            (browser,) = script.children()
            browser.kill()
            wait_until(lambda: metric(server, "requests_total", route="/") == 2)
        finally:
            os.killpg(script.pid, signal.SIGTERM)
            script.wait()

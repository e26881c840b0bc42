import re
import socket
import subprocess
import sys
from pathlib import Path
from string import Template

from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.support import program

UNIT = (Path(__file__).parents[2] / "deploy/systemd/lumamark.service").read_text()
UNIT = UNIT.replace("/opt/lumamark/bin", str(Path(sys.executable).parent))


def analyze(tmp_path, *arguments):
    (unit := tmp_path / "lumamark.service").write_text(UNIT)
    return subprocess.run([program("systemd-analyze"), *arguments, unit], capture_output=True, text=True)


def test_systemd_finds_no_fault(tmp_path):
    done = analyze(tmp_path, "verify")
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_exposure_is_at_most_1_5_of_10(tmp_path):
    done = analyze(tmp_path, "security", "--offline=true", "--threshold=15")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_command_starts_and_tells_the_manager_when_it_is_ready(
    tmp_path, key_file, recorded, title_read_by
):
    key_file.rename(key_file.with_name(re.search(r"^LoadCredential=(.+):", UNIT, re.MULTILINE)[1]))
    registry = re.search(r"^Environment=LUMAMARK_REGISTRY=/etc/lumamark/(.+)", UNIT, re.MULTILINE)[1]
    line = Template(re.search(r"^ExecStart=(.+)", UNIT, re.MULTILINE)[1])
    command = line.substitute(CREDENTIALS_DIRECTORY=key_file.parent, LUMAMARK_OPTIONS="--workers 1").split()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)
        environment = {"NOTIFY_SOCKET": manager.getsockname(), "LUMAMARK_REGISTRY": str(recorded / registry)}
        with serving([], environment, command=command) as server:
            assert manager.recv(100) == b"READY=1"
            assert title_read_by(server) == "Cup"

"""`lumamark doctor` on broken installs. Its work with a GPU is tested in tests/runtime/gpu."""

import os
import subprocess
import sys

import pytest

from lumamark import cores
from lumamark.cli import causes


def test_it_outlives_a_backend_that_aborts(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "os.write(2, b'Assertion failed'); os.abort()"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run(
        [sys.executable, "-m", "lumamark", "doctor"], env=environment, capture_output=True, text=True
    )
    report = {line[:24].strip(): line[24:] for line in done.stdout.splitlines()}
    assert (done.returncode, done.stderr) == (2, "")
    assert report["backend onnxruntime"] == "FAILED: the process died (Aborted): Assertion failed"
    assert "processors" in report["kernels"] and "backend auto" in report


@pytest.mark.parametrize(
    ("bad", "good", "words"),
    [
        ({"onnxruntime": "1.23.2"}, {"onnxruntime": "1.18.1"}, "aborts on Arm when a core is offline"),
        ({"onnxruntime": "1.26.0"}, {"onnxruntime": "1.27.0"}, "aborts on Arm when a core is offline"),
        ({"coverage": "6.2"}, {"coverage": "7.10.0"}, "crashes Numba's import"),
        ({"pycuda": "2024.1.2"}, {"pycuda": "2026.1"}, "does not work with CUDA 13"),
        ({"nvidia-pytriton": "0.7.0", "numpy": "2.0.1"}, {"numpy": "1.26.4"}, "Triton before 24.11"),
        ({"triton": "2.51.0", "numpy": "2.0.1"}, {"triton": "2.52.0"}, "Triton before 24.11"),
        ({"systemd": "247"}, {"systemd": "248"}, "needs 248"),
    ],
)
def test_each_known_cause_is_named_only_where_it_holds(bad, good, words, tmp_path, monkeypatch):
    def notes(versions):
        for module in ("cli.causes", "backends.arm_abort", "packages"):
            monkeypatch.setattr(f"lumamark.{module}.installed", lambda name: versions.get(name, ""))
        monkeypatch.setenv("TRITON_SERVER_VERSION", versions.get("triton", ""))
        (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho systemd {versions.get('systemd', 252)} '(1.2)'")
        (tmp_path / "systemctl").chmod(0o755)
        return [note for find in causes.CAUSES if (note := find())]

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    healthy = {"pycuda": "2026.1"}
    [note] = notes(healthy | bad)
    assert words in note
    assert notes(healthy | bad | good) == []


def test_it_says_why_cores_go_unused(tmp_path, monkeypatch):
    for name, text in {"present": "0-7", "online": "0-3", "offline": "4-7"}.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_CORES", tmp_path)
    monkeypatch.setattr(cores, "_allowed_cores", lambda: 4)
    monkeypatch.setattr(cores, "_quotas", lambda *paths: [1])
    assert cores.describe_cores().startswith("1 usable, as the control group's CPU quota")
    assert cores.describe_cores().endswith("cores 4-7 are offline")
    (tmp_path / "present").write_text("0-3\n")
    assert cores.offline_cores() == ""

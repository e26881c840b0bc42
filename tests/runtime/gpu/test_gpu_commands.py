"""`lumamark doctor`, `engine` and `bench gpu`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from lumamark.backends import engine_cache
from lumamark.backends.card import Card
from lumamark.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def lines(output):
    return {line[:24].strip(): line[24:] for line in output.splitlines()}


def run_without_pycuda(program):
    blocked = f"import sys; sys.modules['pycuda'] = None\n{program}"
    return subprocess.run([sys.executable, "-c", blocked], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def checks_inherit_the_stand_ins(monkeypatch):
    if os.environ.get("LUMAMARK_GPU_TOOLS"):
        monkeypatch.setattr("lumamark.cli.doctor._START_METHOD", "fork")


def test_doctor_tests_every_backend(tensorrt):
    done = run("doctor")
    report = lines(done.output)
    assert done.exit_code == 0, done.output
    assert report["numpy"] == np.__version__ and "sm_" in report["GPU"]
    for label in ("backend onnxruntime", "backend tensorrt", "frames on the GPU"):
        assert report[label].startswith("ok: embed_frame")


def test_doctor_reports_a_failure_and_goes_on(stand_in_tensorrt):
    stand_in_tensorrt.distort = np.negative
    done = run("doctor")
    assert done.exit_code == 2
    assert "FAILED" in lines(done.output)["backend tensorrt"]
    assert lines(done.output)["backend auto"] == "runs on onnxruntime"


def test_without_a_gpu_doctor_says_why_and_passes():
    done = run_without_pycuda("from lumamark.cli.main import main; main(['doctor'])")
    assert done.returncode == 0, done.stderr
    assert lines(done.stdout)["backend onnxruntime"].startswith("ok")
    assert 'pip install ".[cuda]"' in lines(done.stdout)["frames on the GPU"]


def test_without_a_gpu_auto_runs_and_tensorrt_is_refused():
    card = Card.load("lattice")
    program = """
import lumamark
key = lumamark.Key.generate()
print(lumamark.Marker(key).backend, "lumamark.gpu" in sys.modules)
try:
    lumamark.Marker(key, backend="tensorrt")
except lumamark.LumamarkError as error:
    print(error)
"""
    first, refusal = run_without_pycuda(program).stdout.splitlines()
    assert first == "onnxruntime False" and "pip install" in refusal
    for name in card.networks:
        engine_cache.write(engine_cache.path_of(card, name, "another machine"), engine_cache.Entry(b"", 1, 2))
    assert run_without_pycuda(program).stdout.splitlines() == ["onnxruntime True", refusal]


def test_engine_builds_once_unless_forced(tensorrt):
    for options, word in (((), "built"), ((), "cached"), (("--force",), "built")):
        done = run("engine", "lattice", *options)
        assert done.exit_code == 0, done.output
        assert done.output.count(f"fp32: {word} and checked") == 2


@pytest.mark.parametrize(("part", "rows"), [("kernels", 4), ("networks", 2), ("frames", 4)])
def test_the_benchmark_fills_its_tables(tensorrt, part, rows):
    done = run("bench", "gpu", "--part", part, "--model", "lattice", "--size", 320, 256)
    assert done.exit_code == 0, done.output
    table = [line.split("|") for line in done.output.splitlines() if line.startswith("|")][2:]
    assert len(table) == rows and all(float(row[-2]) > 0 for row in table)
    assert " NO " not in done.output

"""deploy/jetson/install, with a real Python and g++, and a made-up JetPack. It has not run on a Jetson."""

import shutil
import subprocess
import sys

import pytest

from lumamark.gpu import toolkit

NOTE = '#!/bin/sh\necho "${0##*/} $* with $(command -v nvcc)" >>"$CALLS"\n'
TOOLKIT = ("include/cuda.h", "include/cudaProfiler.h", "include/curand.h", "lib64/libcurand.so")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def jetpack(tmp_path):
    """Its nvcc is also linked into a folder of the PATH. An empty file is a valid script to the linker."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    for name in (*TOOLKIT, "lib64/stubs/libcuda.so"):
        write(tmp_path / "cuda" / name)
    write(tmp_path / "cuda/bin/nvcc", "#!/bin/sh\n")
    for name in ("tensorrt", "coverage"):
        write(tmp_path / "system" / name / "__init__.py")
    python = f'PYTHONPATH={tmp_path}/system exec {sys.executable} "$@"'
    write(tmp_path / "bin/python3", f'#!/bin/sh\n[ "$2" = venv ] && set -- "$@" --without-pip\n{python}\n')
    (tmp_path / "bin/nvcc").symlink_to(tmp_path / "cuda/bin/nvcc")
    return tmp_path


@pytest.fixture
def install(jetpack, request):
    def run():
        for name in ("pip", "lumamark"):
            write(jetpack / "env/bin" / name, NOTE)
        settings = {"CALLS": str(jetpack / "calls"), "CUDA_HOME": str(jetpack / "cuda")}
        command = [request.config.rootpath / "deploy/jetson/install", jetpack / "env", "server"]
        environment = {"PATH": f"{jetpack}/bin:/usr/bin:/bin", **settings}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("removed", "cause"),
    [
        ("system/tensorrt/__init__.py", "TensorRT for python3 is missing"),
        ("cuda/include/curand.h", "lacks cuRAND's headers (libcurand-dev);"),
        ("cuda/lib64/stubs/libcuda.so", "lacks the driver's stub (cuda-driver-dev);"),
    ],
)
def test_a_missing_part_of_jetpack_stops_it_before_any_change(jetpack, install, removed, cause):
    write(jetpack / removed, "#error\nraise ImportError")
    done = install()
    assert done.returncode == 2 and cause in done.stderr
    assert not (jetpack / "env/pyvenv.cfg").exists() and not (jetpack / "calls").exists()


def test_the_environment_sees_only_tensorrt_and_is_built_with_the_true_nvcc(jetpack, install):
    for _ in ("first", "again"):
        done = install()
        assert done.returncode == 0, done.stderr
    program = "from importlib.util import find_spec; import tensorrt; assert not find_spec('coverage')"
    subprocess.run([jetpack / "env/bin/python", "-c", program], env={}, check=True)
    assert "include-system-site-packages = false" in (jetpack / "env/pyvenv.cfg").read_text()
    calls = (jetpack / "calls").read_text()
    assert f"[cuda,server] with {jetpack}/cuda/bin/nvcc" in calls and "lumamark warm" in calls


def test_a_linked_nvcc_is_named_with_its_remedy(jetpack, monkeypatch):
    monkeypatch.setenv("PATH", f"{jetpack}/bin:/usr/bin:/bin")
    assert f"export PATH={jetpack}/cuda/bin:$PATH" in toolkit.build_problem()
    monkeypatch.setenv("PATH", f"{jetpack}/cuda/bin:/usr/bin:/bin")
    assert toolkit.build_problem() is None

"""With no container engine, the file's own steps run in an empty folder that stands for the image's root."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from lumamark import files
from lumamark_calibration.bench.install import footprint
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.support import get, post

REPOSITORY = Path(__file__).parents[2]
TEXT = (REPOSITORY / "deploy/container/Containerfile").read_text().replace("\\\n", "")


def steps(root=""):
    rooted = re.sub(r"(?<![\w.])(?=/(opt|src|var|run)\b)", str(root), TEXT)
    return re.findall(r"^([A-Z]+) (.+)$", rooted, re.MULTILINE)


def test_it_does_not_run_as_root():
    last_stage = dict(steps()[max(n for n, (verb, _) in enumerate(steps()) if verb == "FROM") :])
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", last_stage["USER"])


def test_its_steps_give_a_server_that_works_without_the_source(tmp_path, key_file, recorded, title_read_by):
    source, last = tmp_path / "src", dict(steps(tmp_path))
    source.mkdir()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    building = {**os.environ, "PATH": path, "PYTHONPATH": "", "NUMBA_CACHE_DIR": "", "PIP_COMPILE": "0"}
    building["WARM"] = ""  # only this processor's family; tests/runtime/test_warm.py has the others
    for verb, rest in steps(tmp_path):
        if verb == "ARG":
            building.setdefault(*rest.split("="))
        elif verb == "RUN":
            subprocess.run(rest, shell=True, cwd=source, env=building, check=True)
        elif verb == "COPY" and not rest.startswith("--from"):
            *names, target = rest.split()
            for name in names:
                if (REPOSITORY / name).is_dir():
                    shutil.copytree(
                        REPOSITORY / name, source / target, ignore=shutil.ignore_patterns("__pycache__")
                    )
                else:
                    shutil.copy(REPOSITORY / name, source / target)
    shutil.rmtree(source)
    [site] = tmp_path.glob("opt/lumamark/lib/*/site-packages")
    packages, kernels = footprint.installed([site]), set(site.rglob("*.nbc"))
    assert kernels and "torch" not in packages
    bundled = footprint.copyleft(packages.values())
    assert "heif" in bundled["LGPL"] and "GPL" not in bundled

    running = {
        **dict(pair.split("=") for verb, rest in steps(tmp_path) if verb == "ENV" for pair in rest.split()),
        "PYTHONPATH": "",
        "NUMBA_CACHE_DIR": "",
    }
    for name, file in {"LUMAMARK_KEY": key_file, "LUMAMARK_REGISTRY": recorded / "snapshot.db"}.items():
        Path(running[name]).parent.mkdir(parents=True)
        shutil.copy(file, Path(running[name]).parent)
    with serving(["--workers=1"], running, command=json.loads(last["ENTRYPOINT"])) as server:
        assert title_read_by(server) == "Cup"
        heic = files.encode_image(files.read_image(recorded / "marked.jpg"), "heic")
        assert post(server, "/v1/verify", heic).json()["manifest"]["fields"]["title"] == "Cup"
        assert get(server, "/").status == get(server, "/static/kiosk.js").status == 200
        assert get(server, "/", [("Host", "rebound.example")]).status == 421
        health = json.loads(last["HEALTHCHECK"].partition("CMD")[2].replace("8000", str(server.port)))
        subprocess.run(health, env=building, check=True)
    assert server.process.returncode == 0
    assert set(site.rglob("*.nbc")) == kernels

"""deploy/camera/install, run for real."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from skimage import data

from lumamark import Marker
from lumamark_calibration.bench.install import footprint
from tests.runtime.server.support import KEY

INSTALL = Path(__file__).parents[2] / "deploy/camera/install"
FIRMWARE = """
import sys, numpy, lumamark
camera = lumamark.Camera(lumamark.Key.load("camera.key"), "captures.jsonl")
still = numpy.load("frame.npy")
print(camera.capture(still).payload.hex())
numpy.save("frame.npy", still)
for height, width in ((240, 320), (1080, 1920)):
    with camera.recording(bit_depth=10) as recording:
        for number in range(5):
            recording.stamp(numpy.full((height, width), 400 + number, "uint16"), number / 2)
assert "numba" not in sys.modules, "something was compiled"
"""


def test_it_stamps_and_signs_with_no_compiling_and_without_what_a_camera_does_not_need(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([INSTALL, tmp_path / "env"], env={**os.environ, "PATH": path}, check=True)
    packages = footprint.installed(list(tmp_path.glob("env/lib/*/site-packages")))
    assert "numba" in packages and not {"opencv-python-headless", "imagecodecs", "pip"} & set(packages)
    assert footprint.copyleft(packages.values()).get("LGPL", set()) <= {"quadmath"}

    KEY.for_device(3).save(tmp_path / "camera.key")
    KEY.save(tmp_path / "fleet.key")
    np.save(tmp_path / "frame.npy", data.camera())
    said = subprocess.check_output(
        [tmp_path / "env/bin/python", "-c", FIRMWARE], cwd=tmp_path, env={}, text=True
    )
    assert Marker(KEY).verify(np.load(tmp_path / "frame.npy")).payload.hex() == said.strip()
    assert len((tmp_path / "captures.jsonl").read_text().splitlines()) >= 3

    pipe = [
        tmp_path / "env/bin/lumamark",
        "pipe",
        "--size=512x512",
        "--format=gray",
        "--key=fleet.key",
        "--text=id",
    ]
    piped = subprocess.check_output(pipe, input=data.camera().tobytes(), cwd=tmp_path, env={})
    assert Marker(KEY).verify(np.frombuffer(piped, np.uint8).reshape(512, 512)).payload == b"id"


def test_a_folder_that_holds_anything_is_refused(tmp_path):
    (tmp_path / "mine").touch()
    assert subprocess.run([INSTALL, tmp_path], capture_output=True).returncode == 2
    assert os.listdir(tmp_path) == ["mine"]  # noqa: PTH208

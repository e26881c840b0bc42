"""An Orin in a power mode that turns cores off, with each ONNX Runtime that pip may pick there."""

from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from lumamark.backends.engines import TOLERANCES
from lumamark.backends.profiles import relative_error
from tests.arm import network_work
from tests.arm.qemu import call_on_arm

ABORTING = ["1.19.0", "1.21.1", "1.23.2", "1.24.4", "1.26.0"]


@pytest.mark.parametrize(("python", "picked"), [("3.10", "1.18.1"), ("3.11", "1.27.0"), ("3.12", "1.32.0")])
def test_pip_cannot_pick_a_version_that_aborts(python, picked):
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    board, allowed = {"platform_machine": "aarch64", "python_version": python}, [*ABORTING, picked]
    for each in map(Requirement, project["dependencies"]):
        if each.name == "onnxruntime" and (not each.marker or each.marker.evaluate(board)):
            allowed = list(each.specifier.filter(allowed))
    assert allowed == [picked]


@pytest.mark.parametrize("packages", ["site", "jetpack6"])
def test_the_networks_run_with_half_the_cores_offline(packages):
    on_arm = call_on_arm(network_work.outputs, packages=packages, online=4)
    for there, here in zip(on_arm, network_work.outputs(), strict=True):
        assert relative_error(np.array(there), np.array(here)) < TOLERANCES["fp32"]


def test_a_version_that_would_abort_is_refused_in_plain_words():
    with pytest.raises(AssertionError, match=r"signal 6"):
        call_on_arm(network_work.import_unguarded, packages="aborting", online=4)
    with pytest.raises(AssertionError, match=r"ModelError: ONNX Runtime 1\.23\.2 aborts .* cores 4-7"):
        call_on_arm(network_work.outputs, packages="aborting", online=4)

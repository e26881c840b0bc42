"""What the package needs from its surroundings, and what it must do without."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

import lumamark
from lumamark.cli.main import main

ROOT = Path(__file__).parents[2]
ROUND_TRIP = """
import numpy, lumamark
marker = lumamark.Marker(lumamark.Key.generate(), threads=1)
assert marker.verify(marker.embed(numpy.full((256, 256), 90, "uint8"), b"id", check=False)).payload == b"id"
"""


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_packages(folder):
    return {module.split(".")[0] for path in (ROOT / folder).rglob("*.py") for module in imports_of(path)}


def test_imports_run_one_way():
    assert not {"lumamark_calibration", "lumamark_export", "torch", "onnx"} & imported_packages("runtime")
    assert not {"lumamark_export", "torch"} & imported_packages("calibration")
    assert "lumamark_calibration" in imported_packages("export")


@cache
def runtime_graph():
    """Each module's imports of the others, also those within functions and those only for types."""
    paths = (ROOT / "runtime").rglob("*.py")
    names = {".".join(path.relative_to(ROOT / "runtime").with_suffix("").parts): path for path in paths}
    modules = {name.removesuffix(".__init__"): path for name, path in names.items()}
    return {
        module: {name if name in modules else name.rpartition(".")[0] for name in imports_of(path)}
        & set(modules)
        for module, path in modules.items()
    }


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_the_runtime_has_no_cycle_among_parts_or_modules(depth):
    def part(module):
        return ".".join(module.split(".")[:depth])

    sorter = graphlib.TopologicalSorter()
    for module, imported in runtime_graph().items():
        sorter.add(part(module), *{part(name) for name in imported} - {part(module)})
    assert len(list(sorter.static_order())) > 20


@pytest.mark.parametrize(
    ("part", "unknown"),
    [
        ("marking.format", ("marking.stamp", "marking.read", "backends")),
        ("marking.stamp", ("marking.read",)),
        ("marking.read", ("marking.stamp",)),
        ("marking", ("records", "media", "pipeline")),
        ("media", ("marking", "records", "pipeline")),
        ("records", ("pipeline",)),
        ("pipeline", ("folders", "server", "cli")),
    ],
)
def test_a_part_knows_nothing_of_these(part, unknown):
    graph = runtime_graph()
    reached = {module for module in graph if f"{module}.".startswith(f"lumamark.{part}.")}
    assert reached
    while more := set().union(*map(graph.get, reached)) - reached:
        reached |= more
    assert not [module for module in reached if module.removeprefix("lumamark.").startswith(unknown)]


def without(packages, program, *arguments):
    blocker = f"import sys; sys.modules.update(dict.fromkeys({packages!r}))\n"
    return subprocess.run(
        [sys.executable, "-c", blocker + program, *arguments], capture_output=True, text=True
    )


EXTRAS = [
    "torch",
    "onnx",
    "av",
    "skimage",
    "matplotlib",
    "fastapi",
    "uvicorn",
    "distributed",
    "c2pa",
    "scipy",
]


def test_the_main_job_and_all_help_need_no_extra():
    every_help = """
from lumamark.cli.main import main
for arguments in (["--help"], ["bench", "--help"]):
    main(arguments, standalone_mode=False)
"""
    done = without(EXTRAS, ROUND_TRIP + every_help)
    assert done.returncode == 0, done.stderr
    assert "keygen" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "extra"), [(["train", ".", "-o", "unused"], "export"), (["calibrate", "."], "calibration")]
)
def test_a_missing_extra_is_named(arguments, extra):
    done = without(EXTRAS, "from lumamark.cli.main import main; main()", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f'pip install ".[{extra}]"' in done.stderr
    assert "'scikit-image>=" in done.stderr.split("without one, pip install")[1]


def test_every_public_name_and_command_loads():
    assert all(getattr(lumamark, name) for name in lumamark.__all__)
    for name in main.list_commands(None):
        assert CliRunner().invoke(main, [name, "--help"]).exit_code == 0

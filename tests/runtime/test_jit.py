"""The kernels' compiler and cache. Each process here runs small kernels from files of its own."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import config

import lumamark
from lumamark.jit import exact_kernel, families, fast_kernel, files
from lumamark.jit.fingerprint import fingerprint
from lumamark.jit.kernel import warming

CALLEE = """
from lumamark.jit import exact_kernel
STEP = 1
@exact_kernel
def step(value):
    return value + STEP
"""
CALLER = """
import numpy, callee
from lumamark.jit import exact_kernel
@exact_kernel
def twice(values):
    out = numpy.empty(1)
    out[0] = callee.step(callee.step(values[0]))
    return out
print(twice(numpy.zeros(1))[0], "loaded" if twice.stats.cache_hits else "compiled")
"""
on_x86 = pytest.mark.skipif(
    len(families.all_families()) == 1, reason="needs x86-64, which has several families"
)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "lumamark"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "caller.py").write_text(CALLER)

    def run(*before, prelude="", stderr=None, **settings):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), **settings}
        command = [*before, sys.executable, "-B", "-c", f"{prelude}\nimport caller"]
        return subprocess.check_output(
            command, env=environment, cwd=tmp_path, text=True, stderr=stderr
        ).strip()

    return run


def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


def test_a_cached_kernel_loads_without_the_compiler_until_a_constant_in_another_file_changes(run, tmp_path):
    assert run() == "2.0 compiled"
    assert run(prelude="import sys; sys.modules['numba.np.linalg'] = None") == "2.0 loaded"
    (tmp_path / "callee.py").write_text(CALLEE.replace("STEP = 1", "STEP = 5"))
    assert run() == "10.0 compiled"


REACHED = """
import types, numpy
from numba.extending import intrinsic
from lumamark.jit import exact_kernel, fast_kernel
TABLE, LIMITS, other = numpy.arange(3000), (1, 2.0), types.ModuleType("other")
other.SIZE, other.UNUSED = 7, 0
def emit(builder):
    return builder.add
@intrinsic
def low_level(context, value):
    return lambda builder: emit(builder)
@exact_kernel
def inner(value, shift=3):
    return low_level(value) + TABLE[value] * 11 + LIMITS[0]
@exact_kernel
def outer(value):
    return inner(value) + other.SIZE  # a comment
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("* 11", "* 12", True),
        ("* 11", "+ 11", True),
        ("shift=3", "shift=4", True),
        ("(1, 2.0)", "(1.0, 2.0)", True),
        ("arange(3000)", "arange(3000) + (numpy.arange(3000) == 1500)", True),
        ("7, 0", "8, 0", True),
        ("builder.add", "builder.sub", True),
        ("@exact_kernel\ndef inner", "@fast_kernel\ndef inner", True),
        ("7, 0", "7, 1", False),
        ("import types", "\n\nimport types", False),
        ("a comment", "another", False),
    ],
)
def test_a_fingerprint_follows_all_that_a_kernel_reaches(old, new, matters):
    def of(source):
        exec(source, names := {"__name__": "kernels"})
        return fingerprint(names["outer"])

    assert old in REACHED
    assert (of(REACHED) != of(REACHED.replace(old, new))) is matters


def test_a_named_tuple_with_its_fields_in_another_order_is_another_signature(own_cache):
    def first(pair):
        return pair.a

    global Pair
    for fields, expected in (("ab", 1), ("ba", 2)):
        Pair = NamedTuple("Pair", [(name, int) for name in fields])
        assert exact_kernel(first)(Pair(1, 2)) == expected


def test_a_damaged_file_is_compiled_again(own_cache):
    assert fast_kernel(total)(np.ones(4)) == 4
    [file] = own_cache.iterdir()
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    for hits in (0, 1):
        kernel = fast_kernel(total)
        assert (kernel(np.ones(4)), len(kernel.stats.cache_hits)) == (4, hits)


def test_an_error_in_a_callee_keeps_its_message(own_cache):
    @exact_kernel
    def check(value):
        raise ValueError("too large", value)

    def outer(value):
        check(value)

    for _ in ("compiled", "loaded"):
        with pytest.raises(ValueError, match="'too large', 7"):
            exact_kernel(outer)(7)


@on_x86
@pytest.mark.parametrize(
    ("lacking", "name"),
    [
        ("", "avx512"),
        ("avx512vbmi", "avx512-skylake"),
        ("avx512f", "avx2"),
        ("fma", "sse4"),
        ("popcnt", "sse2"),
    ],
)
def test_a_processor_gets_the_best_family_that_it_can_run(lacking, name, monkeypatch):
    features = [*families.all_families()[0].needs.split(), "sse4a", "amx-tile"]
    monkeypatch.setattr(config, "CPU_FEATURES", ",".join("+-"[each == lacking] + each for each in features))
    assert families.own_family.__wrapped__().name == name


@on_x86
def test_a_cache_can_be_made_for_all_families_and_each_gets_its_own_vectors(own_cache, monkeypatch):
    with warming(families.all_families()):
        compiled = fast_kernel(total)
        compiled(np.ones(4))
    [library] = (result.library for result in compiled.overloads.values())
    for family, widest in zip(families.all_families(), ("zmm", "ymm", "ymm", "xmm", "xmm"), strict=True):
        for module in ("compiler", "kernel"):
            monkeypatch.setattr(f"lumamark.jit.{module}.own_family", lambda family=family: family)
        assert next(name for name in ("zmm", "ymm", "xmm") if name in library.get_asm_str()) == widest
        kernel = fast_kernel(total)
        kernel.compile(compiled.signatures[0])  # which loads it, and need not run it
        assert kernel.stats.cache_hits
    assert len(list(own_cache.iterdir())) == 5


def test_the_host_programs_own_functions_are_compiled_as_ever(own_cache):
    def filled(count):
        return max(np.zeros((count, 2, 2, 2), np.uint32).size, 3)

    assert exact_kernel(filled)(2) == 16
    theirs = numba.njit(filled)
    assert theirs(2) == 16
    assert type(theirs.overloads[theirs.signatures[0]].library).__module__ == "numba.core.codegen"


def test_only_a_terminal_is_told_of_the_wait_and_only_if_there_is_one(run, tmp_path):
    def told():
        ours, theirs = pty.openpty()
        run(stderr=theirs)
        os.write(theirs, b"end")
        return os.read(ours, 1000).decode()

    assert told().count("lumamark warm") == 1
    assert told() == "end"
    assert run(stderr=subprocess.STDOUT, NUMBA_CACHE_DIR=str(tmp_path / "other")) == "2.0 compiled"


def test_a_read_only_install_uses_its_own_kernels_and_keeps_new_ones_for_the_user(run, tmp_path):
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to give up its right to write anywhere")
    package = shutil.copytree(
        Path(lumamark.__file__).parent,
        tmp_path / "lumamark",
        ignore=shutil.ignore_patterns("__pycache__", "models"),
    )
    settings = {"NUMBA_CACHE_DIR": "", "LUMAMARK_CACHE": str(tmp_path / "user")}
    assert run(*as_user, **settings) == "2.0 compiled"
    assert not (tmp_path / "user").exists()
    assert len(list((package / files.INSTALLED.relative_to(files.INSTALLED.parents[1])).iterdir())) == 1
    subprocess.run(["chmod", "-R", "a-w", package], check=True)
    try:
        assert run(*as_user, **settings) == "2.0 loaded"
        (tmp_path / "callee.py").write_text(CALLEE.replace("value +", "value -"))
        assert run(*as_user, **settings) == "-2.0 compiled"
        assert len(list((tmp_path / "user/kernels").iterdir())) == 1
    finally:
        subprocess.run(["chmod", "-R", "u+w", package], check=True)

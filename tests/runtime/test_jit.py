"""The kernels' compiler and cache. Each process here runs small kernels from files of its own."""

import itertools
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

import lumamark
from lumamark.jit import exact_kernel, families, fast_kernel, files
from lumamark.jit.fingerprint import Fingerprint
from lumamark.jit.kernel import warming
from lumamark.jit.kinds import kinds_of

CALLEE = """
from lumamark.jit import exact_kernel
STEP = 1
@exact_kernel
def step(value):
    return value + STEP
"""
CALLER = """
import sys, numpy, callee
from lumamark.jit import exact_kernel
@exact_kernel
def twice(values):
    out = numpy.empty(1)
    out[0] = callee.step(callee.step(values[0]))
    return out
print(twice(numpy.zeros(1))[0], "compiled" if "numba" in sys.modules else "loaded")
"""
on_x86 = pytest.mark.skipif(
    len(families.all_families()) == 1, reason="needs x86-64, which has several families"
)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "lumamark"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "caller.py").write_text(CALLER)

    def run(*before, then="", stderr=None, **settings):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), **settings}
        command = [*before, sys.executable, "-B", "-c", f"import caller\n{then}"]
        return subprocess.check_output(
            command, env=environment, cwd=tmp_path, text=True, stderr=stderr
        ).strip()

    return run


def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


def test_a_cached_kernel_loads_without_numba_until_a_constant_in_another_file_changes(run, tmp_path):
    assert run() == "2.0 compiled"
    assert run() == "2.0 loaded"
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
        return Fingerprint(names["outer"]).digest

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
    file.write_bytes(damaged := file.read_bytes()[:-100] + bytes(100))
    assert fast_kernel(total)(np.ones(4)) == 4
    assert file.read_bytes() != damaged and files.read(file.name)


def test_arguments_have_the_same_kinds_just_when_numba_gives_them_the_same_types(tmp_path):
    grid = np.zeros((4, 6), np.float32)
    arrays = [
        grid,
        grid.T,
        grid[:, ::2],
        grid[:1],
        grid[:1].T,
        grid[0],
        grid[:, 0],
        grid[:0],
        grid.view(np.int32),
    ]
    arrays += [np.broadcast_to(each, each.shape) for each in arrays]  # read-only
    arrays.append(np.memmap(tmp_path / "map", np.float32, "w+", shape=(2, 3)))
    scalars = [1, -(2**63), 2**63, True, 1.0, 1j, None, np.float32(1), np.uint8(1), "text"]
    values = [*arrays, *scalars, (), (1, 2), (1, 2, 3), (1, 2.0), ((1,), 2), (grid, 1), (grid.T, 1)]
    for first, second in itertools.combinations(values, 2):
        assert (kinds_of((first,)) == kinds_of((second,))) == (numba.typeof(first) == numba.typeof(second))


def test_defaults_and_named_arguments_share_one_signature(own_cache):
    kernel = exact_kernel(lambda first, second=2: first - second)
    assert (kernel(5), kernel(5, 1), kernel(second=1, first=9), len(kernel.signatures)) == (3, 4, 8, 1)


def test_numba_works_after_a_kernel_was_loaded_without_it(run):
    then = """
import numpy, weakref
kept = caller.twice(values := numpy.zeros(1))
gone = weakref.ref(values)
del values
import numba, numba._helperlib
print(numba.njit(lambda array: array + 1)(kept)[0], caller.twice(numpy.ones(1, "f4"))[0], gone())
"""
    assert run() == "2.0 compiled"
    assert run(then=then) == "2.0 loaded\n3.0 3.0 None"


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
    monkeypatch.setenv("NUMBA_CPU_FEATURES", ",".join("+-"[each == lacking] + each for each in features))
    assert families.own_family.__wrapped__().name == name


@on_x86
def test_a_cache_can_be_made_for_all_families_and_each_gets_its_own_vectors(own_cache, monkeypatch):
    kernel, values = fast_kernel(total), np.ones(4)
    with warming(families.all_families()):
        assert kernel(values) == 4
    for family, widest in zip(families.all_families(), ("zmm", "ymm", "ymm", "xmm", "xmm"), strict=True):
        assembly = kernel.assembly(values, family=family)
        assert next(name for name in ("zmm", "ymm", "xmm") if name in assembly) == widest
    monkeypatch.setattr("lumamark.jit.kernel.own_family", lambda: families.all_families()[-1])
    monkeypatch.setattr("lumamark.jit.compiler.Lowered", None)
    assert fast_kernel(total)(values) == 4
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

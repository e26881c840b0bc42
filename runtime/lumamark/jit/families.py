"""The families of processors for which kernels are compiled. Numba itself compiles for one exact model."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from llvmlite import binding as llvm


@dataclass(frozen=True)
class Family:
    name: str
    cpu: str  # in LLVM's words
    needs: str = ""  # the features that a member must have
    tuning: str = ""


_V2 = "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
# Gathers are slower than single loads on AMD's processors, and on Intel's since the microcode for Downfall.
_NO_GATHERS = "+prefer-no-gather,+prefer-no-scatter"
# Best first. The levels are those of the x86-64 psABI.
_FAMILIES = {
    "x86_64": (
        # From Ice Lake and Zen 4 on, 512-bit vectors no longer slow the clock.
        Family("avx512", "x86-64-v4", f"{_V4} avx512vbmi", f"{_NO_GATHERS},-prefer-256-bit"),
        Family("avx512-skylake", "x86-64-v4", _V4, _NO_GATHERS),
        Family("avx2", "x86-64-v3", _V3, _NO_GATHERS),
        Family("sse4", "x86-64-v2", _V2),
        Family("sse2", "x86-64"),
    ),
    "aarch64": (Family("neon", "generic"),),
}


@cache
def all_families() -> tuple[Family, ...]:
    """Return the families of this architecture. Where it has none, each model of processor is its own."""
    model = llvm.get_host_cpu_name()
    return _FAMILIES.get(llvm.get_process_triple().partition("-")[0], (Family(model, model),))


@cache
def own_family() -> Family:
    """Return the best family that this processor belongs to. `NUMBA_CPU_FEATURES` overrides what it has."""
    features = ""
    with suppress(RuntimeError):  # LLVM cannot tell on every system
        features = llvm.get_host_cpu_features().flatten()
    features = os.environ.get("NUMBA_CPU_FEATURES", features)
    present = {name[1:] for name in features.split(",") if name.startswith("+")}
    return next(family for family in all_families() if present.issuperset(family.needs.split()))


@cache
def target_machine(family: Family) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = [f"+{name}" for name in family.needs.split()] + family.tuning.split()
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # as in Numba
    return target.create_target_machine(
        family.cpu,
        ",".join(features),
        opt=3,
        reloc=relocation,
        codemodel="jitdefault",
        jit=True,
    )

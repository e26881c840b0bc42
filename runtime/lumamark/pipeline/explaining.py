"""A search's trace in words: what each stage saw, and what a user could try."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from lumamark.marking.read.report import geometry_of
from lumamark.marking.read.thresholds import HINT_EVIDENCE, MAX_TAG_CHECKS
from lumamark.marking.result import Hint
from lumamark.pipeline.results import Report

_CAUSES: dict[Hint | None, str] = {
    "far": "too far: the picture has too few pixels. Bring it closer, or try a larger copy",
    "close": "too close: too little of the picture shows. Move it back, or try a wider crop",
    "blurred": "blurred: hold it still, and check the focus",
    "glare": "glare: much of it is burnt out. Tilt it away from the light",
    "dark": "too dark: give it more light",
}


def explain(report: Report, search: str) -> dict[str, Any]:
    """Return JSON values: `stages`, in the order in which they ran, and `advice`."""
    stages = [
        {
            "stage": name,
            "guess": None if stage.guess is None else dict(vars(geometry_of(stage.guess))),
            "evidence": round(stage.evidence, 1) if math.isfinite(stage.evidence) else None,
            "tag_checks": stage.tag_checks,
            "ms": round(1000 * stage.seconds, 1),
            "read": stage.read,
        }
        for name, stage in report.trace.stages.items()
    ]
    return {"stages": stages, "advice": [] if report.marks else list(_advice(report, search))}


def _advice(report: Report, search: str) -> Iterator[str]:
    trace = report.trace
    evidence = max((stage.evidence for stage in trace.stages.values()), default=-math.inf)
    if trace.unchecked is not None:
        yield (
            f"a mark of key {trace.key_seen} is there and seems to hold {trace.unchecked.hex()}, but this key "
            "cannot confirm its tag. Try the fleet key, or a registry that has its record"
        )
        return
    if search != "full":
        yield f"the search was only '{search}'. Try --search full"
    if cause := _CAUSES.get(trace.hint):
        yield cause
    if trace.key_seen or trace.hint in ("close", "faint") or evidence > HINT_EVIDENCE:
        yield (
            f"{'a mark is' if trace.key_seen else 'a mark may be'} there, but too weak to read. Try a larger or "
            "less compressed copy; photograph a print flat, closer and in even light"
        )
    else:
        yield "no stage saw more than chance gives. Check that this is the key and the --model that stamped it"
        yield "if the picture is a small part of a page or a scene, crop to it, or try --all"
    if sum(stage.tag_checks for stage in trace.stages.values()) == MAX_TAG_CHECKS:
        yield "all tag checks were spent. Try fewer keys at a time"

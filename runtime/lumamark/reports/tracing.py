"""The page that `trace --report` writes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lumamark.reports.page import Figure, render
from lumamark.tracing.finding import Exhibit, Finding
from lumamark.tracing.original import MIN_LIKENESS


def trace_page(finding: Finding, name: str, original_name: str, command: Sequence[str] = ()) -> bytes:
    """Return a self-contained HTML page. The names are those of the copy and the original."""
    return render(
        "trace.html",
        name=name,
        sha256=finding.copy.sha256,
        command=command,
        finding=finding,
        original_name=original_name,
        copy=_figure(finding.copy),
        original=_figure(finding.original),
        min_likeness=MIN_LIKENESS,
        odds=_odds,
    )


def _figure(exhibit: Exhibit) -> Figure:
    return Figure.of(exhibit.pixels, exhibit.size, shown=[exhibit.shared] if exhibit.shared else [])


def _odds(chance: float) -> str:
    """Write a chance as "1 in N", with N rounded down to two figures."""
    count = math.floor(1 / chance + 1e-6)
    return f"1 in {count - count % 10 ** max(len(str(count)) - 2, 0):,}"

"""The plots of `lumamark calibrate` and `lumamark bench robustness`, as PNG bytes."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from lumamark_calibration.strength import Point


def saved(figure: Figure, file_format: str = "png", dpi: int = 110) -> bytes:
    """Return a figure as a file's bytes."""
    file = io.BytesIO()
    figure.savefig(file, format=file_format, dpi=dpi)
    return file.getvalue()


def visibility_against_read_rate(points: Sequence[Point], chosen: Point | None, wanted_rate: float) -> bytes:
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([p.ssimulacra2 for p in points], [100 * p.read_rate for p in points], "o-", label="by strength")
    for point in points:
        place = (point.ssimulacra2, 100 * point.read_rate)
        axes.annotate(f"{point.strength:g}", place, (4, 6), textcoords="offset points")
    axes.axhline(100 * wanted_rate, color="grey", linestyle="--", label="wanted")
    if chosen:
        axes.plot(
            chosen.ssimulacra2, 100 * chosen.read_rate, "*", markersize=16, label="lowest that reaches it"
        )
    axes.set(xlabel="mean SSIMULACRA2 (higher is harder to see)", ylabel="exact payloads, %")
    axes.legend()
    return saved(figure)


def tools_compared(rates: Mapping[str, Mapping[str, float]], scores: Mapping[str, Sequence[float]]) -> bytes:
    """Plot each tool's read rate by tier, and beside it each tool's SSIMULACRA2 by photo."""
    figure = Figure((10, 3.8), layout="constrained")
    robustness, invisibility = figure.subplots(1, 2, width_ratios=(3, 2))
    width = 0.8 / len(rates)
    for index, (tool, by_tier) in enumerate(rates.items()):
        places = np.arange(len(by_tier)) - 0.4 + width * (index + 0.5)
        bars = robustness.bar(places, [100 * rate for rate in by_tier.values()], width, label=tool)
        robustness.bar_label(bars, fmt="%.0f", fontsize=8)
        robustness.set_xticks(range(len(by_tier)), list(by_tier))
        invisibility.plot(np.linspace(index - 0.2, index + 0.2, len(scores[tool])), scores[tool], ".")
    robustness.set(ylabel="exact payloads, %", ylim=(0, 110))
    invisibility.set_xticks(range(len(rates)), list(rates), fontsize=8)
    invisibility.set(ylabel="SSIMULACRA2 (higher is harder to see)")
    figure.legend(loc="outside upper center", ncols=len(rates), frameon=False)
    return saved(figure)

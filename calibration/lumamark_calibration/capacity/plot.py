"""Each fitted density beside the Gaussian of the same mean and variance."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from lumamark.cli.output import printable
from lumamark_calibration.capacity.mixture import Mixture
from lumamark_calibration.capacity.study import Finding
from lumamark_calibration.plots import saved

_PANEL_INCHES = (4.0, 2.8)
_MAX_COLUMNS = 6


def densities(findings: Sequence[Finding], ranks: int, file_format: str) -> bytes:
    """Return a figure with a panel for each finding, and a row for each video if it has few ranks."""
    columns = min(ranks, _MAX_COLUMNS)
    rows = math.ceil(len(findings) / columns)
    figure = Figure((columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]), layout="constrained")
    for place, finding in enumerate(findings, 1):
        axes, mixture = figure.add_subplot(rows, columns, place), finding.model.mixture
        reach = 4 * math.sqrt(mixture.variance)
        x = np.linspace(mixture.mean - reach, mixture.mean + reach, 600)
        counts, edges = np.histogram(finding.noise, 40, (x[0], x[-1]))
        axes.stairs(
            counts / np.diff(edges) / len(finding.noise), edges, fill=True, color="0.88", label="frames"
        )
        axes.plot(x, mixture.density(x), label="model")
        axes.plot(x, Mixture.gaussian(mixture.mean, mixture.variance).density(x), "--", label="Gaussian")
        axes.set_title(f"{printable(finding.video.name)}, rank {finding.rank}", fontsize=10, parse_math=False)
        axes.set(xlabel="noise", ylabel="density")
        axes.locator_params(nbins=5)
        if place == 1:
            axes.legend(frameon=False)
    return saved(figure, file_format, dpi=100)

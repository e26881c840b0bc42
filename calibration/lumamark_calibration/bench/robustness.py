"""Exact reads under the attack suite, and invisibility, for lumamark and its peers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lumamark_calibration import plots, suite
from lumamark_calibration.bench.report import table
from lumamark_calibration.trials import Outcome, read_rate

Results = Mapping[str, Sequence[Outcome]]  # by tool


def _tiers(results: Results) -> dict[str, list[str]]:
    """Return the attacks that were run, by tier."""
    run = next(iter(results.values()))[0].passed
    tiers = {tier: [name for name in names if name in run] for tier, names in suite.GROUPS.items()}
    return {tier: names for tier, names in tiers.items() if names}


def tables(results: Results) -> Iterator[str]:
    """Yield the table of exact reads in percent, and that of invisibility."""
    rows = []
    for tier, names in _tiers(results).items():
        for label, group in ((f"**{tier}**", names), *((name, [name]) for name in names if len(names) > 1)):
            rows.append(
                (label, *(f"{100 * read_rate(outcomes, group):.1f}" for outcomes in results.values()))
            )
    rows.append(("wrong payloads", *(str(sum(o.wrong_payloads for o in each)) for each in results.values())))
    yield table(("Exact payloads, %", *results), rows)

    quality_rows = []
    for tool, outcomes in results.items():
        measured = [
            (q.ssimulacra2, q.psnr_db, q.ssim) for q in (outcome.quality for outcome in outcomes) if q
        ]
        if measured:
            score, psnr_db, ssim = np.mean(measured, 0)
            quality_rows.append(
                (tool, f"{score:.1f}", f"{min(measured)[0]:.1f}", f"{psnr_db:.1f}", f"{ssim:.4f}")
            )
    if quality_rows:
        yield table(("Tool", "SSIMULACRA2", "Worst photo", "PSNR, dB", "SSIM"), quality_rows)


def plot(results: Results) -> bytes:
    tiers = _tiers(results)
    return plots.tools_compared(
        {
            tool: {tier: read_rate(each, names) for tier, names in tiers.items()}
            for tool, each in results.items()
        },
        {tool: [o.quality.ssimulacra2 for o in each if o.quality] for tool, each in results.items()},
    )

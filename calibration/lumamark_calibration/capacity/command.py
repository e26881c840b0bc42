"""`lumamark capacity`."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli import options
from lumamark.cli.options import parse_size
from lumamark.cli.output import printable
from lumamark.errors import needs_extra
from lumamark.storage import check_target, write_file
from lumamark_calibration.bench.report import table

if TYPE_CHECKING:
    from lumamark_calibration.capacity.model import Distances
    from lumamark_calibration.capacity.study import Finding

ATTACKS = ("gaussian", "sharpen", "median", "rotate", "jpeg", "bend", "h264")
_PLOT_FORMATS = (".png", ".svg", ".pdf")


@click.command()
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True, type=options.PATH)
@click.option("--attack", type=click.Choice(ATTACKS), help="A named attack.")
@click.option(
    "--copy", "copies", multiple=True, type=options.PATH, help="Your processed copy; one for each VIDEO."
)
@click.option(
    "--rank", "ranks", multiple=True, type=click.IntRange(1), default=(1, 150, 300), help="Repeatable."
)
@click.option(
    "--size", callback=parse_size, metavar="WxH", help="Resize first; the paper's frames are 192x80."
)
@click.option("--below-host-db", type=click.FloatRange(0, 80), default=30.0, help="The mark's power.")
@click.option("--sets", type=click.IntRange(1), help="Interleaved sets.  [default: up to 250]")
@click.option("--components", type=click.IntRange(1, 64), help="Gaussians in a mixture.  [default: up to 10]")
@click.option("--plot", type=options.PATH, help="A .png, .svg or .pdf file.  [default: a new capacity*.png]")
@options.force_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each video and rank.")
def capacity(videos: tuple[Path, ...], attack: str | None, copies: tuple[Path, ...], **given: Any) -> None:
    """Model an attack's noise on DCT coefficients, and print how many bits a mark could carry through it.

    With several videos, each one's model is also compared with the first's.
    """
    if bool(attack) == bool(copies):
        raise click.UsageError("give either --attack NAME or --copy FILE")
    if copies and len(copies) != len(videos):
        raise click.UsageError(f"give one --copy for each of the {len(videos)} videos, not {len(copies)}")
    plot, force, as_json = given.pop("plot"), given.pop("force"), given.pop("as_json")
    plot = _plot_path(plot, force)
    with needs_extra("calibration"):
        from tqdm import tqdm

        from lumamark_calibration.capacity.model import distances
        from lumamark_calibration.capacity.plot import densities
        from lumamark_calibration.capacity.study import Settings, study

    def watch(pairs: Any, total: int | None) -> Any:
        return tqdm(pairs, total=total, unit=" frames", leave=False, disable=not sys.stderr.isatty())

    settings = Settings(**given)
    attacks: Sequence[str | Path] = [attack] * len(videos) if attack else copies
    studies = [study(video, each, settings, watch) for video, each in zip(videos, attacks, strict=True)]
    findings = list(itertools.chain(*studies))
    apart = [
        None if finding is first else distances(finding.model.mixture, first.model.mixture)
        for finding, first in zip(findings, itertools.cycle(studies[0]))
    ]
    if as_json:
        for finding, away in zip(findings, apart, strict=True):
            click.echo(json.dumps(_record(finding, away)))
    else:
        click.echo(_capacity_table(findings))
        if len(videos) > 1:
            click.echo(f"\nThe other videos' models against that of {printable(videos[0].name)}:\n")
            click.echo(_validation_table(settings.ranks, apart))
    write_file(plot, densities(findings, len(settings.ranks), plot.suffix[1:].lower()), overwrite=force)
    click.echo(f"densities plotted in {printable(plot)}", err=True)


def _plot_path(given: Path | None, force: bool) -> Path:
    if given is None:
        names = (Path("capacity.png" if n == 1 else f"capacity-{n}.png") for n in itertools.count(1))
        return next(path for path in names if force or not path.exists())
    if given.suffix.lower() not in _PLOT_FORMATS:
        raise click.UsageError(f"--plot ends in one of {', '.join(_PLOT_FORMATS)}")
    check_target(given, force)
    return given


def _record(finding: Finding, apart: Distances | None) -> dict[str, Any]:
    model = finding.model
    return {
        "path": str(finding.video),
        "rank": finding.rank,
        "frames": len(finding.noise),
        "mark_power": finding.mark_power,
        "mixture": {name: values.tolist() for name, values in asdict(model.mixture).items()},
        "error": model.error,
        "sets": model.sets,
        "parts_within_limits": model.parts_within_limits,
        "bits_per_coefficient": asdict(finding.capacity),
        "bits_per_second": finding.bits_per_second,
        "from_first_video": apart and asdict(apart),
    }


def _capacity_table(findings: Sequence[Finding]) -> str:
    header = ["video", "rank", "model error", "within limits", "Shannon's limits", "five Gaussians"]
    rows = [
        [
            each.video.name,
            each.rank,
            f"{each.model.error:.3f}",
            f"{each.model.parts_within_limits}/10",
            f"{each.capacity.lower_limit:.4f} to {each.capacity.upper_limit:.4f}",
            f"{each.capacity.five_gaussians:.4f}",
            f"{each.capacity.blahut_arimoto:.4f}",
            f"{each.bits_per_second:.2f}",
        ]
        for each in findings
    ]
    return table([*header, "bits/coefficient", "bits/s"], rows)


def _validation_table(ranks: Sequence[int], apart: Sequence[Distances | None]) -> str:
    rows = []
    for index, rank in enumerate(ranks):
        measures = zip(*(asdict(each).values() for each in apart[index :: len(ranks)] if each), strict=True)
        rows.append([rank, *(f"{sum(m) / len(m):.3f} ({min(m):.3f} to {max(m):.3f})" for m in measures)])
    return table(["rank", "similarity: mean (range)", "Kullback-Leibler, bits", "Hellinger"], rows)

"""`lumamark bench timeline`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import click

from lumamark.errors import needs_extra
from lumamark.keys import Key
from lumamark_calibration.bench.report import hardware, table
from lumamark_calibration.options import part_option


@click.command()
@click.argument(
    "sources", metavar="CLIP...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@part_option("honest", "splices", "paints", "costs")
@click.option(
    "--encoded", type=click.IntRange(0), default=2, help="Splices of each kind that are encoded after."
)
@click.option(
    "--spliced", type=click.IntRange(0), default=10, help="And those made in an encoded copy's frames."
)
@click.option("--rounds", type=click.IntRange(1), default=3, help="Painted copies of each clip.")
@click.option("--repeats", type=click.IntRange(1), default=2, help="Of each timing.")
@click.option("--preset", default="medium", help="x264's, for the stamped clip and its copies.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder that keeps the copies for another run.",
)
@click.option("--hand-held", is_flag=True, help="Shake each clip's first 15 s, as `bench video` does.")
@click.option("--failures", is_flag=True, help="Describe each trial that failed.")
@click.option("--seed", type=click.IntRange(0), default=0)
def timeline(sources: tuple[Path, ...], parts: tuple[str, ...], seed: int, **given: Any) -> None:
    """Measure what timelines show of two or more clips of 5 s or longer, after x264 at CRF 28 and a resize to 0.75."""
    if len(sources) < 2:
        raise click.UsageError("give at least two clips, since each is inserted into another")
    with needs_extra("calibration"):
        import numpy as np

        from lumamark.marking.marker import Marker
        from lumamark_calibration.bench.timeline import costs, trials
        from lumamark_calibration.bench.timeline.copies import Clip, hand_held

    marker = Marker(Key.from_seed(b"timeline benchmark").for_device(1, "Benchmark"), threads=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given["keep"] or Path(scratch)
        if given["hand_held"]:
            sources = tuple(hand_held(each, folder, seed) for each in sources)
        clips = [
            Clip(marker, each, folder / f"{each.name}-{given['preset']}", given["preset"]) for each in sources
        ]
        scores = [trials.Score() for _ in clips]
        for number, (clip, score) in enumerate(zip(clips, scores, strict=True)):
            rngs = np.random.default_rng([seed, *clip.source.name.encode()]).spawn(3)
            if "honest" in parts:
                trials.honest(clip, score, rngs[0], 2 * given["spliced"])
            if "splices" in parts:
                trials.splices(clip, clips[number - 1], score, rngs[1], (given["encoded"], given["spliced"]))
            if "paints" in parts:
                trials.paints(clip, score, rngs[2], given["rounds"])
            for failure in score.failures if given["failures"] else ():
                click.echo(f"{clip.source.name}: {failure}", err=True)
        order = ("honest", *trials.SPLICES, "still", *trials.PAINTS, "timed", "only paint", "mark read")
        if names := [name for name in order if any(each.tried[name] for each in scores)]:
            groups = {
                **{clip.source.name: [each] for clip, each in zip(clips, scores, strict=True)},
                "all": scores,
            }
            rows = [
                [
                    label,
                    *(
                        f"{sum(each.passed[name] for each in group)}/{sum(each.tried[name] for each in group)}"
                        for name in names
                    ),
                ]
                for label, group in groups.items()
            ]
            click.echo(table(["clip", *names], rows) + "\n")
        if "costs" in parts:
            rows = [[clip.source.name, *costs.measure(clip, given["repeats"])] for clip in clips]
            click.echo(table(["clip", *costs.HEADER], rows) + "\n")
        for clip in clips:
            clip.manifest.close()
    click.echo(hardware())

"""`lumamark bench`, and its measurements of the robust mark."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import click

from lumamark.cli.main import LazyGroup
from lumamark.errors import needs_extra
from lumamark.storage import refuse_existing, write_file
from lumamark_calibration.options import jobs_option, part_option, photo_argument, photos_argument


@click.group(cls=LazyGroup, entry_group="lumamark.benchmarks")
def bench() -> None:
    """Measure speed, robustness and invisibility, beside other tools."""


def _show(tables: Iterable[str]) -> None:
    for table in tables:
        click.echo(table + "\n")


@click.command()
@photo_argument
def speed(photo: Path | None) -> None:
    """Time embedding and reading beside dwtDct, on a photo, a folder's first, or a built-in one."""
    with needs_extra("calibration"):
        from lumamark_calibration.bench import report, speed
        from lumamark_calibration.photos import one_photo

    _show(speed.report(one_photo(photo)))
    click.echo(f"Medians, in ms. {report.hardware()}")


@click.command()
@photo_argument
@part_option("files", "peer", "others", "first-run")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each command.")
def processes(photo: Path | None, parts: tuple[str, ...], repeats: int) -> None:
    """Time the commands on pictures as whole processes, on a photo, a folder's first, or a built-in one."""
    with needs_extra("calibration"):
        from lumamark_calibration.bench import processes, report
        from lumamark_calibration.photos import one_photo

    _show(processes.report(one_photo(photo), parts, repeats))
    click.echo(f"Medians of time and peak memory, on all cores. {report.hardware()}")


@click.command()
@photos_argument
@click.option("--match", default="*", help="Take only the photos whose names match this pattern.")
@click.option("--long-side", type=click.IntRange(256), help="Shrink larger photos to this many pixels first.")
@click.option(
    "--attack", "attack_names", multiple=True, help="An attack or a tier; repeatable.  [default: all]"
)
@click.option(
    "--payload-bytes", "lengths", type=click.IntRange(1, 32), multiple=True, default=[8], help="Repeatable."
)
@click.option("--peer", "peers", type=click.Choice(["dwtDct", "rivaGan", "blind-watermark"]), multiple=True)
@click.option("--model", default="lattice")
@click.option("--seed", type=int, default=0, help="Decides keys, payloads and the attacks' chance.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="Write a PNG of the results here."
)
@jobs_option
def robustness(
    photos: Path,
    match: str,
    long_side: int | None,
    attack_names: tuple[str, ...],
    lengths: tuple[int, ...],
    peers: tuple[str, ...],
    model: str,
    seed: int,
    plot: Path | None,
    jobs: int | None,
) -> None:
    """Count exact reads under the attack suite, and measure invisibility, beside any peers."""
    with needs_extra("calibration"):
        from lumamark_calibration import suite
        from lumamark_calibration.bench import robustness
        from lumamark_calibration.bench.peers import PEER_PAYLOAD_BYTES, make_peer
        from lumamark_calibration.photos import list_photos
        from lumamark_calibration.trials import Lumamark, Tool, Trial, in_parallel, run_trial

    chosen = [photo for photo in list_photos(photos) if photo.match(match)]
    if not chosen:
        raise click.UsageError(f"no photo's name matches {match!r}")
    names = tuple(suite.select(attack_names or list(suite.TIERS)))
    if plot:
        refuse_existing(plot)
    tools: dict[str, tuple[Callable[[bytes], Tool], int]] = {
        **{f"lumamark, {length} bytes": (partial(Lumamark, model=model), length) for length in lengths},
        **{peer: (partial(make_peer, peer), PEER_PAYLOAD_BYTES) for peer in peers},
    }
    for make_tool, _ in tools.values():
        make_tool(b"")  # a missing peer should fail before the long run
    results = {}
    for label, (make_tool, length) in tools.items():
        with_quality = label in peers or length == lengths[0]  # the payload's length does not change it
        trials = [Trial(photo, make_tool, names, length, long_side, with_quality, seed) for photo in chosen]
        results[label] = in_parallel(run_trial, trials, label, jobs)
    _show(robustness.tables(results))
    click.echo(f"{len(chosen)} photos. Recapture is simulated.")
    if plot:
        write_file(plot, robustness.plot(results))


@click.command("false-accepts")
@photos_argument
@click.option("--trials", type=click.IntRange(1), default=20_000)
@click.option("--search", type=click.Choice(["none", "quick", "full"]), default="full")
@jobs_option
def false_accepts(photos: Path, trials: int, search: str, jobs: int | None) -> None:
    """Count false accepts over unmarked pictures, wrong keys and damaged marks, and check the bound."""
    from lumamark_calibration.bench import false_accepts
    from lumamark_calibration.photos import list_photos

    _show(false_accepts.report(list_photos(photos), trials, search, jobs))


@click.command()
@photos_argument
@jobs_option
def refusals(photos: Path, jobs: int | None) -> None:
    """Count the marked copies that a checked stamp refuses, and the clean pictures that it takes."""
    from lumamark_calibration.bench import refusals
    from lumamark_calibration.photos import list_photos

    _show([refusals.report(list_photos(photos), jobs)])


@click.command()
@photos_argument
@jobs_option
def threats(photos: Path, jobs: int | None) -> None:
    """Try to remove the mark and to copy it to another picture, without the key."""
    from lumamark_calibration.bench import threats
    from lumamark_calibration.photos import list_photos

    _show([threats.report(list_photos(photos), jobs)])

"""`lumamark bench records`."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from lumamark_calibration.options import part_option, photos_argument


@click.command()
@photos_argument
@part_option("capture", "verdicts", "shared-id", "scale", "failover")
@click.option("--records", "count", type=click.IntRange(2), default=1_000_000, help="In the large registry.")
@click.option(
    "--signed", type=click.IntRange(1), help="Sign only so many of them, to save time.  [default: all]"
)
@click.option("--pictures", type=click.IntRange(8), default=2000, help="In the parts failover and shared-id.")
@click.option(
    "--postgres", is_flag=True, help="Measure scale on a PostgreSQL server that this starts, not SQLite."
)
def records(
    photos: Path, parts: tuple[str, ...], count: int, signed: int | None, pictures: int, postgres: bool
) -> None:
    """Measure signed records: their cost in a camera, their verdicts, and the registry's size and faults."""
    from lumamark_calibration.bench.records import failover, measures
    from lumamark_calibration.bench.records.postgres import running_postgres
    from lumamark_calibration.bench.report import hardware, table
    from lumamark_calibration.photos import list_photos

    paths = list_photos(photos)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(running_postgres()) if postgres or "failover" in parts else None

        def location(name: str) -> str:
            return server.new_database() if server and postgres else str(scratch / name)

        tables = {
            "capture": lambda: measures.capture(paths, scratch),
            "verdicts": lambda: measures.verdicts(paths, scratch),
            "shared-id": lambda: measures.shared_id(paths, pictures, scratch),
            "scale": lambda: measures.scale(
                paths[0], count, min(count, signed or count), location("small"), location("large"), scratch
            ),
            "failover": lambda: failover.run(paths[0], pictures, server, scratch),
        }
        for part in parts:
            header, *rows = tables[part]()
            click.echo(table(header, rows) + "\n")
    click.echo(hardware())

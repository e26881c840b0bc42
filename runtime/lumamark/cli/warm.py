"""`lumamark warm`."""

from __future__ import annotations

import time

import click

from lumamark.errors import FileError

_PARTS = ("camera", "pictures", "reversible", "video", "audio")


@click.command()
@click.argument("parts", metavar="[PART]...", nargs=-1, type=click.Choice(_PARTS))
@click.option(
    "--portable", is_flag=True, help="Compile for every family of this architecture, as for an image."
)
def warm(parts: tuple[str, ...], portable: bool) -> None:
    """Compile all kernels now, so that no later run waits for them.

    PART is camera, pictures, reversible, video or audio; the default is all. Run by the install's owner, it serves
    every user, and every processor of the same family.
    """
    from lumamark import rehearsals
    from lumamark.jit import files
    from lumamark.jit.families import all_families, own_family
    from lumamark.jit.kernel import warming

    families = all_families() if portable else (own_family(),)
    with warming(families) as unsaved:
        for part in parts or _PARTS:
            start = time.monotonic()
            getattr(rehearsals, part)()
            if unsaved:
                folders = " or ".join(map(str, files.folders()))
                raise FileError(f"cannot keep compiled kernels in {folders}: {unsaved[0].strerror}")
            click.echo(f"{part}: ready after {time.monotonic() - start:.1f} s")
    click.echo(f"kernels are ready for {', '.join(family.name for family in families)} processors")

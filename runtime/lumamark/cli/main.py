"""The entry point, which finds the subcommands."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import Any

import click

from lumamark.cli.rules import Program
from lumamark.version import __version__

_BUILT_IN = {
    "keygen": "lumamark.cli.keygen:keygen",
    "embed": "lumamark.cli.embed:embed",
    "verify": "lumamark.cli.verify:verify",
    "registry": "lumamark.cli.registry:registry",
    "trace": "lumamark.cli.trace:trace",
    "logo": "lumamark.cli.logo:logo",
    "pipe": "lumamark.cli.pipe:pipe",
    "gstreamer": "lumamark.cli.gstreamer:gstreamer",
    "hide": "lumamark.cli.hide:hide",
    "restore": "lumamark.cli.hide:restore",
    "seal": "lumamark.cli.seal:seal",
    "unseal": "lumamark.cli.seal:unseal",
    "audio": "lumamark.cli.audio:audio",
    "serve": "lumamark.cli.serve:serve",
    "warm": "lumamark.cli.warm:warm",
    "doctor": "lumamark.cli.doctor:doctor",
}


class LazyGroup(click.Group):
    """A group that imports a subcommand only when it is asked for, from a table or an entry point."""

    def __init__(
        self, *args: Any, entry_group: str, built_in: Mapping[str, str] | None = None, **kwargs: Any
    ):
        super().__init__(*args, **kwargs)
        self._entry_group = entry_group
        self._built_in = built_in or {}

    def _plugins(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in entry_points(group=self._entry_group)}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self._built_in, *sorted(self._plugins())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        target = self._built_in.get(cmd_name) or self._plugins().get(cmd_name)
        return pkgutil.resolve_name(target) if target else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap each first sentence, which click would cut short."""
        commands = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in commands if each])


class _Main(Program, LazyGroup):
    pass


@click.group(
    cls=_Main,
    entry_group="lumamark.commands",
    built_in=_BUILT_IN,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="lumamark")
def main() -> None:
    """Stamp and read invisible watermarks.

    Exit status: 0 done or found, 1 not found, 2 error. An error is one line, and with --json also a line with
    `path` and `error`. No command replaces one of its inputs. An option that takes one value cannot be repeated.
    """

"""What holds for every command: inputs are guarded, no option is dropped, and a failure is one line and status 2."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from lumamark.cli.output import EXIT_ERROR, printable, warn
from lumamark.errors import FileError, LumamarkError
from lumamark.storage import STANDARD_INPUT, guarding_inputs, note_input

_GIVEN = "lumamark.given"


class Program(click.Group):
    """The top group, which applies these rules to all commands below it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = ctx.meta[_GIVEN] = {}
        with _reporting(given):
            for context, values, order in _skim(ctx, args):
                given.update(values)
                _refuse_repeats(context, order)
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting(ctx.meta[_GIVEN]), guarding_inputs():
            note_input(STANDARD_INPUT)
            return super().invoke(ctx)


def _skim(
    context: click.Context, args: list[str]
) -> Iterator[tuple[click.Context, dict[str, Any], list[click.Parameter]]]:
    """Yield what each command on the line was given, as raw text, whatever else is wrong with the line."""
    command: click.Command | None = context.command
    parent, name = None, context.info_name
    while command is not None:
        lenient = {**command.context_settings, "resilient_parsing": True, "ignore_unknown_options": True}
        parent = click.Context(command, parent, name, **lenient)
        values, args, order = command.make_parser(parent).parse_args(list(args))
        yield parent, values, order
        if not args or not isinstance(command, click.Group):
            return
        name, *args = args
        command = command.get_command(parent, name)


def _refuse_repeats(context: click.Context, order: list[click.Parameter]) -> None:
    """Click would keep the last value and drop the others."""
    for option in order:
        single = isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count)
        if single and (times := order.count(option)) > 1:
            name = max(option.opts, key=len)
            raise click.UsageError(f"{name} takes one value, and is given {times} times", context)


@contextmanager
def _reporting(given: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
        raise
    except click.UsageError as error:
        message = error.format_message().replace("\n\t", " ")  # as click lists the choices
        _fail(message, given, click.UsageError(printable(message), error.ctx))
    except (Exception, KeyboardInterrupt) as error:
        if sys.flags.dev_mode:
            raise
        _fail(_cause(error), given)


def _cause(error: BaseException) -> str:
    if isinstance(error, LumamarkError | click.ClickException):
        return str(error)
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return "interrupted"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    said = " ".join(str(error).split())
    return f"unexpected {type(error).__name__}: {said} (PYTHONDEVMODE=1 shows the traceback)"


def _fail(message: str, given: dict[str, Any], usage: click.UsageError | None = None) -> NoReturn:
    with suppress(FileError):  # the streams may be what is broken
        usage.show() if usage else warn(message)
    if given.get("as_json") is True:
        path = given.get("source", given.get("clip"))
        line = json.dumps({"path": path if isinstance(path, str) else None, "error": message})
        with suppress(FileError):
            click.echo(line, err=given.get("output") == "-")
    sys.exit(EXIT_ERROR)

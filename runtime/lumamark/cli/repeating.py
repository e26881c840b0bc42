"""The words that would run the current command again, for a report."""

from __future__ import annotations

import re
from collections.abc import Container

import click
from click.core import ParameterSource

KEY_PATHS = "lumamark.key_paths"  # in a context's `meta`, since the parameter holds the loaded keys

_PASSWORD = re.compile(r"(?<=://)([^:/@]*):[^@]*(?=@)|([?&]\w*password=)[^&]*")


def repeating_words(without: Container[str] = ("report", "force")) -> list[str]:
    """Spell out what the environment gave too, but leave out a database's password."""
    context = click.get_current_context()
    values = {**context.params, "keys": context.meta.get(KEY_PATHS)}
    options, arguments = [], []
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in without or context.get_parameter_source(name) == ParameterSource.DEFAULT:
            continue
        for value in values[name] if isinstance(values[name], tuple | list) else [values[name]]:
            word = _PASSWORD.sub(r"\1\2", str(value)) if name == "registry" else str(value)
            if isinstance(parameter, click.Argument):
                arguments.append(f"./{word}" if word.startswith("-") and word != "-" else word)
            else:
                options += [parameter.opts[-1]] if value is True else [parameter.opts[-1], word]
    return ["lumamark", str(context.command.name), *arguments, *options]

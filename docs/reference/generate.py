"""`make reference`: write api.md, commands.md and http.md from docstrings, comments on fields, and help texts."""

from __future__ import annotations

import ast
import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from textwrap import dedent
from typing import Any
from unittest.mock import MagicMock

import click

from lumamark.cli.main import main
from lumamark.server import schemas
from lumamark.server.app import build_app

NOTICE = "`make reference` writes this page from the source."
MODULES = (
    "",
    ".files",
    ".video",
    ".folders",
    ".records",
    ".provenance",
    ".timestamps",
    ".rdh",
    ".audio",
    ".errors",
)
# What public calls return, and the few public names in deeper modules.
DEEPER = """
    pipeline.results:Mark records.comparison.verdict:Area records.lines:Tally records.catalogue:Filing
    records.catalogue:Filed recording:Recording
    records.timeline.verdict:Course records.timeline.verdict:Stretch records.timeline.verdict:Change
    tracing.finding:Finding tracing.finding:Recipient tracing.finding:Exhibit tracing.suspects:Evidence
    rdh.sealing:judge_seal rdh.sealing:Verdict logo:read_logo logo:to_logo logo:to_picture
"""
# Members that only the package itself calls, and that may change.
INTERNAL = """
    Key.authority Key.check_stamps Key.checked_authority Key.fleet_signer Key.numbers Key.signer Key.stand_in Key.stream
    Key.tag_key Marker.read_back Stamper.residual Workers.marker Workers.run Credentials.sign_and_keep Origin.statements
    Manifest.lists Manifest.records_of Registry.add_lines Registry.entries Registry.revocations Record.adopted_by
    Record.answerable_device Record.digest Record.piece Record.sign Record.sign_piece Record.unchecked Record.unsealed
    Store.add Store.check Store.name_of Store.of_source Store.sources Store.unused_id Manifest.name_of Report.against
    Report.trust Stamped.thumbnail Stamped.timelines Stamped.c2pa Mark.glimpse Result.tag
    Picture.applied_orientation Picture.encoding Picture.own_parts Picture.unmarked_parts Picture.left_out
    Picture.changes Picture.metadata Picture.markable Picture.with_colour StreamReader.first_mark StreamReader.presence
    Store.c2pa_manifests Record.checked Record.thumbnail Record.certificate Key.certificate Basis.activations
    Catalogue.identify Catalogue.made_from Match.as_json Certificate.sign Certificate.cells
"""


def prose(text: str | None) -> str:
    return inspect.cleandoc(text or "").replace("\b\n", "")


def table(heads: str, rows: Iterable[Iterable[str]]) -> str:
    body = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [heads.split(), ["---"] * len(heads.split()), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def fields_of(kind: type) -> Iterator[tuple[str, str, str]]:
    """Yield each public field's name and type, and the comment beside it or just above it."""
    lines = (source := inspect.getsource(kind)).splitlines()
    for node in ast.parse(source).body[0].body:
        name = node.target.id if isinstance(node, ast.AnnAssign) else "_"
        if not name.startswith("_") and f"{kind.__name__}.{name}" not in INTERNAL.split():
            above = [*takewhile(lambda line: line.startswith("    #"), lines[node.lineno - 2 :: -1])][::-1]
            comments = (
                line.partition("  # ")[2] for line in above + lines[node.lineno - 1 : node.end_lineno]
            )
            yield name, ast.unparse(node.annotation), " ".join(comments)


def signature(function: Any) -> str:
    node: Any = ast.parse(dedent(inspect.getsource(function))).body[0]
    arguments = re.sub(r"^(self|cls)(, /)?(, |$)", "", ast.unparse(node.args))
    return f"({arguments})" + ("" if node.name == "__init__" else f" -> {ast.unparse(node.returns)}")


def members_of(kind: type) -> Iterator[str]:
    members = {name: (base, each) for base in kind.__mro__[::-1] for name, each in vars(base).items()}
    for name, (base, member) in members.items():
        is_ours = base.__module__.startswith("lumamark") and not name.startswith("_")
        function = next(
            (getattr(member, a) for a in ("fget", "func", "__func__") if hasattr(member, a)), member
        )
        is_documented = inspect.isfunction(function) and function.__doc__
        if is_ours and is_documented and f"{base.__name__}.{name}" not in INTERNAL.split():
            call = signature(function) if callable(getattr(kind, name)) else ""
            yield f"- `{name}{call}`: {' '.join(function.__doc__.split())}"


def describe(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isclass(value):
        is_written = inspect.isfunction(value.__init__) and value.__init__.__code__.co_filename.endswith(
            ".py"
        )
        yield f"`{value.__name__}{signature(value.__init__)}`" if is_written else ""
        yield f"A kind of `{value.__base__.__name__}`." if issubclass(value, Exception) else ""
        yield prose(ast.get_docstring(ast.parse(inspect.getsource(value)).body[0]))
        yield table("Field Type Meaning", ((f"`{n}`", f"`{t}`", said) for n, t, said in fields_of(value)))
        yield "\n".join(members_of(value))
    elif callable(value):
        yield f"`{name.rpartition('.')[2]}{signature(value)}`\n\n{prose(value.__doc__)}"
    else:
        yield f"`{value!r}`"


def api() -> Iterator[str]:
    yield f"# Python reference\n\n{NOTICE} [limits.md](limits.md) has the sizes and the kinds of file that are taken."
    seen: dict[int, str] = {}
    for module in (pkgutil.resolve_name(f"lumamark{each}") for each in MODULES):
        yield f"## {module.__name__}"
        for name in getattr(module, "__all__", None) or [
            each for each in vars(module) if each.endswith("Error")
        ]:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if (first := seen.setdefault(id(value), full)) != full:
                yield f"### {full}\n\nThe same as `{first}`."
            elif not inspect.ismodule(value):
                yield from describe(full, value)
    yield "## In other modules"
    for name in DEEPER.split():
        yield from describe(f"lumamark.{name.replace(':', '.')}", pkgutil.resolve_name(f"lumamark.{name}"))


def commands(command: click.Command = main, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, command.name if parent else "lumamark", show_default=True)
    yield f"## {context.command_path}" if parent else f"# Command reference\n\n{NOTICE}"
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`\n\n{prose(command.help)}"
    options = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    yield table("Option Meaning", ((f"`{usage}`", said) for usage, said in filter(None, options)))
    if isinstance(command, click.Group) and command.name != "bench":  # docs/results gives those commands
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), context)


def type_of(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema or "enum" in schema:
        return " or ".join(
            [*map(type_of, schema.get("anyOf", ())), *(f"`{x}`" for x in schema.get("enum", ()))]
        )
    if "prefixItems" in schema:
        return f"{len(schema['prefixItems'])} × ({type_of(schema['prefixItems'][0])})"  # noqa: RUF001
    bounds = (
        f" {schema['minimum']:g} to {schema['maximum']:g}" if {"minimum", "maximum"} <= schema.keys() else ""
    )
    return (
        f"list of ({type_of(schema['items'])})" if "items" in schema else schema.get("type", "any") + bounds
    )


def http() -> Iterator[str]:
    app = build_app(MagicMock(), MagicMock(), None, "127.0.0.1")
    yield f"# HTTP and JSON reference\n\n{NOTICE} [limits.md](limits.md#the-server) has the limits and the errors."
    yield f"{prose(app.description)}\n\n## Routes"
    for path, methods in app.openapi()["paths"].items():
        for method, route in methods.items():
            content = route["responses"]["200"].get("content", {}).get("application/json", {})
            answer = (
                f"\n\nAnswer: {type_of(content['schema'])}." if "$ref" in content.get("schema", ()) else ""
            )
            yield f"### {method.upper()} {path}\n\n{prose(route.get('description'))}{answer}"
            yield table("Option Type Meaning", map(option_row, route.get("parameters", ())))
    yield "## JSON objects\n\nThe commands' `--json` prints the same objects."
    kinds = [pkgutil.resolve_name(f"lumamark.{name}") for name in DEEPER.split() if "pipeline" not in name]
    kinds += map(
        pkgutil.resolve_name, ("lumamark:Geometry", "lumamark.provenance:Binding", "lumamark.records:Listing")
    )
    comments = {(k.__name__, n): said for k in kinds if inspect.isclass(k) for n, _, said in fields_of(k)}
    objects = app.openapi()["components"]["schemas"]
    for name, schema in objects.items():
        if "properties" in schema and "ValidationError" not in name and name != "Thumbnail":
            parent = getattr(schemas, name, type).__base__.__name__
            inherited = objects[parent]["properties"] if parent in objects else ()
            yield f"### {name}\n\n{prose(schema.get('description'))}"
            yield f"It also has the fields of {type_of({'$ref': parent})}." if inherited else ""
            yield table(
                "Field Type Meaning",
                (
                    (f"`{field}`", type_of(each), each.get("description") or comments.get((name, field), ""))
                    for field, each in schema["properties"].items()
                    if field not in inherited
                ),
            )
    yield "## Metrics\n\nBeside these, `process_*` describes the process that speaks HTTP."
    families = (each for each in app.state.metrics.registry.collect() if each.name.startswith("lumamark"))
    yield table(
        "Name Type Meaning",
        ((f"`{f.name}{'_total' * (f.type == 'counter')}`", f.type, f.documentation) for f in families),
    )


def option_row(option: dict[str, Any]) -> tuple[str, str, str]:
    default = option["schema"].get("default")
    suffix = "" if default in (None, []) else f" Default: `{str(default).replace('False', 'false')}`."
    return f"`{option['name']}`", type_of(option["schema"]), option.get("description", "") + suffix


def pages() -> dict[Path, str]:
    """Return each page's path and text."""
    texts = {
        make.__name__: "\n\n".join(filter(None, map(str.strip, make()))) for make in (api, commands, http)
    }
    return {Path(__file__).with_name(f"{name}.md"): f"{text}\n" for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")

"""`lumamark serve`."""

from __future__ import annotations

import ipaddress
import os
from dataclasses import fields
from typing import Any

import click

from lumamark.cli import credentials, options
from lumamark.errors import needs_extra
from lumamark.marking.recipe import Recipe


@click.command()
@options.marker_options
@click.option(
    "--host", default="127.0.0.1", envvar="LUMAMARK_HOST", show_envvar=True, help="The address to listen on."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Answer to this name too, or * for any. Repeatable.",
)
@click.option(
    "--allow-origin",
    "allowed_origins",
    multiple=True,
    metavar="URL",
    help="Answer this site's pages too, or * for any. Repeatable.",
)
@click.option(
    "--proxy",
    "proxies",
    multiple=True,
    type=ipaddress.ip_network,
    metavar="ADDRESS",
    help="Believe X-Forwarded-For from this address or network. Repeatable.",
)
@click.option(
    "--rate-limit",
    type=click.IntRange(0, 10**6),
    help="Requests a minute for each client; 0 is no limit.  [default: 300; 0 on loopback with no --proxy]",
)
@click.option("--name", help="The name on the kiosk page.")
@click.option(
    "--logo", metavar="FILE", help="The logo beside it: SVG, PNG, JPEG, WebP, AVIF or GIF, up to 5 MB."
)
@click.option("--wording", metavar="FILE.json", help="The page's words, in any language.")
@options.record_options
@click.option(
    "--create", is_flag=True, help="Make the registry if it is missing, as a server that stamps does."
)
@click.option(
    "--signer",
    "signers",
    multiple=True,
    metavar="KEYFILE.pub",
    help="Trust this signer's seals and audio certificates. Repeatable.",
)
@credentials.trust_options
@credentials.signing_options
@click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one for each core, up to 8]")
@click.option(
    "--threads",
    type=click.IntRange(1),
    default=1,
    help="Threads in each worker. With cores to spare, more shorten a search.",
)
@click.option("--queue", type=click.IntRange(1), default=64, help="Requests that may wait; more get a 503.")
@click.option("--max-body-mb", type=click.IntRange(1, 2000), default=100, help="A larger upload gets a 413.")
@click.option("--max-megapixels", type=click.IntRange(1, 250), default=120, help="So does a larger picture.")
def serve(**given: Any) -> None:
    """Serve the HTTP API and the kiosk page.

    Stamping is off unless LUMAMARK_TOKEN holds a secret, which clients then send as a bearer token. Only
    they are told a record's path and private fields. New records go to the registry, or the first manifest.
    """
    with needs_extra("server"):
        import httptools  # noqa: F401  (uvicorn would miss it only after the warm-up)

        from lumamark.server.running import run
    from lumamark.server.guard import parse_host, parse_origin
    from lumamark.server.page import render_page
    from lumamark.server.settings import Settings, WorkerSettings, default_workers
    from lumamark.signing import PublicKey

    token = os.environ.pop("LUMAMARK_TOKEN", "").strip() or None  # the workers have no use for it
    keys = given["keys"]
    stamps = token is not None and keys[0].kind != "reader"
    why_not = "with a reader key" if keys[0].kind == "reader" else "until LUMAMARK_TOKEN is set"
    stamping = "on" if stamps else f"off {why_not}"
    trust, signer = credentials.trust(given), credentials.signer(given)
    if signer and not stamps:
        raise click.UsageError(f"--c2pa signs what the server stamps, and stamping is {stamping}")
    with options.stored_records(keys, given, stamps or given["create"], trust.timestamps) as store:
        worker = WorkerSettings(
            Recipe(**{field.name: given[field.name] for field in fields(Recipe)}),
            max_megapixels=given["max_megapixels"],
            embedding=stamps,
            signers=tuple(map(PublicKey.load, given["signers"])),
            trust_anchors=trust,
            open_store=store.opener if store else None,
        )
        settings = Settings(
            worker,
            **{name: given[name] for name in ("host", "port", "rate_limit", "queue")},
            allowed_hosts=tuple(map(parse_host, [given["host"], *given["allowed_hosts"]])),
            allowed_origins=tuple(map(parse_origin, given["allowed_origins"])),
            proxies=tuple(map(str, given["proxies"])),
            page=render_page(given["name"], given["logo"], given["wording"]),
            workers=given["workers"] or default_workers(),
            max_body_bytes=given["max_body_mb"] * 10**6,
            token=token,
            credentials=signer,
        )
        click.echo(
            "lumamark: warming up; without `lumamark warm`, a first start compiles for a while", err=True
        )
        run(settings, store, lambda url: click.echo(f"ready at {url} (stamping is {stamping})"))

"""What a server is started with."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lumamark.cores import usable_cores
from lumamark.marking.recipe import Recipe
from lumamark.signing import PublicKey

if TYPE_CHECKING:
    from lumamark.provenance import Credentials, Trust
    from lumamark.records.lookup import Store

_MAX_DEFAULT_WORKERS = 8  # each takes its own memory, and a container sees all the cores of its host


def default_workers() -> int:
    """Return the worker processes of a server that is given no number."""
    return min(usable_cores(), _MAX_DEFAULT_WORKERS)


@dataclass(frozen=True)
class WorkerSettings:
    """What each worker process is given."""

    recipe: Recipe
    max_megapixels: int
    embedding: bool
    signers: tuple[PublicKey, ...]
    trust_anchors: Trust | str | None = field(repr=False)
    open_store: Callable[[], Store] | None = field(default=None, repr=False)

    def prepare(self) -> object:
        """Load the models, which only a worker does."""
        return pkgutil.resolve_name("lumamark.server.jobs:Jobs")(self)


@dataclass(frozen=True)
class Settings:
    """The options of `lumamark serve`, and the time limits."""

    worker: WorkerSettings
    host: str
    port: int
    allowed_hosts: tuple[str, ...]
    allowed_origins: tuple[str, ...]
    proxies: tuple[str, ...]
    rate_limit: int | None  # None: by the address
    page: bytes = field(repr=False)
    workers: int
    queue: int
    max_body_bytes: int
    token: str | None = field(repr=False)
    credentials: Credentials | None = field(default=None, repr=False)  # which no worker is given
    upload_limit_s: float = 120
    job_limit_s: float = 300
    shutdown_limit_s: int = 60

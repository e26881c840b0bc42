"""Signing C2PA manifests in the HTTP process, so that no worker holds the private key."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool

from lumamark.errors import InputError, LumamarkError, TimestampError
from lumamark.provenance import Credentials, Origin
from lumamark.server.refusals import Refusal

T = TypeVar("T")

log = logging.getLogger("lumamark")


def credentials_for(credentials: Credentials | None, source_type: str | None) -> Credentials | None:
    """Return the server's, with the source type that a request names."""
    if source_type is None:
        return credentials
    if credentials is None:
        raise InputError("source_type goes into a C2PA manifest, and this server was started without --c2pa")
    origin = credentials.origin
    return credentials.with_origin(
        replace(origin, source_type=source_type) if origin else Origin(source_type)
    )


async def signing(call: Callable[..., T], *arguments: Any) -> T:
    """Call what may wait for a timestamp authority, whose address is the operator's business."""
    try:
        return await run_in_threadpool(call, *arguments)
    except TimestampError as error:
        log.error("%s", error)
        raise Refusal("the server cannot get a timestamp; its log has the cause", 503) from error
    except LumamarkError as error:
        raise Refusal.of(error) from error

"""The server's records, as the HTTP process uses them."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool

from lumamark.records.lines import StoreError
from lumamark.server.refusals import Refusal

T = TypeVar("T")

log = logging.getLogger("lumamark")


def warm_comparing() -> None:
    """Compare a made-up picture and video with themselves, so that no request waits for an import or a compiler."""
    import numpy as np

    from lumamark.marking.result import Result
    from lumamark.pixels.luma import Luma
    from lumamark.records.compare import compare
    from lumamark.records.comparison.glimpse import Glimpse
    from lumamark.records.thumbnail import Thumbnail
    from lumamark.records.timeline.judging import warm

    image = np.random.default_rng(0).integers(60, 200, (24, 24), np.uint8).repeat(16, 0).repeat(16, 1)
    whole = Result(region=((0, 0), (384, 0), (384, 384), (0, 384)), homography=np.eye(3), whole=True)
    compare(Thumbnail.of(Luma.of_image(image)), Glimpse.of(image), whole)
    warm()


async def using_records(call: Callable[..., T], *arguments: Any) -> T:
    """Call what may wait for a disk or a database."""
    try:
        return await run_in_threadpool(call, *arguments)
    except StoreError as error:
        raise unavailable(error) from error


def unavailable(error: StoreError) -> Refusal:
    """The cause names a file or a database, which is the operator's business."""
    log.error("%s", error)
    return Refusal("the server cannot use its manifest or registry; its log has the cause", 503)

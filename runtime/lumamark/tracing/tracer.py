"""`trace`: from a copy, its original and the records to a finding."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from lumamark.blas import one_blas_thread
from lumamark.errors import InputError, naming
from lumamark.keys import Key, as_keys
from lumamark.marking.stamp import Stamper
from lumamark.media.images import formats
from lumamark.pixels import plane
from lumamark.pixels.luma import Luma
from lumamark.records.lookup import Store
from lumamark.records.opening import check_opened
from lumamark.storage import StrPath
from lumamark.tracing.finding import Exhibit, Finding, Recipient
from lumamark.tracing.original import MIN_COPY_SIDE, MIN_LIKENESS, USED_PIXELS, Copy, Original
from lumamark.tracing.recipients import listings_of, records_of
from lumamark.tracing.suspects import Suspects

BOUND = 1e-6


@one_blas_thread
def trace(
    copy: StrPath | bytes,
    original: StrPath | bytes,
    key: Key | Sequence[Key],
    records: Store,
    *,
    model: StrPath = "lattice",
    backend: str = "auto",
    threads: int | None = None,
    bound: float = BOUND,
) -> Finding:
    """Name each recipient of `original` whose mark is in `copy`. Both are picture files, or their bytes.

    `key` is the fleet key, or several. `records` is a `Manifest` or a `Registry`. The chance that an innocent ID is
    named is at most `bound`, whatever the copy holds.
    """
    check_opened(records)
    keys = list({each.id: each for each in as_keys(key)}.values())
    for each in as_keys(key):
        each.fleet_signer("traces a leak")
    if not 0 < bound <= 1:
        raise InputError(f"the bound is a probability above 0, not {bound!r}")
    with _opened(original, "the original") as (data, sha256):
        pixels = formats.decode_image(data).upright()
        source = Exhibit(sha256, pixels, (pixels.shape[1], pixels.shape[0]))
        entries, resaved = records_of(records, keys, sha256, Luma.of_image(pixels))
        originals = {
            each: Original(Stamper(each, model, 1.0, backend, threads), pixels)
            for each in entries or keys[:1]
        }
    suspects = {each: Suspects(each, [entry.record.payload for entry in entries[each]]) for each in entries}
    tested = sum(len(each.payloads) for each in suspects.values())

    def examine(exhibit: Exhibit, chances: int) -> Finding:
        picture = Copy(exhibit.pixels)
        alignment = next(iter(originals.values())).align(picture)
        likeness = alignment.likeness if alignment else 0.0
        finding = Finding("does not match", (), tested, bound, likeness, resaved, exhibit, source)
        if alignment is None or likeness < MIN_LIKENESS:
            return finding
        recipients = [
            Recipient(each.id, evidence, listings_of(records, each, entries[each], evidence.payload))
            for each in suspects
            for evidence in suspects[each].named(
                originals[each].soft_bits(picture, alignment), bound, tested * chances
            )
        ]
        to_viewer = plane.resize_matrix(picture.shape, exhibit.size[::-1])
        return replace(
            finding,
            status="traced" if recipients else "not found" if tested else "unlisted",
            recipients=tuple(sorted(recipients, key=lambda each: -each.evidence.score)),
            copy=replace(exhibit, shared=_from_edge(plane.apply(to_viewer, alignment.corners))),
            original=replace(source, shared=_from_edge(plane.apply(alignment.matrix, alignment.corners))),
        )

    best = None
    with _opened(copy, "the copy") as (data, sha256):
        for exhibit, chances in _pictures(data, sha256):
            finding = examine(exhibit, chances)
            if finding:
                return finding
            best = finding if best is None or finding.likeness > best.likeness else best
        if best is None:
            raise InputError(
                f"is too small to trace; the smallest that works is {MIN_COPY_SIDE}x{MIN_COPY_SIDE}"
            )
    return best


@contextmanager
def _opened(file: StrPath | bytes, role: str) -> Iterator[tuple[bytes, str]]:
    """Yield a file's bytes and their hash, and name it in every error."""
    if isinstance(file, np.ndarray):
        raise InputError(f"{role} is a picture file's path or bytes, not an array")
    data = file if isinstance(file, bytes) else formats.read_image_bytes(file)
    with naming(role if isinstance(file, bytes) else file):
        yield data, hashlib.sha256(data).hexdigest()


def _pictures(data: bytes, sha256: str) -> Iterator[tuple[Exhibit, int]]:
    """Yield a file's pages or frames, each with what divides the bound for it. The shares add up to at most 1."""
    views = (view for view in formats.views(data, USED_PIXELS) if min(view.pixels.shape[:2]) >= MIN_COPY_SIDE)
    first = list(itertools.islice(views, 2))
    for number, view in enumerate(itertools.chain(first, views), 1):
        height, width = (round(side * view.reduction) for side in view.pixels.shape[:2])
        exhibit = Exhibit(sha256, view.pixels, (width, height), page=view.page)
        yield exhibit, number * (number + 1) if len(first) > 1 else 1


def _from_edge(corners: np.ndarray) -> list[list[float]]:
    return (np.round(corners + 0.5, 1) + 0.0).tolist()

"""One copy against one record. `lookup` finds the records, and knows which are revoked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from lumamark.keys import Key
from lumamark.records.listing import Entry, Listing
from lumamark.records.record import Record, commitment

if TYPE_CHECKING:
    from lumamark.marking.result import Result
    from lumamark.records.comparison.glimpse import Glimpse
    from lumamark.records.timeline.chain import Link
    from lumamark.records.timeline.footage import Footage

_UNSURE_RANK = 0.599  # as a similarity: above that of any picture that the copy is not


@dataclass(frozen=True)
class Claim:
    """A decoded message, and the key that read it."""

    key: Key
    payload: bytes
    tag: bytes

    @cached_property
    def commitment(self) -> bytes:
        return commitment(self.key, self.payload, self.tag)


def judge_picture(
    entry: Entry, claim: Claim, result: Result, glimpse: Glimpse | None, sha256: str | None
) -> Listing:
    """Lay a copy over a record's thumbnail. `sha256` is the copy's."""
    from lumamark.records.compare import compare

    record = entry.record
    is_the_file = sha256 and sha256 == record.line.get("sha256")
    if glimpse and (thumbnail := record.thumbnail(claim.key, claim.tag)):
        comparison = compare(thumbnail, glimpse, result)
        if is_the_file:  # whatever a low quality did to it
            comparison = replace(comparison, status="copy", edits=(), unclear=())
        return replace(entry.listing(comparison.status), **vars(comparison), thumbnail=thumbnail)
    return replace(entry.listing("copy"), similarity=1.0) if is_the_file else entry.listing("unsure")


def judge_video(
    entry: Entry,
    claim: Claim,
    result: Result,
    footage: Footage,
    sha256: str | None,
    pieces: Callable[[Link], Iterator[Record]],
) -> Listing:
    """Lay a copy along each of a record's timelines, one for each track, and keep the best."""
    from lumamark.records.timeline.chain import Link, load
    from lumamark.records.timeline.judging import judge

    line, listings = entry.record.line, []
    for each in line.get("timelines", ()):
        link = Link(each["name"], claim.tag, claim.payload)
        shape, grid = tuple(each["size"][::-1]), tuple(each["grid"][::-1])
        if recorded := load(link, claim.key, shape, grid, pieces, footage.length_s):
            judgement = judge(footage, recorded, result, line.get("start_ms"))
            listings.append(replace(entry.listing(judgement.status), **vars(judgement)))
    best = max(listings, key=rank, default=entry.listing("unsure"))
    if sha256 and sha256 == line.get("sha256"):  # the very file, whatever pieces are missing
        return replace(best, status="copy", similarity=1.0, edits=())
    return best


def rank(listing: Listing) -> tuple[bool, float]:
    """A trusted copy comes first, and then the likest picture."""
    similarity = _UNSURE_RANK if listing.similarity is None else listing.similarity
    return bool(listing), max(similarity, _UNSURE_RANK) if listing.shown or listing.edits else similarity

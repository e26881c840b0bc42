"""Finding the records of a mark, in the same way for manifests and registries, which only store lines.

A store is not believed: each line's signature is checked as it is used.
"""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from lumamark.errors import InputError
from lumamark.keys import Key, as_keys
from lumamark.marking.format.payload import tag as tag_of
from lumamark.marking.read.checks import Checker, check_tag
from lumamark.records.judging import Claim, judge_picture, judge_video, rank
from lumamark.records.kept_manifest import MANIFEST_ID, KeptManifest, manifest_id_of
from lumamark.records.lines import RecordError
from lumamark.records.listing import Distrust, Entry, Listing
from lumamark.records.record import Record, commitment, device_of
from lumamark.records.timeline.footage import Footage

if TYPE_CHECKING:
    from lumamark.marking.result import Result
    from lumamark.records.comparison.glimpse import Glimpse
    from lumamark.records.shortlist import Sketch
    from lumamark.records.timeline.chain import Link

Self = TypeVar("Self", bound="Store")

HASH_PREFIX_BYTES = 8  # of a SHA-256, enough for an index
_SKETCHED_IDS = 4


def hash_prefix(sha256: str | None) -> bytes:
    return bytes.fromhex(sha256 or "")[:HASH_PREFIX_BYTES]


@dataclass(frozen=True)
class _Candidate:
    """What is kept of an entry between lookups, for an ID that many pictures share."""

    place: Hashable
    sketch: Sketch | None  # a video has none
    device: int | None
    received_us: int | None


@dataclass(frozen=True)
class _Checker:
    """Sent to another process, it opens the store there when it first needs it."""

    opener: Callable[[], Store]
    store: Store | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Checker, (self.opener,)

    def __call__(self, key: Key, payload: bytes, tag: bytes) -> bool | None:
        if (passed := check_tag(key, payload, tag)) is not None or key.authority is None:
            return passed
        return (self.store or self.opener())._vouches(Claim(key, payload, tag))


class Store(ABC):
    """Manifests or a registry. Close it, or use it in a `with` block. Threads may share it.

    `on_problem` is told once of each line that is passed over; by default that is logged as a warning.
    """

    def __init__(self, location: Hashable, on_problem: Callable[[str], None] | None) -> None:
        self.opener = partial(_opened_once, type(self), location)  # for a worker process
        self._on_problem = on_problem or logging.getLogger("lumamark.records").warning
        self._told: set[str] = set()
        self._sketching = threading.Lock()
        self._sketched: dict[bytes, dict[Hashable, _Candidate | None]] = {}  # the longest unused comes first

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def add(self, *records: Record) -> None:
        """Keep records that were just signed, and return once they are on the disk."""

    @abstractmethod
    def name_of(self, path: Any) -> str:
        """Return the name by which a record kept here calls a file."""

    @abstractmethod
    def has_id(self, payload: bytes) -> bool: ...

    @abstractmethod
    def sources(self, limit: int) -> list[bytes]:
        """Return the `hash_prefix` of up to so many of the files that were stamped."""

    def of_source(self, key: Key, source: bytes, limit: int | None = None) -> list[Entry]:
        """Return the records of the stamps of one file, which is named by its `hash_prefix`."""
        entries = (entry for _, entry in self._valid(self._places_from(source, limit), key))
        return [each for each in entries if hash_prefix(each.record.line.get("source_sha256")) == source]

    @abstractmethod
    def _places_from(self, source: bytes, limit: int | None) -> Sequence[Hashable]: ...

    @abstractmethod
    def _places(
        self, payload: bytes, vouched: bytes, output: bytes | None = None, limit: int | None = None
    ) -> Sequence[Hashable]:
        """Return where the lines with this ID and commitment (and `hash_prefix`) are, the preferred first."""

    @abstractmethod
    def _c2pa_places(self, payload: bytes | None, name: str | None) -> Sequence[Hashable]:
        """Return where the lines with a C2PA manifest of this name, or else of this ID, are, the earliest first."""

    @abstractmethod
    def _load(self, place: Any, key: Key) -> Entry | None:
        """Return the record there, or None if it is not for this key. A bad one is a RecordError."""

    @abstractmethod
    def _describe(self, place: Any) -> str:
        """Name a line, for a message."""

    def distrust(self, key: Key, payload: bytes) -> Distrust:
        return Distrust()

    def unused_id(self, key: Key, reserved: Container[bytes] = ()) -> bytes:
        """Return a random ID that no record has. A device key has only 4 random bytes, which soon collide."""
        while (payload := key.random_payload()) in reserved or (key.prefix and self.has_id(payload)):
            pass
        return payload

    @property
    def checker(self) -> Checker:
        """What a reader key needs to accept a mark: that a valid record commits to its ID and tag."""
        return _Checker(self.opener, self)

    def check(
        self,
        key: Key | Sequence[Key],
        result: Result,
        glimpse: Glimpse | Footage | None,
        sha256: str | None = None,
    ) -> Listing:
        """Say whether a mark lies on the picture or the video that got its ID. `sha256` is the file's."""
        payload, tag = result.payload, result.tag
        assert payload and tag
        fleet = [each for each in as_keys(key) if each.id == result.key_id]
        ablest = max(fleet, key=lambda each: (tag_of(payload, each) is not None, each.authority is not None))
        claim, distrust = Claim(ablest, payload, tag), self.distrust(ablest, payload)
        found: list[Listing] = []
        for places in self._likeliest(claim, distrust, result, glimpse, sha256):
            for place, entry in self._entries(places, claim):
                try:
                    if isinstance(glimpse, Footage):
                        pieces = partial(self._pieces, entry.record, ablest)
                        listing = judge_video(entry, claim, result, glimpse, sha256, pieces)
                    else:
                        listing = judge_picture(entry, claim, result, glimpse, sha256)
                except InputError:
                    self._pass_over(
                        place, f"has a damaged {'thumbnail' if 'size' in entry.record.line else 'timeline'}"
                    )
                    continue
                if entry.is_revoked(distrust):
                    listing = replace(entry.listing("revoked"), similarity=listing.similarity)
                found.append(
                    replace(listing, c2pa_id=manifest_id_of(entry.record.line)) if listing else listing
                )
            if any(found):
                break
        if found:
            return max(found, key=rank)
        if distrust.withdrawn:
            return Listing("revoked")
        if distrust.device_since_us is not None:
            return Listing("revoked", device={"number": device_of(payload), "name": None})
        return Listing("unlisted")

    def c2pa_manifests(
        self, key: Key | Sequence[Key], *, payload: bytes | None = None, name: str | None = None
    ) -> Iterator[KeptManifest]:
        """Yield the C2PA manifests of an ID, of a name or of both, from records that are not revoked."""
        if name is not None and not MANIFEST_ID.fullmatch(name):
            return
        ablest = sorted(as_keys(key), key=lambda each: (each.kind == "fleet", each.authority is not None))
        places = self._c2pa_places(payload, name)
        for fleet in {each.id: each for each in ablest}.values():
            for place, entry in self._valid(places, fleet):
                record, found = entry.record, manifest_id_of(entry.record.line)
                if not found or name not in (None, found) or payload not in (None, record.payload):
                    continue
                if not entry.is_revoked(self.distrust(fleet, record.payload)):
                    try:
                        yield KeptManifest.of(record.line)
                    except RecordError as error:
                        self._pass_over(place, str(error))

    def _pieces(self, record: Record, key: Key, link: Link) -> Iterator[Record]:
        """Yield the pieces of a timeline that the signer of a video's record signed too, while it was trusted."""
        claim, distrust = Claim(key, link.payload, link.tag), self.distrust(key, link.payload)
        places = self._places(link.payload, commitment(key, link.payload, link.tag, link.name))
        for _, entry in self._entries(places, claim, link.name):
            piece = entry.record
            same_signer = (piece.signer, piece.certificate) == (record.signer, record.certificate)
            if same_signer and not entry.is_revoked(distrust):
                yield piece

    def _vouches(self, claim: Claim) -> bool:
        first = self._places(claim.payload, claim.commitment, limit=1)
        return bool(first) and (
            any(self._entries(first, claim))
            or any(self._entries(self._places(claim.payload, claim.commitment), claim))
        )

    def _likeliest(
        self,
        claim: Claim,
        distrust: Distrust,
        result: Result,
        glimpse: Glimpse | Footage | None,
        sha256: str | None,
    ) -> Iterator[Sequence[Hashable]]:
        """Yield groups of places, to be tried until one holds the copy's picture."""
        places = self._places(claim.payload, claim.commitment, limit=2)
        if len(places) < 2:
            yield places
            return
        if sha256:
            yield self._places(claim.payload, claim.commitment, hash_prefix(sha256))[:2]
        if isinstance(glimpse, Footage):
            yield from ([place] for place in self._places(claim.payload, claim.commitment))
            return
        from lumamark.records.shortlist import part_matches, whole_match

        candidates = self._candidates(claim)
        for revoked in (False, True):  # apart, or a thief's records could crowd the true one out
            group = [each for each in candidates if distrust.covers(each.device, each.received_us) == revoked]
            pictures = [each for each in group if each.sketch]
            sketches = [each.sketch for each in group if each.sketch]
            if glimpse:
                for matches in (whole_match, part_matches):
                    yield from ([pictures[index].place] for index in matches(sketches, glimpse, result))
            yield [each.place for each in group if not (each.sketch and glimpse)][:1]

    def _candidates(self, claim: Claim) -> list[_Candidate]:
        from lumamark.records.shortlist import Sketch

        places = self._places(claim.payload, claim.commitment)
        name = claim.commitment + claim.key.kind.encode()
        with self._sketching:
            earlier = self._sketched.pop(name, {})
            known = {place: earlier.get(place) for place in places}
            for place, entry in self._entries([each for each in places if each not in earlier], claim):
                try:
                    thumbnail = entry.record.thumbnail(claim.key, claim.tag)
                    sketch = Sketch.of(thumbnail) if thumbnail else None
                    known[place] = _Candidate(
                        place, sketch, entry.record.answerable_device, entry.received_us
                    )
                except ValueError:
                    self._pass_over(place, "has a damaged thumbnail")
            self._sketched = dict([*self._sketched.items(), (name, known)][-_SKETCHED_IDS:])
        return [each for each in known.values() if each]

    def _entries(
        self, places: Sequence[Hashable], claim: Claim, timeline: str | None = None
    ) -> Iterator[tuple[Hashable, Entry]]:
        """Yield the valid records, or a timeline's pieces, that vouch for this ID and tag whatever an index says."""
        for place, entry in self._valid(places, claim.key):
            record = entry.record
            is_wanted = record.payload == claim.payload and (record.piece or {}).get("timeline") == timeline
            if is_wanted and record.commits_to(claim.key, claim.tag):
                yield place, entry

    def _valid(self, places: Sequence[Hashable], key: Key) -> Iterator[tuple[Hashable, Entry]]:
        for place in places:
            try:
                if entry := self._load(place, key):
                    yield place, entry
            except RecordError as error:
                self._pass_over(place, str(error))

    def _pass_over(self, place: Hashable, cause: str) -> None:
        if (problem := f"{self._describe(place)} {cause}") not in self._told:
            self._told.add(problem)
            self._on_problem(problem)


@lru_cache(maxsize=2)
def _opened_once(kind: Callable[..., Store], location: Hashable) -> Store:
    """The process that sent it reports the problems."""
    return kind(location, on_problem=lambda problem: None)

"""What stamping and verifying a file give, and the one JSON form of each."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lumamark.errors import LumamarkError
from lumamark.ids import as_text
from lumamark.marking.result import Result, Trace
from lumamark.provenance.binding import Binding, Trust, read_store

if TYPE_CHECKING:
    from lumamark.keys import Key
    from lumamark.records.comparison.glimpse import Glimpse
    from lumamark.records.kept_manifest import KeptManifest
    from lumamark.records.listing import Listing
    from lumamark.records.lookup import Store
    from lumamark.records.thumbnail import Thumbnail
    from lumamark.records.timeline.footage import Footage
    from lumamark.records.timeline.pieces import Timeline

_OUTLINE_ERROR = 0.03  # as a share of the picture


@dataclass(frozen=True)
class Stamped:
    """A marked picture or video, which has been read back."""

    data: bytes = field(repr=False)  # empty for a video that was written straight to a file
    format: str  # a picture's format, or a video's container
    media_type: str
    payload: bytes
    key_id: str
    margin_db: float
    notes: tuple[str, ...]  # what the user should be told: a raised quality, a part left out
    thumbnail: Thumbnail | None = field(default=None, repr=False)  # a picture's, for its record
    timelines: tuple[Timeline, ...] = field(default=(), repr=False)  # a video's, one for each track
    c2pa: KeptManifest | None = field(default=None, repr=False)  # if it was signed, for its record


@dataclass(frozen=True)
class Mark:
    """One mark in a file."""

    result: Result
    # Its `page`; or its `track`, `start_s` and `end_s`, and whether it was `followed` to its end.
    place: dict[str, float] = field(default_factory=dict)
    glimpse: Glimpse | Footage | None = field(default=None, repr=False, compare=False)
    listing: Listing | None = None  # what the records say of it, if they were asked
    recovered: Binding | None = None  # the C2PA manifest that its record keeps, if this copy has lost it
    view: int = field(default=0, repr=False)  # of its page, as `formats.views` gives them
    repeats: tuple[Mark, ...] = field(default=(), repr=False, compare=False)  # its ID again, on that page

    def record(self) -> dict[str, Any]:
        """Return JSON values. `text` is the payload where that is printable UTF-8."""
        result = self.result
        return {
            "found": result.found,
            "payload": None if result.payload is None else result.payload.hex(),
            "text": as_text(result.payload),
            "key_id": result.key_id,
            "margin_db": result.margin_db,
            "geometry": None if result.geometry is None else dict(vars(result.geometry)),
            "region": None if result.region is None else [list(corner) for corner in result.region],
            **self.place,
            **({} if self.listing is None else {"manifest": self.listing.record()}),
            **({} if self.recovered is None else {"recovered_c2pa": asdict(self.recovered)}),
        }


@dataclass(frozen=True)
class Report:
    """The verdict on a file. It is true if the file carries a mark that nothing speaks against.

    With records, every mark must be a `copy`, and no page or track may be `unmarked`. `unconfirmed_share` is the
    most of any one page that lies beside the recorded pictures, as a screenshot's window does.
    """

    marks: tuple[Mark, ...] = ()
    c2pa: Binding | None = None  # None if the file has no C2PA manifest
    trace: Trace = field(default_factory=Trace, repr=False, compare=False)
    sha256: str | None = field(default=None, repr=False, compare=False)  # of the file, for its records
    trust: Trust | str | None = field(default=None, repr=False, compare=False)  # for a recovered manifest
    unmarked: tuple[dict[str, float], ...] = ()  # each `page` or `track` with no mark, if all were searched
    unconfirmed_share: float | None = None

    @property
    def results(self) -> tuple[Result, ...]:
        """One for each mark."""
        return tuple(mark.result for mark in self.marks)

    @property
    def result(self) -> Result:
        """The first mark, or a result that is not found."""
        return self.marks[0].result if self.marks else Result()

    @property
    def listings(self) -> tuple[Listing, ...]:
        """What the records say of each mark, if they were asked."""
        return tuple(mark.listing for mark in self.marks if mark.listing is not None)

    @property
    def verdict(self) -> str:
        """One of "found", "rejected" and "not found"."""
        return "found" if self else "rejected" if self.marks else "not found"

    def __bool__(self) -> bool:
        contradicted = self.c2pa is not None and self.c2pa.objects
        incomplete = self.listings and self.unmarked
        return bool(self.marks) and all(self.listings) and not contradicted and not incomplete

    def against(self, store: Store | None, keys: Sequence[Key]) -> Report:
        """Add what the records say of each mark."""
        if store is None:
            return self
        known: dict[object, Listing] = {}

        def listing(mark: Mark) -> Listing:
            """A whole track is judged, however often an ID comes and goes in it."""
            name = (
                (id(mark.glimpse), mark.result.payload, mark.result.key_id)
                if "start_s" in mark.place
                else id(mark)
            )
            if name not in known:
                known[name] = store.check(keys, mark.result, mark.glimpse, self.sha256)
            return known[name]

        judged = [
            [replace(each, listing=listing(each), repeats=()) for each in (mark, *mark.repeats)]
            for mark in self.marks
        ]
        marks = tuple(self._recovering(max(each, key=_gravity), store, keys) for each in judged)
        return replace(self, marks=marks, unconfirmed_share=_unconfirmed_share(itertools.chain(*judged)))

    def _recovering(self, mark: Mark, store: Store, keys: Sequence[Key]) -> Mark:
        name, payload = mark.listing.c2pa_id if mark.listing else None, mark.result.payload
        if not (name and payload) or (self.c2pa and self.c2pa.manifest_id == name and not self.c2pa.objects):
            return mark
        kept = next(store.c2pa_manifests(keys, payload=payload, name=name), None)
        return replace(mark, recovered=read_store(kept.alone, payload, self.trust) if kept else None)

    def public(self) -> Report:
        """Leave out what only the operator may be told."""
        marks = (
            mark if mark.listing is None else replace(mark, listing=mark.listing.public())
            for mark in self.marks
        )
        return replace(self, marks=tuple(marks))

    def record(self, with_marks: bool = False) -> dict[str, Any]:
        """Return JSON values: the first mark that fails, or else the first; and all, if several or `with_marks`."""
        failing = (mark for mark in self.marks if mark.listing is not None and not mark.listing)
        record = {**next(itertools.chain(failing, self.marks), Mark(Result())).record(), "ok": bool(self)}
        if self.marks and self.unmarked:
            record["unmarked"] = list(self.unmarked)
        if self.unconfirmed_share is not None:
            record["unconfirmed_share"] = self.unconfirmed_share
        if self.trace.hint and not self.marks:
            record["hint"] = self.trace.hint
        if self.c2pa is not None:
            record["c2pa"] = asdict(self.c2pa)
        if with_marks or len(self.marks) > 1:
            record["marks"] = [mark.record() for mark in self.marks]
        return record


def _gravity(mark: Mark) -> int:
    """Rank the places of one ID on one page. One that is merely too small to judge takes nothing from a copy."""
    assert mark.listing is not None
    if mark.listing.status == "unsure":
        return 2 if mark.listing.unclear else 0
    return 1 if mark.listing else 3


def _unconfirmed_share(marks: Iterable[Mark]) -> float | None:
    """Return None unless a picture was recognised, and more than the error of its outline is left."""
    from lumamark.pixels.plane import uncovered_share

    views: dict[tuple[float, int], tuple[Any, list[Any]]] = {}
    for mark in marks:
        if mark.listing is not None and mark.listing.shown is not None:
            _, outlines = views.setdefault((mark.place.get("page", 0), mark.view), (mark.glimpse, []))
            outlines.append(mark.listing.shown.outline)
    drawn = {page: views[page, view] for page, view in sorted(views)}  # the last view of each
    share = max((uncovered_share(outlines, glimpse.shape) for glimpse, outlines in drawn.values()), default=0)
    return round(share, 2) if share > _OUTLINE_ERROR else None


@dataclass(frozen=True)
class Outcome:
    """What became of one file. A stream's path is "-"."""

    path: Path | str
    status: str  # "marked", "kept" from an earlier run, "read", "failed", or "skipped" as no picture or video
    error: LumamarkError | None = None
    output: Path | None = None
    payload: bytes | None = None
    notes: tuple[str, ...] = ()
    report: Report | None = None

    def verify_record(self, with_marks: bool = False) -> dict[str, Any]:
        """Return the JSON values of `verify`, as every interface gives them."""
        report = Report() if self.report is None else self.report
        return {"path": str(self.path), **report.record(with_marks), "error": self.error and str(self.error)}

    def embed_record(self) -> dict[str, Any]:
        """Return the JSON values of `embed`."""
        return {
            "path": str(self.path),
            "output": self.output and str(self.output),
            "status": self.status,
            "payload": self.payload and self.payload.hex(),
            "notes": self.notes,
            "error": self.error and str(self.error),
        }

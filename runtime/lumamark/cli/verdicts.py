"""A file's verdict in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lumamark.cli.output import quoted
from lumamark.records.timeline.wording import describe_change, describe_course, describe_time

if TYPE_CHECKING:
    from lumamark.pipeline.results import Report
    from lumamark.provenance import Binding, Listing
    from lumamark.records.timeline.verdict import Course

_NAMED_PLACES, _NAMED_PAGES = 3, 10
_LISTINGS = {
    "copy": "a copy of {path}",
    "edited": "EDITED: {path} with changes",
    "moved": "MOVED: that ID was given to {path}, and this is not a copy of it",
    "unsure": "UNSURE whether this is a copy of {path}",
    "unlisted": "NOT LISTED: that ID has no record",
    "revoked": "REVOKED: that ID's device or record is no longer trusted",
}
_SIGNERS = {
    "fleet": "signed by the fleet key",
    "adopted": "unsigned, adopted by the fleet key",
    None: "unsigned",
}
_BINDINGS = {
    "matches": "its binding matches the mark",
    "differs": "its binding, {payload}, DOES NOT MATCH the pixels",
    "none": "it binds no lumamark ID",
}
_STATES = {
    "trusted": "signed by {signer}, whom you trust",
    "valid": "signed in the name of {signer}, which is not checked",
    "invalid": "INVALID ({problem})",
}


def describe(report: Report, with_place: bool, name_key: bool) -> Iterator[str]:
    """Yield a line for each mark, and one for a C2PA manifest."""
    for each in report.marks:
        result, mark = each.result, each.record()
        details = [f"margin {result.margin_db:.0f} dB", *_changes(mark["geometry"])]
        details[:0] = (f"{part} {mark[part]}" for part in ("page", "track") if part in mark)
        if name_key:
            details.append(f"key {result.key_id}")
        course = None if each.listing is None else each.listing.timeline
        if "start_s" in mark:
            times = f"{mark['start_s']:.1f} s to {mark['end_s']:.1f} s"
            details[:0] = [times] if mark["followed"] else [] if course else [f"found at {times}"]
        elif result.region and (with_place or len(report.marks) > 1):
            details.append(f"around {_middle(result.region)}")
        text = f" {quoted(mark['text'])}" if mark["text"] else ""
        verdict = "" if each.listing is None else f"; {_describe_listing(each.listing)}"
        yield f"carries {mark['payload']}{text} ({', '.join(details)}){verdict}"
        if each.listing is not None and course:
            yield from _describe_video(each.listing.edits or (), course)
        elif mark.get("followed") is False and not each.listing:
            yield "the rest of the video was not checked; --all follows the mark, and --manifest compares the frames"
        if each.recovered is not None:
            yield f"C2PA manifest of the original, recovered from its record: {_describe_binding(each.recovered)}"
    if not report.results:
        yield "no mark found"
    elif report.unmarked:
        yield f"{'NOT CONFIRMED: ' if report.listings else ''}no mark found {_where(report.unmarked)}"
    if report.unconfirmed_share:
        whole = "a page" if "page" in report.marks[0].place else "the picture"
        yield f"{report.unconfirmed_share:.0%} of {whole} lies beside what was recorded, and could be anything"
    if report.c2pa is not None:
        yield f"C2PA manifest {_describe_binding(report.c2pa)}"


def _where(places: Sequence[dict[str, float]]) -> str:
    (part,) = places[0]
    numbers = ", ".join(str(place[part]) for place in places[:_NAMED_PAGES])
    more = f" and {len(places) - _NAMED_PAGES} more" if len(places) > _NAMED_PAGES else ""
    return f"on {part}{'s' * (len(places) > 1)} {numbers}{more}"


def describe_search(explanation: dict[str, Any]) -> Iterator[str]:
    """Yield a table of a search's stages, and advice."""
    row = "{:<26}{:>9}{:>12}{:>8}  {}".format
    yield row("stage", "evidence", "tag checks", "ms", "best guess")
    for number, stage in enumerate(explanation["stages"], 1):
        guess = stage["guess"] and [f"scale {stage['guess']['scale']:.2f}", *_changes(stage["guess"])]
        ran = stage["evidence"] is not None
        words = ", ".join(guess or ["as stamped"] * ran) + " (read)" * stage["read"]
        evidence = f"{stage['evidence']:.1f}" if ran else "-"
        yield row(f"{number:>2} {stage['stage']}", evidence, stage["tag_checks"], f"{stage['ms']:.1f}", words)
    for advice in explanation["advice"]:
        yield f"{advice[0].upper()}{advice[1:]}."


def describe_record(listing: Listing) -> str:
    """Say who signed it, when, and with what fields."""
    if device := listing.device:
        parts = [f"device {device['number']}" + (f" {quoted(device['name'])}" if device["name"] else "")]
    else:
        parts = [_SIGNERS[listing.signer]]
    parts += filter(
        None, [listing.time, listing.existed_by and f"its record existed by {listing.existed_by}"]
    )
    return ", ".join([*parts, *(f"{name} {quoted(value)}" for name, value in sorted(listing.fields.items()))])


def _describe_binding(binding: Binding) -> str:
    if binding.binding == "unread":
        return f"{'INVALID and ' * binding.objects}not read: {binding.problem}"
    parts = [_STATES[binding.state or "invalid"], _BINDINGS[binding.binding]]
    parts = [part.format(**vars(binding)) for part in parts]
    made = {"created as": binding.source_type, "by": binding.made_by, "at": binding.made_at}
    if binding.source_type:
        parts.append(" ".join(f"{word} {quoted(text)}" for word, text in made.items() if text))
    if binding.existed_by:
        parts.append(f"existed by {binding.existed_by}")
    return "; ".join(parts)


def _changes(geometry: dict[str, Any]) -> Iterator[str]:
    if geometry["mirrored"]:
        yield "mirrored"
    if abs(geometry["rotation_deg"]) >= 0.5:
        yield f"turned {geometry['rotation_deg']:.0f} degrees"
    if abs(geometry["aspect"] - 1) >= 0.02:
        yield f"aspect {geometry['aspect']:.2f}"


def _describe_listing(listing: Listing) -> str:
    nameless = (
        f"another {'video' if listing.timeline else 'picture'}"
        if listing.status == "moved"
        else "what was recorded"
    )
    words = _LISTINGS[listing.status].format(path=nameless if listing.path in (None, "-") else listing.path)
    if findings := ", ".join(_findings(listing)):
        words += f" ({findings})"
    return f"{words}; {describe_record(listing)}" if listing.device or listing.time else words


def _describe_video(edits: Sequence[Any], course: Course) -> Iterator[str]:
    yield from (f"{each.kind.upper()} at {describe_time(each)}: {describe_change(each)}" for each in edits)
    yield from describe_course(course)


def _findings(listing: Listing) -> Iterator[str]:
    if listing.shown is None:
        return
    if listing.edits:
        yield f"around {_places(listing.edits)}"
    if listing.unclear:
        yield f"something may hide it around {_places(listing.unclear)}"
    if listing.shown.share < 0.97:
        yield f"shows {listing.shown.share:.0%} of it"
    if listing.edits is None:
        yield "edits were not looked for"
    elif listing:
        yield (
            f"no edit of {listing.smallest_edit_px} px or more"
            if listing.smallest_edit_px
            else "the very file"
        )


def _places(areas: Sequence[Any]) -> str:
    named = " and ".join(_middle(area.outline) for area in areas[:_NAMED_PLACES])
    return f"{named} and {len(areas) - _NAMED_PLACES} more" if len(areas) > _NAMED_PLACES else named


def _middle(outline: Sequence[tuple[float, float]]) -> str:
    x, y = (sum(values) / len(values) for values in zip(*outline, strict=True))
    return f"x={x:.0f} y={y:.0f}"

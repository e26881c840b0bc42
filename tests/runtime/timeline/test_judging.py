"""What a timeline says of copies that were changed in known ways."""

import itertools
import json

import cv2
import numpy as np
import pytest

from lumamark.media.video.planes import luma_plane
from lumamark.media.video.source import open_source
from lumamark.records import Manifest, Registry
from tests.runtime.timeline.streams import GATE, ID, KEY, RATE, READER, chase, cut, judge, record, scene
from tests.runtime.video.footage import write_clip


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    path = tmp_path_factory.mktemp("moving") / "manifest.jsonl"
    return path, record(path, scene(10))


@pytest.fixture(scope="module")
def resting(tmp_path_factory):
    path = tmp_path_factory.mktemp("resting") / "manifest.jsonl"
    return path, record(path, scene(9, still=(2, 7)))


def found(listing):
    return [
        (each.kind, each.start_s, each.end_s, each.recorded_start_s, each.recorded_end_s)
        for each in listing.edits
    ]


def near(*findings):
    return [pytest.approx(each, abs=0.13) for each in findings]


def without(path, folder, *numbers):
    lines = [
        line
        for line in path.read_text().splitlines(True)
        if json.loads(line).get("piece", {}).get("number") not in numbers
    ]
    (folder / "less.jsonl").write_text("".join(lines))
    return folder / "less.jsonl"


@pytest.mark.parametrize("span_s", [(0, 10), (3.5, 4.5), (9, 10), (2, 2 + 1 / RATE)])
def test_an_excerpt_is_a_copy_with_its_start_and_end(moving, span_s):
    listing = judge(moving[0], cut(moving[1], span_s))
    course = listing.timeline
    assert (listing.status, listing.edits, listing.device["name"]) == ("copy", (), "North gate")
    assert (course.recorded_start_s, course.recorded_end_s) == pytest.approx(span_s, abs=0.04)
    assert (course.speed, course.still, course.start_doubt_s, course.closed) == (1, (), None, True)
    seconds = (
        np.diff(np.array([course.start_time[:-1], course.end_time[:-1]], "datetime64[ms]")).astype(float)
        / 1000
    )
    assert seconds == pytest.approx(span_s[1] - span_s[0], abs=0.04)


@pytest.mark.parametrize(
    ("spans_s", "findings"),
    [
        ([(0, 3), (3.5, 8)], [("missing", 3, 3, 3, 3.5)]),
        ([(1, 2), (5, 6), (9, 10)], [("missing", 1, 1, 2, 5), ("missing", 2, 2, 6, 9)]),
        ([(4, 10), (0, 4)], [("reordered", 6, 10, 0, 4)]),
        ([(0, 2), (6, 6.5), (2, 6), (6.5, 9)], [("reordered", 2, 2.5, 6, 6.5)]),
        ([(0, 4), (3.5, 8)], [("repeated", 4, 4.5, 3.5, 4)]),
        ([(0, 2), (6, 7), (2, 9)], [("repeated", 2, 3, 6, 7)]),
        ([(0, 4), (1, 2), (5, 9)], [("repeated", 4, 5, 1, 2), ("missing", 4, 4, 4, 5)]),
    ],
)
def test_splices_are_named_and_placed(moving, spans_s, findings):
    listing = judge(moving[0], cut(moving[1], *spans_s))
    assert (listing.status, found(listing)) == ("edited", near(*findings))


def test_foreign_footage_is_never_part_of_a_copy(moving):
    path, planes = moving
    other = list(scene(6, "rocket"))
    assert found(judge(path, planes[:5] + other)) == near(("foreign", 0.3, 6.3, None, None))
    assert found(judge(path, planes[:48] + other[:8] + planes[48:])) == near(("foreign", 3, 3.5, None, None))
    replaced = judge(path, planes[:48] + other[:16] + planes[64:])
    assert found(replaced) == near(("missing", 3, 4, 3, 4), ("foreign", 3, 4, None, None))
    assert [each.kind for each in judge(path, planes[:48] + other[:1] + planes[49:]).edits] == ["edited"]
    assert judge(path, other).status == "moved"


def test_frames_that_are_frozen_reversed_or_dropped_in_place_are_seen(moving):
    path, planes = moving
    for copy in (
        planes[:48] + [planes[48]] * 12 + planes[48:],
        planes[:48] + [planes[48]] * 12 + planes[60:],
        planes[::-1],
    ):
        assert judge(path, copy).status == "edited"
    kept = np.r_[:48, 64:100]
    assert found(judge(path, [planes[each] for each in kept], kept / RATE)) == near(("missing", 3, 4, 3, 4))


def test_a_painted_region_has_its_place_and_its_times(moving):
    planes = [each.copy() for each in moving[1]]
    for plane in planes[32:48]:
        plane[250:304, 20:74] = 128
    (edit,) = judge(moving[0], planes).edits
    assert (edit.kind, edit.start_s, edit.end_s) == pytest.approx(("edited", 2, 3), abs=0.07)
    assert np.abs(np.subtract(edit.outline, [(20, 250), (74, 250), (74, 304), (20, 304)])).max() < 30


def encoded(folder, planes, crf):
    path = write_clip(folder / "copy.mp4", planes, rate=RATE, options={"crf": str(crf), "preset": "veryfast"})
    with open_source(path) as video:
        return [luma_plane(frame).copy() for frame in video.frames()]


@pytest.mark.parametrize("kind", ["blurred", "filled"])
def test_paint_of_a_region_s_own_shade_is_found_by_its_lost_detail(moving, tmp_path, kind):
    planes = [each.copy() for each in moving[1][:80]]
    for region in (plane[250:304, 370:424] for plane in planes[32:48]):
        region[:] = cv2.GaussianBlur(region, (0, 0), 7) if kind == "blurred" else region.mean()
    (edit,) = judge(moving[0], encoded(tmp_path, planes, 28)).edits
    assert (edit.kind, edit.start_s, edit.end_s) == pytest.approx(("edited", 2, 3), abs=0.25)
    assert np.mean(edit.outline, 0) == pytest.approx((397, 277), abs=20)


@pytest.mark.parametrize("crf", [28, 38])
def test_the_detail_that_a_codec_takes_is_no_edit(moving, resting, tmp_path, crf):
    for path, planes in (moving, resting):
        assert judge(path, encoded(tmp_path, planes[:96], crf)).status == "copy"


def test_splices_show_in_a_wild_scene_and_in_the_calm_beside_it(tmp_path):
    planes = record(path := tmp_path / "manifest.jsonl", chase(8, calm=(1, 3.5)))
    planes, other = encoded(tmp_path, planes, 28), list(scene(0.5, "rocket"))
    for start in range(0, 7):
        assert judge(path, cut(planes, (start, start + 2))).status == "copy"
    for at in (1.5, 2, 2.5, 4.5, 6):
        for spans_s, finding in (
            ([(at - 0.5, at), (at + 0.5, at + 1.5)], ("missing", 0.5, 0.5)),
            ([(at - 0.5, at + 0.5), (at, at + 1)], ("repeated", 1, 1.5)),
        ):
            assert [each[:3] for each in found(judge(path, cut(planes, *spans_s)))] == near(finding), at
    assert found(judge(path, planes[64:88] + other + planes[88:])) == near(("foreign", 1.5, 2, None, None))


def test_a_violent_scene_at_120_frames_a_second_is_a_copy(tmp_path):
    planes = list(chase(5, calm=(0, 0)))
    planes = [each.copy() for each in (planes + planes[::-1]) * 3]
    times_s = np.arange(len(planes)) / 120
    assert judge(tmp_path / "m", record(tmp_path / "m", planes, times_s), times_s).status == "copy"


@pytest.mark.parametrize("rates", [(5,), (10,), (60,), (6, 30)])
def test_a_change_of_frame_rate_is_no_edit(moving, rates):
    planes, rate = moving[1], RATE
    for new_rate in rates:
        planes, rate = [planes[int(each)] for each in np.arange(0, len(planes), rate / new_rate)], new_rate
    listing = judge(moving[0], planes, np.arange(len(planes)) / rate)
    assert (listing.status, listing.timeline.speed) == ("copy", 1)


@pytest.mark.parametrize("speed", [0.5, 25 / 24, 1.2])
def test_another_speed_is_said_and_hides_no_cut(moving, speed):
    planes = cut(moving[1], (0, 5), (6, 10))
    listing = judge(moving[0], planes, np.arange(len(planes)) / RATE / speed)
    assert found(listing) == near(("missing", 5 / speed, 5 / speed, 5, 6))
    assert listing.timeline.speed == pytest.approx(speed, rel=0.02)


def test_frames_that_were_stamped_at_an_uneven_pace_are_a_copy(tmp_path):
    times_s = np.random.default_rng(0).exponential(0.1, 5 * RATE).cumsum()
    for name, times in (("uneven", times_s), ("unpaced", [None] * len(times_s))):
        planes = record(tmp_path / name, scene(5), times)
        assert judge(tmp_path / name, planes).status == "copy"
        assert [each[:3] for each in found(judge(tmp_path / name, cut(planes, (0, 2), (3, 5))))] == near(
            ("missing", 2, 2)
        )


@pytest.mark.parametrize(
    ("change", "linear", "shown"),
    [
        (
            lambda plane: cv2.resize(plane, (300, 300), interpolation=cv2.INTER_AREA),
            np.diag([300 / 448, 300 / 320]),
            1,
        ),
        (lambda plane: np.rot90(plane).copy(), [[0, 1], [-1, 0]], 1),
        (lambda plane: plane[:, ::-1].copy(), [[-1, 0], [0, 1]], 1),
        (lambda plane: cv2.convertScaleAbs(plane, alpha=0.86, beta=16), np.eye(2), 1),
        (lambda plane: np.pad(plane, ((50, 50), (0, 0)), constant_values=16), np.eye(2), 1),
        (lambda plane: plane[2:-2, 4:], np.eye(2), 1),
        (lambda plane: plane[10:250, 90:430], np.eye(2), 0.6),
    ],
    ids=["stretched", "turned", "mirrored", "greyer", "bars", "trimmed", "cropped"],
)
def test_another_shape_or_shade_is_a_copy_that_still_shows_a_cut(moving, change, linear, shown):
    homography, planes = np.eye(3), list(map(change, moving[1][:80]))
    homography[:2, :2] = linear
    listing = judge(moving[0], planes, homography=homography)
    assert (listing.status, listing.timeline.shown) == ("copy", pytest.approx(shown, abs=0.07))
    assert found(judge(moving[0], cut(planes, (0, 2), (3, 5)), homography=homography)) == near(
        ("missing", 2, 2, 2, 3)
    )


def test_a_still_scene_s_doubt_is_said(resting):
    path, planes = resting
    whole, part = judge(path, planes), judge(path, cut(planes, (3, 5)))
    assert (whole.status, part.status) == ("copy", "copy")
    assert [pytest.approx(each, abs=0.7) for each in whole.timeline.still] == [(2, 7)]
    assert part.timeline.start_doubt_s == pytest.approx((2, 5), abs=0.3)
    (edit,) = judge(path, cut(planes, (0, 4), (5, 9))).edits
    assert (edit.kind, edit.recorded_end_s - edit.recorded_start_s) == pytest.approx(("missing", 1), abs=0.13)
    assert edit.doubt_s == pytest.approx((2, 6), abs=0.3)


def test_missing_pieces_are_named_and_accuse_nobody(moving, resting, tmp_path):
    path, planes = moving
    listing = judge(without(path, tmp_path, 1), planes)
    assert (listing.status, listing.edits, list(listing.timeline.gaps)) == ("unsure", (), near((4, 8)))
    assert list(listing.timeline.unchecked) == near((4, 8))
    assert judge(without(path, tmp_path, 1), planes[:60]).status == "copy"
    assert judge(without(path, tmp_path, 1), planes[72:120]).status == "unsure"
    assert judge(without(path, tmp_path, 0), planes).status == "unsure"
    for path, planes in (moving, resting):  # as after a power cut
        listing = judge(without(path, tmp_path, 1, 2), planes)
        assert (listing.status, listing.edits, listing.timeline.closed) == ("unsure", (), False)


def test_a_copy_may_span_roll_overs(tmp_path):
    ids = (GATE.prefix + number.to_bytes(4, "big") for number in itertools.count(1))
    planes = record(path := tmp_path / "manifest.jsonl", scene(6), payload=ids.__next__, roll_over_s=2)
    second = GATE.prefix + b"\0\0\0\2"
    course = judge(path, cut(planes, (1, 5)), payload=second).timeline
    assert (course.recorded_start_s, course.recorded_end_s, len(course.ids)) == pytest.approx(
        (-1, 3, 3), abs=0.04
    )
    assert judge(path, planes).status == "copy"
    assert found(judge(path, cut(planes, (0, 1.5), (2.5, 6)))) == near(("missing", 1.5, 1.5, 1.5, 2.5))
    path.write_text("".join(line for line in path.read_text().splitlines(True) if second.hex() not in line))
    assert judge(path, planes).status == "unsure"


def test_recordings_may_share_an_id(moving, tmp_path):
    (path := tmp_path / "both.jsonl").write_bytes(moving[0].read_bytes())
    other = record(path, scene(2, "rocket"), fields={"title": "Other"})
    assert [judge(path, each).fields for each in (moving[1], other)] == [{}, {"title": "Other"}]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_registry_and_its_snapshot_carry_timelines_and_distrust_late_pieces(
    moving, tmp_path, request, database
):
    path, planes = moving
    place = (
        request.getfixturevalue(database).new_database()
        if database == "postgres"
        else tmp_path / "registry.db"
    )
    with Registry(place, create=True) as registry:
        assert registry.add_manifest(without(path, tmp_path, 2), READER).added == 3
        registry.revoke(7, KEY)
        assert registry.add_manifest(path, READER).added == 1
        assert [entry.record.payload for entry, _ in registry.entries(READER)] == [ID]
        assert found(judge(registry, cut(planes, (0, 3), (3.5, 7)))) == near(("missing", 3, 3, 3, 3.5))
        assert judge(registry, planes).status == "unsure"
        registry.export(tmp_path / "public.db")
    with Registry(tmp_path / "public.db") as snapshot:
        assert judge(snapshot, planes[:100]).status == "copy"
        assert list(judge(snapshot, planes).timeline.unchecked) == near((8, 10))


@pytest.mark.parametrize("key", [KEY, READER], ids=["fleet", "reader"])
def test_a_piece_that_was_altered_or_stripped_of_its_signature_is_not_believed(moving, tmp_path, key):
    lines, problems = [json.loads(line) for line in moving[0].read_text().splitlines()], []
    lines[1]["piece"]["last"] = True
    del lines[2]["signature"], lines[2]["certificate"]
    (path := tmp_path / "forged.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    with Manifest(path, on_problem=problems.append) as manifest:
        listing = judge(manifest, moving[1], key=key)
    assert (listing.status, listing.timeline.gaps) == ("unsure", ((0, 8),))
    assert any("line 2 does not match its signature" in each for each in problems)

"""Each test runs on SQLite, and on a real PostgreSQL."""

import json
import pickle
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from lumamark import Key, LumamarkError
from lumamark.pixels.luma import Luma
from lumamark.records import Record, Registry, RegistryError, intake
from lumamark.records.members import PRIVATE
from lumamark.records.thumbnail import Thumbnail
from lumamark_calibration import attacks
from tests.runtime.files.samples import PAYLOAD, photo, with_moved_mark
from tests.runtime.records.fleet import (
    FIELDS,
    FLEET,
    GATE,
    ID,
    OLD_GATE,
    READER,
    YARD,
    judge,
    line_of,
    marked,
    marker,
    offer,
    record,
    text_of,
)

VERSION_1 = Path(__file__).parents[1] / "provenance/golden/manifest-v1.jsonl"  # of coffee, with PAYLOAD
LATER_ID = GATE.prefix + b"\0\0\0\2"


def tamper(registry, sql, *values):
    registry._database.run(lambda: registry._database.execute(sql, *values), write=True)


def backdated(payload, name="coffee"):
    line = line_of(record(payload=payload, name=name)) | {"time": "2001-01-01T00:00:00Z"}
    return Record(line)._signed_by(GATE)


def test_a_reader_key_reads_what_has_a_record_and_nothing_else(registry):
    assert judge(registry) is None
    assert judge(registry, key=FLEET).status == "unlisted"
    registry.add(signed := record())
    for key in (READER, FLEET, GATE, YARD):
        listing = judge(registry, marked()[40:, 90:][:, ::-1], key)
        assert (listing.status, listing.device["name"], listing.time) == ("copy", "North gate", signed.time)
        assert (listing.fields, listing.path, listing.signer) == (FIELDS, "witness/home.jpg", "device")
    assert judge(registry, with_moved_mark(photo(), marked(), photo("rocket"))).status == "moved"
    assert registry.checker(READER, ID, bytes(5)) is False


def test_a_mark_with_the_right_id_and_another_tag_is_not_read(registry):
    registry.add(record())
    kiosk_thief = Key(READER._carrier, b"any secret")
    assert judge(registry, marker(kiosk_thief).embed(photo(), ID, check=False)) is None


def test_adding_twice_is_harmless_and_a_bad_line_stops_nothing(registry, problems, tmp_path):
    good, other = record(), record(YARD, YARD.prefix + b"1234")
    altered = line_of(good) | {"time": "2001-01-01T00:00:00Z"}
    parts = [text_of(good), b"{oops\n\n", text_of(altered), b"x" * 3_000_000 + b"\n", text_of(other, good)]
    (path := tmp_path / "m").write_bytes(b"".join(parts) + good.to_bytes()[:700])
    first, second = registry.add_manifest(path, READER), registry.add_manifest(path, GATE)
    assert [(t.added, t.known, t.refused) for t in (first, second)] == [(2, 1, 4), (0, 3, 4)]
    assert [problem.split()[2] for problem in problems] == ["2", "4", "5", "8"] * 2
    assert "altered or forged" in problems[1] and "longer than" in problems[2]


def test_a_public_copy_that_comes_first_does_not_hide_the_private_part(registry):
    line = line_of(record())
    public = {name: value for name, value in line.items() if name not in PRIVATE}
    for each in (public, line, public):
        offer(registry, each)
    assert (registry.count(), judge(registry).fields) == (1, FIELDS)


def test_what_arrives_after_a_revocation_is_not_trusted(registry):
    offer(registry, early := record(), record(YARD, YARD.prefix + b"1234"))
    registry.revoke(7, FLEET)
    # The thief backdates a new capture, claims another picture for an old ID, and replays an old record.
    tally, _ = offer(registry, backdated(LATER_ID), backdated(ID, "rocket"), early)
    assert (tally.added, tally.known) == (2, 1)
    assert judge(registry).status == judge(registry, marked(payload=YARD.prefix + b"1234")).status == "copy"
    for image in (marked(payload=LATER_ID), marked("rocket")):
        late = judge(registry, image)
        assert (late.status, late.device["number"], late.time, late.fields) == ("revoked", 7, None, {})
    assert judge(registry, marked(payload=GATE.prefix + b"none"), FLEET).status == "revoked"
    registry.add(record(FLEET, GATE.prefix + b"ours"))
    assert judge(registry, marked(payload=GATE.prefix + b"ours")).status == "copy"


def test_a_clock_that_is_set_back_changes_no_side_of_a_revocation(registry, monkeypatch):
    registry.add(record())
    monkeypatch.setattr(registry._database, "now_us", iter(range(10**9, 0, -1000)).__next__)
    registry.revoke(7, FLEET)
    registry.add(record(payload=LATER_ID))
    assert [revoked for _, revoked in registry.entries(READER)] == [False, True]


def test_a_theft_that_is_noticed_late(registry):
    registry.add(record())
    now = datetime.now(timezone.utc)
    for since, cause in [(now + timedelta(1), "future"), (now.replace(tzinfo=None), "zone")]:
        with pytest.raises(LumamarkError, match=cause):
            registry.revoke(7, FLEET, since)
    earliest = registry.revoke(7, FLEET, now - timedelta(1))
    assert registry.revoke(7, FLEET) == earliest
    assert judge(registry).status == "revoked"


def test_a_revoked_device_cannot_fill_the_registry(registry, monkeypatch):
    monkeypatch.setattr(intake, "MAX_LATE_RECORDS", 2)
    assert offer(registry, *(record() for _ in range(3)))[0].added == 3
    registry.revoke(7, FLEET)
    assert offer(registry, *(record() for _ in range(3)))[1] == {3: "is from device 7, which is revoked"}
    assert offer(registry, record(), record(YARD, YARD.prefix + b"1"))[1].keys() == {1}


def test_a_withdrawn_id_stays_so(registry):
    registry.add(record())
    for key in (READER, GATE):
        for act in (lambda key: registry.withdraw(ID, key), lambda key: registry.revoke(8, key)):
            with pytest.raises(LumamarkError, match="only the fleet key"):
                act(key)
    registry.withdraw(ID, FLEET)
    registry.add(record())
    assert (judge(registry).status, judge(registry).fields) == ("revoked", {})


def test_only_the_fleet_key_adopts_and_only_from_its_own_files(registry):
    old, unsigned = json.loads(VERSION_1.read_bytes()), record(OLD_GATE)
    for key, own in [(READER, True), (GATE, True), (FLEET, False)]:
        assert list(offer(registry, old, unsigned, key=key, own=own)[1].values()) == 2 * [
            "is unsigned, and only the fleet key adopts such a line"
        ]
    for added in (2, 0):
        tally, _ = offer(registry, old, unsigned, key=FLEET, own=True)
        assert (tally.added, tally.adopted) == (added, 2)
    listing = judge(registry, marked(payload=PAYLOAD))
    assert (listing.status, listing.path, listing.time) == ("copy", "coffee.png", old["time"])
    assert (judge(registry).status, judge(registry).signer, judge(registry).device) == (
        "copy",
        "adopted",
        None,
    )
    with pytest.raises(LumamarkError, match="issue it again"):
        offer(registry, record(), key=OLD_GATE)


def test_adoption_is_no_way_round_a_signature_or_a_revocation(registry):
    rival = record(OLD_GATE, name="rocket")
    assert offer(registry, record(), rival, key=FLEET, own=True)[1].keys() == {2}
    assert "already signed" in offer(registry, rival, key=FLEET, own=True)[1][1]
    registry.revoke(7, FLEET)
    offer(registry, record(OLD_GATE, LATER_ID), key=FLEET, own=True)
    assert judge(registry, marked(payload=LATER_ID)).status == "revoked"


def test_the_database_itself_is_not_believed(registry, problems):
    registry.add(record())
    tamper(
        registry,
        "UPDATE lumamark_records SET public = ?",
        text_of(line_of(record()) | {"fields": {"title": "X"}}),
    )
    assert judge(registry) is None
    assert judge(registry, key=FLEET).status == "unlisted"
    assert len(problems) == 1 and ID.hex() in problems[0]
    true_of_another = record(YARD, YARD.prefix + b"1234")
    tamper(registry, "UPDATE lumamark_records SET private = NULL, public = ?", text_of(true_of_another))
    assert judge(registry) is None


def test_an_altered_revocation_is_an_error(registry):
    registry.add(record())
    registry.revoke(8, FLEET)
    tamper(registry, "UPDATE lumamark_revocations SET subject = ?", f"{FLEET.id}/device/7")
    with pytest.raises(RegistryError, match="altered or forged"):
        judge(registry)


def test_a_snapshot_judges_alike_and_holds_nothing_private(registry, tmp_path):
    registry.add(record(source="secret-source.raw", source_sha256="ab" * 32))
    registry.revoke(7, FLEET)
    registry.add(record(payload=LATER_ID))
    path = tmp_path / "snapshot"
    assert registry.export(path) == 2
    for secret in (b"secret", b"witness", b"abababab", b"\xab" * 8, b"WEBP", b"UklGR"):
        assert secret not in path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with Registry(path) as snapshot:
        assert judge(snapshot) == judge(registry).public()
        assert judge(snapshot, marked(payload=LATER_ID)).status == "revoked"
        registry.withdraw(ID, FLEET)
        registry.export(path, private=True, overwrite=True)  # under the reader that has it open
        assert judge(snapshot).status == "revoked"
        assert [entry.record.fields for entry, _ in snapshot.entries(READER, payload=ID)] == [FIELDS]
        path.unlink()
        with pytest.raises(RegistryError, match="No such file"):
            judge(snapshot)


def test_moving_to_postgresql_keeps_the_receipts(postgres, tmp_path):
    with Registry(tmp_path / "db", create=True) as small:
        small.add(record())
        small.revoke(7, FLEET)
        small.export(url := postgres.new_database(), private=True)
        with Registry(url) as large:
            assert judge(large) == judge(small) and judge(large).status == "copy"
        with pytest.raises(LumamarkError, match="already holds"):
            small.export(url)


def test_many_writers_start_at_once(location):
    def write(number):
        with Registry(location, create=True) as registry:
            for count in range(5):
                registry.add(record(payload=GATE.prefix + bytes([number, count])))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    with Registry(location) as registry:
        assert len(list(pickle.loads(pickle.dumps(registry.opener))().entries(READER, device=7))) == 20


def test_an_unreachable_postgresql_is_an_error_until_it_is_back(postgres):
    with Registry(postgres.new_database().replace("lumamark@", "lumamark:hunter2@"), create=True) as registry:
        registry.add(record())
        postgres.stop()
        try:
            for key in (READER, FLEET):
                with pytest.raises(RegistryError, match="cannot use this registry") as caught:
                    judge(registry, key=key)
                assert "hunter2" not in str(caught.value)
        finally:
            postgres.start()
        assert judge(registry).status == "copy"
        postgres.stop(), postgres.start()
        assert judge(registry).status == "copy"  # with no error between


def test_what_is_no_registry_is_named_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE theirs (x)")
    (tmp_path / "manifest").write_bytes(record().to_bytes())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for location, create, cause in [
        (tmp_path / "missing", False, "No such file"),
        (tmp_path / "other", True, "another program's"),
        (tmp_path / "manifest", True, "--manifest"),
        (tmp_path, True, "cannot use"),
        (f"mysql://me:hunter2@/db?host={tmp_path}", True, "postgresql://"),
        (f"postgresql://me:hunter2%zz@/db?host={tmp_path}", True, "malformed"),
    ]:
        with pytest.raises(RegistryError, match=cause) as caught:
            Registry(location, create=create)
        assert "hunter2" not in str(caught.value)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_thief_s_absurd_thumbnails_hide_no_true_record(tmp_path):
    shapes = {
        (128, 128): (1, 1),
        (8192, 128): (64, 1),
        (1 << 31, 1 << 31): (2, 2),
        (1 << 25, 1 << 31): (4, 256),
    }
    absurd = [
        replace(Thumbnail.of(Luma.of_image(photo()[:h, :w].copy())), picture_size=size)
        for size, (w, h) in shapes.items()
    ]
    absurd += [
        Thumbnail(*sizes, format, bytes(9)) for sizes in shapes.items() for format in ("webp", "fingerprint")
    ]
    with Registry(tmp_path / "db", create=True, on_problem=[].append) as registry:
        assert offer(registry, *(Record.sign(GATE, ID, each) for each in absurd), record())[0].refused == 0
        assert judge(registry, marked()[40:, 90:]).path == "witness/home.jpg"
        assert judge(registry, marked("rocket")).status == "moved"


def test_a_marked_crop_that_hangs_half_off_its_picture_is_no_copy(tmp_path):
    scene = attacks.long_side(photo("astronaut"), 1024)
    recorded = scene[:, 197:965]  # one tile further right
    with Registry(tmp_path / "db", create=True) as registry:
        registry.add(Record.sign(GATE, ID, Thumbnail.of(Luma.of_image(recorded))))
        wider = marker(GATE).embed(scene[:, :768], ID, check=False)  # the same mark, at the same scale
        assert judge(registry, wider[200:650, 300:700]).status == "copy"
        assert judge(registry, wider[200:650, :400]).status == "unsure"

"""A record keeps its file's C2PA manifest, which a copy gets back; and a registry timestamps its records."""

import base64
import io
import json
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from lumamark import Camera, Key, Marker
from lumamark.cli.main import main
from lumamark.errors import InputError, TimestampError
from lumamark.files import embed_file, verify_bytes, verify_file
from lumamark.provenance import Credentials, Origin, Trust
from lumamark.records import Manifest, Record, Registry, batches
from lumamark.records.kept_manifest import KeptManifest
from lumamark.timestamps import TimestampAuthority
from tests.runtime.files.samples import KEY, photo, saved
from tests.runtime.provenance.authority import running_authority
from tests.runtime.provenance.certificates import write_credentials
from tests.runtime.records.conftest import location, problems, registry  # noqa: F401
from tests.runtime.records.fleet import GATE, ID, READER, marker, offer, record
from tests.runtime.video.footage import pan, write_clip

GOLDEN = Path(__file__).parent / "golden"
CAMERA = Origin("digitalCapture", "Acme", "Gatecam", "2.1")
KEPT = KeptManifest("urn:c2pa:1", b"ours", b"theirs and ours")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_credentials(tmp_path)
    KEY.save("key")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def stripped(data):
    with Image.open(io.BytesIO(data)) as image:
        return saved(np.asarray(image), "JPEG", quality=85)


def test_verify_shows_the_credentials_that_a_copy_has_lost():
    Path("in.jpg").write_bytes(saved(photo(), "JPEG"))
    signing = (
        "--c2pa",
        "--c2pa-cert",
        "chain.pem",
        "--c2pa-key",
        "private.pem",
        "--c2pa-source",
        "digitalCapture",
    )
    camera = ("--c2pa-maker", "Acme", "--c2pa-model", "Gatecam", "--c2pa-version", "2.1")
    run("embed", "in.jpg", "-o", "out.jpg", "--key", "key", "--manifest", "m.jsonl", *signing, *camera)
    run("registry", "add", "fleet.db", "m.jsonl", "--key", "key")
    Path("copy.jpg").write_bytes(stripped(Path("out.jpg").read_bytes()))
    options = ("--key", "key", "--c2pa-trust", "authority.pem")
    original = json.loads(run("verify", "out.jpg", *options, "--registry", "fleet.db", "--json"))
    assert "recovered_c2pa" not in original
    for store in (("--registry", "fleet.db"), ("--manifest", "m.jsonl")):
        copy = json.loads(run("verify", "copy.jpg", *options, *store, "--json"))
        assert "c2pa" not in copy
        assert copy["recovered_c2pa"] == original["c2pa"]
    said = run("verify", "copy.jpg", *options, "--registry", "fleet.db", "--report", "page.html")
    assert "Acme Gatecam 2.1" in Path("page.html").read_text()
    assert "recovered from its record: signed by Test camera, whom you trust" in said
    assert 'created as "digitalCapture" by "Acme Gatecam 2.1"' in said
    run("registry", "withdraw", "fleet.db", copy["payload"], "--key", "key")
    assert "C2PA" not in run("verify", "copy.jpg", *options, "--registry", "fleet.db", status=1)


def test_a_cameras_photograph_has_one_record_which_keeps_its_manifest():
    plane, credentials = photo()[..., 1].copy(), Credentials("chain.pem", "private.pem", origin=CAMERA)
    data, made = Camera(GATE, "m.jsonl").photograph(
        plane, lambda: saved(plane, "JPEG", quality=92), credentials
    )
    assert Path("m.jsonl").read_bytes() == made.to_bytes()
    with Manifest("m.jsonl") as manifest:
        original, copy = (
            verify_bytes(marker(READER), each, manifest=manifest) for each in (data, stripped(data))
        )
    assert original
    assert (original.c2pa.payload, original.c2pa.made_by) == (made.payload.hex(), "Acme Gatecam 2.1")
    assert copy.marks[0].recovered == original.c2pa


@pytest.mark.parametrize(("source", "target"), [("in.mp4", "out.mp4"), ("in.mkv", "out.mov")])
def test_a_video_is_signed_and_its_copy_leads_back(source, target):
    write_clip(source, pan(8))
    credentials = Credentials("chain.pem", "private.pem")
    with Manifest("m.jsonl", write=True) as manifest:
        with pytest.raises(InputError, match="an MP4 or a MOV file, not matroska"):
            embed_file(marker(KEY), source, "out.mkv", credentials=credentials)
        stamped = embed_file(marker(KEY), source, target, manifest=manifest, credentials=credentials)
        data = Path(target).read_bytes()
        assert b"evalue\x48" + stamped.payload in data
        report = verify_file(marker(KEY), target, manifest=manifest)
        assert report
        assert (report.c2pa.binding, report.c2pa.state) == ("matches", "valid")
        copy = verify_bytes(
            marker(KEY), data.replace(bytes.fromhex("d8fec3d61b0e"), bytes(6)), manifest=manifest
        )
        assert copy.marks[0].recovered == report.c2pa
    changed = verify_bytes(marker(KEY), data.replace(b"VideoHandler", b"OtherHandler"), search="none")
    assert (bool(changed.result), bool(changed), changed.c2pa.state) == (True, False, "invalid")
    assert sorted(path.name for path in Path().glob("*out*")) == [target]
    assert not list(Path().glob(".lumamark*"))


def test_a_manifest_is_found_by_id_or_name_until_its_record_is_revoked(registry):  # noqa: F811
    late = KeptManifest("urn:c2pa:2", b"a thief's")
    offer(registry, record(c2pa=KEPT), record())
    registry.revoke(7, KEY)
    offer(registry, record(c2pa=late), record(c2pa=KeptManifest(KEPT.id, b"a thief's, under the same name")))
    assert list(registry.c2pa_manifests(READER, payload=ID)) == [KEPT]
    assert list(registry.c2pa_manifests(READER, name=KEPT.id)) == [KEPT]
    for name in (late.id, "urn:c2pa:3", "", "\0"):
        assert not list(registry.c2pa_manifests(READER, name=name))
    assert not list(registry.c2pa_manifests(Key.generate(), payload=ID))
    registry.withdraw(ID, KEY)
    assert not list(registry.c2pa_manifests(READER, name=KEPT.id))


def test_a_public_snapshot_has_the_manifest_and_not_its_parents(registry):  # noqa: F811
    offer(registry, record(c2pa=KEPT))
    for private, expected in [(False, KeptManifest(KEPT.id, KEPT.alone)), (True, KEPT)]:
        registry.export("copy.db", private=private, overwrite=True)
        with Registry("copy.db") as copy:
            assert list(copy.c2pa_manifests(READER, name=KEPT.id)) == [expected]


def test_parents_that_would_not_fit_a_line_are_left_out():
    heavy = KeptManifest(KEPT.id, KEPT.alone, np.random.default_rng(0).bytes(1 << 20))
    assert KeptManifest.of(record(c2pa=heavy).line) == KeptManifest(KEPT.id, KEPT.alone)


def test_a_signed_line_with_a_bad_manifest_is_refused_or_passed_over(registry, problems):  # noqa: F811
    def with_member(member):
        return Record({**record().line, "c2pa": member})._signed_by(GATE)

    huge = base64.b64encode(zlib.compress(bytes(1 << 23))).decode()
    lines = [with_member(each) for each in ("text", {"id": "../x"}, {"id": KEPT.id, "data": huge})]
    assert offer(registry, *lines)[1] == {1: "is damaged", 2: "is damaged"}
    assert not list(registry.c2pa_manifests(READER, payload=ID))
    assert "has a damaged C2PA manifest" in problems[0]


def test_records_are_timestamped_once_in_batches(registry, location, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(batches, "BATCH_RECORDS", 2)
    offer(registry, record(), record(), record())
    with running_authority(tmp_path / "tsa") as server:
        authority = TimestampAuthority(server.url, server.roots.read_text())
        done = registry.timestamp(authority)
        assert [size for size, _ in done] == [2, 1]
        assert registry.timestamp(authority) == []
        offer(registry, record())
        server.answer = lambda query: (500, b"")
        with pytest.raises(TimestampError):
            registry.timestamp(authority)
    registry.export("copy.db")
    for place in (location, "copy.db"):
        with Registry(place, timestamp_roots=authority.roots) as store:
            times = [entry.existed_by for entry, _ in store.entries(READER)]
        assert sorted(filter(None, times)) == [done[0][1], done[0][1], done[1][1]]
    told = []
    with Registry(
        location, timestamp_roots=Path("authority.pem").read_text(), on_problem=told.append
    ) as store:
        assert not any(entry.existed_by for entry, _ in store.entries(READER))
    assert "not under the trusted roots" in told[0]


def test_a_record_cannot_be_slipped_into_an_old_batch(tmp_path):
    with running_authority(tmp_path / "tsa") as server, Registry("fleet.db", create=True) as store:
        offer(store, first := record())
        options = ("--timestamp-url", server.url, "--timestamp-trust", server.roots)
        time = run("registry", "timestamp", "fleet.db", *options).split()[-1]
        show = ("registry", "show", "fleet.db", "--key", "key", *options[2:])
        assert f"its record existed by {time}" in run(*show)
        offer(store, later := record())
        slip = "INSERT INTO lumamark_batched SELECT ?, batch FROM lumamark_batches"
        store._database.query(slip, later.digest)
        assert run(*show).count("existed by") == 1
        store._database.query(
            "UPDATE lumamark_batches SET message = ?", batches._DOMAIN + first.digest + later.digest
        )
        assert "existed by" not in run(*show)


def test_the_golden_registry_gives_a_manifest_and_a_time():
    key = Key.load(GOLDEN.parents[1] / "marking/golden/fleet.key").for_reader()
    signers, clocks = ((GOLDEN / f"timestamped-{name}.pem").read_text() for name in ("authority", "clock"))
    data = (GOLDEN / "timestamped.jpg").read_bytes()
    with Registry(GOLDEN / "timestamped.db", timestamp_roots=clocks) as store:
        (mark,) = verify_bytes(
            Marker(key), stripped(data), manifest=store, trust_anchors=Trust(signers, clocks)
        ).marks
        ((entry, _),) = store.entries(key)
        ((message, response),) = store._database.query("SELECT message, response FROM lumamark_batches")
    assert (mark.recovered.state, mark.recovered.source_type) == ("trusted", "digitalCapture")
    assert mark.listing.existed_by[:10] == mark.recovered.existed_by[:10] == "2027-01-02"

    # As docs/formats/records.md says.
    assert zlib.decompress(base64.b64decode(entry.record.line["c2pa"]["data"])) in data
    assert message == b"lumamark/batch/1\0" + entry.record.digest
    Path("message").write_bytes(message)
    Path("reply").write_bytes(response)
    command = ["openssl", "ts", "-verify", "-in", "reply", "-data", "message"]
    subprocess.run([*command, "-CAfile", GOLDEN / "timestamped-clock.pem"], check=True, capture_output=True)

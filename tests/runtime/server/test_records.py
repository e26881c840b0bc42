"""Records over HTTP: who is told what, uploads, and a registry that goes away."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

from lumamark import Camera
from lumamark.cli.main import main
from lumamark.records import uploading
from lumamark.server import schemas
from lumamark.server.api import MAX_UPLOAD_LINES
from tests.runtime.files.samples import opened, pages, photo
from tests.runtime.server.support import BEARER, KEY, captured, get, marked, plain, post
from tests.runtime.video.footage import pan, write_clip


def upload(server, body):
    answer = post(server, "/v1/records", body)
    return answer.status, answer.json()


def test_only_the_token_gets_paths_and_private_fields(server, kiosk_server):
    stamped = post(
        server, "/v1/embed?field=title=T%C3%BCr&field=customer=Acme%3D1", plain("chelsea"), BEARER
    ).body
    assert post(server, "/v1/verify", stamped, BEARER).json()["manifest"]["fields"] == {
        "title": "Tür",
        "customer": "Acme=1",
    }
    assert post(server, "/v1/verify", marked(), BEARER).json()["manifest"]["path"] == "coffee.jpg"
    assert post(server, "/v1/verify", stamped).json()["manifest"]["fields"] == {"title": "Tür"}

    picture, line = captured(7)
    upload(kiosk_server, line)
    for target in ("/v1/verify", "/v1/verify?all=true", "/v1/frames?session=a"):
        for headers in ((), (("Authorization", "Bearer wrong"),)):
            answer = post(kiosk_server, target, picture, headers)
            assert answer.json()["manifest"]["device"] == {"number": 7, "name": "<b>North</b> gate"}
            assert b"secret" not in answer.body
            assert b"coffee" not in post(server, target, marked(), headers).body
        assert post(kiosk_server, target, picture, BEARER).body.count(b"secret") >= 2


def test_every_page_of_an_upload_is_judged(kiosk_server):
    picture, line = captured(9)
    upload(kiosk_server, line)
    true = np.array(opened(picture))
    edited = true.copy()
    edited[40:140, 60:160] = photo("astronaut")[50:150, 170:270]
    answer = post(kiosk_server, "/v1/verify", pages(true, edited, photo("rocket"))).json()
    assert (answer["ok"], answer["page"], answer["unmarked"]) == (False, 2, [{"page": 3}])
    assert [mark["manifest"]["status"] for mark in answer["marks"]] == ["copy", "edited"]
    schemas.Verdict.model_validate(answer)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("field=title", "NAME=VALUE"),
        ("field=a=M%FCller", "not UTF-8"),
        ("text=M%FCller", "not UTF-8"),
        ("text=a&text=b", "one value"),
    ],
)
def test_a_bad_query_stamps_nothing(server, query, cause):
    answer = post(server, f"/v1/embed?{query}", plain(), BEARER)
    assert (answer.status, cause in answer.json()["error"]) == (400, True)


def test_a_kiosk_cannot_stamp_and_reads_only_what_was_uploaded(kiosk_server):
    refusal = post(kiosk_server, "/v1/embed", plain(), BEARER)
    assert (refusal.status, "reader key" in refusal.json()["error"]) == (403, True)
    assert (
        get(kiosk_server, "/v1/info").json()["embedding"],
        get(kiosk_server, "/v1/info").json()["registry"],
    ) == (False, True)
    picture, line = captured(20)
    status, receipt = upload(kiosk_server, line.replace(b"Gate", b"Fake"))
    assert (status, receipt["error"]) == (
        422,
        "line 1 does not match its signature: it was altered or forged",
    )
    assert not post(kiosk_server, "/v1/verify?search=none", picture).json()["found"]
    status, receipt = upload(kiosk_server, b"{\n" + line)
    assert (status, receipt["added"], [each["line"] for each in receipt["problems"]]) == (422, 1, [1])
    status, receipt = upload(kiosk_server, line)
    assert (status, receipt["known"], post(kiosk_server, "/v1/verify", picture).json()["ok"]) == (
        200,
        1,
        True,
    )


def test_uploads_that_are_turned_away(server, kiosk_server):
    assert upload(server, captured(7)[1])[0] == 403
    assert upload(kiosk_server, b"")[0] == 400
    assert upload(kiosk_server, b"{}\n" * (MAX_UPLOAD_LINES + 1))[0] == 413


def test_the_upload_command_numbers_lines_across_requests(kiosk_server, server, tmp_path, monkeypatch):
    monkeypatch.setattr(uploading, "_PART_LINES", 2)
    monkeypatch.setenv("no_proxy", "*")
    (path := tmp_path / "m").write_bytes(captured(21)[1] * 3 + b"oops\n" + captured(22)[1])
    result = CliRunner().invoke(main, ["registry", "upload", kiosk_server.url, str(path), "--json"])
    tally = json.loads(result.stdout)
    assert (result.exit_code, tally["added"], tally["known"], tally["refused"]) == (2, 2, 2, 1)
    assert "m: line 4 is not from" in result.stderr
    assert "has no registry" in CliRunner().invoke(main, ["registry", "upload", server.url, str(path)]).stderr


def test_a_revocation_counts_at_once(kiosk_server, kiosk_registry):
    (early, early_line), (late, late_line) = captured(23), captured(23, "rocket")
    upload(kiosk_server, early_line)
    kiosk_registry.revoke(23, KEY)
    assert upload(kiosk_server, late_line)[1]["revoked"] == 1
    verdicts = [post(kiosk_server, "/v1/verify", each).json() for each in (early, late)]
    assert [(each["ok"], each["manifest"]["status"]) for each in verdicts] == [
        (True, "copy"),
        (False, "revoked"),
    ]


@contextmanager
def folder_in_place_of(path):
    path.rename(path.with_suffix(".away"))
    path.mkdir()
    try:
        yield
    finally:
        path.rmdir()
        path.with_suffix(".away").rename(path)


def test_unreachable_records_give_no_verdict_no_picture_and_no_path(server, kiosk_server, home):
    picture, line = captured(7)
    upload(kiosk_server, line)
    with folder_in_place_of(home / "fleet.db"), folder_in_place_of(home / "manifest.jsonl"):
        answers = [
            post(kiosk_server, "/v1/verify", picture),
            post(kiosk_server, "/v1/records", line),
            post(server, "/v1/verify", marked()),
            post(server, "/v1/embed", plain(), BEARER),
        ]
    assert [(each.status, str(home).encode() in each.body) for each in answers] == [(503, False)] * 4
    assert (
        post(kiosk_server, "/v1/verify", picture).json()["ok"]
        and post(server, "/v1/verify", marked()).json()["ok"]
    )


def test_a_stamping_server_shares_its_manifest_and_follows_its_name(server, home, tmp_path):
    path = home / "manifest.jsonl"
    (home / "saved").write_bytes(before := path.read_bytes())
    (home / "saved").replace(path)
    served = post(server, "/v1/embed", plain("chelsea"), BEARER).headers["Lumamark-Payload"]
    assert json.loads(path.read_bytes().removeprefix(before))["id"] == served
    (tmp_path / "in.jpg").write_bytes(plain("chelsea"))
    command = [
        "embed",
        tmp_path / "in.jpg",
        "-o",
        tmp_path / "out.jpg",
        "--key",
        home / "fleet.key",
        "--manifest",
        path,
    ]
    assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
    assert post(server, "/v1/verify", (tmp_path / "out.jpg").read_bytes()).json()["ok"]


def test_a_video_is_laid_along_its_uploaded_timeline(kiosk_server, tmp_path):
    planes = pan(24, speed=5)
    with Camera(KEY.for_device(31, "Body camera"), tmp_path / "m.jsonl", threads=1).recording(
        limited_range=True, case="secret"
    ) as writer:
        for index, plane in enumerate(planes):
            writer.stamp(plane, index / 8)
    assert upload(kiosk_server, (tmp_path / "m.jsonl").read_bytes())[1]["added"] == 2
    answer = post(
        kiosk_server, "/v1/verify", write_clip(tmp_path / "cut.mp4", planes[:8] + planes[16:]).read_bytes()
    )
    listing = schemas.Verdict.model_validate_json(answer.body).manifest
    assert [(each.kind, each.start_s, each.recorded_end_s) for each in listing.edits] == [("missing", 1, 2)]
    assert listing.timeline.start_time and b"secret" not in answer.body

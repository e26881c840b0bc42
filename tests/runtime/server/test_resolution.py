"""The Soft Binding Resolution API, and signing, on one real server."""

import base64
import io
import json
from pathlib import Path
from urllib.parse import quote

import c2pa
import numpy as np
import pytest
from PIL import Image

from lumamark.provenance import Credentials, Origin
from lumamark.provenance.binding import offline_context, read_binding
from lumamark.records import Registry
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.files.samples import saved, with_moved_mark
from tests.runtime.provenance.authority import running_authority
from tests.runtime.provenance.certificates import PURPOSES, write_credentials
from tests.runtime.server.support import BEARER, KEY, TOKEN, get, plain, post
from tests.runtime.video.footage import pan, write_clip

BY_BINDING = "/v1/matches/byBinding"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resolution")
    KEY.save(folder / "key")
    chain, private, roots = write_credentials(folder, purpose=PURPOSES["claims"])
    with running_authority(folder / "tsa") as authority:
        options = [
            *("--key", folder / "key", "--registry", folder / "fleet.db", "--workers", 1),
            *("--c2pa", "--c2pa-cert", chain, "--c2pa-key", private, "--c2pa-trust", roots),
            *("--timestamp-url", authority.url, "--timestamp-trust", authority.roots),
        ]
        with serving(options, {"LUMAMARK_TOKEN": TOKEN}) as running:
            yield Signing(running, folder, authority)


class Signing:
    def __init__(self, running, folder, authority):
        self.port, self.folder, self.authority = running.port, folder, authority


def embed(server, data, query=""):
    answer = post(server, f"/v1/embed?{query}", data, BEARER)
    assert answer.status == 200, answer.body
    return answer.body


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def screenshot(data):
    return saved(pixels(data)[40:-30, 70:-50], "JPEG", quality=75)


def names(answer):
    assert answer.status == 200, answer.body
    return [match["manifestId"] for match in json.loads(answer.body)["matches"]]


def by_content(server, data):
    return names(post(server, "/v1/matches/byContent", data, [("Content-Type", "image/jpeg")]))


def by_binding(server, payload):
    return names(get(server, f"{BY_BINDING}?alg=org.lumamark.1&value={quote(base64.b64encode(payload), '')}"))


def validated(original, store, roots=None, kind="image/jpeg"):
    with c2pa.Reader(kind, io.BytesIO(original), store, offline_context(roots)) as reader:
        return json.loads(reader.json())


def test_a_stripped_cropped_and_recompressed_copy_leads_back_to_its_manifest(server):
    original = embed(server, plain(), "source_type=trainedAlgorithmicMedia&field=case%3Dsecret")
    copy = screenshot(original)
    assert b"c2pa" not in copy
    (algorithm,) = json.loads(get(server, "/v1/services/supportedAlgorithms").body)["watermarks"]
    (match,) = json.loads(post(server, f"/v1/matches/byContent?alg={algorithm['alg']}", copy).body)["matches"]
    assert 60 < match["similarityScore"] <= 100
    answer = get(server, f"/v1/manifests/{quote(match['manifestId'])}")
    assert answer.headers["content-type"] == "application/c2pa"
    assert b"secret" not in answer.body

    roots = (server.folder / "authority.pem").read_text()
    store = validated(original, answer.body, roots)
    assert (store["validation_state"], store["active_manifest"]) == ("Trusted", match["manifestId"])
    assert validated(copy, answer.body, roots)["validation_state"] == "Invalid"
    recovered = json.loads(post(server, "/v1/verify", copy).body)["recovered_c2pa"]
    assert (recovered["state"], recovered["source_type"]) == ("trusted", "trainedAlgorithmicMedia")
    assert recovered["existed_by"]


def test_an_id_gives_its_manifests_in_either_method(server):
    payload, value = b"\xfb\xef\xff\x01", "++//AQ=="
    signed = [embed(server, plain(name), f"payload={payload.hex()}") for name in ("coffee", "chelsea")]
    expected = [read_binding(data, "jpeg", [payload]).manifest_id for data in signed]
    assert by_binding(server, payload) == expected
    for spelling in (value, "--__AQ"):
        assert (
            names(get(server, f"{BY_BINDING}?alg=org.lumamark.1&value={spelling}&maxResults=1"))
            == expected[:1]
        )
    body = json.dumps({"alg": "org.lumamark.1", "value": value}).encode()
    assert names(post(server, BY_BINDING, body, [("Content-Type", "application/json")])) == expected
    assert [by_content(server, screenshot(data)) for data in signed] == [[name] for name in expected]
    assert by_binding(server, b"unknown") == []


def test_a_moved_mark_does_not_resolve_by_content(server):
    lossless = plain("coffee", "png")
    moved = saved(
        with_moved_mark(pixels(lossless), pixels(embed(server, lossless)), pixels(plain("rocket"))), "PNG"
    )
    verdict = json.loads(post(server, "/v1/verify", moved).body)
    assert (verdict["manifest"]["status"], verdict["manifest"]["c2pa_id"]) == ("moved", None)
    assert "recovered_c2pa" not in verdict
    assert by_content(server, moved) == []


def test_a_withdrawn_record_resolves_by_no_route(server):
    copy = screenshot(embed(server, plain(), "text=withdrawn"))
    (name,) = by_content(server, copy)
    with Registry(server.folder / "fleet.db") as registry:
        registry.withdraw(b"withdrawn", KEY)
    assert by_content(server, copy) == by_binding(server, b"withdrawn") == []
    assert get(server, f"/v1/manifests/{name}", BEARER).status == 404


def test_only_the_token_gets_a_manifests_parents(server):
    camera = Origin("digitalCapture", "Acme", "Serial 2291 of a witness", "1")
    source = Credentials(server.folder / "chain.pem", server.folder / "private.pem", origin=camera)
    original = embed(server, source.sign(plain(), "jpeg", b"theirs"), "text=child")
    (name,) = by_binding(server, b"child")
    public, whole = (get(server, f"/v1/manifests/{name}", headers).body for headers in ((), BEARER))
    assert b"witness" not in public
    assert validated(original, whole)["validation_state"] == "Valid"
    assert get(server, f"/v1/manifests/{name}?returnActiveManifest=true", BEARER).body == public
    assert (
        json.loads(post(server, "/v1/verify", screenshot(original)).body)["recovered_c2pa"]["state"]
        == "trusted"
    )


def test_an_mp4_is_signed_and_another_video_refused(server, tmp_path):
    for name in ("in.mp4", "in.mkv"):
        write_clip(tmp_path / name, pan(8))
    original = embed(server, Path(tmp_path, "in.mp4").read_bytes(), "text=video")
    (name,) = by_binding(server, b"video")
    store = get(server, f"/v1/manifests/{name}").body
    assert validated(original, store, kind="video/mp4")["validation_state"] == "Valid"
    answer = post(server, "/v1/embed", Path(tmp_path, "in.mkv").read_bytes(), BEARER)
    assert (answer.status, b"an MP4 or a MOV" in answer.body) == (422, True)


def test_without_its_timestamp_a_picture_is_neither_given_nor_recorded(server, monkeypatch):
    monkeypatch.setattr(server.authority, "answer", lambda query: (500, b""))
    answer = post(server, "/v1/embed?text=late", plain(), BEARER)
    assert (answer.status, b"timestamp" in answer.body, b"127.0.0.1" in answer.body) == (503, True, False)
    with Registry(server.folder / "fleet.db") as registry:
        assert not registry.has_id(b"late")


@pytest.mark.parametrize(
    ("target", "body", "status", "cause"),
    [
        (f"{BY_BINDING}?alg=org.example.other&value=AA==", None, 400, "only org.lumamark.1"),
        (f"{BY_BINDING}?alg=org.lumamark.1", None, 400, "value"),
        (f"{BY_BINDING}?alg=org.lumamark.1&value=%C3%A9!", None, 400, "Base64"),
        (f"{BY_BINDING}?alg=org.lumamark.1&value=AA==&maxResults=0", None, 400, "maxResults"),
        (BY_BINDING, b"[1]", 400, "a JSON object"),
        ("/v1/matches/byContent", b"no picture", 415, ""),
        ("/v1/manifests/urn:c2pa:unknown", None, 404, "no such"),
        ("/v1/manifests/%00", None, 404, "no such"),
        ("/v1/embed?source_type=camera", b"", 400, "a source type is one of"),
    ],
)
def test_a_bad_request_is_named(server, target, body, status, cause):
    answer = get(server, target) if body is None else post(server, target, body, BEARER)
    assert (answer.status, cause in json.loads(answer.body)["error"]) == (status, True)

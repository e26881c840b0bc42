import json

import numpy as np
import pytest

from lumamark import SigningKey, audio
from lumamark.records import Catalogue
from lumamark.records.catalogue import Filing
from lumamark.server import schemas
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.audio.sounds import RATE, babble, write
from tests.runtime.server.support import BEARER, TOKEN, metric, plain, post

TALK = babble(12, seed=1)


@pytest.fixture(scope="module")
def listening(home):
    """Its certificates arrive after it has started. A client without the token may send 12 requests at once."""
    options = [
        "--key",
        home / "fleet.key",
        "--registry",
        home / "audio.db",
        "--signer",
        home / "first.key.pub",
    ]
    options += ["--workers", 1, "--max-body-mb", 2, "--rate-limit", 60]
    with serving(options, {"LUMAMARK_TOKEN": TOKEN}) as running, Catalogue(home / "audio.db") as catalogue:
        for name in ("first", "second"):
            signer = SigningKey.load(home / f"{name}.key")
            certificate = audio.register(TALK, RATE, name.encode(), signer)
            catalogue.add_all(
                [Filing(certificate, {"title": "Talk", "isrc": "secret"}, "/secret.wav")], signer
            )
        yield running


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write(tmp_path_factory.mktemp("clip") / "clip.m4a", TALK[3 * RATE : 9 * RATE], "aac").read_bytes()


def test_a_trusted_signers_recording_is_found_and_only_the_token_gets_private_fields(listening, clip):
    public, private = (post(listening, "/v1/audio", clip, headers).body for headers in ((), BEARER))
    assert b"secret" not in public
    verdict = schemas.AudioVerdict.model_validate_json(public)
    assert (verdict.found, [match.text for match in verdict.matches]) == (True, ["first"])
    assert (round(verdict.offset_s), verdict.record.fields) == (3, {"title": "Talk"})
    record = json.loads(private)["record"]
    assert (record["fields"]["isrc"], record["path"]) == ("secret", "/secret.wav")
    assert metric(listening, "verdicts_total", route="/v1/audio", outcome="found") == 2


def test_a_stranger_is_not_found(listening, tmp_path):
    answer = post(listening, "/v1/audio", write(tmp_path / "a.wav", babble(4, seed=2)).read_bytes(), BEARER)
    verdict = schemas.AudioVerdict.model_validate_json(answer.body)
    assert (answer.status, verdict.found, verdict.matches, verdict.record) == (200, False, [], None)


def test_bad_uploads_are_refused_with_their_cause(listening, clip, tmp_path):
    long = write(tmp_path / "long.flac", np.zeros(16 * 60 * RATE, np.float32), "flac").read_bytes()
    playlist = f"ffconcat version 1.0\nfile '{write(tmp_path / 'own.wav', TALK)}'\n".encode()
    for body, status, cause in [
        (b"", 400, "no sound was sent"),
        (plain(), 422, "does not read as sound"),
        (playlist, 422, "does not read as sound"),
        (clip[:600], 422, "damaged"),
        (long, 413, "limit of 15 minutes"),
    ]:
        answer = post(listening, "/v1/audio", body, BEARER)
        assert (answer.status, cause in json.loads(answer.body)["error"]) == (status, True), answer.body


def test_the_route_is_behind_the_servers_guards_and_limits(listening, clip):
    assert post(listening, "/v1/audio", clip, [("Origin", "https://other.example")]).status == 403
    assert post(listening, "/v1/audio", clip, [("Host", "other.example")]).status == 421
    assert post(listening, "/v1/audio", b"", [("Content-Length", "2000001")]).status == 413
    assert post(listening, "/v1/audio?private=1", clip).status == 400
    assert 429 in {post(listening, "/v1/audio", b"").status for _ in range(40)}


def test_a_server_without_a_registry_or_a_signer_says_so(small_server, kiosk_server, clip):
    for server, option in ((small_server, "--registry"), (kiosk_server, "--signer")):
        answer = post(server, "/v1/audio", clip)
        assert (answer.status, option in json.loads(answer.body)["error"]) == (403, True)

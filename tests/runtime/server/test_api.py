import json

import numpy as np
import pytest
from click.testing import CliRunner
from skimage import data

import lumamark
from lumamark import files
from lumamark.cli.main import main
from lumamark.server import schemas
from lumamark_calibration import attacks
from lumamark_calibration.bench.server.launching import Request
from lumamark_calibration.bench.server.pictures import encoded
from tests.runtime.server.support import BEARER, KEY, PAYLOAD, get, marked, marker, metric, plain, post
from tests.runtime.video.footage import pan, write_clip


def command_line(*arguments, stdin=None):
    return json.loads(CliRunner().invoke(main, [*map(str, arguments), "--json"], input=stdin).stdout)


@pytest.mark.parametrize(
    ("query", "options"), [("", []), ("?all=true", ["--all"]), ("?search=none", ["--search", "none"])]
)
@pytest.mark.parametrize("cropped", [False, True])
def test_verify_answers_as_the_command_line_does(server, home, query, options, cropped):
    body = encoded(files.decode_image(marked()).pixels[30:, 70:]) if cropped else marked()
    answer = post(server, f"/v1/verify{query}", body, BEARER)
    shared = ["--key", home / "fleet.key", "--manifest", home / "manifest.jsonl"]
    assert answer.json() == command_line("verify", "-", *shared, *options, stdin=body)
    assert answer.json()["found"] == (not cropped or query != "?search=none")
    schemas.Verdict.model_validate_json(answer.body)


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp", "avif"])
def test_a_stamped_file_keeps_its_format_and_is_listed(server, format):
    answer = post(server, "/v1/embed", plain("chelsea", format), BEARER)
    assert answer.headers["Content-Type"] == f"image/{format}"
    assert answer.headers["Lumamark-Key-Id"] == KEY.id
    verdict = post(server, Request("/v1/verify", answer.body).as_form()).json()
    assert verdict["payload"] == answer.headers["Lumamark-Payload"]
    assert (verdict["ok"], verdict["manifest"]["status"]) == (True, "copy")


def test_embed_gives_the_bytes_that_the_library_does(server):
    request = Request("/v1/embed?text=caf%C3%A9&format=webp&quality=95", plain(), BEARER)
    expected = files.embed_bytes(marker(), plain(), "café".encode(), format="webp", quality=95)
    for answer in (post(server, request), post(server, request.as_form())):
        assert answer.body == expected.data
        assert json.loads(answer.headers["Lumamark-Notes"]) == list(expected.notes)


def test_a_file_name_comes_back_as_text(small_server):
    name = "<b>é ☃</b>.jpg"
    assert post(small_server, Request("/v1/verify", marked()).as_form(name)).json()["path"] == name


def test_the_manifest_rejects_a_moved_mark_and_an_unlisted_one(server):
    for body, status in ((marked("astronaut"), "moved"), (marked("coffee", b"unlisted"), "unlisted")):
        verdict = post(server, "/v1/verify", body).json()
        assert (verdict["found"], verdict["ok"], verdict["manifest"]["status"]) == (True, False, status)


@pytest.mark.parametrize("name", ["first", "second"])
def test_each_signers_seal_checks_as_on_the_command_line(server, home, tmp_path, name):
    signer = lumamark.SigningKey.load(home / f"{name}.key")
    sealed = lumamark.seal(data.chelsea(), signer, {"device": "gate 3"})
    edited = sealed.copy()
    edited[100, 100, 0] ^= 1
    for pixels, found in ((sealed, True), (edited, False)):
        (path := tmp_path / "sealed.png").write_bytes(encoded(pixels, "png"))
        answer = post(server, Request("/v1/unseal", path.read_bytes()).as_form(str(path)))
        assert answer.json() == command_line("unseal", path, "--key", home / f"{name}.key.pub")
        assert schemas.SealVerdict.model_validate_json(answer.body).found == found


def test_a_strangers_seal_is_named_and_not_accepted(server):
    stranger = lumamark.SigningKey.generate()
    verdict = post(server, "/v1/unseal", encoded(lumamark.seal(data.chelsea(), stranger, {}), "png")).json()
    assert (verdict["found"], verdict["signer"]) == (False, stranger.public_key.id)


def test_frames_that_do_not_read_alone_read_together(server):
    rng, picture = np.random.default_rng(0), marker().embed(data.camera()[:320, :320], PAYLOAD)

    def frame(sigma):
        return attacks.noise(picture, sigma, rng)

    sigma = 1.3 * next(s for s in range(10, 200, 4) if not marker().verify(frame(s), search="none"))
    frames = [encoded(frame(sigma), "png") for _ in range(12)]
    alone = [post(server, f"/v1/frames?session={n}", each).json() for n, each in enumerate(frames[:3])]
    assert not any(verdict["found"] for verdict in alone)
    together = (post(server, "/v1/frames?session=one", each).json()["payload"] for each in frames)
    assert next(filter(None, together), None) == PAYLOAD.hex()
    next_picture = encoded(data.camera()[:320, :320], "png")
    assert not post(server, "/v1/frames?session=one", next_picture).json()["found"]


@pytest.mark.parametrize("route", ["verify", "inspect", "frames?session=dark"])
def test_the_readers_hint_is_passed_on(small_server, route):
    answer = post(small_server, f"/v1/{route}", encoded(data.chelsea() // 16)).json()
    assert (answer["found"], answer["hint"]) == (False, "dark")


def test_info_and_health(server, small_server):
    assert get(server, "/healthz").json() == {"status": "ready"}
    full, bare = (get(each, "/v1/info").json() for each in (server, small_server))
    assert (full["key_ids"], len(full["signers"]), full["manifest"], full["embedding"]) == (
        [KEY.id],
        2,
        True,
        True,
    )
    assert (bare["signers"], bare["manifest"], bare["embedding"]) == ([], False, False)


def test_openapi_describes_bodies_and_the_token(server):
    paths = get(server, "/openapi.json").json()["paths"]
    posts = {path: methods["post"] for path, methods in paths.items() if "post" in methods}
    assert "application/jsonl" in posts.pop("/v1/records")["requestBody"]["content"]
    assert "application/json" in posts.pop("/v1/matches/byBinding")["requestBody"]["content"]
    assert "multipart/form-data" in posts.pop("/v1/audio")["requestBody"]["content"]
    assert set(posts) == {
        "/v1/matches/byContent",
        "/v1/verify",
        "/v1/embed",
        "/v1/unseal",
        "/v1/frames",
        "/v1/inspect",
    }
    for path, operation in posts.items():
        assert {"image/jpeg", "multipart/form-data"} <= set(operation["requestBody"]["content"])
        assert ("security" in operation) == (path == "/v1/embed")
    options = {
        path: [(each["name"], each["required"]) for each in posts[path]["parameters"]] for path in posts
    }
    assert options["/v1/verify"] == [("search", False), ("all", False)]
    assert options["/v1/frames"] == [("session", True)]


def test_metrics_count_requests_and_hold_nothing_that_a_client_chose(server):
    def counts():
        return np.array(
            [
                metric(server, "requests_total", route="/v1/verify", status="200"),
                metric(server, "requests_total", route="/v1/verify", status="415"),
                metric(server, "verdicts_total", route="/v1/verify", outcome="found"),
                metric(server, "request_seconds_count", route="/v1/verify"),
            ]
        )

    before = counts()
    post(server, "/v1/verify", marked())
    post(server, "/v1/verify", b"words")
    assert get(server, "/private-path").status == get(server, "/static/private-path").status == 404
    assert list(counts() - before) == [1, 1, 1, 2]
    assert b"private-path" not in get(server, "/metrics").body


def test_a_video_is_stamped_and_read_as_a_picture_is(small_server, server, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", pan(8)).read_bytes()
    answer = post(server, "/v1/embed?text=clip", clip, BEARER)
    assert answer.headers["Content-Type"] == "video/mp4"
    verdict = post(small_server, "/v1/verify?all=true", answer.body)
    assert (verdict.json()["text"], verdict.json()["marks"][0]["end_s"]) == ("clip", 1)
    schemas.Verdict.model_validate_json(verdict.body)

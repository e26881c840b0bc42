import resource
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lumamark_calibration.bench.server import pictures
from lumamark_calibration.bench.server.launching import Client, Request
from tests.runtime.server.support import (
    BEARER,
    TOKEN,
    begin_post,
    get,
    marked,
    metric,
    plain,
    post,
    stalled,
    wait_until,
    workers,
)

FORM = (("Content-Type", "multipart/form-data; boundary=b"),)


def form(*dispositions):
    parts = (f"--b\r\nContent-Disposition: form-data; {each}\r\n\r\nff\r\n" for each in dispositions)
    return "".join([*parts, "--b--\r\n"]).encode()


def assert_refused(answer, status, cause):
    assert (answer.status, list(answer.json())) == (status, ["error"])
    assert cause in answer.json()["error"]


@pytest.mark.parametrize(
    ("target", "make_body", "headers", "status", "cause"),
    [
        ("/v1/verify", bytes, (), 400, "no picture was sent"),
        ("/v1/verify", lambda: b"<svg/>", (), 415, "not a JPEG"),
        ("/v1/verify", lambda: marked()[:3000], (), 422, "truncated JPEG"),
        ("/v1/verify", lambda: pictures.encoded(np.zeros((8, 8), np.uint8)), (), 422, "8x8"),
        (
            "/v1/verify",
            lambda: pictures.claiming_size(plain(format="png"), 20000, 10000),
            (),
            413,
            "120 megapixels",
        ),
        ("/v1/verify?search=deep", marked, (), 400, "search"),
        ("/v1/verify", lambda: b"not a form", FORM, 400, "cannot read this form"),
        ("/v1/verify", marked, (("Content-Type", "multipart/form-data"),), 400, "boundary"),
        ("/v1/verify", form, FORM, 400, "form"),
        (
            "/v1/verify",
            lambda: form('name="a"; filename="a"', 'name="b"; filename="b"'),
            FORM,
            400,
            "holds 2",
        ),
        ("/v1/frames", marked, (), 400, "session"),
        ("/v1/nothing", marked, (), 404, "openapi.json"),
        ("/v1/embed", plain, (), 401, "Bearer"),
        ("/v1/embed", plain, (("Authorization", f"Bearer {TOKEN[:-1]}"),), 401, "Bearer"),
        ("/v1/embed", plain, (("Authorization", "Bearer \xe9"),), 401, "Bearer"),
        ("/v1/embed", marked, BEARER, 409, "already carries"),
        ("/v1/embed?paylod=01", plain, BEARER, 400, "paylod: there is no such option"),
        ("/v1/embed?payload=xyz", plain, BEARER, 400, "hex digits"),
        ("/v1/embed?payload=", plain, BEARER, 422, "1 to 32"),
        ("/v1/embed?payload=01&text=a", plain, BEARER, 400, "not both"),
        ("/v1/embed?text=M%FCller", plain, BEARER, 400, "not UTF-8"),
        ("/v1/embed?field=title=M%F6ller", plain, BEARER, 400, "not UTF-8"),
        ("/v1/frames?session=%FF", marked, (), 400, "not UTF-8"),
        ("/v1/embed?quality=0", plain, BEARER, 400, "quality"),
        ("/v1/embed", lambda: form('name="payload"', 'name="a"; filename="a"'), FORM + BEARER, 400, "query"),
    ],
)
def test_a_bad_request_gets_its_cause(server, target, make_body, headers, status, cause):
    assert_refused(post(server, target, make_body(), headers), status, cause)
    assert metric(server, "upload_bytes") == 0


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp", "avif"])
def test_damaged_files_never_give_a_500(small_server, format):
    rng, whole = np.random.default_rng(1), pictures.encoded(np.full((64, 64, 3), 99, np.uint8), format)
    with closing(Client(small_server.port)) as client:
        requests = (Request("/v1/verify?search=none", pictures.damaged(whole, rng)) for _ in range(60))
        statuses = {client.post(request).status for request in requests}
    assert 422 in statuses
    assert statuses <= {200, 413, 415, 422}


def test_embedding_and_seals_are_off_by_default(small_server):
    for headers in ((), BEARER, (("Authorization", "Bearer "),)):
        assert_refused(post(small_server, "/v1/embed", plain(), headers), 403, "LUMAMARK_TOKEN")
    assert_refused(post(small_server, "/v1/unseal", plain()), 403, "--signer")


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp"])
def test_the_pixel_limit_holds_in_each_format(small_server, format):
    body = pictures.encoded(np.zeros((1501, 2000), np.uint8), format)
    assert_refused(post(small_server, "/v1/verify", body), 413, "2000x1501 is past the limit of 3 megapixels")


def test_a_long_body_is_refused_before_it_is_sent(small_server):
    with closing(begin_post(small_server, Request("/v1/verify", bytes(2_000_001)), 0)) as client:
        assert_refused(client.answer(), 413, "2 MB")
    assert post(small_server, "/v1/verify", marked().ljust(2_000_000, b"\0")).json()["found"]


def test_a_chunked_body_has_the_same_limit(small_server):
    assert post(small_server, "/v1/verify", iter([marked()[:5], marked()[5:]])).json()["found"]
    assert_refused(post(small_server, "/v1/verify", iter([marked()] * 100)), 413, "2 MB")


def test_a_full_queue_gives_a_503_and_loses_no_accepted_request(small_server):
    request = Request("/v1/verify", marked())
    with stalled(small_server):
        accepted = [begin_post(small_server, request)]
        wait_until(lambda: metric(small_server, "workers_busy") == 1)
        accepted += [begin_post(small_server, request) for _ in range(2)]
        wait_until(lambda: metric(small_server, "queue_length") == 2)
        refused = post(small_server, request)
        assert get(small_server, "/healthz").status == 200
    assert_refused(refused, 503, "overloaded")
    assert refused.headers["Retry-After"] == "1"
    assert all(client.answer().json()["found"] for client in accepted)


def test_a_large_form_never_reaches_the_disk(server):
    def open_files():
        links = (
            Path(link).readlink()
            for link in Path(f"/proc/{server.process.pid}/fd").iterdir()
            if link.is_file()
        )
        return {link for link in links if link.is_absolute()}

    request, before = Request("/v1/verify", marked() + bytes(5_000_000)).as_form(), open_files()
    with closing(begin_post(server, request, 4_000_000)) as client:
        wait_until(lambda: metric(server, "upload_bytes") == 4_000_000)
        assert open_files() == before
        client.send(request.body[4_000_000:])
        assert client.answer().json()["found"]


def test_requests_leave_nothing_in_the_log(server, home):
    before = (home / "server.log").read_bytes()
    stamping = Request("/v1/embed?text=private", plain(), BEARER)
    assert post(server, stamping).status == 200
    assert post(server, replace(stamping, body=plain()[:999])).status == 422
    assert post(server, replace(stamping, headers=FORM + BEARER)).status == 400
    assert (home / "server.log").read_bytes() == before
    assert TOKEN.encode() not in before
    assert all(process.rlimit(resource.RLIMIT_CORE) == (0, 0) for process in workers(server))

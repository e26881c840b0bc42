"""What a public site needs: names, origins, and a share for each client."""

import ipaddress
import itertools
import json
import socket
from contextlib import ExitStack, closing

import pytest
from starlette.requests import Request

from lumamark.errors import FileError, InputError
from lumamark.records import uploading
from lumamark.server import limiting
from lumamark.server.guard import parse_host, parse_origin
from lumamark.server.page import render_page
from lumamark.server.refusals import Refusal
from lumamark_calibration.bench.server.launching import Client
from tests.runtime.server.support import BEARER, get, marked, plain, post

NEWS = ("Origin", "https://news.example")


def by(address):
    return ("X-Forwarded-For", address)


def exhaust(server, addresses, *headers):
    """Return the first refusal. However slow the machine, an empty request takes less than its share of time."""
    answers = (post(server, "/v1/verify", b"", (by(each), *headers)) for each in addresses)
    return next(answer for answer in itertools.islice(answers, 200) if answer.status == 429)


def test_a_server_answers_only_to_its_own_names(server):
    for host in ("localhost:8000", "192.0.2.1", "[::1]:8000", "kiosk.example.:443", socket.gethostname()):
        assert get(server, "/healthz", [("Host", host)]).status == 200
    refused = get(server, "/healthz", [("Host", "rebound.example")])
    assert (refused.status, "--allow-host" in refused.json()["error"]) == (421, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ([NEWS], 403),
        ([("Origin", "null")], 403),
        ([("Origin", "http://localhost:1"), ("Host", "localhost:2"), ("Sec-Fetch-Site", "same-site")], 403),
        ([("Origin", "http://localhost:1"), ("Host", "localhost:1")], 200),
        ([NEWS, ("Sec-Fetch-Site", "same-origin")], 200),
    ],
)
def test_by_default_only_the_servers_own_page_is_answered(small_server, headers, status):
    answer = post(small_server, "/v1/verify", marked(), tuple(headers))
    assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (status, None)


def test_an_allowed_origin_may_ask_and_can_read_a_refusal(public_server):
    with closing(Client(public_server.port)) as client:
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
        client.request("OPTIONS", "/v1/embed", headers=dict([NEWS], **asking))
        preflight = client.answer()
    read = post(public_server, "/v1/verify", marked(), (NEWS, by("192.0.2.1")))
    refused = exhaust(public_server, itertools.repeat("192.0.2.1"), NEWS)
    assert (preflight.status, read.json()["found"]) == (200, True)
    assert {each.headers["Access-Control-Allow-Origin"] for each in (preflight, read, refused)} == {NEWS[1]}
    assert "Retry-After" in refused.headers["Access-Control-Expose-Headers"]
    assert (
        post(public_server, "/v1/verify", marked(), (("Origin", "https://news.example.org"),)).status == 403
    )


def test_names_and_origins_are_taken_as_people_type_them():
    assert parse_origin("https://Bücher.example:8443/") == "https://xn--bcher-kva.example:8443"
    assert parse_origin("http://[::1]:80") == "http://[::1]"
    assert parse_host("Bücher.example:8443") == "xn--bcher-kva.example"
    for text in ("news.example", "https://news.example/page", "https://*.example", "https://a:b", "null"):
        with pytest.raises(InputError, match="such as https"):
            parse_origin(text)
    for text in ("https://news.example", "*.example"):
        with pytest.raises(InputError, match="one whole name"):
            parse_host(text)


def test_one_clients_flood_costs_nobody_else(public_server):
    # What a client itself puts in the header comes before what the proxy adds.
    refused = exhaust(public_server, (f"198.51.100.{n}, 2001:db8::{n}" for n in range(200)))
    assert 1 <= int(refused.headers["Retry-After"]) <= 6
    assert "10 requests a minute" in refused.json()["error"]
    flooder = by("2001:db8::1")
    for route in ("/healthz", "/metrics", "/", "/v1/info") * 3:
        assert get(public_server, route, [flooder]).status == 200
    for headers in [(flooder, *BEARER)] * 4 + [(by("2001:db8:1::1"),)]:
        assert post(public_server, "/v1/verify", marked(), headers).json()["found"]


def test_the_limit_is_on_by_default_off_loopback_and_behind_a_proxy(small_server):
    cases = [("127.0.0.1", False), ("::1", False), ("127.0.0.1", True), ("0.0.0.0", False), ("::", False)]
    assert [limiting.default_rate(*case) for case in cases] == [0, 0, 300, 300, 300]
    assert {post(small_server, "/v1/verify").status for _ in range(100)} == {400}


def test_a_proxy_is_known_to_a_server_on_ipv6_too():
    networks = list(map(ipaddress.ip_network, limiting.in_both_forms(["192.0.2.0/24", "::1/128"])))
    peers = map(ipaddress.ip_address, ["192.0.2.7", "::ffff:192.0.2.7", "::1", "::ffff:192.0.3.7"])
    assert [any(peer in each for each in networks) for peer in peers] == [True, True, True, False]


def request_from(address):
    return Request({"type": "http", "headers": [], "client": (address, 1)})


def admitted(limiter, address="192.0.2.1"):
    try:
        with limiter.admit(request_from(address)):
            return True
    except Refusal:
        return False


def test_the_default_limit_allows_a_burst_and_a_kiosks_frames_for_ever():
    now = 0.0
    limiter = limiting.Limiter(limiting.DEFAULT_PER_MINUTE, False, lambda: now)
    assert sum(admitted(limiter) for _ in range(100)) == 60
    assert not admitted(limiter, "::ffff:192.0.2.1")
    for _ in range(1000):
        now += 0.25
        assert admitted(limiter)


def test_requests_in_flight_and_clients_remembered_are_bounded(monkeypatch):
    limiter = limiting.Limiter(300, False, lambda: 0.0)
    with ExitStack() as flying:
        for _ in range(limiting.MAX_IN_FLIGHT):
            flying.enter_context(limiter.admit(request_from("192.0.2.1")))
        assert (admitted(limiter), admitted(limiter, "192.0.2.2")) == (False, True)
    assert admitted(limiter)
    monkeypatch.setattr(limiting, "MAX_CLIENTS", 5)
    assert all(admitted(limiter, f"198.51.100.{n}") for n in range(20))
    assert (len(limiter._empty_at), len(limiter._in_flight)) == (5, 0)


def test_an_upload_of_records_waits_when_it_is_told_to(public_server):
    exhaust(public_server, itertools.repeat("192.0.2.3"))
    request = uploading.Request(f"{public_server.url}/v1/verify", marked(), dict([by("192.0.2.3")]))
    with uploading._opened(request) as answer:
        assert json.load(answer)["found"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"ready.titel": "x"}', "no entry 'ready.titel'"),
        (b'{"finding.cropped": "Es zeigt {Anteil}."}', "placeholders: {share}"),
        (b'{"ready.title": 1}', "text in quotes"),
        (b'{"language": "de_DE"}', "such as de"),
        (b'{"direction": "up"}', "ltr or rtl"),
        (b'{"ready.title": "a", "ready.title": "b"}', "twice"),
        (b'{"ready.title": "a"\n"far.title": "b"}', "line 2"),
        ('{"ready.title": "Grüß"}'.encode("cp1252"), "not UTF-8"),
        (b"[]", "one JSON object"),
    ],
)
def test_a_faulty_wording_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "de.json").write_bytes(content)
    with pytest.raises(FileError, match=r"de\.json") as raised:
        render_page(wording=tmp_path / "de.json")
    assert cause in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_missing_entries_stay_in_english_and_are_named(tmp_path, caplog, encoding):
    (tmp_path / "de.json").write_text('{"language": "de",\r\n"page.title": "Prüfen</script>"}', encoding)
    page = render_page(wording=tmp_path / "de.json").decode()
    assert ("<title>Prüfen&lt;" in page, "Choose a file" in page, page.count("</script>")) == (True, True, 2)
    assert "button.choose" in caplog.text


def test_a_logo_must_be_one_that_browsers_show(tmp_path):
    (logo := tmp_path / "logo").write_text('<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>')
    assert b"data:image/svg+xml;base64," in render_page(logo=logo)
    for content, cause in (
        (plain(format="tiff"), "do not show TIFF"),
        (plain()[:999], "damaged"),
        (b"", "empty"),
    ):
        logo.write_bytes(content)
        with pytest.raises(FileError, match=cause):
            render_page(logo=logo)

import json

import pytest
from playwright.sync_api import sync_playwright

from lumamark import SigningKey, files
from lumamark.provenance import Manifest
from lumamark.records import Registry
from lumamark.server.page import STATIC
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.browsing import PATIENCE_MS, WALL, film, launch
from tests.runtime.server.support import KEY, PAYLOAD, TOKEN, marker, plain


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A folder with a key, two signers, and a manifest that lists one picture."""
    folder = tmp_path_factory.mktemp("server")
    KEY.save(folder / "fleet.key")
    for name in ("first", "second"):
        signer = SigningKey.generate()
        signer.save(folder / f"{name}.key")
        signer.public_key.save(folder / f"{name}.key.pub")
    with Manifest(folder / "manifest.jsonl", write=True) as manifest:
        (folder / "original.jpg").write_bytes(plain())
        files.embed_file(marker(), folder / "original.jpg", folder / "coffee.jpg", PAYLOAD, manifest=manifest)
    return folder


@pytest.fixture(scope="session")
def server(home):
    """Everything is switched on."""
    options = [
        *("--key", home / "fleet.key", "--manifest", home / "manifest.jsonl", "--workers", 2),
        *("--signer", home / "first.key.pub", "--signer", home / "second.key.pub"),
        *("--allow-host", "Kiosk.example"),
    ]
    with (
        (home / "server.log").open("wb") as log,
        serving(options, {"LUMAMARK_TOKEN": f"{TOKEN}\n"}, log=log) as running,
    ):
        yield running


@pytest.fixture(scope="session")
def small_server(home):
    """Nothing is switched on, and the limits are low."""
    options = ["--workers", 1, "--queue", 2, "--max-body-mb", 2, "--max-megapixels", 3]
    with serving(options, {"LUMAMARK_KEY": str(home / "fleet.key"), "LUMAMARK_TOKEN": ""}) as running:
        yield running


@pytest.fixture(scope="session")
def kiosk_server(home):
    """It has a reader key, a token, and a registry that starts empty."""
    KEY.for_reader().save(home / "reader.key")
    options = ["--key", home / "reader.key", "--registry", home / "fleet.db", "--create", "--workers", 1]
    with serving(options, {"LUMAMARK_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture(scope="session")
def public_server(home):
    """A newspaper's, behind a proxy. A client may send 2 requests at once, and then one in 6 s."""
    words = json.loads((STATIC / "wording.json").read_bytes())
    words = {key: f"«{text}»" for key, text in words.items()} | {"language": "de", "direction": "rtl"}
    (home / "de.json").write_text(json.dumps(words, ensure_ascii=False), "utf-8-sig")
    (home / "logo.png").write_bytes(plain("logo", "png"))
    options = [
        *("--key", home / "fleet.key", "--manifest", home / "manifest.jsonl", "--workers", 1),
        *("--proxy", "127.0.0.0/8", "--rate-limit", 10, "--allow-origin", "HTTPS://News.example:443/"),
        *("--name", "<i>Bote</i>", "--logo", home / "logo.png", "--wording", home / "de.json"),
    ]
    with serving(options, {"LUMAMARK_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture
def kiosk_registry(kiosk_server, home):
    with Registry(home / "fleet.db") as registry:
        yield registry


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    return tmp_path_factory.mktemp("camera") / "feed.y4m"


@pytest.fixture(scope="module")
def browser(playwright, feed):
    film(feed, WALL)
    flags = "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={feed}"
    with launch(playwright, *flags) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Open a page, and afterwards check that it raised nothing and asked nothing of another host."""
    pages, problems = [], []

    def open_page(server, target="/?hold=600", camera=False, browser=browser, before=None, **options):
        options = {"locale": "en-GB", "timezone_id": "Asia/Tokyo", "reduced_motion": "reduce", **options}
        page = browser.new_page(has_touch=True, permissions=["camera"] if camera else [], **options)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        own = (server.url, f"blob:{server.url}")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        if before:
            before(page)
        page.goto(server.url + target)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []

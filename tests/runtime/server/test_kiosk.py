"""The page in real Chromium, whose camera plays a file. LUMAMARK_SCREENSHOTS names a folder for pictures."""

import json
import os
import re
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from skimage import data

import lumamark
from lumamark import files
from lumamark_calibration import attacks, scenes
from lumamark_calibration.bench.server.pictures import encoded
from tests.runtime.server.support import (
    BEARER,
    KEY,
    OFFLINE_BROWSER,
    PAYLOAD,
    captured,
    marked,
    marker,
    plain,
    post,
    program,
)

PATIENCE_MS = 180_000
MARKUP = "<img src=x onerror=alert(1)>"
WALL = np.full((1200, 1600, 3), 90, np.uint8)

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    return tmp_path_factory.mktemp("camera") / "feed.y4m"


def launch(playwright, *flags):
    flags = [*OFFLINE_BROWSER, "--deny-permission-prompts", *flags]
    return closing(playwright.chromium.launch(executable_path=program("chromium"), args=flags))


@pytest.fixture(scope="module")
def browser(playwright, feed):
    film(feed, WALL)
    flags = "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={feed}"
    with launch(playwright, *flags) as running:
        yield running


@pytest.fixture
def visit(browser, server):
    """Open the page, and afterwards check that it raised nothing and asked nothing of another host."""
    pages, problems = [], []

    def open_page(query="", camera=False, size=(1280, 720), server=server, browser=browser):
        page = browser.new_page(
            viewport={"width": size[0], "height": size[1]},
            has_touch=True,
            reduced_motion="reduce",
            permissions=["camera"] if camera else [],
        )
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(server.url) or problems.append(request.url))
        page.goto(f"{server.url}/?hold=600&{query}" if "hold" not in query else f"{server.url}/?{query}")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


def film(feed, *frames):
    planes = (cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes() for frame in frames)
    feed.write_bytes(
        b"YUV4MPEG2 W1600 H1200 F2:1 Ip A1:1 C420jpeg\n" + b"".join(b"FRAME\n" + p for p in planes)
    )


def shot(page, name):
    if folder := os.environ.get("LUMAMARK_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def choose(page, body, name="picture.jpg"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").tap()
    chooser.value.set_files({"name": name, "mimeType": "image/jpeg", "buffer": body})


def drop(page, body, name):
    transfer = page.evaluate_handle(
        """([bytes, name]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [list(body), name],
    )
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})


def title(page):
    return expect(page.get_by_role("heading"))


def outline(page):
    return np.array(re.split("[ ,]", page.locator("#outline").get_attribute("points")), float).reshape(4, 2)


def test_a_print_before_the_camera_is_read_outlined_and_forgotten(visit, feed, server):
    original = encoded(attacks.long_side(data.coffee(), 1200))
    stamped = post(server, "/v1/embed?payload=0000002a5f3c91d7", original, BEARER).body
    backdrop = cv2.GaussianBlur(data.rocket(), (0, 0), 12)

    def camera_view(picture):
        return scenes.recapture(picture, np.random.default_rng(11), backdrop)

    picture = files.decode_image(stamped).pixels
    film(feed, camera_view(picture))
    page = visit(camera=True)
    title(page).to_have_text("Mark found")
    shot(page, "found")
    expect(page.locator("#id")).to_have_text("0000 002a 5f3c 91d7")
    expect(page.locator("#findings")).to_contain_text("It is a copy of the picture")

    white, black = (camera_view(np.full_like(picture, level))[..., 1].astype(int) for level in (255, 0))
    truth = white - black > 80
    drawn = cv2.fillPoly(np.zeros(truth.shape, np.uint8), [outline(page).astype(np.int32)], 1) > 0
    assert (truth & drawn).sum() / (truth | drawn).sum() > 0.8

    page.route("**/v1/frames*", lambda route: None)  # holds the next frame, in which the print is still there
    page.get_by_role("button", name="Next picture").tap()
    title(page).to_have_text("Hold a picture up to the camera")
    shot(page, "ready")
    assert "5f3c" not in page.content()
    assert page.locator("#still").evaluate("canvas => canvas.width") == 0


def test_an_edit_is_outlined_on_the_frozen_picture(visit, feed, server):
    stamped = post(server, "/v1/embed", encoded(attacks.long_side(data.coffee(), 1200)), BEARER).body
    picture = files.decode_image(stamped).pixels
    forged = picture.copy()
    forged[330:470, 530:670] = data.astronaut()[60:200, 160:300]
    true_view, view = (scenes.recapture(each, np.random.default_rng(11), WALL) for each in (picture, forged))
    film(feed, view)
    page = visit(camera=True)
    title(page).to_have_text("Picture was edited")
    shot(page, "edited")
    expect(page.locator("#places .edits")).to_be_visible()
    corners = np.array(re.split("[ ,]", page.locator("#places .edits").get_attribute("points")), float)
    drawn = cv2.fillPoly(np.zeros(view.shape[:2], np.uint8), [corners.reshape(-1, 2).astype(np.int32)], 1) > 0
    truth = cv2.absdiff(true_view, view).max(2) > 10
    assert (truth & drawn).sum() / (truth | drawn).sum() > 0.5

    page.route("**/v1/frames*", lambda route: None)
    page.get_by_role("button", name="Next picture").tap()
    expect(page.locator("#places polygon")).to_have_count(0)


def test_an_unmarked_print_gets_advice_and_never_a_verdict(visit, feed):
    film(feed, *(scenes.recapture(data.chelsea(), np.random.default_rng(seed)) for seed in range(7)))
    page = visit(camera=True)
    title(page).to_have_text("No mark found yet")
    shot(page, "looking")
    expect(page.locator("#identity")).to_be_hidden()


def test_a_warning_from_the_camera_takes_several_frames(visit, feed):
    moved = marker().embed(attacks.resize_to(data.astronaut(), 1600, 1200), PAYLOAD)
    film(feed, moved)
    page, frames = visit(), []
    title(page).to_have_text("The camera is blocked")
    page.on("request", lambda request: frames.append(request.url))
    page.context.grant_permissions(["camera"])
    page.get_by_role("button", name="Try the camera again").tap()
    title(page).to_have_text("Mark on the wrong picture")
    shot(page, "moved")
    assert (len(frames), len(set(frames))) == (3, 1)


def test_the_page_says_when_the_server_is_away_and_carries_on(visit, feed):
    film(feed, WALL)
    page = visit(camera=True)
    page.context.set_offline(True)
    title(page).to_have_text("The checking service is not answering")
    page.context.set_offline(False)
    title(page).to_have_text("Hold a picture up to the camera")


def test_a_missing_camera_is_explained(visit, playwright):
    with launch(playwright, "--use-fake-device-for-media-stream=device-count=0") as blind:
        page = visit("files=off", camera=True, browser=blind)
        title(page).to_have_text("No camera found")
        expect(page.locator("#advice")).to_have_text("Plug a camera in, and it will start by itself.")
        expect(page.get_by_role("button", name="Choose a file")).to_be_hidden()
        drop(page, marked(), "ignored.jpg")
        title(page).to_have_text("No camera found")


def test_a_dropped_file_is_read_and_the_page_resets_by_itself(visit, small_server):
    page = visit("hold=3", server=small_server)
    title(page).to_have_text("The camera is blocked")
    expect(page.locator("#advice")).to_contain_text("choose or drop a file")
    shot(page, "blocked")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    drop(page, marked(), "coffee.jpg")
    title(page).to_have_text("Mark found")
    expect(page.locator("#findings")).to_contain_text("Not proved: that this is the picture that was stamped")
    assert outline(page).tolist() == [[0, 0], [600, 0], [600, 400], [0, 400]]
    page.clock.run_for(3100)
    title(page).to_have_text("The camera is blocked")
    assert "coffee" not in page.content()


def test_users_text_stays_text_and_fits_a_phone(visit, server, home):
    stamped = post(server, "/v1/embed?text=%3Cimg+src=x+onerror=alert(1)%3E", plain("chelsea", "png"), BEARER)
    signer = lumamark.SigningKey.load(home / "first.key")
    sealed = lumamark.seal(files.decode_image(stamped.body).pixels, signer, {"note": MARKUP})
    page = visit(size=(390, 844))
    choose(page, encoded(sealed, "png"), f"{MARKUP}.png")
    title(page).to_have_text("Mark found")
    shot(page, "phone")
    expect(page.locator("#id")).to_have_text(MARKUP)
    expect(page.locator("#caption")).to_have_text(f"{MARKUP}.png")
    expect(page.locator("#findings li")).to_contain_text(["No pixel has changed", f"note: {MARKUP}"])
    assert page.locator("img").count() == 1  # the logo
    for button in page.get_by_role("button").all():
        expect(button).to_be_in_viewport(ratio=1)
        assert button.bounding_box()["height"] >= 44


def test_files_without_a_mark_and_bad_files_are_explained(visit, small_server):
    page = visit(server=small_server)
    for body, advice in (
        (b"a letter", "Not a JPEG"),
        (bytes(2_000_001), "past the limit of 2 MB"),
        (plain("chelsea"), "not stamped with this kiosk's keys"),
    ):
        choose(page, body)
        expect(page.locator("#advice")).to_contain_text(advice)
        expect(page.locator("#identity")).to_be_hidden()
    title(page).to_have_text("No mark found")
    shot(page, "nothing")


def test_a_kiosk_with_a_reader_key_names_the_camera_and_nothing_private(visit, kiosk_server, kiosk_registry):
    picture, line = captured(30)
    post(kiosk_server, "/v1/records", line)
    page = visit(server=kiosk_server)
    choose(page, picture)
    title(page).to_have_text("Mark found")
    shot(page, "recorded")
    for words in (
        "Signed by <b>North</b> gate (device 30)",
        f"Stamped on {json.loads(line)['time'][:10]} at",
        "Title: Gate",
    ):
        expect(page.locator("#findings")).to_contain_text(words)
    expect(page.locator("#id")).to_have_text("<b>North</b> gate")
    assert "secret" not in page.content()
    kiosk_registry.withdraw(bytes.fromhex(json.loads(line)["id"]), KEY)
    choose(page, picture)
    title(page).to_have_text("Mark no longer trusted")
    assert "North" not in page.content()

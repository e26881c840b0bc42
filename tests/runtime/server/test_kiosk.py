"""The kiosk's camera, and its round from one visitor to the next."""

import itertools
from functools import cache

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from skimage import data

from lumamark import files
from lumamark.records import Record
from lumamark_calibration import attacks, scenes
from lumamark_calibration.bench.server.pictures import encoded
from tests.runtime.server.browsing import (
    WALL,
    assert_screen,
    choose,
    drop,
    film,
    launch,
    overlap,
    points,
    stop_clock,
    title,
)
from tests.runtime.server.support import KEY, marked, marker, metric, post, stalled, wait_until

READY = "Hold a picture up to the camera"
BLOCKED = "The camera is blocked"
BARE = "Mark found, nothing proved"


@cache
def a_print(server, payload="0000002a5f3c91d7"):
    original = encoded(attacks.long_side(data.coffee(), 1200))
    stamped = files.embed_bytes(marker(), original, bytes.fromhex(payload), recorded=True)
    fields = {"title": "Morning coffee", "author": "Rachel Michetti"}
    record = Record.sign(KEY.for_device(42, "Studio 2"), stamped.payload, stamped.thumbnail, fields)
    post(server, "/v1/records", record.to_bytes())
    return files.decode_image(stamped.data).pixels


def camera_view(picture):
    return scenes.recapture(picture, np.random.default_rng(11), cv2.GaussianBlur(data.rocket(), (0, 0), 12))


def tiny_camera(page):
    """Stand in for the camera where only the page's round matters. It fails while `window.failure` is set."""
    page.add_init_script(
        """navigator.mediaDevices.getUserMedia = async () => {
            if (window.failure) throw new DOMException("", window.failure);
            const canvas = document.createElement("canvas");
            const stream = canvas.captureStream();
            canvas.getContext("2d").fillRect(0, 0, 9, 9);
            return stream;
        }"""
    )


def test_a_print_before_the_camera_is_read_outlined_and_forgotten(visit, feed, kiosk_server):
    picture = a_print(kiosk_server)
    film(feed, camera_view(picture))
    page = visit(kiosk_server, camera=True)
    assert_screen(page, "camera-copy", "Outlined picture matches the original", "good")
    expect(page.locator("#facts dd")).to_contain_text(["Morning coffee", "Rachel Michetti", "Studio 2"])
    expect(page.get_by_text("0000 002a 5f3c 91d7")).to_be_hidden()
    page.get_by_text("Details").tap()
    expect(page.get_by_text("0000 002a 5f3c 91d7")).to_be_visible()
    white, black = (camera_view(np.full_like(picture, level))[..., 1].astype(int) for level in (255, 0))
    assert overlap(points(page), white - black > 80) > 0.8

    page.route("**/v1/frames*", lambda route: None)  # holds the next frame, in which the print is still there
    page.get_by_role("button", name="Next picture").tap()
    expect(page.locator("#outlines polygon")).to_have_count(0)
    assert "5f3c" not in page.content()
    assert page.locator("#still").evaluate("canvas => canvas.width") == 0


def test_an_edit_is_outlined_on_the_frozen_picture(visit, feed, kiosk_server):
    forged = a_print(kiosk_server).copy()
    forged[330:470, 530:670] = data.astronaut()[60:200, 160:300]
    true_view, view = camera_view(a_print(kiosk_server)), camera_view(forged)
    film(feed, view)
    page = visit(kiosk_server, camera=True)
    assert_screen(page, "camera-edited", "Picture was edited", "warning")
    expect(page.locator("#facts dd").first).to_have_text("middle")
    assert overlap(points(page, "#places .edits"), cv2.absdiff(true_view, view).max(2) > 10) > 0.5


def test_a_forgery_held_beside_a_true_print_is_not_green(visit, feed, kiosk_server):
    view, other = WALL.copy(), "0000002a00000001"
    a_print(kiosk_server, other)
    view[340:860, 10:790] = attacks.resize_to(a_print(kiosk_server), 780, 520)
    true_first = post(
        kiosk_server, "/v1/frames?session=a", encoded(view)
    ).json()  # the reader may meet either
    view[340:860, 810:1590] = marker().embed(
        attacks.resize_to(data.chelsea(), 780, 520), bytes.fromhex(other)
    )
    film(feed, view)
    page = visit(
        kiosk_server,
        camera=True,
        before=lambda page: page.route("**/v1/frames*", lambda route: route.fulfill(json=true_first)),
    )
    assert_screen(page, "camera-beside", "Mark on the wrong picture", "warning")
    assert points(page, "#outlines [data-tone=warning] polygon")[:, 0].mean() > 800
    assert points(page, "#outlines [data-tone=good] polygon")[:, 0].mean() < 800


def test_an_unmarked_print_gets_advice_and_never_a_verdict(visit, feed, small_server):
    film(feed, *(scenes.recapture(data.chelsea(), np.random.default_rng(seed)) for seed in range(7)))
    page = visit(small_server, camera=True)
    title(page).to_have_text("No mark found yet")
    expect(page.locator("#facts")).to_be_hidden()


def test_each_hint_guides_the_visitor(visit, small_server):
    answer = post(small_server, "/v1/frames?session=a", encoded(WALL[:99, :99])).json()

    def prepare(page):
        tiny_camera(page)
        page.clock.set_fixed_time(0)
        page.route("**/v1/frames*", lambda route: route.fulfill(json=answer))

    page = visit(small_server, before=prepare)
    assert_screen(page, "ready", READY, "calm")
    words = {"dark": "More light, please", "glare": "Tilt it away from the light", "blurred": "Hold it still"}
    words |= {"faint": "Keep holding it there", "close": "Move it back", "far": "Bring it closer"}
    for answer["hint"], heading in words.items():
        page.keyboard.press("Escape")
        title(page).to_have_text(heading)
    assert_screen(page, "hint", "Bring it closer", "calm")


@pytest.mark.parametrize("frames", ["AAA", "A.A.A", "AA...AAA", "AABBAAA"])
def test_a_warning_takes_three_frames_of_one_visitors_picture(visit, server, frames):
    moved = post(server, "/v1/frames?session=a", marked("chelsea")).json()
    answers = {"A": moved, "B": {**moved, "payload": "0b"}, ".": {"found": False}}
    script, sent = itertools.chain(frames, itertools.repeat(".")), []

    def answer(route):
        sent.append(next(script))
        route.fulfill(json=answers[sent[-1]])

    page = visit(server, before=lambda page: (tiny_camera(page), page.route("**/v1/frames*", answer)))
    title(page).to_have_text("Mark on the wrong picture")
    assert "".join(sent) == frames


def test_a_camera_that_is_allowed_later_starts_by_itself(visit, feed, small_server):
    film(feed, WALL)
    page = visit(small_server)
    assert_screen(page, "blocked", BLOCKED, "warning")
    expect(page.locator("#advice")).to_contain_text("choose or drop a file")
    page.context.grant_permissions(["camera"])
    expect(page.locator("#video")).to_be_visible()


@pytest.mark.parametrize(
    ("failure", "heading"),
    [("NotReadableError", "The camera does not start"), ("NotAllowedError", BLOCKED)],
    ids=["busy", "blocked by the system"],
)
def test_a_camera_that_is_freed_starts_by_itself(visit, small_server, failure, heading):
    def prepare(page):
        tiny_camera(page)
        page.add_init_script(f"window.failure = '{failure}'")
        page.route("**/v1/frames*", lambda route: route.fulfill(json={"found": False}))

    page = visit(small_server, camera=True, before=prepare)
    title(page).to_have_text(heading)
    page.evaluate("window.failure = null")
    title(page).to_have_text(READY)


def test_a_missing_camera_is_explained(visit, playwright, small_server):
    with launch(playwright, "--use-fake-device-for-media-stream=device-count=0") as blind:
        page = visit(small_server, "/?files=off", camera=True, browser=blind)
        title(page).to_have_text("No camera found")
        expect(page.locator("#advice")).to_have_text("Plug a camera in, and it will start by itself.")
        expect(page.get_by_role("button", name="Choose a file")).to_be_hidden()
        drop(page, marked(), "ignored.jpg")
        title(page).to_have_text("No camera found")


def test_the_page_says_when_the_server_hangs_is_away_or_is_busy_and_carries_on(visit, small_server):
    silent = "The checking service is not answering"
    with stalled(small_server):
        page = visit(small_server, before=lambda page: (tiny_camera(page), page.clock.install()))
        wait_until(lambda: metric(small_server, "upload_bytes") > 0)
        page.clock.fast_forward(10_000)
        assert_screen(page, "silent", silent, "warning")
        choose(page, marked())
        wait_until(lambda: metric(small_server, "upload_bytes") == len(marked()))
        page.clock.fast_forward(10_000)
        assert_screen(page, "slow", "No answer yet", "calm")
        page.context.set_offline(True)
        page.get_by_role("button", name="Cancel").tap()
        title(page).to_have_text(silent)
        wait_until(lambda: metric(small_server, "upload_bytes") == 0)
    page.route("**/v1/frames*", lambda route: route.fulfill(status=429, headers={"Retry-After": "1"}))
    page.context.set_offline(False)
    title(page).to_have_text("The checking service is busy")
    page.unroute("**/v1/frames*")
    expect(page.locator("body")).to_have_attribute("data-tone", "calm")
    title(page).not_to_contain_text("service")


def test_a_verdict_ends_by_time_a_touch_or_a_double_tap_and_leaves_nothing(visit, small_server):
    page, dialogs = visit(small_server, "/?hold=3", before=lambda page: page.clock.install()), []
    page.on("filechooser", lambda chooser: dialogs.append(chooser))
    title(page).to_have_text(BLOCKED)
    stop_clock(page)

    def double_tap():
        box = page.get_by_role("button", name="Next picture").bounding_box()
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        title(page).to_have_text(BLOCKED)
        page.get_by_role("button", name="Choose a file").tap()  # wherever it has moved to

    for end in (lambda: page.clock.run_for(3100), page.locator("#stage").tap, double_tap):
        drop(page, marked(), "coffee.jpg")
        title(page).to_have_text(BARE)
        end()
        title(page).to_have_text(BLOCKED)
        assert "coffee" not in page.content()
        page.clock.run_for(1000)
    with page.expect_file_chooser():
        page.get_by_role("button", name="Choose a file").tap()
    assert len(dialogs) == 1

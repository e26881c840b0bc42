"""Driving the pages in real Chromium, whose camera plays a file. LUMAMARK_SCREENSHOTS names a folder for pictures."""

import os
import re
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.runtime.server.support import OFFLINE_BROWSER, program

PATIENCE_MS = 180_000
WALL = np.full((1200, 1600, 3), 90, np.uint8)
SIZES = {"phone": (320, 568), "sideways": (844, 340), "kiosk": (1080, 1920), "desktop": (1280, 720)}

expect.set_options(timeout=PATIENCE_MS)


def launch(playwright, *flags):
    flags = [*OFFLINE_BROWSER, "--deny-permission-prompts", *flags]
    return closing(playwright.chromium.launch(executable_path=program("chromium"), args=flags))


def film(feed, *frames):
    planes = (cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes() for frame in frames)
    feed.write_bytes(
        b"YUV4MPEG2 W1600 H1200 F2:1 Ip A1:1 C420jpeg\n" + b"".join(b"FRAME\n" + p for p in planes)
    )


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


def choose(page, body, name="picture.jpg"):
    page.locator("#file").set_input_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": body}
    )


def stop_clock(page):
    """From now on the page's time passes only by `page.clock.run_for`."""
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)


def points(page, selector="#outlines polygon"):
    text = page.locator(selector).first.get_attribute("points")
    return np.array(re.split("[ ,]", text), float).reshape(-1, 2)


def overlap(polygon, truth):
    drawn = cv2.fillPoly(np.zeros(truth.shape, np.uint8), [polygon.astype(np.int32)], 1) > 0
    return (truth & drawn).sum() / (truth | drawn).sum()


def assert_accessible(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    found = page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
    assert [(each["id"], each["nodes"][0]["html"]) for each in found] == []


def assert_screen(page, name, heading, tone):
    """At each size, the answer and the buttons are in sight with no scrolling."""
    title(page).to_have_text(heading)
    assert page.locator("body").get_attribute("data-tone") == tone
    for size, (width, height) in SIZES.items():
        page.set_viewport_size({"width": width, "height": height})
        if folder := os.environ.get("LUMAMARK_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{size}.png"))
        assert page.evaluate(_OUT_OF_SIGHT) == [], size
    assert_accessible(page)


_OUT_OF_SIGHT = """() => [...document.querySelectorAll("h1, #advice, #facts dd, button, header")]
    .filter((node) => {
        const box = node.getBoundingClientRect();
        const frame = (node.closest("#verdict") ?? document.body).getBoundingClientRect();
        const inside = ["top", "left"].every((side) => box[side] > frame[side] - 1)
            && ["bottom", "right"].every((side) => box[side] < frame[side] + 1);
        return box.height && !(inside && (box.height >= 44 || !node.matches("button")));
    })
    .map((node) => node.textContent)"""

"""What the page says of each kind of file, and the page on which to try the API."""

import io
import json
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from skimage import data

import lumamark
from lumamark import files
from lumamark.provenance import Credentials
from lumamark.records import Record
from lumamark.server import schemas
from lumamark_calibration.bench.server.pictures import encoded
from tests.runtime.provenance.certificates import write_credentials
from tests.runtime.server.browsing import assert_accessible, assert_screen, choose, points, title
from tests.runtime.server.support import (
    BEARER,
    KEY,
    PAYLOAD,
    TOKEN,
    captured,
    get,
    marked,
    marker,
    plain,
    post,
)
from tests.runtime.video.footage import pan, write_clip

MARKUP = "<img src=x onerror=alert(1)>"
MATCHES = "Matches the original"
BARE = "Mark found, nothing proved"


def pixels(body):
    return files.decode_image(body).pixels.copy()


def judge(page, body, name, heading, tone):
    choose(page, body, name)
    expect(page.locator("#caption")).to_have_text(name)
    expect(page.locator("body")).to_have_attribute("data-state", "verdict")
    assert page.get_by_role("heading").inner_text() == heading
    assert_screen(page, name, heading, tone)
    if tone != "good":
        expect(page.locator("#findings [data-tone=good]")).to_have_count(0)


def recorded(server, device):
    picture, line = captured(device)
    post(server, "/v1/records", line)
    return picture, json.loads(line)


def test_a_record_says_who_when_and_what_changed_and_nothing_private(visit, kiosk_server, kiosk_registry):
    picture, line = recorded(kiosk_server, 30)
    page = visit(kiosk_server)
    judge(page, picture, "copy", MATCHES, "good")
    time = datetime.fromisoformat(line["time"].replace("Z", "+00:00")).astimezone(
        timezone(timedelta(hours=9))
    )
    expect(page.locator("#facts dd")).to_contain_text(
        ["Gate", "<b>North</b> gate", f"{time.day} {time:%B %Y}"]
    )
    expect(page.locator("#facts dd").last).to_contain_text(f"{time.hour}:{time:%M} GMT+9")
    assert "secret" not in page.content()

    judge(page, encoded(pixels(picture)[40:, 90:]), "cropped", MATCHES, "good")
    expect(page.locator("#findings")).to_contain_text("% of the original")

    forged = pixels(picture)
    forged[20:110, 470:560] = data.astronaut()[80:170, 180:270]
    judge(page, encoded(forged), "edited", "Picture was edited", "warning")
    expect(page.locator("#facts dd").first).to_have_text("top right")

    kiosk_registry.withdraw(bytes.fromhex(line["id"]), KEY)
    judge(page, picture, "revoked", "Mark no longer trusted", "warning")
    assert "North" not in page.content()


def test_a_true_picture_lends_no_green_to_what_is_beside_it(visit, kiosk_server):
    true, line = recorded(kiosk_server, 31)
    other, _ = recorded(kiosk_server, 32)
    stranger = data.astronaut()[:400]
    page = visit(kiosk_server)
    judge(page, encoded(np.hstack([pixels(true), stranger])), "part", "Only part is confirmed", "neutral")
    assert points(page)[:, 0].max() == pytest.approx(600, abs=15)

    forged = marker().embed(stranger, bytes.fromhex(line["id"]))
    judge(page, encoded(np.hstack([pixels(other), forged])), "beside", "Mark on the wrong picture", "warning")
    expect(page.locator("#facts dd")).to_contain_text(["Mark on the wrong picture", MATCHES])

    pages = [Image.fromarray(stranger), Image.fromarray(pixels(true))]
    pages[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    judge(page, file.getvalue(), "page", "Only part is confirmed", "neutral")
    assert page.locator("#still").evaluate("canvas => canvas.width") == 600


def test_a_seal_counts_wherever_the_server_has_signers(visit, server, home):
    signer, record = lumamark.SigningKey.load(home / "first.key"), {"time": "2026-03-01T20:00:00Z"}
    stamped = pixels(post(server, "/v1/embed", plain(format="png"), BEARER).body)
    both, alone = (lumamark.seal(each, signer, record) for each in (stamped, data.chelsea()))
    page = visit(server)
    judge(page, encoded(both, "png"), "sealed-copy", MATCHES, "good")
    expect(page.locator("#findings li")).to_have_text(["It was sealed just as it is now."])
    judge(page, encoded(alone, "png"), "sealed", "Seal intact", "good")
    expect(page.locator("#facts")).to_contain_text("2 March 2026")
    for each in (both, alone):
        each[9, 9, 0] ^= 1
    judge(page, encoded(both, "png"), "no-seal", "No intact seal", "warning")
    judge(page, encoded(alone, "png"), "nothing-sealed", "No mark, and no intact seal", "neutral")
    strangers = lumamark.seal(stamped, lumamark.SigningKey.generate(), {})
    judge(page, encoded(strangers, "png"), "bad-seal", "Seal not accepted", "warning")
    judge(page, marked("chelsea"), "moved", "Mark on the wrong picture", "warning")
    expect(page.locator("#findings")).to_contain_text("No intact seal")
    judge(page, marked("chelsea", b"unlisted"), "unlisted", "Mark not on the list", "warning")


def test_bad_credentials_outweigh_a_true_record(visit, kiosk_server, tmp_path):
    picture, line = recorded(kiosk_server, 33)
    credentials = Credentials(*write_credentials(tmp_path)[:2])
    true, other = (
        credentials.sign(picture, "jpeg", payload, plain(), "jpeg")
        for payload in (bytes.fromhex(line["id"]), b"other")
    )
    page = visit(kiosk_server)
    judge(page, true, "credentials", MATCHES, "good")
    judge(page, true + b"appended", "credentials-invalid", "Credentials not valid", "warning")
    judge(page, other, "credentials-differ", "Credentials do not match", "warning")


def test_a_record_with_nothing_to_compare_is_unconfirmed(visit, kiosk_server):
    key = KEY.for_device(34, "Yard")
    post(kiosk_server, "/v1/records", Record.sign(key, payload := key.random_payload(), None, {}).to_bytes())
    judge(visit(kiosk_server), marked(payload=payload), "unsure", "Mark found, copy unconfirmed", "neutral")


@pytest.mark.parametrize("format", ["heic", "tiff"])
def test_a_format_that_browsers_lack_is_shown_upright_with_its_outline(visit, small_server, format):
    upright = pixels(marked())
    stored = files.Picture(np.rot90(upright).astype(np.uint16) * 257, orientation=6)
    body = files.encode_image(stored, format)
    schemas.Inspection.model_validate_json(post(small_server, "/v1/inspect", body).body)
    page = visit(small_server)
    judge(page, body, f"bare-{format}", BARE, "neutral")
    assert np.abs(points(page) - [[0, 0], [600, 0], [600, 400], [0, 400]]).max() < 15
    corner = page.locator("#still").evaluate("c => [...c.getContext('2d').getImageData(0, 0, 99, 99).data]")
    assert np.abs(np.reshape(corner, (99, 99, 4))[..., :3] - upright[:99, :99]).mean() < 8


def test_a_video_is_judged_and_its_cut_is_placed(visit, server, tmp_path):
    import av

    clip = write_clip(tmp_path / "in.mp4", pan(48)).read_bytes()
    stamped = post(server, "/v1/embed?field=title=Table", clip, BEARER).body
    page = visit(server)
    judge(page, stamped, "video", MATCHES, "good")
    expect(page.locator("#still")).to_be_visible()
    with av.open(io.BytesIO(stamped)) as video:
        planes = [frame.to_ndarray()[: frame.height] for frame in video.decode(video=0)]
    cut = write_clip(tmp_path / "cut.mkv", planes[:20] + planes[32:]).read_bytes()
    judge(page, cut, "video-edited", "Video was edited", "warning")
    expect(page.locator("#findings")).to_contain_text("Something was cut out at 0:02.")


def test_files_without_a_mark_and_bad_files_are_explained(visit, small_server):
    page = visit(small_server)
    for name, body, heading in (
        ("empty", b"", "This file is empty"),
        ("unknown", b"a letter", "This kind of file cannot be checked"),
        ("large", bytes(2_000_001), "This file is too large"),
        ("damaged", marked()[:3000], "This file cannot be read"),
        ("nothing", plain("chelsea"), "No mark found"),
    ):
        judge(page, body, name, heading, "neutral")


def test_users_text_stays_text_and_the_next_answer_starts_at_the_top(visit, server, home):
    query = f"text={MARKUP.replace(' ', '+')}&field=title={'W' * 1000}"
    stamped = pixels(post(server, f"/v1/embed?{query}", plain("astronaut", "png"), BEARER).body)
    sealed = lumamark.seal(stamped, lumamark.SigningKey.load(home / "first.key"), {"note": MARKUP})
    page = visit(server)
    judge(page, encoded(sealed, "png"), MARKUP, MATCHES, "good")
    assert page.locator("#details dd").all_text_contents().count(MARKUP) == 2
    assert page.locator("img").count() == 1  # the logo
    page.set_viewport_size({"width": 844, "height": 340})
    page.get_by_text("Details").tap()
    assert page.locator("#verdict").evaluate("box => (box.scrollTop = 999, box.scrollTop)") > 0
    choose(page, b"")
    title(page).to_have_text("This file is empty")
    assert page.locator("#verdict").evaluate("box => box.scrollTop") == 0


def test_the_operator_sets_the_name_the_logo_and_every_word(visit, public_server):
    page = visit(public_server, extra_http_headers={"X-Forwarded-For": "192.0.2.9"})
    judge(page, marked(), "translated", f"«{MATCHES}»", "good")
    expect(page.get_by_role("banner")).to_have_text("<i>Bote</i>")
    assert page.locator("header img").evaluate("image => image.naturalWidth") == data.logo().shape[1]
    assert page.evaluate("[document.documentElement.lang, document.dir]") == ["de", "rtl"]
    words = page.locator("button, h1, dt, li, summary, #panel p").all_text_contents()
    assert [text for text in words if not text.startswith("«")] == []
    expect(page.locator("#facts dd").last).to_contain_text(" um ")


def test_each_route_can_be_tried_on_the_api_page(visit, server):
    page = visit(server, "/docs")
    paths = get(server, "/openapi.json").json()["paths"]
    expect(page.locator("main > details > summary code")).to_have_text([p for p in paths for _ in paths[p]])

    def send(route, body=None, **options):
        form = page.locator(f"#{route}")
        form.locator("summary").first.click()
        if body:
            form.get_by_label("file").first.set_input_files({"name": "it's", "mimeType": "", "buffer": body})
        for name, value in options.items():
            form.locator(f"[name={name}]").fill(value)
        form.get_by_role("button", name="Send").click()
        return expect(form.locator("output"))

    page.locator("#token").fill(TOKEN)
    send("embed", plain(), payload="0a0b", field="title=A\ncase=B").to_contain_text("lumamark-payload: 0a0b")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the answer").click()
    send("verify", download.value.path().read_bytes()).to_contain_text('"case": "B"')
    send("frames", marked(), session="a").to_contain_text(PAYLOAD.hex())
    send("unseal", marked()).to_contain_text("no seal")
    send("records", b"{}").to_contain_text("403")
    send("manifest", manifestId="urn:c2pa:0").to_contain_text("no such C2PA manifest")
    send("by_posted_binding").to_contain_text("`alg` and `value`")
    send("health").to_contain_text("ready")
    send("metrics").to_contain_text("lumamark_requests_total")
    assert TOKEN not in page.locator("main").inner_text()
    assert_accessible(page)

"""`verify --report`, and edits on the command line. LUMAMARK_SCREENSHOTS names a folder for a look at the page."""

import hashlib
import json
import os
import shlex
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import sync_playwright

from lumamark.cli import options
from lumamark.cli.main import main
from lumamark.cli.repeating import repeating_words
from tests.runtime.records.documents import forged, voucher
from tests.runtime.records.fleet import FLEET, READER
from tests.runtime.server.support import OFFLINE_BROWSER, program

MARKUP = '"></title></svg><img src=x onerror=alert(1)>{{7*7}}'
NAME = "<img src=x onerror=alert(2)> it's $(id).jpg"
CHECK = ["--key", "reader", "--manifest", "m"]


def run(*words, status=0, input=None):
    result = CliRunner().invoke(main, words, catch_exceptions=False, input=input)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("report"))
        FLEET.for_device(7, "<b>Gate</b>").save("gate"), READER.save("reader")
        Image.fromarray(true := voucher()).save("true.png")
        fields = ["--field", f"title={MARKUP}", "--field", f"note={'w' * 300}"]
        run("embed", "true.png", "-o", "a.png", "--key", "gate", "--manifest", "m", "--detail", "2", *fields)
        Image.fromarray(
            forged(np.array(Image.open("a.png")), true, voucher("Bob Miller", "EUR 9500.00", "chelsea"))
        ).save(NAME, quality=90)
    return folder


@pytest.fixture(autouse=True)
def folder(made, monkeypatch):
    monkeypatch.chdir(made)
    monkeypatch.delenv("LUMAMARK_REGISTRY", raising=False)


def test_an_edited_copy_fails_and_says_where():
    assert "EDITED: a.png with changes (around x=" in run("verify", NAME, *CHECK, status=1)
    answer = json.loads(run("verify", NAME, *CHECK, "--json", status=1))
    listing = answer["manifest"]
    assert (answer["ok"], listing["status"], listing["shown"]["share"]) == (False, "edited", 1)
    assert listing["edits"][0].keys() == {"outline", "in_original", "share"} and "thumbnail" not in listing
    assert json.loads(Path("m").read_text())["thumbnail"]["size"] == [416, 266]


def test_the_page_in_a_browser(tmp_path):
    said = run("verify", NAME, *CHECK, "--report", str(target := tmp_path / "page.html"), status=1)
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE_BROWSER)
        ) as browser,
    ):
        page, problems = browser.new_page(), []
        page.on("console", problems.append)
        page.on("request", lambda request: request.url == target.as_uri() or problems.append(request.url))
        page.goto(target.as_uri())
        text = page.locator("body").inner_text()
        for expected in (
            NAME,
            MARKUP,
            "<b>Gate</b>",
            "The recorded picture, edited",
            hashlib.sha256(Path(NAME).read_bytes()).hexdigest(),
        ):
            assert expected in text
        assert page.locator("img, b, script").count() == 0 and problems == []
        assert [each.locator("polygon.edits").count() > 0 for each in page.locator("svg").all()] == [
            True,
            True,
        ]
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        command = shlex.split(page.locator("pre").inner_text())
        assert page.pdf().count(b"/Type /Page\n") in (1, 2)
        if folder := os.environ.get("LUMAMARK_SCREENSHOTS"):
            page.screenshot(path=Path(folder, "report.png"), full_page=True)
            page.pdf(path=Path(folder, "report.pdf"), format="A4")
    assert command[0] == "lumamark" and run(*command[1:], status=1) == said


@pytest.mark.parametrize(
    ("words", "status", "headline"),
    [
        (["-", *CHECK], 0, "A copy of what was recorded"),
        (["a.png", "--key", "gate"], 0, "No records were consulted"),
        (["true.png", *CHECK, "--search", "none"], 1, "No mark was found"),
    ],
)
def test_each_verdict_has_a_page(tmp_path, words, status, headline):
    run("verify", *words, "--report", str(tmp_path / "p"), status=status, input=Path("a.png").read_bytes())
    assert headline in (tmp_path / "p").read_text()


def test_a_page_replaces_no_input_and_is_about_one_file():
    before = {name: Path(name).read_bytes() for name in ("a.png", "m", "reader")}
    for name in before:
        assert "never overwritten" in run("verify", "a.png", *CHECK, "--report", name, "--force", status=2)
    assert "--force" in run("verify", "a.png", *CHECK, "--report", "true.png", status=2)
    assert "about one picture" in run("verify", "a.png", NAME, *CHECK, "--report", "p", status=2)
    assert before == {name: Path(name).read_bytes() for name in before}


def test_the_repeated_command_has_no_password():
    @click.command()
    @options.record_options
    def check(**given):
        click.echo(repeating_words()[-1])

    said = CliRunner().invoke(
        check, env={"LUMAMARK_REGISTRY": "postgresql://me:secret@db/fleet?password=secret"}
    )
    assert said.output == "postgresql://me@db/fleet?password=\n"

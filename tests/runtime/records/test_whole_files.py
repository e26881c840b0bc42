"""With records, a true picture vouches for nothing else in its file."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from lumamark.cli.main import main
from lumamark.files import embed_bytes, embed_file, verify_bytes
from lumamark.records import Manifest
from tests.runtime.files.samples import KEY, PAYLOAD, marker, opened, pages, photo, saved
from tests.runtime.files.test_views import document

STRANGER = np.ascontiguousarray(photo("rocket")[:400, :600])
ON_PAGE = (60, 400, 450, 300)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    KEY.save(folder / "key")
    (folder / "in.png").write_bytes(saved(photo(), "PNG"))
    with Manifest(folder / "lines", write=True) as manifest:
        embed_file(marker(), folder / "in.png", folder / "true.png", PAYLOAD, manifest=manifest)
    return folder


@pytest.fixture(scope="module")
def pictures(folder):
    true = np.array(opened((folder / "true.png").read_bytes()))
    edited = true.copy()
    edited[40:140, 60:160] = photo("astronaut")[50:150, 170:270]
    moved, unlisted = (marker().embed(STRANGER, payload) for payload in (PAYLOAD, b"unlisted"))
    return {"copy": true, "edited": edited, "moved": moved, "unlisted": unlisted}


def judged(folder, data, **options):
    with Manifest(folder / "lines") as manifest:
        return verify_bytes(marker(), data, manifest=manifest, **options)


@pytest.mark.parametrize("status", ["copy", "edited", "moved", "unlisted"])
def test_the_second_page_counts(folder, pictures, status):
    report = judged(folder, pages(pictures["copy"], pictures[status]))
    assert [listing.status for listing in report.listings] == ["copy", status]
    record = report.record()
    assert (record["ok"], record["manifest"]["status"]) == (status == "copy", status)
    assert not {"unmarked", "unconfirmed_share"} & record.keys()


@pytest.mark.parametrize("format", ["TIFF", "PNG", "MPO"])
@pytest.mark.parametrize("find_all", [False, True])
def test_a_page_with_no_mark_fails_only_with_records(folder, pictures, format, find_all):
    data = pages(pictures["copy"], np.zeros_like(STRANGER), format=format)
    report = judged(folder, data, find_all=find_all)
    assert (report.verdict, report.unmarked) == ("rejected", ({"page": 2},))
    assert verify_bytes(marker(), data, find_all=find_all)


@pytest.mark.parametrize("status", ["edited", "moved", "unlisted"])
def test_a_forgery_beside_a_true_picture_fails_even_with_the_same_id(folder, pictures, status):
    for pair in (["copy", status], [status, "copy"]):
        record = judged(folder, saved(np.hstack([pictures[name] for name in pair]), "PNG")).record()
        assert (record["ok"], record["manifest"]["status"]) == (False, status)


def test_a_large_picture_is_searched_in_grey_but_compared_in_colour(folder, pictures, monkeypatch):
    monkeypatch.setattr("lumamark.pipeline.pages._LEAN_FROM_BYTES", 0)
    report = judged(folder, pages(pictures["copy"], pictures["edited"]))
    assert [listing.status for listing in report.listings] == ["copy", "edited"]
    assert report.marks[0].glimpse.pixels.shape == (400, 600, 3)


def test_what_lies_around_a_true_picture_is_named(folder, pictures):
    report = judged(folder, saved(np.hstack([pictures["copy"], STRANGER]), "PNG"))
    assert report and report.unconfirmed_share == pytest.approx(0.5, abs=0.03)
    cropped = judged(folder, saved(pictures["copy"][30:, 50:], "PNG"))
    assert cropped and cropped.unconfirmed_share is None


def test_a_pdf_is_judged_as_it_is_drawn(folder, pictures, monkeypatch):
    monkeypatch.setattr("lumamark.media.images.pdf._PAGE_PIXELS", 800_000)  # only to be quick
    true = (pictures["copy"], ON_PAGE)
    honest = judged(folder, document([true]))
    assert honest and len(honest.marks) == 1
    assert honest.unconfirmed_share == pytest.approx(1 - 450 * 300 / (595 * 842), abs=0.03)
    assert judged(folder, document([true], [], []), search="none").unmarked == ({"page": 2}, {"page": 3})
    covered = judged(folder, document([true, (STRANGER, ON_PAGE)]))
    assert (covered.verdict, covered.unmarked) == ("rejected", ({"page": 1},))
    patched = judged(folder, document([true, (photo("astronaut")[50:140, 170:260], (200, 500, 80, 80))]))
    assert [listing.status for listing in patched.listings] == ["edited"]


def test_the_command_and_its_report_name_each_page(folder, pictures, monkeypatch):
    monkeypatch.chdir(folder)
    data = pages(pictures["copy"], pictures["moved"], np.zeros_like(STRANGER))
    Path("pages.tif").write_bytes(data)

    def run(words):
        line = f"verify {words} --key key --manifest lines".split()
        result = CliRunner().invoke(main, line, data, catch_exceptions=False)
        assert result.exit_code == 1
        return result.stdout

    first, second, third = run("pages.tif --report page.html").splitlines()
    assert ("page 1" in first, "a copy of" in first, "page 2" in second, "MOVED" in second) == (True,) * 4
    assert third == "pages.tif: NOT CONFIRMED: no mark found on page 3"
    assert "No mark was found on page 3." in Path("page.html").read_text()
    assert json.loads(run("- --json"))["unmarked"] == [{"page": 3}]


def test_a_thumbnail_is_made_only_for_a_record():
    data = saved(photo(), "JPEG", quality=92)
    assert embed_bytes(marker(), data).thumbnail is None
    assert embed_bytes(marker(), data, recorded=True).thumbnail.picture_size == (600, 400)

"""`lumamark.trace` and its command, on files and records."""

import hashlib
import html
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import lumamark
from lumamark import Key
from lumamark.cli.main import main
from lumamark.errors import InputError, LimitError
from lumamark.records import Manifest, Registry
from lumamark.tracing import recipients
from lumamark_calibration import attacks
from tests.runtime.files.samples import KEY, PAYLOAD, exif, marker, opened, photo, saved

VERSION_1 = Path(__file__).parents[1] / "provenance/golden/manifest-v1.jsonl"  # of coffee, with PAYLOAD
CUSTOMERS = {"01": "Ada", "02": "<script>alert(1)</script>\n", "03": "Cy"}
USUAL = ("--original", "photo.jpg", "--key", "fleet.key", "--manifest", "sales.jsonl")


def run(*words, **options):
    return CliRunner().invoke(main, words, **options)


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    """A photo that is stored on its side, three customers' copies, and a leak of the first two."""
    folder = tmp_path_factory.mktemp("sales")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        KEY.save("fleet.key")
        Path("photo.jpg").write_bytes(saved(np.rot90(photo()), "JPEG", quality=95, exif=exif(6)))
        Path("other.png").write_bytes(saved(photo("chelsea"), "PNG"))
        for payload, name in CUSTOMERS.items():
            options = ("--payload", payload, "--field", f"customer={name}", *USUAL[2:])
            assert run("embed", "photo.jpg", "-o", f"{payload}.jpg", *options).exit_code == 0
        copies = [lumamark.files.read_image(name).upright() for name in ("01.jpg", "02.jpg")]
        Path("leak.jpg").write_bytes(saved(attacks.to_uint8(np.mean(copies, 0))[40:360, 100:500], "JPEG"))
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(sales, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sales, tmp_path / "sales"))


def trace(copy="leak.jpg", original="photo.jpg", key=KEY, manifest="sales.jsonl"):
    with Manifest(manifest) as records:
        return lumamark.trace(copy, original, key, records, threads=1)


def ids(finding):
    return sorted(each.payload.hex() for each in finding.recipients)


def test_the_command_names_each_culprit_with_its_record():
    done = run("trace", "leak.jpg", *USUAL)
    assert done.exit_code == 0
    assert done.stdout.startswith("leak.jpg: traced to 2 among 3 IDs\n") and done.stdout.count("\n") == 3
    assert re.search(r'01 \(score .*01\.jpg.*customer "Ada"', done.stdout) and "Cy" not in done.stdout

    found = json.loads(run("trace", "-", *USUAL, "--json", input=Path("leak.jpg").read_bytes()).stdout)
    assert (found["ok"], found["status"], found["tested"], found["bound"]) == (True, "traced", 3, 1e-6)
    customers = {each["id"]: each["records"][0]["fields"]["customer"] for each in found["recipients"]}
    assert customers == {payload: CUSTOMERS[payload] for payload in ("01", "02")}
    assert all(each["score"] > 10 and each["chance"] < 1e-9 for each in found["recipients"])
    assert np.allclose(sorted(np.round(found["original"]["shared"]).tolist())[::3], [(100, 40), (500, 360)])


def test_the_report_holds_the_evidence_and_a_command_that_repeats_it():
    assert run("trace", "leak.jpg", *USUAL, "--report", "page.html").exit_code == 0
    page = Path("page.html").read_text()
    for name in ("leak.jpg", "photo.jpg"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page
    assert "marks of 2 recipients" in page and "1 in 1,000,000" in page and page.count("data:image/jpeg") == 2
    assert "&lt;script&gt;" in page and "<script" not in page and "“customer”</th><td>Cy" not in page
    words = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))
    assert "traced to 2" in run(*words[1:]).stdout
    for target in (
        ["page.html"],
        ["sales.jsonl", "--force"],
        ["photo.jpg", "--force"],
        ["fleet.key", "--force"],
    ):
        before = Path(target[0]).read_bytes()
        assert run("trace", "leak.jpg", *USUAL, "--report", *target).exit_code == 2
        assert Path(target[0]).read_bytes() == before


def test_a_wrong_original_does_not_match_even_if_the_same_ids_were_stamped_on_it():
    assert run("embed", "other.png", "-o", "o.png", "--payload", "01", *USUAL[2:]).exit_code == 0
    done = run("trace", "leak.jpg", "--original", "other.png", *USUAL[2:], "--report", "page.html")
    assert (done.exit_code, done.stdout) == (1, "leak.jpg: does not match other.png\n")
    assert "does not match" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [("photo.jpg", "not found", "no recipient"), ("other.png", "unlisted", "no record")],
)
def test_no_one_is_named_without_a_mark_or_a_record(name, status, words):
    assert trace(name, name).status == status
    done = run("trace", name, "--original", name, *USUAL[2:], "--report", "page.html")
    assert done.exit_code == 1 and words in done.stdout and words in Path("page.html").read_text().lower()


def test_an_original_that_was_saved_again_is_found_by_its_thumbnail():
    assert not trace().resaved
    finding = trace(original=saved(photo(), "WEBP", quality=95))
    assert (ids(finding), finding.resaved) == (["01", "02"], True)
    assert "03" not in ids(
        trace(original="03.jpg")
    )  # a stamped file in its place does not frame its recipient
    assert trace(original=saved(attacks.resize(photo(), 0.9), "PNG")).status == "unlisted"


def test_version_1_lines_are_traced():
    copy = saved(marker().embed(photo(), PAYLOAD, check=False)[100:250, 200:420], "PNG")
    original = saved(photo(), "BMP")
    assert ids(trace(copy, original, manifest=VERSION_1)) == [PAYLOAD.hex()]
    line = json.loads(VERSION_1.read_text()) | {"source_sha256": hashlib.sha256(original).hexdigest()}
    Path("old.jsonl").write_text(json.dumps(line) + "\n")
    finding = trace(copy, original, manifest="old.jsonl")
    assert (finding.resaved, finding.recipients[0].records[0].path) == (False, "coffee.png")


def test_an_altered_record_names_no_one():
    Path("sales.jsonl").write_text(Path("sales.jsonl").read_text().replace('"Ada"', '"Eve"'))
    assert ids(trace()) == ["02"]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_registry_says_which_records_are_revoked(kind, request):
    location = "fleet.db" if kind == "sqlite" else request.getfixturevalue("postgres").new_database()
    with Registry(location, create=True) as registry:
        registry.add_manifest("sales.jsonl", KEY)
        registry.withdraw(b"\2", KEY)
        for original in ("photo.jpg", saved(photo(), "PNG")):
            finding = lumamark.trace(
                "leak.jpg", original, [Key.from_seed(b"newer"), KEY], registry, threads=1
            )
            statuses = {each.payload: each.records[0].status for each in finding.recipients}
            assert statuses == {b"\1": "listed", b"\2": "revoked"}


def test_each_page_of_a_copy_is_tried():
    pages = [Image.new("L", (64, 64)), opened(Path("leak.jpg").read_bytes())]
    finding = trace(saved(pages[0], "TIFF", save_all=True, append_images=pages[1:]))
    assert (ids(finding), finding.copy.page) == (["01", "02"], 2)


def test_bad_input_is_refused_by_its_cause(monkeypatch):
    for key in (KEY.for_reader(), KEY.for_device(7)):
        with pytest.raises(InputError, match="only the fleet key traces"):
            trace(key=key)
    with pytest.raises(InputError, match="the copy: is too small"):
        trace(saved(photo()[:31], "PNG"))
    with pytest.raises(InputError, match="not an array"):
        trace(photo())
    for words, cause in [
        (("leak.jpg", *USUAL[:4]), "--manifest or --registry"),
        (("sales.jsonl", *USUAL), "sales.jsonl: "),
        (("leak.jpg", "--original", "absent.jpg", *USUAL[2:]), "absent.jpg: "),
        (("leak.jpg", *USUAL, "--model", "dari"), "only marks of the model lattice"),
    ]:
        done = run("trace", *words)
        assert done.exit_code == 2 and cause in done.stderr
    monkeypatch.setattr(recipients, "MAX_RECORDS", 2)
    with pytest.raises(LimitError, match=r"photo\.jpg: .* more than"):
        trace()

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from lumamark import Key
from lumamark.cli.main import main
from tests.runtime.files.samples import KEY, marker, opened, photo, saved, small, with_moved_mark, write_tree
from tests.runtime.provenance.certificates import write_credentials

UUID = "123E4567-e89b-12d3-a456-426614174000"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LUMAMARK_KEY", "key")
    KEY.save("key")
    Path("in.jpg").write_bytes(saved(small(), "JPEG", quality=92))


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def records(*arguments, status=0):
    return [json.loads(line) for line in run(*arguments, "--json", status=status).stdout.splitlines()]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (["--payload", "00FF"], "00ff"),
        (["--payload", UUID], UUID.replace("-", "").lower()),
        (["--text", "né"], "6ec3a9"),
        ([], None),
    ],
)
def test_the_printed_id_is_the_one_read(option, expected):
    printed = run("embed", "in.jpg", "-o", "new/Été 1.PNG", *option).stdout.split()[-1]
    assert printed == expected or (expected is None and len(printed) == 16)
    assert f"carries {printed}" in run("verify", "new/Été 1.PNG").stdout


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (["--payload", "abc"], "even number of hex digits"),
        (["--payload", "00", "--text", "a"], "not both"),
        (["--text", "x" * 33], "32"),
        (["--text", ""], "32"),
        (["--strength", "0"], "strength"),
        (["--model", "nothing"], "nothing"),
        (["--backend", "abacus"], "abacus"),
        (["--key", "in.jpg"], "not a lumamark key file"),
        (["--key", "missing"], "missing: cannot read"),
        (["--c2pa"], "needs --c2pa-cert"),
        (["--c2pa-cert", "chain.pem"], "need --c2pa"),
    ],
)
def test_bad_options_write_nothing(option, cause):
    assert cause in run("embed", "in.jpg", "-o", "out.jpg", *option, status=2).stderr
    assert not Path("out.jpg").exists()


def test_an_output_is_replaced_only_by_force_and_a_marked_input_never():
    run("embed", "in.jpg", "-o", "out.jpg", "--payload", "01")
    assert "--force" in run("embed", "in.jpg", "-o", "out.jpg", "--payload", "02", status=2).stderr
    assert records("verify", "out.jpg")[0]["payload"] == "01"
    run("embed", "in.jpg", "-o", "out.jpg", "--payload", "0202", "--force")
    assert (
        "out.jpg: already carries the ID 0202" in run("embed", "out.jpg", "-o", "twice.jpg", status=2).stderr
    )


def test_standard_input_and_output():
    piped = run(
        "embed", "-", "-o", "-", "--text", "hi", "--format", "webp", input=Path("in.jpg").read_bytes()
    )
    assert opened(piped.stdout_bytes).format == "WEBP"
    assert "6869" in piped.stderr
    assert '-: carries 6869 "hi"' in run("verify", "-", input=piped.stdout_bytes).stdout
    assert "standard input: the file is empty" in run("verify", "-", input=b"", status=2).stderr


def test_the_exit_status_is_the_worst_of_all_inputs():
    run("embed", "in.jpg", "-o", "out.jpg")
    assert [each["found"] for each in records("verify", "out.jpg", "in.jpg", "-j1", status=1)] == [
        True,
        False,
    ]
    missing, found = records("verify", "no\nfile.jpg", "out.jpg", "-j1", status=2)
    assert (missing["path"], missing["found"], found["error"]) == ("no\nfile.jpg", False, None)
    assert run("verify", "no\nfile.jpg", status=2).stderr.count("\n") == 1


def test_keys_can_be_rotated():
    Key.from_seed(b"new").save("new")
    run("embed", "in.jpg", "-o", "out.jpg")
    assert "no mark found" in run("verify", "out.jpg", "--key", "new", "--search", "none", status=1).stdout
    assert f"key {KEY.id}" in run("verify", "out.jpg", "--key", "new", "--key", "key").stdout


def test_all_lists_each_mark_in_a_collage():
    halves = [marker().embed(photo(name)[:400, :500], name.encode()[:6]) for name in ("coffee", "rocket")]
    Path("collage.png").write_bytes(saved(np.hstack(halves), "PNG", compress_level=0))
    (record,) = records("verify", "collage.png", "--all")
    assert {mark["text"] for mark in record["marks"]} == {"coffee", "rocket"}


def test_a_moved_mark_fails_against_the_manifest():
    run("embed", "in.jpg", "-o", "out.png", "--manifest", "ids.jsonl")
    original, marked = (np.asarray(opened(Path(name).read_bytes())) for name in ("in.jpg", "out.png"))
    Path("forged.png").write_bytes(saved(with_moved_mark(original, marked, photo("rocket")), "PNG"))
    assert "a copy of out.png" in run("verify", "out.png", "--manifest", "ids.jsonl").stdout
    run("verify", "forged.png")
    assert "MOVED" in run("verify", "forged.png", "--manifest", "ids.jsonl", status=1).stdout
    (record,) = records("verify", "forged.png", "--manifest", "ids.jsonl", status=1)
    assert (record["found"], record["ok"], record["manifest"]["status"]) == (True, False, "moved")


def test_a_folder_with_c2pa_and_one_bad_file():
    write_tree(Path("photos"), 2)
    Path("photos/bad.png").write_text("text")
    chain, private, authority = write_credentials(Path("pems"))
    embed = ["embed", "photos", "-o", "out", "-j1", "--c2pa", "--c2pa-cert", chain, "--c2pa-key", private]
    assert "2 marked, 1 failed" in run(*embed, status=2).stderr
    assert [each["status"] for each in records(*embed, status=2)] == ["kept", "failed", "kept"]
    verdicts = run(
        "verify", "out", "-j1", "--manifest", "out/manifest.jsonl", "--c2pa-trust", authority
    ).stdout
    assert verdicts.count("signed by Test camera, whom you trust; its binding matches the mark") == 2


def test_verifying_a_jpeg_imports_no_library_that_it_does_not_need():
    run("embed", "in.jpg", "-o", "out.jpg")
    command = [sys.executable, "-X", "importtime", "-m", "lumamark", "verify", "out.jpg"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "imagecodecs", "pillow_heif", "c2pa", "distributed", "tqdm", "cryptography"}


def test_explain_shows_each_stage_and_says_what_to_try():
    KEY.for_device(8).save("other")
    run("embed", "in.jpg", "-o", "out.jpg", "--payload", "00000007aa")
    (read,) = records("verify", "out.jpg", "--explain")
    assert [(stage["stage"], stage["read"]) for stage in read["explain"]["stages"]][-1][1]
    assert read["explain"]["advice"] == []
    shown = run("verify", "in.jpg", "--explain", "--search", "quick", status=1).stdout
    assert all(
        words in shown for words in ("tag checks", " 3 crop, turn, mirror", "--search full", "the key")
    )
    assert (
        "seems to hold 00000007aa" in run("verify", "out.jpg", "--key", "other", "--explain", status=1).stdout
    )


def test_a_failed_embed_has_its_json_line():
    (record,) = records("embed", "absent.jpg", "-o", "out.jpg", status=2)
    assert (record["status"], record["payload"]) == ("failed", None)
    assert "absent.jpg" in record["error"]


def test_verify_names_each_file_that_it_skips_and_reads_a_gif():
    run("embed", "in.jpg", "-o", "leaks/a.png")
    Image.open("leaks/a.png").save("leaks/a.gif")
    Path("leaks/notes.txt").touch()
    done = run("verify", "leaks")
    assert "a.gif: carries" in done.stdout
    assert "notes.txt: skipped" in done.stderr

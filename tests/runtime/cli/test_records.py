"""`embed` and `verify` with each kind of key, and with manifests and a registry."""

import json
import shutil
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

from lumamark.cli.main import main
from tests.runtime.files.samples import saved, small, write_tree
from tests.runtime.records.fleet import FLEET, GATE, OLD_GATE, READER

VIDEO = Path(__file__).parents[1] / "video/golden/stamped.mp4"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LUMAMARK_REGISTRY", raising=False)
    for name, key in {"fleet": FLEET, "gate": GATE, "old": OLD_GATE, "reader": READER}.items():
        key.save(name)
    Path("in.jpg").write_bytes(saved(small(), "JPEG", quality=92))


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def listing(line, status=0):
    return json.loads(run(f"verify {line} --json", status).stdout)["manifest"]


def test_from_a_camera_s_key_to_a_reader_s_verdict(monkeypatch):
    run("embed in.jpg -o a.jpg --key gate --manifest a --field title=Gate --field case=22")
    run("embed in.jpg -o b.jpg --key fleet --manifest b")
    assert stat.S_IMODE(Path("a").stat().st_mode) == 0o600
    said = run("verify a.jpg b.jpg --key reader --manifest a --manifest b -j2").stdout.splitlines()
    time = json.loads(Path("a").read_text())["time"]
    assert "a copy of a.jpg (no edit of " in said[0]
    assert said[0].endswith(f'; device 7 "North gate", {time}, case "22", title "Gate"')
    assert "a copy of b.jpg" in said[1] and "; signed by the fleet key" in said[1]
    assert "no mark found" in run("verify b.jpg --key reader --manifest a --search none", 1).stdout

    run("registry add db a --key reader")
    monkeypatch.setenv("LUMAMARK_REGISTRY", "db")
    assert listing("b.jpg --key fleet", 1)["status"] == "unlisted"
    assert listing("b.jpg --key fleet --manifest b")["received"] is None
    run("registry revoke db --device 7 --key fleet")
    run("embed in.jpg -o c.jpg --key gate --manifest a")
    run("registry add db a --key reader")
    said = run("verify a.jpg c.jpg --key reader -j2", 1).stdout.splitlines()
    assert ("a copy of" in said[0], "REVOKED" in said[1]) == (True, True)


def test_a_version_1_device_key_stamps_and_says_that_it_cannot_sign():
    assert "issue it again" in run("embed in.jpg -o a.jpg --key old --manifest a").stderr
    assert "; unsigned, " in run("verify a.jpg --key old --manifest a").stdout
    assert "1 unsigned and adopted" in run("registry add db a --key fleet").stdout
    assert listing("a.jpg --key reader --registry db")["signer"] == "adopted"
    assert "issue it again" in run("verify a.jpg --key old --registry db", 2).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("embed in.jpg -o out.jpg --key reader --manifest m", "needs a device key or the fleet key"),
        ("embed in.jpg -o out.jpg --key gate --field a=b", "need a manifest"),
        ("embed in.jpg -o out.jpg --key gate --manifest in.jpg", "not a lumamark manifest"),
        ("verify in.jpg --key reader", "a registry or a manifest"),
        ("verify in.jpg --key fleet --registry missing", "missing: cannot use this registry"),
        ("verify in.jpg --key fleet --registry db --manifest m", "not both"),
    ],
)
def test_mistakes_are_named_and_write_nothing(line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run(line, 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_one_id_for_a_folder_names_each_file():
    names = write_tree(Path("in"), 3)
    run("embed in -o out --key fleet --text studio -j1")
    said = run("verify out --key reader --manifest out/manifest.jsonl --json -j1").stdout.splitlines()
    assert [json.loads(line)["manifest"]["path"] for line in said] == names


def test_a_video_is_a_copy_by_its_timeline_or_else_by_its_hash():
    pytest.importorskip("av")
    run(f"embed {VIDEO} -o a.mp4 --key gate --manifest a --preset ultrafast")
    assert listing("a.mp4 --key reader --manifest a")["status"] == "copy"
    with Path(shutil.copy("a.mp4", "b.mp4")).open("ab") as file:
        file.write(b"\0\0\0\x08free")
    assert listing("b.mp4 --key reader --manifest a")["timeline"]["recorded_start_s"] == 0
    Path("a").write_text(Path("a").read_text().splitlines()[-1])  # the record, without its pieces
    assert listing("a.mp4 --key reader --manifest a")["status"] == "copy"
    assert listing("b.mp4 --key reader --manifest a", 1)["status"] == "unsure"

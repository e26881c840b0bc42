"""Manifests that change while they are open, and IDs that many pictures share."""

import fcntl
import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lumamark
from lumamark.errors import FileError, LumamarkError
from lumamark.pixels.luma import Luma
from lumamark.records import Manifest, Record, appending, compare
from lumamark.records import manifest as manifest_module
from lumamark.records.thumbnail import Thumbnail
from lumamark_calibration import attacks
from tests.runtime.files.samples import photo
from tests.runtime.records.fleet import (
    FLEET,
    GATE,
    ID,
    OLD_GATE,
    READER,
    judge,
    line_of,
    marked,
    marker,
    record,
    text_of,
)

OTHERS = text_of(*(record(payload=GATE.prefix + bytes([n])) for n in range(3)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.jsonl"


def replace_file(path, content):
    path.with_suffix(".new").write_bytes(content)
    path.with_suffix(".new").replace(path)


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(1) or real(*given))
    return calls


def test_a_reader_key_believes_only_signed_lines(path, problems):
    altered = line_of(record()) | {"time": "2001-01-01T00:00:00Z"}
    path.write_bytes(text_of(record(OLD_GATE), altered) + b"\0\0\0\n" + OTHERS)
    with Manifest(path, on_problem=problems.append) as manifest:
        assert judge(manifest) is None
        assert sorted(problem.split()[2] for problem in problems) == ["1", "2", "3"]
        for key in (FLEET, GATE, OLD_GATE):
            assert (judge(manifest, key=key).status, judge(manifest, key=key).signer) == ("copy", None)


def test_a_version_1_device_key_claims_no_signer_that_it_cannot_check(path):
    path.write_bytes(text_of(record()))
    with Manifest(path) as manifest:
        listing = judge(manifest, key=OLD_GATE)
    assert (listing.status, listing.device, listing.signer) == ("copy", None, None)


def test_all_of_several_manifests_count(path, tmp_path):
    path.write_bytes(text_of(record()))
    (other := tmp_path / "other").write_bytes(OTHERS)
    for paths in ([path, other], [other, path]):
        with Manifest(paths) as manifest:
            assert judge(manifest).status == "copy"


@pytest.mark.parametrize("write", [Path.write_bytes, replace_file], ids=["in place", "renamed"])
def test_a_reader_follows_the_file(path, write, monkeypatch, problems):
    mine = text_of(record())
    path.write_bytes(OTHERS + mine[:900])  # as a writer leaves it for a moment
    with Manifest(path, on_problem=problems.append) as manifest:
        assert judge(manifest) is None
        parsed = counted(monkeypatch, manifest_module, "parse_line")
        write(path, OTHERS + mine)
        assert manifest.has_id(ID) and len(parsed) == 1
        for content, listed in [
            (OTHERS, False),
            (mine + OTHERS, True),
            (OTHERS * 2, False),
            (b"", False),
            (mine, True),
        ]:
            write(path, content)
            assert (judge(manifest, key=FLEET).status, problems) == ("copy" if listed else "unlisted", [])
        path.unlink()
        with pytest.raises(FileError, match="No such file"):
            judge(manifest)


def test_a_writer_follows_the_name(path):
    with Manifest(path, write=True) as manifest:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        replace_file(path, OTHERS)
        manifest.add(mine := record())
        assert path.read_bytes() == OTHERS + mine.to_bytes()
        path.unlink()
        manifest.add(mine)
        assert path.read_bytes() == mine.to_bytes() and judge(manifest)


def test_a_line_is_written_again_if_the_file_is_replaced_meanwhile(path, monkeypatch):
    path.write_bytes(OTHERS)
    replacements = [OTHERS]
    monkeypatch.setattr(os, "fsync", lambda _: replacements and replace_file(path, replacements.pop()))
    appending.append(path, mine := text_of(record()))
    assert path.read_bytes() == OTHERS + mine


def test_writers_share_a_manifest(path, problems):
    def write(number):
        with Manifest(path, write=True) as manifest:
            for count in range(10):
                manifest.add(record(payload=GATE.prefix + bytes([number, count])))

    with Manifest(path, write=True, on_problem=problems.append) as first, ThreadPoolExecutor(3) as threads:
        list(threads.map(write, range(3)))
        assert all(first.has_id(GATE.prefix + bytes([n, c])) for n in range(3) for c in range(10))
    assert not problems


def test_a_stuck_writer_is_named(path, monkeypatch):
    monkeypatch.setattr(appending, "LOCK_WAIT_S", 0.05)
    with path.open("w") as file, pytest.raises(FileError, match="another program has kept it locked"):
        fcntl.flock(file, fcntl.LOCK_EX)
        Manifest(path, write=True)


def test_a_full_disk_is_an_error_and_spoils_no_later_line(path, problems):
    path.write_bytes(OTHERS)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Manifest(path, write=True, on_problem=problems.append) as manifest:
        mine = record()
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(OTHERS) + 100, limits[1]))
        try:
            with pytest.raises(FileError, match="too large"):
                manifest.add(mine)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        manifest.add(mine)
    assert path.read_bytes() == OTHERS + mine.to_bytes()


def test_the_right_one_of_many_pictures_with_one_id_is_found_by_few_comparisons(path, monkeypatch):
    burst = {f"burst{n}": photo()[:, 20 * n : 20 * n + 540] for n in range(3)}
    scenes = [
        photo(name)[20 * n :, 15 * n :][:300] for name in ("astronaut", "rocket", "camera") for n in range(7)
    ]
    pictures = {**burst, **{f"scene{n}": scene for n, scene in enumerate(scenes)}, "cat": photo("chelsea")}
    records = (
        Record.sign(GATE, ID, Thumbnail.of(Luma.of_image(picture)), path=name, sha256=f"{n:02x}" * 32)
        for n, (name, picture) in enumerate(pictures.items())
    )
    path.write_bytes(text_of(*records))
    compared = counted(monkeypatch, compare, "compare")
    with Manifest(path) as manifest:
        for number, (name, picture) in enumerate(burst.items()):
            stamped = marker(GATE).embed(picture, ID, check=False)
            assert judge(manifest, stamped, sha256=f"{number:02x}" * 32).path == name
            assert judge(manifest, attacks.long_side(stamped, 450)[:, ::-1]).path == name
        assert len(compared) == 6
        crop = judge(manifest, attacks.rotate(marked("chelsea"), 10)[30:, 100:], READER)
        assert (crop.status, crop.path) == ("copy", "cat")
        assert judge(manifest, marked("brick")).status == "moved"
        assert len(compared) <= 6 + 2 * 9


def test_a_path_in_place_of_open_records_is_named():
    with pytest.raises(LumamarkError, match=r"sales\.jsonl: open these records first"):
        lumamark.trace(b"", b"", FLEET, "sales.jsonl")
    with pytest.raises(LumamarkError, match="open these records first"):
        next(lumamark.folders.verify_paths(lumamark.folders.Workers(FLEET), [], manifest="sales.jsonl"))

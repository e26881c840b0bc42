import hashlib
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from lumamark.errors import FileError, InputError, ModelError
from lumamark.folders import Workers, embed_folder, verify_paths
from lumamark.folders.workers import Job
from lumamark.pipeline import stamping
from lumamark.provenance import Manifest
from tests.runtime.files.samples import KEY, saved, small, write_tree
from tests.runtime.folders.checks import assert_complete, files_in, lines_of, wait_until

ONE = Workers(KEY, jobs=1)


def statuses(outcomes):
    return {outcome.path.name: outcome.status for outcome in outcomes}


def test_the_tree_is_mirrored_and_a_bad_file_stops_nothing(tmp_path):
    names = write_tree(tmp_path / "in", 3)
    (tmp_path / "in" / "001 cut.JPG").write_bytes(saved(small(), "JPEG")[:2000])
    (tmp_path / "in" / "notes.txt").touch()
    (tmp_path / "in" / "._000.jpg").touch()
    (tmp_path / "in" / "gone.png").symlink_to("nowhere")
    os.mkfifo(tmp_path / "in" / "pipe.jpg")
    outcomes = list(embed_folder(Workers(KEY, jobs=2), tmp_path / "in", tmp_path / "out"))
    assert statuses(outcomes) == {
        **dict.fromkeys(["000.jpg", "001.jpg", "002.jpg"], "marked"),
        **dict.fromkeys(["001 cut.JPG", "gone.png"], "failed"),
        **dict.fromkeys(["notes.txt", "pipe.jpg"], "skipped"),
    }
    assert "001 cut.JPG: a damaged or truncated JPEG" in str(outcomes[1].error)
    assert_complete(tmp_path / "out", names)
    with Manifest(tmp_path / "out" / "manifest.jsonl") as manifest:
        read = [
            each for each in verify_paths(ONE, [tmp_path / "out"], manifest=manifest) if each.status == "read"
        ]
    assert [each.report.listings[0].path for each in read if each.report] == names


def test_a_second_run_does_only_what_is_missing_with_the_same_ids(tmp_path):
    names, out = write_tree(tmp_path / "in", 3), tmp_path / "in" / "marked"
    list(embed_folder(ONE, tmp_path / "in", out))
    lines = lines_of(out)
    (out / "002.jpg").rename(out / ".lumamark-0123.part")
    again = statuses(embed_folder(ONE, tmp_path / "in", out))
    assert again == {"000.jpg": "kept", "001.jpg": "kept", "002.jpg": "marked"}
    assert set(statuses(embed_folder(ONE, tmp_path / "in", out, overwrite=True)).values()) == {"marked"}
    assert lines_of(out) == lines
    assert_complete(out, names)


def test_another_picture_under_an_old_name_is_not_taken_for_done(tmp_path):
    write_tree(tmp_path / "in", 1)
    (first,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out")
    (tmp_path / "in" / "000.jpg").write_bytes(saved(small(), "JPEG"))
    (refused,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out")
    assert "already exists" in str(refused.error)
    (forced,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out", overwrite=True)
    assert [line["id"] for line in lines_of(tmp_path / "out")] == [first.payload.hex(), forced.payload.hex()]
    assert first.payload != forced.payload


def test_an_output_that_is_not_the_stamped_file_is_not_taken_for_done(tmp_path):
    write_tree(tmp_path / "in", 1)
    (first,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out")
    stamped = first.output.read_bytes()
    for other in (stamped[:-100], first.path.read_bytes()):
        first.output.write_bytes(other)
        (refused,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out")
        assert "not the file that was stamped" in str(refused.error)
    (forced,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out", overwrite=True, quality=80)
    (kept,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out")
    assert (forced.payload, kept.payload, kept.status) == (first.payload, first.payload, "kept")
    assert lines_of(tmp_path / "out")[-1]["sha256"] == hashlib.sha256(first.output.read_bytes()).hexdigest()
    (refused,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out", fields={"customer": "another"})
    assert "already exists" in str(refused.error)


def test_a_run_that_wrote_version_1_lines_resumes_by_the_mark(tmp_path):
    write_tree(tmp_path / "in", 1)
    (first,) = embed_folder(ONE, tmp_path / "in", tmp_path / "out")
    released = json.loads((Path(__file__).parents[1] / "provenance/golden/manifest-v1.jsonl").read_text())
    released |= {name: lines_of(tmp_path / "out")[0][name] for name in ("id", "path", "source_sha256")}
    (tmp_path / "out" / "manifest.jsonl").write_text(json.dumps(released) + "\n")
    assert statuses(embed_folder(ONE, tmp_path / "in", tmp_path / "out")) == {"000.jpg": "kept"}
    first.output.write_bytes(first.path.read_bytes())
    assert statuses(embed_folder(ONE, tmp_path / "in", tmp_path / "out")) == {"000.jpg": "failed"}


def test_one_run_at_a_time_writes_a_folder(tmp_path):
    write_tree(tmp_path / "in", 2)
    with closing(embed_folder(ONE, tmp_path / "in", tmp_path / "out")) as first:
        next(first)
        with pytest.raises(FileError, match="another run"):
            next(embed_folder(ONE, tmp_path / "in", tmp_path / "out"))


def test_the_line_is_on_disk_before_the_file_is_begun(tmp_path, monkeypatch):
    names, seen = write_tree(tmp_path / "in", 2), []
    monkeypatch.setattr(
        stamping, "write_file", lambda *_, **__: seen.append(lines_of(tmp_path / "out")[-1]["path"])
    )
    list(embed_folder(ONE, tmp_path / "in", tmp_path / "out"))
    assert seen == names


def test_kill_9_leaves_no_file_without_its_line_and_no_process(tmp_path):
    names, out = write_tree(tmp_path / "in", 24), tmp_path / "out"
    KEY.save(tmp_path / "key")
    command = [sys.executable, "-m", "lumamark", "embed", "in", "-o", "out", "--key", "key", "--jobs", "2"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: len(lines_of(out)) >= 3)
            children = psutil.Process(run.pid).children()
        finally:
            run.kill()

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert len(children) >= 2
    wait_until(lambda: not any(map(is_alive, children)))
    before = lines_of(out)
    assert len(before) < len(names)
    assert {name for name in files_in(out) if name.endswith(".jpg")} <= {line["path"] for line in before}
    list(embed_folder(ONE, tmp_path / "in", out))
    assert lines_of(out)[: len(before)] == before
    assert_complete(out, names)


def length_or_crash(marker, data):
    if data == b"crash":
        os._exit(1)
    return 1 // len(data)


def test_a_file_that_kills_its_worker_fails_alone():
    jobs = [Job(None, data) for data in (b"a", b"crash", b"", b"b")]
    first, crashed, faulty, last = (value for _, value in Workers(KEY, jobs=2).run(length_or_crash, jobs))
    assert (first, last) == (1, 1)
    assert isinstance(crashed, FileError)
    assert "died" in str(crashed)
    assert "ZeroDivisionError" in str(faulty)


def test_what_no_file_could_survive_stops_the_run(tmp_path):
    write_tree(tmp_path / "in", 2)
    with pytest.raises(ModelError):
        list(embed_folder(Workers(KEY, model="no such model", jobs=1), tmp_path / "in", tmp_path / "out"))
    with pytest.raises(InputError, match="32"):
        list(embed_folder(ONE, tmp_path / "in", tmp_path / "out", bytes(33)))
    for target in (tmp_path / "in", tmp_path):
        with pytest.raises(InputError, match="must not be the input"):
            list(embed_folder(ONE, tmp_path / "in", target, overwrite=True))


def test_a_folder_without_pictures_is_an_error(tmp_path):
    (outcome,) = verify_paths(ONE, [tmp_path])
    assert "holds no picture" in str(outcome.error)


def test_force_replaces_no_original_in_a_nested_output_folder(tmp_path):
    write_tree(tmp_path / "in", 1)
    (tmp_path / "in" / "2024").mkdir()
    (original := tmp_path / "in" / "2024" / "000.jpg").write_bytes(before := saved(small(), "JPEG"))
    skipped, refused = embed_folder(ONE, tmp_path / "in", original.parent, overwrite=True)
    assert (skipped.path, skipped.status) == (original, "skipped")
    assert "never overwritten" in str(refused.error)
    assert original.read_bytes() == before


def test_force_replaces_no_input_that_is_linked_into_the_output(tmp_path):
    write_tree(tmp_path / "in", 1)
    (tmp_path / "out").mkdir()
    (original := tmp_path / "out" / "000.jpg").write_bytes(before := saved(small(), "JPEG"))
    (tmp_path / "in" / "later.jpg").symlink_to(original)
    outcomes = statuses(embed_folder(ONE, tmp_path / "in", tmp_path / "out", overwrite=True))
    assert outcomes == {"000.jpg": "failed", "later.jpg": "marked"}
    assert original.read_bytes() == before


def test_a_folder_that_cannot_be_written_stops_nothing_else(tmp_path):
    write_tree(tmp_path / "in", 3)
    (tmp_path / "in" / "z.jpg").write_bytes(saved(small(), "JPEG"))
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "sub").symlink_to("sub")
    outcomes = statuses(embed_folder(ONE, tmp_path / "in", tmp_path / "out"))
    assert "failed" in outcomes.values()
    assert outcomes["z.jpg"] == "marked"

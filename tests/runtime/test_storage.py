import io
import os
from pathlib import Path

import pytest

from lumamark import LumamarkError
from lumamark.storage import (
    Inputs,
    atomic_output,
    check_target,
    guarding_inputs,
    read_file,
    read_stream,
    write_file,
)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    target = tmp_path / "file"
    write_file(target, b"old")
    with pytest.raises(KeyboardInterrupt), atomic_output(target, overwrite=True) as scratch:
        scratch.write_bytes(b"half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    target = tmp_path / "file"
    with pytest.raises(LumamarkError, match="already exists"), atomic_output(target):
        target.write_bytes(b"theirs")
    assert target.read_bytes() == b"theirs"


def test_a_path_through_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LumamarkError, match="inside: cannot write"):
        write_file(tmp_path / "file" / "inside", b"")


@pytest.mark.parametrize("size", [0, 1, 200_000])
def test_a_pipe_is_read_whole_up_to_the_limit(size):
    data = bytes(range(250)) * (size // 250) + bytes(size % 250)
    assert read_stream(io.BytesIO(data), size) == data
    assert read_stream(io.BytesIO(data + b"!"), size) is None


def test_reading_asks_for_no_more_memory_than_the_file_needs(tmp_path):
    (tmp_path / "file").write_bytes(b"small")
    assert read_file(tmp_path / "file", 1 << 60, "picture") == b"small"
    with pytest.raises(LumamarkError, match="larger than the 4 bytes"):
        read_file(tmp_path / "file", 4, "picture")


@pytest.mark.parametrize("name", ["a", "./a", "missing/../a", "new/er/../../a", "link", "hard", "here/a"])
def test_an_input_is_not_replaced_under_any_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("a").write_bytes(b"input")
    Path("link").symlink_to("a")
    Path("here").symlink_to(".")
    os.link("a", "hard")
    for sources in (["a"], ["link"], [Inputs(["a"])]):
        with pytest.raises(LumamarkError, match="is the input"):
            check_target(name, True, *sources)
    with pytest.raises(LumamarkError, match="is the input"):
        write_file(name, b"output", overwrite=True, sources=["a"])
    with (
        guarding_inputs(),
        pytest.raises(LumamarkError, match="is the input"),
        atomic_output(name, overwrite=True),
    ):
        read_file("link", 10, "key file")
    assert Path("a").read_bytes() == b"input"
    assert not list(tmp_path.glob("**/*.part"))


def test_a_cache_that_was_read_can_be_renewed(tmp_path):
    write_file(cache := tmp_path / "cache", b"old")
    with guarding_inputs():
        read_file(cache, 10, "cache", replaceable=True)
        write_file(cache, b"new", overwrite=True)
    assert cache.read_bytes() == b"new"


def test_only_a_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to(tmp_path)
    for name in ("pipe", "link"):
        with pytest.raises(LumamarkError, match="a folder, a device or a pipe"):
            write_file(tmp_path / name, b"", overwrite=True)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(
    ("source", "replaced", "expected"),
    [
        (0o600, 0o644, 0o600),
        (0o644, 0o600, 0o600),
        (0o640, 0o644, 0o640),
        (0o400, 0o644, 0o600),
        (0o444, 0o777, 0o644),
    ],
)
def test_an_output_is_as_private_as_its_source_and_what_it_replaces(
    tmp_path, usual_umask, source, replaced, expected
):
    for name, mode in (("source", source), ("target", replaced)):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    with atomic_output(tmp_path / "target", overwrite=True, sources=[tmp_path / "source"]) as scratch:
        assert scratch.stat().st_mode & 0o777 == expected
    assert (tmp_path / "target").stat().st_mode & 0o777 == expected


def test_one_groups_file_is_not_opened_to_another(tmp_path, usual_umask):
    (source := tmp_path / "source").touch(0o640)
    others = {1, 2} if os.geteuid() == 0 else set(os.getgroups())
    if not (others := others - {source.stat().st_gid}):
        pytest.skip("needs root, or a user in two groups")
    os.chown(source, -1, others.pop())
    write_file(tmp_path / "target", b"", sources=[source])
    assert (tmp_path / "target").stat().st_mode & 0o777 == 0o600

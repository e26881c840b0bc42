import io

import pytest

from lumamark import LumamarkError
from lumamark.storage import atomic_output, read_file, read_stream, write_file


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

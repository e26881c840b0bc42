import re

from click.testing import CliRunner

from lumamark_calibration.bench.files import speed
from lumamark_calibration.bench.files.command import files
from tests.runtime.files.samples import photo, saved


def test_the_tables_are_filled_from_real_runs(tmp_path, monkeypatch):
    for name in ("coffee", "rocket"):
        (tmp_path / f"{name}.png").write_bytes(saved(photo(name), "PNG"))
    monkeypatch.setattr(speed, "_WIDTH", 400)
    monkeypatch.setattr(speed, "_HEIGHT", 300)
    parts = ["--part", "jpeg", "--part", "folder", "--count", "2"]
    monkeypatch.setattr(speed, "usable_cores", lambda: 2)
    output = CliRunner().invoke(files, [str(tmp_path), *parts], catch_exceptions=False).output
    assert re.search(r"rocket +\| \d+( +\| \d+ \([\d.]+x\)){2} +\| [+-]", output)
    assert re.search(r"\| 2 +\| [\d.]+ ", output)

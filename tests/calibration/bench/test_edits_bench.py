import re

from click.testing import CliRunner

from lumamark_calibration import suite
from lumamark_calibration.bench.edits import cases
from lumamark_calibration.bench.edits.command import edits
from tests.runtime.files.samples import photo, saved


def test_the_tables_are_filled_from_real_runs(tmp_path, monkeypatch):
    for name in ("coffee", "astronaut"):
        (tmp_path / f"{name}.png").write_bytes(saved(photo(name), "PNG"))
    for tier, names in {"everyday": ["none"], "hard": [], "extreme": []}.items():
        monkeypatch.setitem(suite.TIERS, tier, suite.select(names))
    monkeypatch.setattr(cases, "HONEST", {})
    monkeypatch.setattr(cases, "FORGERIES", {"meme text": cases.FORGERIES["meme text"]})
    output = CliRunner().invoke(edits, [str(tmp_path), "--jobs", "1"], catch_exceptions=False).output
    assert re.search(r"honest: everyday +\| 2 +\| 0 ", output)
    assert re.search(r"forged: meme text +\| 0 +\| 2 ", output)
    assert re.search(r"\| moved mark +(\| 0 +){3}\| [12] ", output)
    assert re.search(r"comparing the marked picture +\| \d+", output)

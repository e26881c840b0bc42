import re

import pytest
from click.testing import CliRunner

from lumamark import LumamarkError
from lumamark_calibration.bench import command, processes
from lumamark_calibration.bench.child import Children

COST = r" +\| [\d.]+ s, \d+ MB"


def test_a_child_gets_its_folder_and_environment_and_must_end_as_expected(tmp_path):
    children = Children(tmp_path, 2, {"WORD": "ran "})
    children.python("-c", "import os; open('log', 'a').write(os.environ['WORD']); exit(1)", status=1)
    assert (tmp_path / "log").read_text() == "ran ran "
    with pytest.raises(LumamarkError, match=r"exit status 2.*absent\.key"):
        children.lumamark("verify photo.jpg --key absent.key")


def test_the_tables_are_filled_from_real_runs(monkeypatch):
    monkeypatch.setattr(processes, "SIZES", dict.fromkeys(processes.SIZES, (240, 160)))
    monkeypatch.setattr(processes, "FILES", [("12 MP", "CMYK", "jpg")])
    monkeypatch.setattr(processes, "_OTHERS", [processes._OTHERS[1], *processes._OTHERS[4:8]])
    monkeypatch.setattr(processes, "MANIFEST_LINES", 3)
    monkeypatch.setattr(processes, "_FIRST_RUNS", processes._FIRST_RUNS[-1:])
    options = ["--repeats=1", "--part=files", "--part=others", "--part=first-run"]
    output = CliRunner().invoke(command.processes, options, catch_exceptions=False).output
    assert re.search(rf"240x160 CMYK .jpg .*({COST}){{2}}", output)
    assert re.search(f"restore, that file{COST}", output)
    assert len(re.findall(f"seal, 12 MP PNG{COST}", output)) == 3

import re

import pytest
from click.testing import CliRunner

from lumamark_calibration import suite
from lumamark_calibration.bench.records.command import records
from tests.runtime.files.samples import photo, saved


@pytest.fixture
def bench(tmp_path):
    for name in ("coffee", "rocket"):
        (tmp_path / f"{name}.png").write_bytes(saved(photo(name), "PNG"))
    return lambda options: (
        CliRunner().invoke(records, [str(tmp_path), *options.split()], catch_exceptions=False).output
    )


def test_the_tables_are_filled_from_real_runs(bench):
    output = bench("--part capture --part shared-id --part scale --records 20 --signed 10 --pictures 8")
    assert re.search(r"line, bytes +\| \d,\d{3} ", output)
    assert re.search(r"resized +\| 8 of 8", output)
    assert re.search(r"a lookup, ms( +\| [\d.]+){3}", output)


def test_true_copies_and_moved_marks_are_counted(bench, monkeypatch):
    for tier, name in [("everyday", "mirror"), ("hard", "jpeg-30")]:
        monkeypatch.setitem(suite.TIERS, tier, suite.select([name]))
    assert re.search(r"everyday +\| 2 of 2 +\| 0 of 2", bench("--part verdicts"))


@pytest.mark.usefixtures("postgres")  # to skip where there is none
def test_no_delivered_picture_lacks_its_record_after_a_kill_and_a_crash(bench):
    output = bench("--part failover --pictures 32")
    assert re.search(r"delivered +\| 32 .*\n.*without a record +\| 0 ", output)
    assert "after status 503" in output

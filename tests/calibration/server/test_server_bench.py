import re
from collections import Counter

import numpy as np
from click.testing import CliRunner
from skimage import data

from lumamark import Key
from lumamark.cli.main import main
from lumamark_calibration.bench.server import soak
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.support import marker


def test_a_short_run_prints_every_table_and_finds_no_fault():
    result = CliRunner().invoke(main, ["bench", "server", "--requests", "150", "--workers", "2"])
    assert result.exit_code == 0, result.output
    assert re.search(r"\| verify 1920x1080 +\| 15 +\| \d", result.stdout)
    assert re.search(r"\| served, 8 clients +\| \d", result.stdout)
    assert re.search(r"\| all +\| 150 +\| [\d, ]+\| 0 +\| 0 +\|", result.stdout)
    assert re.search(r"\| 1 client, verify 1920x1080 +(\| [\d.]+ +){3}\| 0 +\|", result.stdout)
    assert re.search(r"\d+ stalled in the upload, \d+ left before the answer", result.stdout)


def test_the_soak_notices_wrong_answers(tmp_path):
    Key.generate().save(tmp_path / "other.key")
    mix = soak.Mix(marker(), data.coffee(), "token", np.random.default_rng(0))
    with serving(["--key", tmp_path / "other.key", "--workers", 1]) as server:
        outcome = soak.soak(server, mix, requests=8, clients=2)
    assert outcome.statuses["marked"] == Counter({200: outcome.wrong["marked"]})
    assert len(outcome.memory_mb) == soak.STAGES

from dataclasses import replace
from pathlib import Path

import pytest
from skimage import data

import lumamark
from lumamark.errors import LumamarkError
from lumamark_calibration.bench.checkout import timing


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(timing, "SIZES", dict.fromkeys(timing.SIZES, (600, 400)))


def test_both_checkouts_are_timed_and_a_wrong_verdict_is_not(tmp_path):
    frame, jpeg = timing.PARTS["threads"][1], timing.PARTS["jpeg"][0]
    cases = [replace(case, turns=1) for case in (frame, jpeg, timing.Case("unmarked", "found", "2.npy"))]
    rows = timing.rows(data.coffee(), Path(lumamark.__file__).parents[1], cases, tmp_path)
    for note in ("as with one", "Pillow's recode"):
        _, this_ms, other_ms, _, said = next(rows)
        assert min(float(each.replace(",", "")) for each in (this_ms, other_ms)) > 0 and note in said
    with pytest.raises(LumamarkError, match="could not run 'unmarked'"):
        next(rows)

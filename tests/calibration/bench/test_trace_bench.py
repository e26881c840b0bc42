from click.testing import CliRunner
from PIL import Image
from skimage import data

from lumamark_calibration.bench.tracing import accuracy, leaks, speed
from lumamark_calibration.bench.tracing.command import trace


def test_the_benchmark_counts_culprits_and_times_them(tmp_path, monkeypatch):
    monkeypatch.setattr(accuracy, "LEAKS", {"five": leaks.LEAKS["five"]})
    monkeypatch.setattr(speed, "_PHOTOS", 1)
    monkeypatch.setattr(speed, "_TIMED", ("five",))
    for name in ("coffee", "astronaut"):
        Image.fromarray(getattr(data, name)()).save(tmp_path / f"{name}.png")
    options = ["--recipients", "10", "--jobs", "1", "--part", "leaks", "--part", "speed"]
    lines = CliRunner().invoke(trace, [str(tmp_path), *options], catch_exceptions=False).stdout.splitlines()
    rows = {
        cells[1].strip(): [cell.strip() for cell in cells[2:-1]]
        for line in lines
        if (cells := line.split("|"))[1:]
    }
    assert rows["five"][2:] == ["2 of 2", "0"]
    assert float(rows["trace, five"][0]) > 0

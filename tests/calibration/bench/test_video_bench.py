import re

from click.testing import CliRunner

from lumamark_calibration.bench.video import cameras, command
from tests.runtime.video.footage import pan, write_clip


def test_the_tables_are_filled_from_real_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "_STREAMS", [("p010", 320, 240)])
    monkeypatch.setattr(cameras, "BITRATES", [500_000])
    clip = write_clip(tmp_path / "pan.mp4", pan(25))
    output = (
        CliRunner().invoke(command.video, [str(clip), "--scored-frames=1"], catch_exceptions=False).output
    )
    assert re.search(r"pan.mp4 +\| [89]\d\.\d +\| ([12])/\1", output)
    assert re.search(r"320x240 p010( +\| [\d.]+){5}", output)
    assert re.search(r"pan.mp4 +\| 3.00( +\| [\d.]+){4}", output)
    assert re.search(r"hand-held +\| \d+ +\| -?\d+\.\d%", output)
    assert re.search(r"hand-held +\| ([12])/\1, 8/8", output)

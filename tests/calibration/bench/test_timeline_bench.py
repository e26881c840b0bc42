from click.testing import CliRunner

from lumamark_calibration.bench.timeline.command import timeline
from tests.runtime.video.footage import pan, write_clip


def test_the_benchmark_scores_each_kind_of_change(tmp_path):
    clips = [
        str(write_clip(tmp_path / f"{name}.mp4", pan(30, name, 4), rate=6))
        for name in ("coffee", "astronaut")
    ]
    options = "--encoded 0 --spliced 1 --rounds 1 --part splices --part paints --preset veryfast"
    done = CliRunner().invoke(timeline, [*clips, *options.split()], catch_exceptions=False)
    header, *_, totals = (
        [cell.strip() for cell in line.split("|")] for line in done.stdout.splitlines() if "|" in line
    )
    scores = dict(zip(header, totals, strict=True))
    assert [scores[each] for each in ("cut", "repeat", "insertion", "only paint")] == ["2/2"] * 4

import cv2
import pytest
from click.testing import CliRunner
from skimage import data

from lumamark.cli.main import main
from lumamark_calibration.demo import demo


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for load in (data.chelsea, data.coffee):
        cv2.imwrite(str(folder / f"{load.__name__}.png"), load()[..., ::-1])
    return folder


def run(*arguments, command=main):
    return CliRunner().invoke(command, list(map(str, arguments)))


def rows(output):
    cells = [
        [cell.strip() for cell in line.strip("|").split("|")] for line in output.splitlines() if "|" in line
    ]
    return {first: rest for first, *rest in cells}


def test_calibrate_finds_the_lowest_strength_that_reads(photos, tmp_path):
    result = run("calibrate", photos, "--attack", "jpeg-50", "--plot", tmp_path / "plot.png", "--jobs", 1)
    assert result.exit_code == 0, result.output
    chosen = float(result.output.split("--strength ")[1])
    rates = {float(first): rest[0] for first, rest in rows(result.output).items() if first[0].isdigit()}
    weaker = max(strength for strength in rates if strength < chosen)
    assert (rates[chosen], chosen / weaker < 1.15) == ("100.0%", True)
    assert rates[weaker] != "100.0%"
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10
    assert run("calibrate", photos, "--plot", tmp_path / "plot.png").exit_code == 2


def test_the_robustness_benchmark_beside_its_peers(photos, tmp_path):
    pytest.importorskip("imwatermark", reason="`make test` installs the peers")
    peers = [word for peer in ("dwtDct", "rivaGan", "blind-watermark") for word in ("--peer", peer)]
    chosen = ("--match", "chelsea*", "--attack", "none", "--attack", "mirror")
    result = run("bench", "robustness", photos, *chosen, *peers, "--plot", tmp_path / "plot.png")
    assert result.exit_code == 0, result.output
    table = rows(result.output)
    assert [table["none"][0], *table["none"][2:]] == ["100.0"] * 3
    assert (table["mirror"][0], table["mirror"][3]) == ("100.0", "0.0")
    assert float(table["lumamark, 8 bytes"][0]) > float(table["blind-watermark"][0])
    assert (tmp_path / "plot.png").exists()


def test_the_threat_benchmark_on_two_workers(photos):
    result = run("bench", "threats", photos, "--jobs", 2)
    assert rows(result.output)["add it to another picture"][0] == "2 of 2"


def test_the_false_accept_benchmark(photos):
    table = rows(run("bench", "false-accepts", photos, "--trials", 9, "--jobs", 1).output)
    assert [(table[kind][0], table[kind][2]) for kind in ("unmarked", "wrong key", "damaged mark")] == [
        ("3", "0")
    ] * 3
    assert int(table["10"][2]) > 0


def test_the_demo(tmp_path):
    result = run("-o", tmp_path / "demo.png", command=demo)
    assert (
        result.exit_code == 0 and "EDITED" in result.output and 'device 7 "North gate", 20' in result.output
    )
    assert cv2.imread(str(tmp_path / "demo.png")).shape[1] > 1000

import re

import cv2
import numpy as np
import pytest
import skimage.data
from click.testing import CliRunner

from lumamark import files, rdh
from lumamark.cli.main import main
from lumamark.rdh.lasso import Lasso
from lumamark_calibration.bench.rdh import penalty, plain, speed

TEXTURE = skimage.data.brick()[:128, :128]


def test_plain_embedding_refuses_what_cannot_fit_and_loses_to_many_histograms():
    picture = skimage.data.camera()[100:356, 100:356]
    small, large, too_large = plain.embed_plainly(picture, None, [4000, 40_000, picture.size])
    assert too_large is None
    # Half of the bits are ones, and each of those changes a sample.
    assert np.count_nonzero(small != picture) > 1900 and np.count_nonzero(large != picture) > 19_000
    many = rdh.hide(picture, bytes(500), predictor="rhombus")
    assert cv2.PSNR(picture, many) > cv2.PSNR(picture, small) > cv2.PSNR(picture, large)


def test_least_squares_finds_an_exact_linear_rule():
    diagonals = np.random.default_rng(0).integers(90, 160, 128)
    picture = diagonals[np.subtract(*np.indices((64, 64)))].astype(np.uint8)
    inside = plain.parity_mask(picture.shape, 0)
    inside[:30] = inside[:, :24] = inside[:, -24:] = inside[-4:] = False
    for predictor, exact in ((plain.LeastSquares(6), True), (None, False)):
        assert np.array_equal(penalty._predictions(picture, predictor)[inside], picture[inside]) == exact


def test_the_papers_window_holds_nothing_that_a_reader_lacks():
    point = penalty.sample_points(TEXTURE, 1)[0]
    unknown = plain.parity_mask(TEXTURE.shape, 0)
    unknown.flat[: np.ravel_multi_index(point, TEXTURE.shape)] = False
    problem = penalty.paper_problem(TEXTURE, point)
    changed = penalty.paper_problem(np.where(unknown, ~TEXTURE, TEXTURE), point)
    assert 500 < len(problem[1]) < 2 * Lasso().window * (Lasso().window + 1)
    assert all(map(np.array_equal, problem, changed))


def test_the_kernel_predicts_about_as_well_as_scikit_learn_does_from_the_same_window():
    report = penalty.report({"texture": TEXTURE}, 80)
    kernel, same_window, literal, rhombus = map(float, re.findall(r"\| (\d+\.\d\d) ", report))
    assert kernel < 1.15 * same_window and max(kernel, literal) < 0.9 * rhombus


def bench(folder, *options):
    return CliRunner().invoke(main, ["bench", "rdh", str(folder), *options], catch_exceptions=False)


def test_the_command_prints_every_part(tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "CAPTURE_SIZE", (200, 150))
    files.write_image(tmp_path / "baboon.png", files.Picture(TEXTURE[:96, :96]))
    result = bench(tmp_path, "--samples", "4")
    assert result.exit_code == 0, result.output
    for words in (
        "Capacity",
        "LASSO's gain",
        "baboon, dB",
        "BIC's median",
        "unseal, 640x480",
        "times as long",
    ):
        assert words in result.output
    assert re.search(r"\| baboon +(\| \d\d\.\d\d +){4}", result.output)


@pytest.mark.parametrize(("side", "message"), [(0, "no photos"), (20, "at least 96x96")])
def test_an_unusable_folder_is_named(tmp_path, side, message):
    if side:
        files.write_image(tmp_path / "small.png", files.Picture(TEXTURE[:side, :side]))
    result = bench(tmp_path)
    assert result.exit_code == 2 and message in result.output

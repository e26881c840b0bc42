import cv2
import numpy as np
import onnx
import pytest
import skimage.data
import torch
from click.testing import CliRunner
from skimage.metrics import structural_similarity

from lumamark import GridMarker, Key, Marker
from lumamark.backends.card import Card
from lumamark.cli.main import main
from lumamark_calibration.paper_attacks import Attack
from lumamark_export import training
from lumamark_export.onnx_export import export
from lumamark_export.papers import dari, lee_recipe
from lumamark_export.papers.channel import received
from lumamark_export.papers.dari_recipe import ssim
from lumamark_export.papers.parity import both_runtimes

PHOTO = skimage.data.camera()
KEY = Key.from_seed(b"own weights")


@pytest.fixture(scope="module", params=["lee", "dari"])
def trained(request, tmp_path_factory):
    """A few real steps, exported: the run, and its networks on ONNX Runtime and on PyTorch."""
    folder = tmp_path_factory.mktemp(request.param)
    run = training.train([PHOTO], folder / "run.pt", training.Settings(request.param, 4, 0, "one photo"))
    return run, *both_runtimes(run, folder / "model")


@pytest.mark.parametrize("shape", [(16, 16), (64, 96), (53, 131)])
def test_onnx_agrees_with_pytorch(trained, shape):
    _, exported, eager = trained
    luma = cv2.resize(PHOTO, shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
    signs = np.random.default_rng(0).choice(np.float32([-1, 1]), [side // eager.cell for side in shape])
    np.testing.assert_allclose(exported.residual(luma, signs), eager.residual(luma, signs), atol=0.05)
    scores = (networks.scores(luma.__getitem__, shape) for networks in (exported, eager))
    np.testing.assert_allclose(*scores, atol=0.02)


def test_a_users_own_card_marks_and_reads(trained):
    path = trained[1].card.path
    grid, bits = GridMarker(KEY, path), np.eye(8, dtype=bool)
    assert (grid.extract(grid.embed(PHOTO[:128, :128], bits)) != bits).mean() < 0.05
    marker = Marker(KEY, path)
    assert marker.verify(marker.embed(PHOTO, b"mine", check=False)).payload == b"mine"


def test_large_weights_are_half_precision_in_plain_operators(trained):
    card = trained[1].card
    for name in card.networks:
        model = onnx.load_from_string(card.read_network(name))
        onnx.checker.check_model(model)
        assert {node.domain for node in model.graph.node} == {""}
        weights = list(map(onnx.numpy_helper.to_array, model.graph.initializer))
        assert {weight.dtype.name for weight in weights if weight.size > 10_000} == {"float16"}


@pytest.mark.parametrize(
    ("model", "network", "widths"),
    [
        ("lee", "extractor", [32, 64, 128, 1]),
        ("lee", "embedder", [6, 128, 64, 32, 1, 16, 16, 16, 16, 16, 1]),
        ("dari", "extractor", [64, *[16, 64] * 2, 1, 1, 64, *[64] * 4, 1]),  # attention, DCT, the rest
    ],
)
def test_the_shipped_networks_have_the_stated_widths(model, network, widths):
    assert widths_of(model, network) == sorted(widths)


def widths_of(model, network):
    graph = onnx.load_from_string(Card.load(model).read_network(network)).graph
    shapes = {weight.name.removesuffix(".half"): weight.dims for weight in graph.initializer}
    return sorted(shapes[n.input[1]][n.op_type == "ConvTranspose"] for n in graph.node if "Conv" in n.op_type)


def test_lee_trains_at_the_papers_width_too(tmp_path, monkeypatch):
    monkeypatch.setattr(lee_recipe, "_TABLE_2", ())
    run = training.train([PHOTO], tmp_path / "run.pt", training.Settings("lee-wide", 3, 0, ""))
    assert run.model.embedder.body[4].weight.any()  # the body joined in
    export(training.Checkpoint.load(tmp_path / "run.pt"), tmp_path)
    assert widths_of(tmp_path, "extractor") == [1, 128, 256, 512]
    grid, bits = GridMarker(KEY, tmp_path), np.eye(8, dtype=bool)
    assert (grid.extract(grid.embed(PHOTO[:128, :128], bits)) != bits).mean() < 0.05


def test_the_dct_layer_is_the_dct():
    block = PHOTO[200:208, 200:208].astype(np.float32)
    coefficients = (dari.dct_basis()[:, 0].numpy() * block).sum((1, 2))
    np.testing.assert_allclose(coefficients, cv2.dct(block).ravel(), atol=1e-3)


def test_the_fused_synthesis_is_an_inverse_dct_and_a_convolution():
    torch.manual_seed(0)
    embedder, seen = dari.Embedder(), {}
    embedder.pairs[-1].register_forward_hook(lambda _, inputs, output: seen.update(sum=inputs[0] + output))
    fused = embedder(255 * torch.rand(1, 1, 32, 32), torch.ones(1, 1, 4, 4))
    pictures = torch.nn.functional.conv_transpose2d(seen["sum"], dari.dct_basis(), stride=8, groups=64)
    torch.testing.assert_close(fused, dari.GREY_UNIT * embedder.merge(pictures), atol=1e-4, rtol=0)


def test_ssim_matches_scikit_image():
    first, second = PHOTO[100:164, 200:264] / 255, PHOTO[101:165, 200:264] / 255
    expected = structural_similarity(first, second, data_range=1, use_sample_covariance=False)
    assert ssim(*(torch.tensor(each)[None, None] for each in (first, second))) == pytest.approx(expected)


@pytest.mark.parametrize("attack", [Attack("average filter", 5), Attack("dropout", 0.5), Attack("crop", 0.5)])
def test_an_attacks_gradient_predicts_its_response(attack):
    host = np.full((64, 64), 120, np.uint8)
    change = torch.zeros(64, 64)
    change[8:-8, 8:-8] = torch.tensor(np.random.default_rng(0).integers(-60, 60, (48, 48)))
    marked = torch.tensor(host, dtype=torch.float32, requires_grad=True)
    before, after = ((received(attack, each, host, 5) * change).sum() for each in (marked, marked + change))
    before.backward()
    assert (marked.grad * change).sum().item() == pytest.approx((after - before).item(), rel=0.02)


def test_the_benchmark_prints_a_table_beside_the_paper(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), PHOTO)
    result = CliRunner().invoke(main, ["bench", "papers", str(tmp_path), "--table", "lee"])
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.output.splitlines()]
    measured = {row[0]: row[1:] for row in rows if row}
    assert measured["none"] == ["0.00", "0.70"]
    assert float(measured["crop 0.1"][0]) > 25

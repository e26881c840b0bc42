"""FP16 and INT8 networks, and the engines that TensorRT builds from them. No engine is run here."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from lumamark import LumamarkError
from lumamark.backends.card import Card
from lumamark.backends.engine_builder import load_tensorrt
from lumamark.backends.engines import TOLERANCES
from lumamark.backends.onnx_runtime import OnnxNetwork
from lumamark.backends.profiles import profile_of, relative_error
from lumamark.gpu.device import UnavailableError
from lumamark_export.precision import graph, half

MODELS = ("lattice", "lee", "dari")


@pytest.fixture(scope="module")
def tensorrt():
    try:
        return load_tensorrt()
    except UnavailableError as error:
        pytest.skip(str(error))


def tiny(body, **weights):
    """A network from luma to output, written in ONNX's own text form."""
    header = '<ir_version: 8, opset_import: ["" : 17]> tiny (float[1,1,H,W] luma) => (float[1,1,H,W] output)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    return graph.rebuilt(model, model.graph.node, {name: np.float32(v) for name, v in weights.items()})


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("model", MODELS)
def test_tensorrt_builds_an_engine_for_every_network(tensorrt, lowered, model, precision):
    card = Card.load(model)
    for name in card.networks:
        source = card.read_network(name)
        if precision != "fp32":
            source = lowered(model, precision)[name].SerializeToString()
        assert len(tensorrt.build(source, profile_of(card), for_any_card=True)) > 10_000


def test_a_network_that_tensorrt_rejects_is_explained(tensorrt):
    model = tiny("output = Unheard(luma)").SerializeToString()
    with pytest.raises(LumamarkError, match=r"cannot read this network: \w+"):
        tensorrt.build(model, profile_of(Card.load("lattice")))


@pytest.mark.parametrize(("precision", "limit"), [("fp16", 0.002), ("int8", 0.12)])
@pytest.mark.parametrize("model", MODELS)
def test_a_lowered_network_is_valid_and_close_to_its_source(lowered, model, precision, limit):
    card = Card.load(model)
    for name, network in lowered(model, precision).items():
        onnx.checker.check_model(network, full_check=True)
        source = OnnxNetwork(card.read_network(name), 1)
        inputs = profile_of(card).probe(source.input_names, (96, 128))
        assert (
            0 < relative_error(OnnxNetwork(network.SerializeToString(), 1)(*inputs), source(*inputs)) < limit
        )


@pytest.mark.filterwarnings("ignore:overflow encountered in exp")  # in a branch that its Sigmoid discards
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_another_runtimes_rounding_would_pass_the_load_check(lowered, precision):
    """ONNX Runtime widens float16 to float32 on this processor. ONNX's reference rounds at every step."""
    card = Card.load("lattice")
    for network in lowered("lattice", precision).values():
        on_cpu = OnnxNetwork(network.SerializeToString(), 1)
        inputs = profile_of(card).probe(on_cpu.input_names, profile_of(card).smallest)
        # The reference has no DequantizeLinear before opset 19, whose operators mean the same here.
        newer = onnx.ModelProto.FromString(network.SerializeToString())
        newer.opset_import[0].version = 19
        [rounded] = ReferenceEvaluator(newer).run(None, dict(zip(on_cpu.input_names, inputs, strict=True)))
        assert relative_error(rounded, on_cpu(*inputs)) < TOLERANCES[precision] / 2


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_all_that_feeds_a_logarithm_stays_in_float32(lowered, precision):
    for network in lowered("lattice", precision).values():
        makers = {node.output[0]: node for node in network.graph.node}
        pending = [node for node in network.graph.node if node.op_type == "Log"]
        assert pending
        while pending:
            node = pending.pop()
            assert node.op_type not in ("Cast", "DequantizeLinear")
            pending += [makers[name] for name in node.input if name in makers]


def test_a_layer_that_could_overflow_stays_in_float32():
    model = tiny("a = Conv(luma, small) output = Conv(a, large)", small=[[[[0.5]]]], large=[[[[900]]]])
    dark = {"luma": np.ones((1, 1, 32, 32), np.float32)}
    lowered = half.to_fp16(model, [dark])
    assert {name: weight.dtype.name for name, weight in graph.weights_of(lowered).items()} == {
        "small.fp16": "float16",
        "large": "float32",
    }
    assert (ReferenceEvaluator(lowered).run(None, {"luma": 255 * dark["luma"]})[0] == 255 * 450).all()


@pytest.mark.parametrize("model", MODELS)
def test_int8_is_symmetric_with_a_scale_for_each_filter(lowered, model):
    for network in lowered(model, "int8").values():
        weights = graph.weights_of(network)
        for node in (node for node in network.graph.node if node.op_type == "QuantizeLinear"):
            source, scale, zero = (weights.get(name) for name in node.input)
            assert zero.dtype == np.int8 and not zero.any() and (scale > 0).all()
            if source is not None:
                peaks = np.abs(np.moveaxis(source, node.attribute[0].i, 0)).max((1, 2, 3))
                np.testing.assert_allclose(127 * scale, peaks, atol=2e-6, rtol=1e-6)

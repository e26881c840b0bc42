"""Export a checkpoint to ONNX files and a card, checked against PyTorch."""

from __future__ import annotations

import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch

from lumamark.backends.card import CARD_FORMAT, CARD_NAME
from lumamark.backends.onnx_runtime import OnnxNetwork, onnxruntime
from lumamark.backends.profiles import probe_picture
from lumamark.errors import ModelError
from lumamark.storage import refuse_existing
from lumamark_export.model_files import write_model
from lumamark_export.trainable import Graph
from lumamark_export.training import Checkpoint

_OPSET = 17  # the newest that every supported TensorRT reads
_CHECK_SHAPES = ((4, 4), (7, 13), (19, 9))  # in units of a graph's size multiple
_TOLERANCE = 2e-3  # of the output's largest value
_HALF_TOLERANCE = 1e-2
_HALF_MIN_VALUES = 4096


def export(run: Checkpoint, folder: Path, overwrite: bool = False) -> dict[str, float]:
    """Write the networks and their card to `folder`. Returns each network's largest relative error."""
    refuse_existing(folder / CARD_NAME, overwrite)
    graphs = run.model.cpu().eval().graphs()
    models = {name: _to_onnx(graph, run.model.half_precision) for name, graph in graphs.items()}
    errors = {name: disagreement(graphs[name], model) for name, model in models.items()}
    for name, error in errors.items():
        if not error <= (_HALF_TOLERANCE if run.model.half_precision else _TOLERANCE):
            raise ModelError(
                f"the exported {name} network differs from PyTorch by {error:.2g}; nothing was written"
            )

    card = {
        "format": CARD_FORMAT,
        "model": run.model.runs_as or run.settings.model,
        "training": {"command": run.settings.command(), "steps_done": run.step, "data": run.settings.data},
        "settings": run.model.card_settings(),
    }
    write_model(folder, models, card, overwrite)
    return errors


def disagreement(graph: Graph, model: bytes) -> float:
    """Return ONNX Runtime's largest difference from PyTorch over several sizes, relative to the output."""
    network = OnnxNetwork(model, threads=1)
    errors = []
    for rows, columns in _CHECK_SHAPES:
        inputs = graph.example(_probe(rows * graph.size_multiple, columns * graph.size_multiple))
        with torch.no_grad():
            expected = graph.module(*inputs).numpy()
        actual = network(*(tensor.numpy() for tensor in inputs))
        if actual.shape != expected.shape:
            return float("inf")
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def _probe(height: int, width: int) -> torch.Tensor:
    return torch.from_numpy(probe_picture((height, width)))[None, None]


def _to_onnx(graph: Graph, half_precision: bool) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one cannot write opset 17.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph.module,
            graph.example(_probe(8 * graph.size_multiple, 10 * graph.size_multiple)),
            file,  # type: ignore[arg-type]
            input_names=list(graph.inputs),
            output_names=["output"],
            dynamic_axes={**graph.inputs, "output": graph.output_axes},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = _fold_constants(file.getvalue())
    if half_precision:
        _store_as_half(model.graph)
    return model.SerializeToString()


def _store_as_half(graph: onnx.GraphProto) -> None:
    """Keep each large weight as float16 behind a Cast, which a runtime folds when it loads the file."""
    casts = []
    for weight in graph.initializer:
        values, name = onnx.numpy_helper.to_array(weight), weight.name
        if values.dtype == np.float32 and values.size >= _HALF_MIN_VALUES:
            weight.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            casts.append(onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    for cast in casts:
        graph.node.insert(0, cast)


def _fold_constants(model: bytes) -> onnx.ModelProto:
    """Work out all that depends on the weights alone, leaving plain ONNX operators with plain weights."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    del folded.opset_import[:]
    folded.opset_import.append(onnx.helper.make_opsetid("", _OPSET))
    del folded.graph.value_info[:]
    return folded

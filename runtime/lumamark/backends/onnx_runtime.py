"""The CPU backend."""

from __future__ import annotations

import os

import numpy as np

from lumamark.backends.arm_abort import abort_problem
from lumamark.cores import default_threads, offline_cores
from lumamark.errors import ModelError

if offline_cores() and (problem := abort_problem()):
    raise ModelError(problem)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime


def open_session(model: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    """Load a model on the CPU provider."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    options.log_severity_level = 3
    # Spinning would take a camera's idle time, and a memory plan per input size would grow without end.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False
    # Without this, INT8 sums saturate on x86 processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ModelError(f"ONNX Runtime cannot load this model: {error}") from error


class OnnxNetwork:
    """A network on ONNX Runtime's CPU provider."""

    backend = "onnxruntime"

    def __init__(self, model: bytes, threads: int | None = None) -> None:
        self._session = open_session(model, threads)
        self.input_names = [tensor.name for tensor in self._session.get_inputs()]
        self.output_name: str = self._session.get_outputs()[0].name

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, dict(zip(self.input_names, inputs, strict=True)))[0]

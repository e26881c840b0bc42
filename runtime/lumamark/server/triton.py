"""Models for Triton's Python backend, which deploy/triton names. They need none of the `server` extra."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from lumamark.errors import KeyFileError, LumamarkError
from lumamark.keys import keys_in_environment
from lumamark.marking.marker import Marker
from lumamark.pipeline.results import Outcome
from lumamark.pipeline.sources import STREAM
from lumamark.pipeline.stamping import embed_bytes
from lumamark.pipeline.verifying import verify_bytes
from lumamark.pipeline.warming import warm

Arrays = dict[str, np.ndarray]


class _Model(ABC):
    embedding = False

    def initialize(self, arguments: dict[str, str]) -> None:
        if not (keys := keys_in_environment()):
            raise KeyFileError("name the key file in LUMAMARK_KEY, in tritonserver's environment")
        self.marker = Marker(keys, threads=1)
        warm(self.marker, embedding=self.embedding)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    @abstractmethod
    def compute(self, inputs: dict[str, bytes]) -> Arrays: ...

    def _respond(self, request: Any) -> Any:
        try:
            outputs = self.compute({each.name(): each.as_numpy().tobytes() for each in request.inputs()})
        except LumamarkError as error:
            return triton.InferenceResponse(
                error=triton.TritonError(str(error), triton.TritonError.INVALID_ARG)
            )
        return triton.InferenceResponse([triton.Tensor(name, array) for name, array in outputs.items()])


class VerifyModel(_Model):
    def compute(self, inputs: dict[str, bytes]) -> Arrays:
        record = Outcome(STREAM, "read", report=verify_bytes(self.marker, inputs["IMAGE"])).verify_record()
        return {"VERDICT": np.array([json.dumps(record).encode()], object)}


class EmbedModel(_Model):
    embedding = True

    def compute(self, inputs: dict[str, bytes]) -> Arrays:
        stamped = embed_bytes(self.marker, inputs["IMAGE"], inputs.get("PAYLOAD"))
        return {
            "MARKED": np.frombuffer(stamped.data, np.uint8),
            "ID": np.frombuffer(stamped.payload, np.uint8),
        }

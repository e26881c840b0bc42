"""Models for Triton's Python backend, which deploy/triton names. They need none of the `server` extra."""

from __future__ import annotations

import json
import logging
import os
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from lumamark.errors import InputError, KeyFileError, LumamarkError
from lumamark.keys import keys_in_environment
from lumamark.marking.marker import Marker
from lumamark.packages import triton_problem
from lumamark.pipeline.results import Outcome
from lumamark.pipeline.stamping import Order
from lumamark.pipeline.verifying import verify_bytes
from lumamark.pipeline.warming import warm
from lumamark.records.lines import StoreError
from lumamark.records.opening import open_store
from lumamark.storage import STREAM

Arrays = dict[str, np.ndarray]


def _check_numpy() -> None:
    """A copy through DLPack lies in Triton's own memory, as a request's input does."""
    if problem := triton_problem():
        probe = np.arange(4, dtype=np.uint8)
        copy = triton.Tensor.from_dlpack("copy", triton.Tensor("probe", probe).to_dlpack())
        if copy.as_numpy().tobytes() != probe.tobytes():
            raise LumamarkError(problem)


class _Model(ABC):
    embedding = False

    def initialize(self, arguments: dict[str, str]) -> None:
        _check_numpy()
        if not (keys := keys_in_environment()):
            raise KeyFileError("name the key file in LUMAMARK_KEY, in tritonserver's environment")
        if self.embedding:
            keys[0].check_stamps()
        registry = os.environ.get("LUMAMARK_REGISTRY") or None
        manifests = (
            [] if registry else list(filter(None, os.environ.get("LUMAMARK_MANIFEST", "").split(os.pathsep)))
        )
        self._closing = ExitStack()
        self.store = self._closing.enter_context(open_store(keys, manifests, registry, write=self.embedding))
        self.marker = Marker(keys, threads=1)
        warm(self.marker, embedding=self.embedding)

    def finalize(self) -> None:
        self._closing.close()

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    @abstractmethod
    def compute(self, inputs: dict[str, bytes]) -> Arrays: ...

    def _respond(self, request: Any) -> Any:
        try:
            outputs = self.compute({each.name(): each.as_numpy().tobytes() for each in request.inputs()})
        except StoreError as error:  # its message names a file or a database
            logging.getLogger("lumamark").error("%s", error)
            cause = "cannot use the manifest or registry; the server's log has the cause"
            return triton.InferenceResponse(error=triton.TritonError(cause, triton.TritonError.UNAVAILABLE))
        except LumamarkError as error:
            return triton.InferenceResponse(
                error=triton.TritonError(str(error), triton.TritonError.INVALID_ARG)
            )
        return triton.InferenceResponse([triton.Tensor(name, array) for name, array in outputs.items()])


class VerifyModel(_Model):
    def compute(self, inputs: dict[str, bytes]) -> Arrays:
        report = verify_bytes(self.marker, inputs["IMAGE"], manifest=self.store).public()
        record = Outcome(STREAM, "read", report=report).verify_record()
        return {"VERDICT": np.array([json.dumps(record).encode()], object)}


class EmbedModel(_Model):
    embedding = True

    def compute(self, inputs: dict[str, bytes]) -> Arrays:
        try:
            fields = json.loads(inputs.get("FIELDS", b"{}"))
        except (ValueError, RecursionError):
            raise InputError("FIELDS is a JSON object of names and text") from None
        order = Order(STREAM, STREAM, inputs.get("PAYLOAD"), fields=fields)
        stamped = order.fill(self.marker, inputs["IMAGE"], self.store)
        return {
            "MARKED": np.frombuffer(stamped.data, np.uint8),
            "ID": np.frombuffer(stamped.payload, np.uint8),
        }

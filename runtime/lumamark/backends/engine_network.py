"""The GPU backend: one TensorRT engine, run through PyCUDA."""

from __future__ import annotations

from typing import Any

import numpy as np

from lumamark.backends.engine_builder import TensorRt
from lumamark.backends.onnx_runtime import OnnxNetwork
from lumamark.backends.profiles import Profile
from lumamark.gpu.device import Gpu, Lane


class EngineNetwork:
    """Threads take turns, since an execution context serves one call at a time and holds much memory."""

    backend = "tensorrt"

    def __init__(
        self, tensorrt: TensorRt, gpu: Gpu, plan: bytes, kernels: bytes, profile: Profile, on_cpu: OnnxNetwork
    ) -> None:
        """`kernels` is what `compiled_kernels` returned for this plan in an earlier process, or empty."""
        self._tensorrt, self._profile, self._on_cpu = tensorrt, profile, on_cpu
        self._lane = Lane(gpu)
        held = self._lane.held
        with self._lane.use():
            held["runtime"] = tensorrt.module.Runtime(tensorrt.logger)
            held["engine"] = held["runtime"].deserialize_cuda_engine(plan)
            if held["engine"] is None:
                raise tensorrt.failure("load this engine")
            # Left to itself, a context reserves memory for the profile's largest size, 170 MB for `lattice`.
            settings = tensorrt.module.ExecutionContextAllocationStrategy.USER_MANAGED
            if tensorrt.is_rtx:
                settings = self._with_kernel_cache(settings, kernels)
            held["context"] = held["engine"].create_execution_context(settings)
            if held["context"] is None:
                raise tensorrt.failure("prepare this engine to run")

    def _with_kernel_cache(self, allocation: Any, kernels: bytes) -> Any:
        held = self._lane.held
        config = held["config"] = held["engine"].create_runtime_config()
        config.set_execution_context_allocation_strategy(allocation)
        cache = held["kernels"] = config.create_runtime_cache()
        if kernels and not cache.deserialize(kernels):
            raise self._tensorrt.failure(
                "use the kernels that it compiled under another driver: run lumamark engine"
            )
        config.set_runtime_cache(cache)
        return config

    def compiled_kernels(self) -> bytes:
        """Return what TensorRT for RTX has compiled so far. TensorRT's own engines hold all theirs."""
        with self._lane.use():
            return bytes(self._lane.held["kernels"].serialize()) if self._tensorrt.is_rtx else b""

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if not self._profile.covers(inputs[0].shape[2:]):  # a long panorama, or a large collage
            return self._on_cpu(*inputs)
        lane, context = self._lane, self._lane.held["context"]
        with lane.use():
            for name, values in zip(self._on_cpu.input_names, inputs, strict=True):
                address = lane.upload(name, values.astype(np.float32, copy=False))
                if not (
                    context.set_input_shape(name, values.shape) and context.set_tensor_address(name, address)
                ):
                    raise self._tensorrt.failure(f"take {name} of the shape {values.shape}")
            name = self._on_cpu.output_name
            shape = tuple(context.get_tensor_shape(name))
            if not shape or min(shape) < 1:
                raise self._tensorrt.failure("work out the output's shape")
            output = np.empty(shape, np.float32)
            context.set_device_memory(*lane.scratch(context.update_device_memory_size_for_shapes()))
            if not (
                context.set_tensor_address(name, lane.reserve(name, output.nbytes))
                and context.execute_async_v3(lane.stream.handle)
            ):
                raise self._tensorrt.failure("run this engine")
            lane.download(name, output)
        return output

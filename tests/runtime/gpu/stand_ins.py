"""Stand-ins for NVIDIA's driver and for TensorRT's runtime. They check lumamark's own logic, and are no GPU."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from lumamark.backends.onnx_runtime import OnnxNetwork
from lumamark.gpu import kernels


def build_driver(tools, folder):
    (folder / "kernels.cu").write_text(kernels.source())
    source, library = Path(__file__).with_name("stand_in_driver.cpp"), folder / "stand_in.so"
    # A misaligned word is harmless on this processor and fatal on a GPU, so it is made fatal here too.
    checks = ["-fsanitize=alignment", "-fno-sanitize-recover=all", "-fno-strict-aliasing"]
    options = ["-std=c++17", "-O1", "-w", "-shared", "-fPIC", f"-I{tools / 'include'}", f"-I{folder}"]
    subprocess.run(["g++", *options, *checks, source, "-o", library], check=True)
    return library


class Driver:
    """Loads the stand-in driver, and imports over it the PyCUDA that `.ci/gpu-tools` has built."""

    def __init__(self, tools, library):
        self.paths = tools, library = Path(tools), Path(library)
        self.library = ctypes.CDLL(str(library), os.RTLD_GLOBAL)
        sys.path.append(str(tools / "site"))
        flags = sys.getdlopenflags()
        sys.setdlopenflags(os.RTLD_LAZY)
        sys.path.insert(0, str(tools / "site"))
        try:
            import pycuda.driver  # noqa: F401
        finally:
            del sys.path[0]
            sys.setdlopenflags(flags)

    def plug_in(self, present):
        ctypes.c_int.in_dll(self.library, "stand_in_plugged_in").value = present

    def count(self, name):
        return ctypes.c_long.in_dll(self.library, f"stand_in_{name}").value

    def context_depth(self):
        return self.library.stand_in_context_depth()


class TensorRt:
    """Engines are built by the real library. To "run" one is to run its ONNX source on ONNX Runtime."""

    def __init__(self, driver, build):
        self.driver, self._build = driver, build
        self._plans, self.sources = {}, {}
        self.reset()

    def reset(self):
        self.builds = self.runs = self.compilations = self.scratch_bytes = 0
        self.driver_version = b"580"
        self.distort = lambda output: output

    def build(self, model, profile, for_any_card=False):
        self.builds += 1
        if model not in self._plans:
            self._plans[model] = self._build(model, profile, for_any_card=True)
            self.sources[self._plans[model]] = OnnxNetwork(model, 1), profile
        return self._plans[model]


class Runtime:
    def __init__(self, tensorrt, logger):
        self._tensorrt, self._logger = tensorrt, logger

    def deserialize_cuda_engine(self, plan):
        assert self._tensorrt.driver.context_depth()
        if plan in self._tensorrt.sources:
            return ICudaEngine(self._tensorrt, plan)
        self._logger.log(self._logger.Severity.ERROR, "not an engine")
        return None


class ICudaEngine:
    def __init__(self, tensorrt, plan):
        self._arguments = tensorrt, *tensorrt.sources[plan]

    def create_runtime_config(self):
        return IRuntimeConfig(self._arguments[0])

    def create_execution_context(self, runtime_config):
        """As in TensorRT for RTX, this compiles unless it is given a full cache."""
        tensorrt = self._arguments[0]
        assert runtime_config._strategy.name == "USER_MANAGED"
        if not runtime_config._cache._blob:
            tensorrt.compilations += 1
            runtime_config._cache._blob = tensorrt.driver_version
        return IExecutionContext(*self._arguments)


class IRuntimeConfig:
    def __init__(self, tensorrt):
        self._tensorrt = tensorrt

    def set_execution_context_allocation_strategy(self, strategy):
        self._strategy = strategy

    def create_runtime_cache(self):
        return IRuntimeCache(self._tensorrt)

    def set_runtime_cache(self, cache):
        self._cache = cache


class IRuntimeCache:
    def __init__(self, tensorrt):
        self._tensorrt, self._blob = tensorrt, b""

    def serialize(self):
        return memoryview(self._blob)

    def deserialize(self, blob):
        self._blob = blob if blob == self._tensorrt.driver_version else b""
        return bool(self._blob)


class IExecutionContext:
    def __init__(self, tensorrt, network, profile):
        self._tensorrt, self._network, self._profile = tensorrt, network, profile
        self._shapes, self._addresses, self._scratch_bytes = {}, {}, 0

    def update_device_memory_size_for_shapes(self):
        return 40 * int(np.prod(self._shapes["luma"]))

    def set_device_memory(self, memory, size):
        assert memory % 256 == 0
        self._scratch_bytes = self._tensorrt.scratch_bytes = size

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        low, high = (
            self._profile.input_shape(name, s) for s in (self._profile.smallest, self._profile.largest)
        )
        return all(a <= side <= b for a, side, b in zip(low, shape, high, strict=True))

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return memory % 256 == 0

    def get_tensor_shape(self, name):
        assert name == self._network.output_name
        return self._network(*(np.ones(self._shapes[each], "f4") for each in self._network.input_names)).shape

    def execute_async_v3(self, stream_handle):
        if self._tensorrt.driver.library.cuStreamSynchronize(ctypes.c_void_p(stream_handle)):
            return False
        assert self._scratch_bytes >= self.update_device_memory_size_for_shapes()
        self._tensorrt.runs += 1
        output = self._network(*(self._view(name, self._shapes[name]) for name in self._network.input_names))
        self._view(self._network.output_name, output.shape)[...] = self._tensorrt.distort(output)
        return True

    def _view(self, name, shape):
        return np.ctypeslib.as_array(
            ctypes.cast(self._addresses[name], ctypes.POINTER(ctypes.c_float)), shape
        )

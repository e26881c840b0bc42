"""Building an engine, with one code path for TensorRT 10.3 and later and for TensorRT for RTX.

Networks are strongly typed, so the ONNX file alone decides each layer's precision.
"""

from __future__ import annotations

import importlib
from collections import deque
from functools import cache
from typing import Any

from lumamark.backends.profiles import Profile
from lumamark.errors import ModelError, install_line
from lumamark.gpu.device import UnavailableError
from lumamark.packages import installed, numbers

_OLDEST = {"tensorrt": (10, 3), "tensorrt_rtx": (1, 0)}  # in order of preference


class TensorRt:
    """The installed TensorRT, and the one logger that it allows a process."""

    def __init__(self, name: str, module: Any) -> None:
        self.module = module
        self.version = f"{name} {module.__version__}"
        self.is_rtx = name == "tensorrt_rtx"  # its engines are finished, for one GPU, as they load
        self._name = name
        self.logger = self._new_logger()

    def failure(self, what: str) -> ModelError:
        """TensorRT returns None or False, and logs the cause."""
        causes = "; ".join(self.logger.messages) or "it gave no reason"
        self.logger.messages.clear()
        return ModelError(f"{self.version} cannot {what}: {causes}")

    def check_driver(self, cuda_version: str) -> None:
        """A wheel for CUDA 13 imports under an older driver, and then fails with only an error's number."""
        if numbers(cuda_version) < (13,) and installed(f"{self._name}_cu13_libs"):
            raise UnavailableError(
                f"{self.version} is built for CUDA 13, which needs driver 580, and this driver is for CUDA "
                f"{cuda_version}: update it or, in a new environment, run "
                + install_line(f"{self._name.replace('_', '-')}-cu12")
            )

    def build(self, model: bytes, profile: Profile, for_any_card: bool = False) -> bytes:
        """Return a serialised engine for this GPU. TensorRT for RTX can build `for_any_card`, with no GPU."""
        trt = self.module
        try:
            builder = trt.Builder(self.logger)
        except TypeError as error:  # how the bindings report a null pointer
            raise self.failure("start") from error
        always_typed = self.is_rtx or numbers(trt.__version__) >= (11,)  # and the flag is deprecated
        network = builder.create_network(
            0 if always_typed else 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        )
        parser_log = self._new_logger()
        parser = trt.OnnxParser(network, parser_log)
        # A warning from the parser means that it has changed or dropped something.
        if not parser.parse(model) or parser_log.messages:
            causes = [
                parser.get_error(index).desc() for index in range(parser.num_errors)
            ] or parser_log.messages
            raise ModelError(
                f"{self.version} cannot read this network: {' '.join('; '.join(causes).split())}"
            )

        shapes = builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            if -1 in tuple(tensor.shape):
                sizes = profile.smallest, profile.usual, profile.largest
                shapes.set_shape(tensor.name, *(profile.input_shape(tensor.name, size) for size in sizes))
        config = self.configure(builder, for_any_card)
        config.add_optimization_profile(shapes)
        if (plan := builder.build_serialized_network(network, config)) is None:
            raise self.failure("build an engine for this network")
        return bytes(plan)

    def configure(self, builder: Any, for_any_card: bool) -> Any:
        config = builder.create_builder_config()
        config.clear_flag(self.module.BuilderFlag.TF32)  # its 10 bits would round away much of a mark
        if self.is_rtx:  # unless asked, it leaves out Turing
            known = self.module.ComputeCapability.__members__
            names = [name for name in known if name.startswith("SM")] if for_any_card else ["CURRENT"]
            config.num_compute_capabilities = len(names)
            for index, name in enumerate(names):
                config.set_compute_capability(known[name], index)
        return config

    def _new_logger(self) -> Any:
        base = self.module.ILogger

        class Logger(base):  # type: ignore[misc, valid-type]
            def __init__(self) -> None:
                base.__init__(self)
                self.messages: deque[str] = deque(maxlen=3)

            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(base.Severity.WARNING):
                    self.messages.append(" ".join(message.split()))

        return Logger()


@cache
def load_tensorrt() -> TensorRt:
    """Return TensorRT or else TensorRT for RTX, or raise UnavailableError."""
    problems = []
    for name, oldest in _OLDEST.items():
        try:
            module = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if getattr(error, "name", None) != name or not isinstance(error, ModuleNotFoundError):
                problems.append(f"cannot load {name}: {error}")
            continue
        if numbers(module.__version__) >= oldest:
            return TensorRt(name, module)
        problems.append(f"{name} {module.__version__} is too old: {oldest[0]}.{oldest[1]} or later works")
    raise UnavailableError(
        "; ".join(problems)
        or f"TensorRT is not installed: on a Jetson run deploy/jetson/install, and elsewhere {install_line('tensorrt')}"
    )

"""Made-up work that reaches every kernel with every signature, for `lumamark warm`. Each part imports only its own."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

from lumamark.keys import Key

_KEY = Key.from_seed(b"warm")
_SIDE = 384
_DEPTHS = (np.uint8, np.uint16)


def _plane(dtype: type = np.uint8) -> np.ndarray:
    """Return smooth blotches under a little grain."""
    rng = np.random.default_rng(0)
    waves = np.cos(np.outer(np.linspace(0, np.pi, _SIDE), np.arange(12)))
    grey = (128 + 5 * waves @ rng.normal(size=(12, 12)) @ waves.T + rng.normal(0, 2, (_SIDE, _SIDE))).clip(
        0, 255
    )
    return (grey * (np.iinfo(dtype).max // 255)).astype(dtype)


def camera() -> None:
    from lumamark.camera import Camera

    with tempfile.TemporaryDirectory() as folder:
        device = Camera(_KEY.for_device(1), Path(folder, "manifest"), backend="onnxruntime", threads=1)
        for dtype in _DEPTHS:
            device.capture(_plane(dtype))
            with device.recording() as recording:
                for number in range(3):
                    recording.stamp(_plane(dtype), number / 30)


def pictures() -> None:
    from lumamark.marking.marker import Marker
    from lumamark.pipeline.warming import warm

    warm(Marker(_KEY, backend="onnxruntime", threads=1), embedding=True)


def reversible() -> None:
    from lumamark import rdh

    for dtype in _DEPTHS:
        for predictor in ("rhombus", "lasso"):
            rdh.restore(rdh.hide(_plane(dtype)[:96, :96], b"data", predictor=predictor))


def video() -> None:
    from lumamark.records.timeline.judging import warm

    warm()


def audio() -> None:
    from lumamark.records.catalogue import warm

    warm()

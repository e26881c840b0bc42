"""ONNX Runtime beside PyTorch: the same weights and the same tiling, on one thread."""

from __future__ import annotations

import tempfile
import time
import timeit
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from lumamark.backends.card import Card
from lumamark.marking.papers.networks import GridNetworks
from lumamark_calibration import attacks
from lumamark_calibration.bench.report import hardware, table
from lumamark_export.onnx_export import export
from lumamark_export.training import Checkpoint

_SHAPES = ((128, 128), (203, 311), (512, 512))


class _Eager:
    """A PyTorch module as one of the runtime's networks."""

    backend = "pytorch"

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return self._module(*map(torch.from_numpy, inputs)).numpy()


def both_runtimes(run: Checkpoint, folder: Path) -> tuple[GridNetworks, GridNetworks]:
    """Export to `folder`; return the networks on ONNX Runtime, and on PyTorch."""
    export(run, folder)
    onnx, eager = (GridNetworks(Card.load(folder), "onnxruntime", threads=1) for _ in range(2))
    graphs = run.model.graphs()
    eager.embedder, eager.extractor = _Eager(graphs["embedder"].module), _Eager(graphs["extractor"].module)
    return onnx, eager


def compare(runs: Sequence[Checkpoint], photo: np.ndarray) -> str:
    """Tabulate each network's largest difference, relative to its largest output, and both CPU times."""
    torch.set_num_threads(1)
    rows: list[tuple[str, ...]] = []
    for run in runs:
        with tempfile.TemporaryDirectory() as folder:
            pair = both_runtimes(run, Path(folder))
            for height, width in _SHAPES:
                luma = attacks.resize_to(attacks.greyscale(photo), width, height).astype(np.float32)
                rows += [(run.settings.model, f"{width}x{height}", *row) for row in _rows(pair, luma)]
    header = ("Model", "Size", "Network", "Difference", "ONNX Runtime ms", "PyTorch ms")
    return f"{table(header, rows)}\n\nOne thread; {hardware()}, PyTorch {torch.__version__}"


def _rows(pair: tuple[GridNetworks, GridNetworks], luma: np.ndarray) -> Iterator[tuple[str, ...]]:
    cells = [side // pair[0].cell for side in luma.shape]
    signs = np.random.default_rng(0).choice(np.array((-1, 1), np.float32), cells)
    for name, call in {
        "embedder": lambda networks: networks.residual(luma, signs),
        "extractor": lambda networks: networks.scores(luma.__getitem__, luma.shape),
    }.items():
        actual, expected = map(call, pair)
        runs = (
            timeit.repeat(partial(call, each), timer=time.process_time, repeat=5, number=1) for each in pair
        )
        yield (
            name,
            f"{np.abs(actual - expected).max() / np.abs(expected).max():.0e}",
            *(f"{1000 * np.median(seconds):.0f}" for seconds in runs),
        )

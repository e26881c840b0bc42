"""Time and memory of hiding and sealing, beside scikit-learn."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
import skimage.data

import lumamark
from lumamark import rdh
from lumamark_calibration.attacks import noise
from lumamark_calibration.bench.rdh.penalty import fit_by_bic, paper_problem, sample_points
from lumamark_calibration.bench.report import hardware, median_ms, table

CAPTURE_SIZE = (4000, 3000)
_RECORD = {"device": "gate-3", "time": "2027-01-02T07:00:00+00:00", "note": "north entrance"}
_LARGE_DATA_BYTES = 100_000


def report(picture: np.ndarray, samples: int) -> str:
    """Time a grey picture at 0.5 bpp, and a made-up colour capture."""
    rng = np.random.default_rng(0)
    capture = noise(cv2.resize(skimage.data.coffee(), CAPTURE_SIZE, interpolation=cv2.INTER_CUBIC), 2, rng)
    signer = lumamark.SigningKey.generate()
    data = rng.bytes(picture.size // 16)
    rows = [_row(name, call) for name, call in _library_calls(picture, data, capture, signer)]

    problems = [paper_problem(picture, point)[:2] for point in sample_points(picture, samples)]
    peer_s = (
        median_ms(lambda: [fit_by_bic(*problem) for problem in problems], 1) / 1000 / samples * picture.size
    )
    lasso_s = median_ms(partial(rdh.hide, picture, data, predictor="lasso"), 3) / 1000
    return (
        f"{table(['One thread', 'ms', 'Peak MB'], rows)}\n"
        f"scikit-learn's LassoLarsIC, extrapolated from {samples} pixels, needs {peer_s:,.0f} s for the "
        f"predictions alone: {peer_s / lasso_s:,.0f} times as long as `hide` with the LASSO.\n{hardware()}"
    )


def _library_calls(
    picture: np.ndarray, data: bytes, capture: np.ndarray, signer: lumamark.SigningKey
) -> Iterator[tuple[str, Callable[[], object]]]:
    small = f"{picture.shape[1]}x{picture.shape[0]} grey, 0.5 bpp"
    for predictor in ("rhombus", "lasso"):
        hide = partial(rdh.hide, picture, data, predictor=predictor)
        yield f"hide, {small}, {predictor}", hide
        yield f"restore, {small}, {predictor}", partial(rdh.restore, hide())
    yield f"hide, {small}, auto", partial(rdh.hide, picture, data)
    large = f"{capture[..., 0].size / 1e6:.0f} MP colour"
    yield f"hide, {large}, 1 kB, auto", partial(rdh.hide, capture, bytes(1000))
    size = min(_LARGE_DATA_BYTES, capture.size // 64)
    for predictor in ("rhombus", "auto"):
        yield (
            f"hide, {large}, {size // 1000} kB, {predictor}",
            partial(rdh.hide, capture, bytes(size), predictor=predictor),
        )
    yield f"capacity, {large}", partial(rdh.capacity, capture)
    deep = capture * np.uint16(256) + np.random.default_rng(1).integers(0, 256, capture.shape, np.uint16)
    for name, image in (
        ("640x480 colour", capture[:480, :640].copy()),
        (large, capture),
        (f"{large}, 16-bit", deep),
    ):
        seal = partial(lumamark.seal, image, signer, _RECORD)
        yield f"seal, {name}", seal
        yield f"unseal, {name}", partial(lumamark.unseal, seal(), signer.public_key)


def _row(name: str, call: Callable[[], object]) -> list[str]:
    milliseconds = median_ms(call, 3)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [name, f"{milliseconds:,.0f}", f"{peak / 1e6:,.0f}"]

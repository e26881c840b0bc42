"""Time the robust mark on arrays, beside dwtDct in the same run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from lumamark import Key, Marker
from lumamark.cores import usable_cores
from lumamark_calibration import attacks, scenes
from lumamark_calibration.bench.peers import InvisibleWatermark
from lumamark_calibration.bench.report import median_ms, table

_PAYLOAD = b"\x01\x23\x45\x67\x89\xab\xcd\xef"
_SIZES = ((512, 512), (1920, 1080), (4000, 3000))
Row = tuple[str, str, str, str, str]


def report(photo: np.ndarray) -> Iterator[str]:
    """Yield tables of timings on resized copies of an RGB photo."""
    key = Key.from_seed(b"speed")
    marker = Marker(key, threads=1)
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield table(
            ("Size", "Step", "lumamark, ms", "dwtDct, ms", "Times as fast"), _beside_peer(marker, photo)
        )
        yield table(
            ("Input", "Embed, unchecked", "Embed", "Verify", "Not found"), _unusual_inputs(marker, photo)
        )
    header = ("1920x1080", "One thread", "Default threads", f"Each of {usable_cores()} callers at once")
    yield table(header, _threads(marker, Marker(key), attacks.resize_to(photo, 1920, 1080)))


def _copies(marked: np.ndarray) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {
        "an uncropped copy": marked,
        "an uncropped copy, 20% brighter": attacks.tone(marked, brightness=1.2),
        "turned 30° and cropped to 50%": attacks.crop(attacks.rotate(marked, 30), 0.5, rng),
        "a simulated recapture": scenes.recapture(marked, rng),
    }


def _threads(alone: Marker, threaded: Marker, image: np.ndarray) -> Iterator[tuple[str, ...]]:
    """The callers share the marker that has one thread, so their time should be that of one caller."""
    marked = alone.embed(image, _PAYLOAD)
    steps: dict[str, Callable[[Marker], object]] = {
        "embed": lambda marker: marker.embed(image, _PAYLOAD),
        **{f"verify {name}": partial(Marker.verify, image=copy) for name, copy in _copies(marked).items()},
        "verify, not found": lambda marker: marker.verify(image),
        "verify_all": lambda marker: marker.verify_all(marked),
        "verify_all, not found": lambda marker: marker.verify_all(image),
    }
    with ThreadPoolExecutor(usable_cores()) as callers:

        def together(step: Callable[[Marker], object]) -> object:
            return list(callers.map(step, [alone] * usable_cores()))

        for name, step in steps.items():
            calls = partial(step, alone), partial(step, threaded), partial(together, step)
            yield name, *(f"{median_ms(call, 3):.1f}" for call in calls)


def _reads(marker: Marker, image: np.ndarray, expected: bytes | None) -> Callable[[], object]:
    if marker.verify(image).payload != expected:
        raise RuntimeError("the read that was to be timed gave the wrong verdict; try another photo")
    return lambda: marker.verify(image)


def _beside_peer(marker: Marker, photo: np.ndarray) -> Iterator[Row]:
    for size in _SIZES:
        image = attacks.resize_to(photo, *size)
        for label, step, ours_ms, peer_ms in _time_size(marker, image):
            yield label, step, f"{ours_ms:.1f}", f"{peer_ms:.0f}", f"{peer_ms / ours_ms:.1f}"


def _time_size(marker: Marker, image: np.ndarray) -> Iterator[tuple[str, str, float, float]]:
    peer = InvisibleWatermark("dwtDct")
    label = f"{image.shape[1]}x{image.shape[0]}"
    marked = marker.embed(image, _PAYLOAD)
    embed_ms = median_ms(lambda: peer.embed_bgr(image, _PAYLOAD), 3)
    read_ms = median_ms(lambda: peer.read_bgr(image, len(_PAYLOAD)), 3)
    yield label, "embed, check=False", median_ms(lambda: marker.embed(image, _PAYLOAD, check=False)), embed_ms
    yield label, "embed", median_ms(lambda: marker.embed(image, _PAYLOAD)), embed_ms
    copies = _copies(marked) if label == "1920x1080" else {"an uncropped copy": marked}
    for name, copy in copies.items():
        yield label, f"verify {name}", median_ms(_reads(marker, copy, _PAYLOAD)), read_ms
    yield label, "verify, not found", median_ms(_reads(marker, image, None), 5), read_ms
    if label == "1920x1080":
        yield "3840x2160", "embed_frame, beside dwtDct at 1920x1080", _frame_ms(marker, image), embed_ms


def _frame_ms(marker: Marker, image: np.ndarray) -> float:
    """Each frame is another buffer and gets another payload, as in a camera."""
    plane = attacks.greyscale(attacks.resize_to(image, 3840, 2160))
    planes, numbers = itertools.cycle([plane.copy() for _ in range(8)]), itertools.count()
    return median_ms(lambda: marker.embed_frame(next(planes), next(numbers).to_bytes(8, "big")), 31)


def _unusual_inputs(marker: Marker, photo: np.ndarray) -> Iterator[Row]:
    def sized(width: int, height: int) -> np.ndarray:
        return attacks.resize_to(photo, width, height)

    makers: dict[str, Callable[[], np.ndarray]] = {
        "200x200": lambda: sized(200, 200),
        "1081x1919, portrait": lambda: sized(1081, 1919),
        "1920x1080, grey": lambda: attacks.greyscale(sized(1920, 1080)),
        "1920x1080, RGBA": lambda: cv2.cvtColor(sized(1920, 1080), cv2.COLOR_RGB2RGBA),
        "1920x1080, 16-bit": lambda: sized(1920, 1080) * np.uint16(257),
        "1920x1080, a slice": lambda: sized(2000, 1100)[10:1090, 40:1960],
        "1920x1080, channels reversed": lambda: sized(1920, 1080)[..., ::-1],
        "1920x1080, transposed": lambda: sized(1080, 1920).transpose(1, 0, 2),
        "12000x1000": lambda: sized(12000, 1000),
        "12248x8165, 100 MP": lambda: sized(12248, 8165),
    }
    for label, make in makers.items():
        yield _time_input(marker, label, make())


def _time_input(marker: Marker, label: str, image: np.ndarray) -> Row:
    calls = (
        lambda: marker.embed(image, _PAYLOAD, check=False),
        lambda: marker.embed(image, _PAYLOAD),
        _reads(marker, marker.embed(image, _PAYLOAD), _PAYLOAD),
        _reads(marker, image, None),
    )
    unchecked, checked, found, not_found = (f"{median_ms(call, 3):.1f}" for call in calls)
    return label, unchecked, checked, found, not_found

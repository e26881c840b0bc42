"""What someone without the key can do to the mark: estimate the tile by averaging, then remove or move it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from lumamark import Key, Marker
from lumamark.marking.format.grid import working_shape
from lumamark.marking.read.alignment import fold_aligned
from lumamark.marking.read.reader import Reader
from lumamark.marking.stamp.embedder import Embedder, weave
from lumamark.pixels.luma import Luma
from lumamark_calibration import attacks
from lumamark_calibration.bench.report import table
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.trials import generator, in_parallel

AMOUNTS = (0.5, 0.75, 1.0, 1.25, 1.5)
_LONG_SIDE = 1920


def report(photos: Sequence[Path], workers: int | None) -> str:
    pairs = [(photo, photos[index - 1]) for index, photo in enumerate(photos)]
    results = in_parallel(_attack, pairs, "threats", workers)
    rows = []
    for threat in results[0]:
        psnrs = [result[threat] for result in results if result[threat] is not None]
        rows.append((threat, f"{len(psnrs)} of {len(results)}", f"{np.mean(psnrs):.1f}" if psnrs else ""))  # type: ignore[arg-type]
    return table(("Threat", "Succeeds on", "PSNR of the forgery, dB"), rows)


def _attack(pair: tuple[Path, Path]) -> dict[str, float | None]:
    """The attacker has one marked photo and the published networks, and may try five amounts of each change."""
    source, other = (attacks.long_side(rgb, min(max(rgb.shape), _LONG_SIDE)) for rgb in map(load_rgb, pair))
    rng = generator("threats", pair[0].name)
    marker, payload = Marker(Key.from_seed(rng.bytes(16)), threads=1), rng.bytes(8)
    marked = marker.embed(source, payload)
    tile_for = averaged_tile(marked)

    def attempt(image: np.ndarray, sign: int, area: float, wanted: bytes | None) -> float | None:
        luma = Luma.of_image(image)
        estimate = tile_for(luma)
        for amount in AMOUNTS:
            forged = luma.plus(sign * np.float32(amount) * estimate)
            if marker.verify(attacks.crop(forged, area, rng)).payload == wanted:
                return cv2.PSNR(image, forged)
        return None

    return {
        "subtract the averaged tile": attempt(marked, -1, 1.0, None),
        "subtract it, and trim the picture to 95%": attempt(marked, -1, 0.95, None),
        "add it to another picture": attempt(other, 1, 1.0, payload),
    }


def averaged_tile(marked: np.ndarray) -> Callable[[Luma], np.ndarray]:
    """Estimate a picture's tile with no key, and return what shapes that estimate to a picture."""
    attacker = Marker(Key.from_seed(b"attacker"), threads=1)
    embedder, reader = attacker.embedder, attacker.reader
    assert isinstance(embedder, Embedder) and isinstance(reader, Reader)
    views = reader.views(Luma.of_image(marked))
    layers = embedder.colourings(_flattened(fold_aligned(views.at_zoom(views.working_zoom).estimate)))
    return lambda luma: weave(embedder.gains(luma), layers, working_shape(luma.shape))


def _flattened(spectrum: np.ndarray) -> np.ndarray:
    """Undo the filter's colouring, so that each radius has the power that a real tile has."""
    rows, columns = spectrum.shape
    radius = np.rint(np.hypot(np.fft.fftfreq(rows, 1 / rows)[:, None], np.arange(columns))).astype(int)
    power = np.bincount(radius.ravel(), np.abs(spectrum.ravel()) ** 2) / np.bincount(radius.ravel())
    return spectrum / np.sqrt(power[radius] / 1.25 + 1e-20)

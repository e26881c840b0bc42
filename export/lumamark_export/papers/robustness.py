"""Bit errors and invisibility of the two models, through the runtime, beside the papers' figures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from lumamark import GridMarker, Key, Marker
from lumamark_calibration import attacks
from lumamark_calibration.bench.report import table
from lumamark_calibration.paper_attacks import Attack
from lumamark_export.papers import published

_KEY = Key.from_seed(b"papers")
SUMMARY = (Attack("none"), Attack("JPEG", 50), Attack("Gaussian filter", 5), Attack("Gaussian noise", 0.05))
_STRENGTHS = (0.5, 0.75, 1.0, 1.5, 2.0)
_EDITS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda image: image,
    "JPEG 50": lambda image: attacks.jpeg(image, 50),
    "JPEG 20": lambda image: attacks.jpeg(image, 20),
    "half size + JPEG 75": lambda image: attacks.jpeg(attacks.resize(image, 0.5), 75),
    "2% cut off one side": lambda image: image[:, image.shape[1] // 50 :],
    "rotate 3°": lambda image: attacks.rotate(image, 3),
}


@dataclass(frozen=True)
class Measured:
    """Means over a set of pictures."""

    psnr: float
    ssim: float
    ber_percent: dict[Attack, float]

    def cells(self) -> list[str]:
        return [f"{self.psnr:.2f}", f"{self.ssim:.3f}", *(f"{ber:.2f}" for ber in self.ber_percent.values())]


def measure(marker: GridMarker, photos: Sequence[np.ndarray], side: int, rows: Iterable[Attack]) -> Measured:
    """Mark each photo's luma, resized to `side` x `side`, with random bits, and read it after each attack."""
    psnrs, ssims = [], []
    errors: dict[Attack, list[float]] = {attack: [] for attack in rows}
    for number, photo in enumerate(photos):
        host = attacks.resize_to(attacks.greyscale(photo), side, side)
        bits = np.random.default_rng([0, number]).random(marker.grid_shape(host)) < 0.5
        marked = marker.embed(host, bits)
        psnrs.append(cv2.PSNR(host, marked))
        ssims.append(structural_similarity(host, marked))
        for attack, shares in errors.items():
            copy = attack(marked, host, np.random.default_rng([1, number]))
            shares.append((marker.extract(copy) != bits).mean())
    bers = {attack: 100 * float(np.mean(shares)) for attack, shares in errors.items()}
    return Measured(float(np.mean(psnrs)), float(np.mean(ssims)), bers)


def _beside_paper(
    marker: GridMarker, photos: Sequence[np.ndarray], side: int, psnr: float, bers: dict[Attack, float]
) -> str:
    found = measure(marker, photos, side, bers)
    rows = [(attack, f"{found.ber_percent[attack]:.2f}", f"{ber:.2f}") for attack, ber in bers.items()]
    return (
        f"{marker.networks.card.model} at {side}x{side}, {len(photos)} pictures: "
        f"PSNR {found.psnr:.2f} dB (paper {psnr}), SSIM {found.ssim:.3f}\n\n"
        + table(("Attack", "BER %", "Paper"), rows)
    )


def lee_attacks(photos: Sequence[np.ndarray], model: str, backend: str) -> str:
    """Lee's Table 4."""
    marker = GridMarker(_KEY, model, backend=backend)
    return _beside_paper(marker, photos, 128, published.LEE_PSNR[128], published.LEE_BER)


def dari_attacks(photos: Sequence[np.ndarray], model: str, backend: str) -> str:
    """DARI-Mark's Table 3."""
    marker = GridMarker(_KEY, model, backend=backend)
    return _beside_paper(marker, photos, 512, published.DARI_PSNR, published.DARI_BER)


def lee_resolutions(photos: Sequence[np.ndarray], model: str, backend: str) -> str:
    """Lee's Table 5, with bit errors."""
    marker = GridMarker(_KEY, model, backend=backend)
    rows = [
        (f"{side}x{side}", psnr, *measure(marker, photos, side, SUMMARY[:2]).cells())
        for side, psnr in published.LEE_PSNR.items()
    ]
    return table(("Size", "Paper's PSNR", "PSNR", "SSIM", *(f"BER %, {each}" for each in SUMMARY[:2])), rows)


def lee_strengths(photos: Sequence[np.ndarray], model: str, backend: str) -> str:
    """Lee's sweep of the strength factor."""
    rows = [
        (strength, *measure(GridMarker(_KEY, model, strength, backend), photos, 128, SUMMARY).cells())
        for strength in _STRENGTHS
    ]
    return table(("Strength", "PSNR", "SSIM", *(f"BER %, {each}" for each in SUMMARY)), rows)


def id_reads(photos: Sequence[np.ndarray], models: Sequence[str], backend: str) -> str:
    """How many 8-byte IDs `Marker` reads exactly, for choosing a model."""
    rows = []
    for model in models:
        marker = Marker(_KEY, model, backend=backend)
        psnrs, reads = [], np.zeros(len(_EDITS), int)
        for number, photo in enumerate(photos):
            payload = np.random.default_rng(number).bytes(8)
            marked = marker.embed(photo, payload, check=False)
            psnrs.append(cv2.PSNR(photo, marked))
            reads += [marker.verify(edit(marked)).payload == payload for edit in _EDITS.values()]
        rows.append((marker.card.model, f"{np.mean(psnrs):.1f}", *reads))
    return f"IDs read, of {len(photos)}\n\n" + table(("Model", "PSNR", *_EDITS), rows)

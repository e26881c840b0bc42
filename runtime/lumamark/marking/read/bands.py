"""Weighing the tile's bands for each copy, since a lens, a shake or a resize may have removed the fine ones.

The filter network cannot tell noise that replaced a band from the band itself. The pilots can.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from lumamark.marking.format.tile import TILE, Carrier
from lumamark.marking.read.thresholds import BAND_EDGES, SHAKEN_BAND_EDGES


@cache
def _responses() -> np.ndarray:
    """Return the low-pass responses among which a copy's is sought, [N, TILE, TILE/2 + 1]."""
    v, u = np.meshgrid(np.fft.fftfreq(TILE, 1 / TILE), np.arange(TILE // 2 + 1), indexing="ij")
    responses = [1 / (1 + (np.hypot(u, v) / edge) ** 6) for edge in BAND_EDGES]
    for angle in np.arange(4) * np.pi / 4:
        along, across = u * np.cos(angle) + v * np.sin(angle), v * np.cos(angle) - u * np.sin(angle)
        responses.append(1 / (1 + np.hypot(along / SHAKEN_BAND_EDGES[0], across / SHAKEN_BAND_EDGES[1]) ** 6))
    return np.array(responses, np.float32)


def soft_bits(spectrum: np.ndarray, carrier: Carrier) -> np.ndarray:
    """Return a folded tile's soft bits, with each bin weighed by the mean response that its pilots imply."""
    values, noise = carrier.pilot_values(spectrum)
    weights = _responses()[:, carrier.pilot_bins[:, 1], carrier.pilot_bins[:, 0]]
    agreements = np.maximum(weights @ (values * carrier.pilots.conj()).real, 0)
    log_odds = agreements**2 / (weights**2 @ (noise * np.abs(carrier.pilots) ** 2) + 1e-30)
    odds = np.exp(log_odds - log_odds.max())
    return carrier.soft_bits(spectrum * np.tensordot((odds / odds.sum()).astype(np.float32), _responses(), 1))

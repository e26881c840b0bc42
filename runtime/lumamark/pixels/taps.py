"""The tables that say which samples make up which, in shrinking and in enlarging."""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np

from lumamark.pixels.kernels import DITHER_ROW, DITHER_SIDE, MIN_ROW, PIECE
from lumamark.pixels.lanes import RUN

Taps = tuple[np.ndarray, np.ndarray]  # for each target place: the first source place, and its weights


@lru_cache(maxsize=64)
def area_taps(source: int, target: int) -> Taps:
    """For each target place: the first source place that it covers, and its share of each from there on."""
    bounds = np.arange(target + 1) * source  # in steps of 1/target of a source place
    firsts = bounds[:-1] // target
    count = int((-(-bounds[1:] // target) - firsts).max())
    edges = (firsts[:, None] + np.arange(count + 1)) * target
    shares = np.diff(np.clip(edges, bounds[:-1, None], bounds[1:, None])) / source
    return firsts.astype(np.uint32), shares.astype(np.float32)


def column_runs(taps: Taps, step: int, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Lay out taps for `kernels.shrink`. A pixel is `step` samples, of which `colours` weighs the first 1 or 3."""
    return _column_runs(taps[0].tobytes(), taps[1].tobytes(), step, tuple(colours.tolist()))


@lru_cache(maxsize=32)
def _column_runs(
    first_bytes: bytes, share_bytes: bytes, step: int, colours: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray, int]:
    firsts = np.frombuffer(first_bytes, np.uint32)
    shares = np.frombuffer(share_bytes, np.float32).reshape(len(firsts), -1)
    rounds = -(-((shares.shape[1] - 1) * step + len(colours)) // RUN)
    weights = np.zeros((len(firsts), rounds * RUN), np.float32)
    for colour, weight in enumerate(colours):
        weights[:, colour : shares.shape[1] * step : step] = weight * shares
    groups = (_starts(len(firsts), RUN)[:, None] + np.arange(RUN)).clip(max=len(firsts) - 1)
    starts = (
        firsts[groups][:, None] * np.uint32(step) + np.arange(0, rounds * RUN, RUN, dtype=np.uint32)[:, None]
    )
    return starts.ravel(), weights[groups].reshape(-1, RUN, rounds, RUN).swapaxes(1, 2).ravel(), rounds


def _starts(length: int, size: int) -> np.ndarray:
    """Cover a length with vectors, of which the last steps back to end with it."""
    return np.minimum(np.arange(0, length, size), max(length - size, 0))


@lru_cache(maxsize=64)
def bilinear_taps(source: int, target: int) -> Taps:
    """For each target place: the source place before its centre, and how far past that it lies, in Q15."""
    places = np.clip(((2 * np.arange(target) + 1) * source - target << 14) // target, 0, source - 1 << 15)
    return (places >> 15).astype(np.uint32), (places & 0x7FFF).astype(np.int16)


@lru_cache(maxsize=8)
def column_pieces(source: int, target: int, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a row of samples into pieces that each lie between two places of the source.

    Returns each one's place in the source and in the row, and each sample's Q16 fraction.
    """
    cells, fractions = (np.repeat(each, step) for each in bilinear_taps(source, target))
    places = np.arange(len(cells), dtype=np.uint32)
    starts = places[(places - np.searchsorted(cells, cells)) % PIECE == 0]
    return cells[starts], starts, np.append(fractions << 1, np.zeros(PIECE, np.int16))


@lru_cache(maxsize=8)
def row_vectors(length: int, step: int, colours: int, dropped_bits: int) -> tuple[np.ndarray, ...]:
    """Return where each vector of a row starts, where in the dither, a mask of its luma samples, and the dither.

    The last comes first, and leaves alone what it shares with the one before, so that no sample is changed twice.
    """
    starts = np.roll(_starts(length, MIN_ROW), 1)
    places = starts[:, None] + np.arange(MIN_ROW)
    has_luma = (places % step < colours) & (places < length)
    has_luma[0] &= places[0] >= (len(starts) - 1) * MIN_ROW
    thresholds = dither(dropped_bits)[:, np.arange(DITHER_ROW) // step % DITHER_SIDE]
    return starts, starts % (DITHER_SIDE * step), -has_luma.ravel().astype(np.int8), thresholds.ravel()


@cache
def dither(dropped_bits: int) -> np.ndarray:
    """Return 8x8 Bayer thresholds. Their error lies at the highest frequencies."""
    bayer = np.zeros((1, 1), np.int64)
    for _ in range(3):
        bayer = np.block([[4 * bayer, 4 * bayer + 2], [4 * bayer + 3, 4 * bayer + 1]])
    return ((2 * bayer + 1 << dropped_bits) // 128).astype(np.int16)

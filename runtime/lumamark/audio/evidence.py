"""Whether an alignment is a match: its score, and the further checks that a stranger with a high score fails.

The thresholds were set on the recordings that the shipped basis was fitted to, and on made-up tunes and clicks.
"""

from __future__ import annotations

import math

import numpy as np

from lumamark.audio.basis import LAG
from lumamark.audio.certificate import Cells
from lumamark.audio.registration import strongest
from lumamark.audio.spectrum import FRAME, HOP
from lumamark.audio.stream import RATE
from lumamark.audio.window import View

THRESHOLD = 11.0
# Cells of one note or syllable agree together, so a frame counts for no more than this many.
_EVIDENCE_PER_FRAME = 2.75
MIN_WINDOW = math.ceil(THRESHOLD**2 / _EVIDENCE_PER_FRAME) * HOP + FRAME + LAG
MIN_OVERLAP_FRAMES = 84  # 2.7 s, unless the clip is shorter: the ends of two strangers meet too easily
# Short of these, some shared notes or samples could explain a match, so it must hold the other way too.
_SURE_SCORE, _SURE_BER = 17.0, 0.25
_BESIDE_FRAMES = 2  # a room delays a peak by up to this
_CLEARLY_EXPLAINED = 0.9
# A room moves some peaks, but harms every moment alike. Shared notes agree at some moments and not at others.
_MIN_EXPLAINED, _MAX_GAPS = 0.78, 0.12
# With cells in few frames, as of a dozen clicks, some speed makes most of a stranger's moments meet them.
_SPARSE_FRAMES, _SPARSE_EXPLAINED = 48, 0.95
_MOMENT_FRAMES, _MOMENT_CELLS, _GAP_AGREEMENT = 8, 16, 0.1


def weigh(votes: np.ndarray, frames: range) -> tuple[float, float]:
    """Return the bit error rate and the score of the votes in these frames."""
    agreement = int(votes.sum()) / max(len(votes), 1)
    return (1 - agreement) / 2, agreement * math.sqrt(min(len(votes), _EVIDENCE_PER_FRAME * len(frames)))


def doubt(cells: Cells, view: View, place: int, speed: float, frames: range, votes: np.ndarray) -> str | None:
    """Say which further check fails, if the score is above the threshold and one does."""
    ber, score = weigh(votes, frames)
    if score < THRESHOLD:
        return None
    above, ticks = f"the score is above the threshold of {THRESHOLD:g}, but", view.change.shape[1]
    needed = min(MIN_OVERLAP_FRAMES, math.ceil(0.9 * ticks / 2))
    if len(frames) < needed:
        return (
            f"{above} the overlap check failed: the clip and the recording share {len(frames) * HOP / RATE:.2f} s, "
            f"and a match needs {needed * HOP / RATE:.2f} s"
        )
    if score >= _SURE_SCORE and ber <= _SURE_BER:
        return None
    starts = cells.starts[frames.start : frames.stop + 1]
    frame_ticks = np.rint(ticks // 2 + (2 * np.array(frames) - place) / speed).astype(int)
    explained = _explained(cells, starts, view.change.take(frame_ticks, axis=1, mode="clip"))
    least = _SPARSE_EXPLAINED if np.count_nonzero(np.diff(starts)) < _SPARSE_FRAMES else _MIN_EXPLAINED
    if explained < least:
        return (
            f"{above} the peak check failed: the recording has {math.floor(100 * explained)}% of the clip's strongest "
            f"peaks, and a match needs {least:.0%}"
        )
    if explained < _CLEARLY_EXPLAINED and (gaps := _gaps(starts, votes)) > _MAX_GAPS:
        return (
            f"{above} the continuity check failed: {math.ceil(100 * gaps)}% of the overlap agrees no better than "
            f"chance, and a match allows {_MAX_GAPS:.0%}"
        )
    return None


def _explained(cells: Cells, starts: np.ndarray, change: np.ndarray) -> float:
    """Return the share of a clip's strongest peaks, in (FEATURES, frames) changes, that lie beside a cell.

    Noise hides a recording's weak cells and leaves its strong peaks, while a stranger has peaks of its own.
    """
    inside, frames = slice(starts[0], starts[-1]), change.shape[1]
    registered = np.zeros((len(change), frames + 2 * _BESIDE_FRAMES), np.int8)
    frame_of_cell = np.repeat(np.arange(frames), np.diff(starts))
    registered[cells.features[inside], frame_of_cell + _BESIDE_FRAMES] = cells.signs[inside]
    size = np.abs(change)
    peaks = size[:, 1:-1] * ((size[:, 1:-1] > size[:, :-2]) & (size[:, 1:-1] >= size[:, 2:]))
    features, before = np.divmod(strongest(peaks.ravel(), frames // 2), peaks.shape[1])
    nearby = registered[features[:, None], before[:, None] + 1 + np.arange(2 * _BESIDE_FRAMES + 1)]
    is_cell = (nearby == np.sign(change[features, before + 1])[:, None]).any(axis=1)
    return int(is_cell.sum()) / max(len(is_cell), 1)


def _gaps(starts: np.ndarray, votes: np.ndarray) -> float:
    """Return the share of the quarter seconds, among those with enough cells, whose votes are about even."""
    leads = np.append(0, votes.cumsum())[starts - starts[0]]
    lead, count = (totals[_MOMENT_FRAMES:] - totals[:-_MOMENT_FRAMES] for totals in (leads, starts))
    busy = count >= _MOMENT_CELLS
    return int((lead[busy] < _GAP_AGREEMENT * count[busy]).sum()) / max(int(busy.sum()), 1)

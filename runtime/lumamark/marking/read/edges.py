"""Long edges that run across a luma grid, straight or gently curved, as the sides of a print do.

    edge pixels --> straight pieces --> parabolas through pieces that line up --> where each lies on an edge

`outline` calls this for a grid and for its transpose.
"""

from __future__ import annotations

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.read.thresholds import (
    BOWED_SLACK,
    EDGE_BOW,
    EDGE_CONTRAST,
    EDGE_CURVES,
    EDGE_GAP,
    EDGE_PIECE,
    EDGE_SCATTER,
)

_MAX_PIECES = 1500


def find_curves(dx: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the longest curves y = a + b x + c x² within 45 degrees of level, given a grid's HxW gradients.

    They are [N, 3] rows of (a, b, c), and [N, W] flags: 1 where a curve lies on an edge of its direction,
    -1 where it is outside the grid, and 0 elsewhere.
    """
    heights = _edge_heights(dx, dy)
    pieces = _pieces(heights.copy(), dy)
    pieces = pieces[np.argsort(pieces[:, 0] - pieces[:, 2], kind="stable")[:_MAX_PIECES]]
    curves = _join(pieces, 3 * EDGE_CURVES)
    # What runs out of the frame is more often the room's than the print's.
    worth = curves[:, 3] * 0.4 ** (
        (curves[:, 4] < EDGE_PIECE) * 1 + (curves[:, 5] > dx.shape[1] - EDGE_PIECE)
    )
    curves = curves[np.argsort(-worth, kind="stable")[:EDGE_CURVES], :3]
    return curves, _support(heights, dx, dy, curves)


@fast_kernel
def _edge_heights(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Return the y, to a fraction of a pixel, of each pixel at which the grid is steepest downwards; else 0."""
    heights = np.zeros(dy.shape, np.float32)
    for y in range(2, len(dy) - 2):
        for x in range(dy.shape[1]):
            above, rise, below = abs(dy[y - 1, x]), abs(dy[y, x]), abs(dy[y + 1, x])
            is_edge = (rise >= max(above, np.float32(EDGE_CONTRAST))) & (rise > max(below, abs(dx[y, x])))
            offset = (below - above) / (np.float32(2) * (rise + rise - above - below))
            heights[y, x] = np.float32(y) + offset if is_edge else np.float32(0)
    return heights


@fast_kernel
def _pieces(heights: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Use up the edge pixels in straight runs from left to right. Return their ends as rows of (x, y, x, y)."""
    height, width = heights.shape
    pieces, found = np.empty((heights.size // EDGE_PIECE, 4)), 0
    for start in range(width - EDGE_PIECE):
        for top in range(height):
            if heights[top, start] == 0:
                continue
            y, count, total, moment, slope, mean = top, 0, 0.0, 0.0, 0.0, 0.0
            while y >= 0:
                x = start + count
                total += heights[y, x]
                moment += count * heights[y, x]
                heights[y, x] = 0
                count += 1
                mean = total / count
                slope = (moment - total * (count - 1) / 2) * 12 / max(count**3 - count, 1)
                expected, sign, last = mean + slope * (count + 1) / 2, dy[y, x], y
                y, nearest = -1, 0.7 if count > 3 else 1.3
                for row in range(last - 1, last + 2 if x + 1 < width else 0):
                    miss = abs(heights[row, x + 1] - expected)
                    if heights[row, x + 1] > 0 and miss < nearest and dy[row, x + 1] * sign > 0:
                        y, nearest = row, miss
            if count >= EDGE_PIECE:
                pieces[found, 0], pieces[found, 1] = start, mean - slope * (count - 1) / 2
                pieces[found, 2], pieces[found, 3] = start + count - 1, mean + slope * (count - 1) / 2
                found += 1
    return pieces[:found]


@fast_kernel
def _join(pieces: np.ndarray, count: int) -> np.ndarray:
    """Start a line from each unused piece in turn, and a parabola too if that gathers clearly more.

    Return rows of (a, b, c), the summed length of the curve's pieces, and its first and last x.
    """
    curves, found = np.zeros((count + 1, 6)), 0
    used, spare = np.zeros(len(pieces), np.bool_), np.zeros(len(pieces), np.bool_)
    for seed in range(len(pieces)):
        if used[seed] or found >= count:
            continue
        _extend(pieces, seed, 0.0, curves[found], used)
        found += 1
        if not spare[seed] and curves[found - 1, 3] > 3 * EDGE_PIECE:
            _extend(pieces, seed, EDGE_BOW, curves[found], spare)
            found += curves[found, 3] > 1.15 * curves[found - 1, 3]
    return curves[:found]


@fast_kernel
def _extend(pieces: np.ndarray, piece: int, bow: float, curve: np.ndarray, used: np.ndarray) -> None:
    """Add the nearest piece that lines up until none does, with a Kalman filter on the curve's (a, b, c)."""
    spread, gain = np.zeros((3, 3)), np.empty(3)
    spread[0, 0], spread[1, 1], spread[2, 2] = 1e8, 1e2, bow**2
    curve[:], scatter = 0, EDGE_SCATTER + BOWED_SLACK * (bow > 0)
    left, right = pieces[piece, 0], pieces[piece, 2]
    while piece >= 0:
        x0, y0, x1, y1 = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2], pieces[piece, 3]
        for share in (0.2113, 0.7887):  # where a parabola crosses the line that fits it best
            x, y = x0 + share * (x1 - x0), y0 + share * (y1 - y0)
            for i in range(3):
                gain[i] = spread[i, 0] + x * (spread[i, 1] + x * spread[i, 2])
            doubt = gain[0] + x * (gain[1] + x * gain[2]) + scatter**2 * (0.1 + 12 / (x1 - x0))
            miss = y - curve[0] - x * (curve[1] + x * curve[2])
            for i in range(3):
                curve[i] += gain[i] * miss / doubt
                for j in range(3):
                    spread[i, j] -= gain[i] * gain[j] / doubt
        used[piece], left, right = True, min(left, x0), max(right, x1)
        curve[3], curve[4], curve[5] = curve[3] + x1 - x0, left, right
        piece, cheapest = -1, float(EDGE_GAP)
        for other in range(len(pieces)):
            x = pieces[other, 0]
            if abs(pieces[other, 1] - curve[0] - x * (curve[1] + x * curve[2])) > 6:  # nearly all end here
                continue
            cost = gap = max(x - right, left - pieces[other, 2])
            for end in (0, 2):
                x = pieces[other, end]
                miss = pieces[other, end + 1] - curve[0] - x * (curve[1] + x * curve[2])
                doubt = spread[1, 1] + 2 * spread[0, 2] + x * (2 * spread[1, 2] + x * spread[2, 2])
                doubt = spread[0, 0] + x * (2 * spread[0, 1] + x * doubt)
                cost += EDGE_GAP / 12 * miss**2 / (min(doubt, 2.0) + scatter**2)
            if gap > 0 and cost < cheapest:
                piece, cheapest = other, cost


@fast_kernel
def _support(heights: np.ndarray, dx: np.ndarray, dy: np.ndarray, curves: np.ndarray) -> np.ndarray:
    height, width = heights.shape
    support = np.zeros((len(curves), width), np.float32)
    for index in range(len(curves)):
        a, b, c = curves[index, 0], curves[index, 1], curves[index, 2]
        for x in range(width):
            y, slope = a + x * (b + x * c), b + 2 * x * c
            if not 2 <= y < height - 3:
                support[index, x] = -1
                continue
            for row in range(int(y + 0.5) - 1, int(y + 0.5) + 2):
                along = abs(dx[row, x] + slope * dy[row, x])
                if abs(heights[row, x] - y) < 1.1 and along < 0.5 * abs(dy[row, x]):
                    support[index, x] = 1
    return support

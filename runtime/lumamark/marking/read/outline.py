"""Finding the outline of a print, a screen or a pasted picture within a larger frame."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lumamark.jit import fast_kernel

_ANGLES = 720  # over a half turn
_VOTE_SPREAD = 14  # steps either side of an edge pixel's own direction
_LINES = 56  # of each direction
_MIN_SIDE = 0.14  # of the frame's geometric mean side
_MAX_CONVERGENCE = 0.45  # difference in slope between opposite sides
_CHANCE_SUPPORT = 0.63  # a side adds to the score where more than this share of it lies on an edge
_WEAKEST_SIDE = 0.3
_BORDER_SUPPORT = 0.57  # a picture may run out of the frame


def find_outlines(grid: np.ndarray, count: int) -> list[np.ndarray]:
    """Return up to `count` quadrilaterals in an HxW luma grid, the clearest first.

    Each is [4, 2]: (x, y) corners, clockwise from the top left.
    """
    # Any more smoothing than Sobel's own would turn a row of text into an edge.
    dx, dy = (cv2.Sobel(grid, cv2.CV_32F, *order, scale=0.125) for order in ((1, 0), (0, 1)))
    # Lines that run across the grid are found as they are, and lines that run down it on its transpose.
    across, across_support = _lines(dx, dy)
    down, down_support = _lines(cv2.transpose(dy), cv2.transpose(dx))

    slopes = across[:, :1] * down[:, 0]
    x = (down[:, 1] + down[:, 0] * across[:, 1:]) / np.maximum(1 - slopes, 0.1)  # [across, down] crossings
    y = across[:, :1] * x + across[:, 1:]
    support_across = np.take_along_axis(across_support, np.rint(x).astype(int).clip(0, grid.shape[1]), 1)
    support_down = np.take_along_axis(down_support, np.rint(y.T).astype(int).clip(0, grid.shape[0]), 1)
    best = np.zeros((len(across), len(across)), np.float32)
    sides = np.zeros((len(across), len(across), 2), np.int64)
    along = np.stack([x, support_across, y, support_down.T]).astype(np.float32)
    _best_sides(along, across[:, 0].copy(), down[:, 0].copy(), _MIN_SIDE * math.sqrt(grid.size), best, sides)

    outlines: list[np.ndarray] = []
    for index in np.argsort(-best, axis=None)[: 20 * count]:
        top, bottom = divmod(int(index), len(best))
        if best[top, bottom] <= 0 or len(outlines) == count:
            break
        left, right = sides[top, bottom]
        rows, columns = [top, top, bottom, bottom], [left, right, right, left]
        corners = np.stack([x[rows, columns], y[rows, columns]], 1)
        if all(np.abs(corners - other).max() > 4 for other in outlines):
            outlines.append(corners)
    return outlines


def _lines(dx: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return lines y = slope * x + offset within 45 degrees of level, [N, 2], and their running support, [N, W+1]."""
    height, width = dx.shape
    slopes = np.tan((np.arange(_ANGLES // 2) / _ANGLES - 0.25) * np.pi).astype(np.float32)
    votes = np.zeros((len(slopes), height + width + 2), np.float32)
    _vote(dx, dy, slopes, votes)
    votes = cv2.GaussianBlur(votes, (3, 1), 0)
    votes = cv2.subtract(votes, cv2.blur(votes, (9, 1)))  # texture votes for every line through it
    is_peak = (votes >= cv2.dilate(votes, np.ones((7, 5), np.uint8))) & (votes > 0.01 * math.sqrt(dx.size))
    peaks = np.flatnonzero(is_peak)
    angle, middle = np.divmod(peaks[np.argsort(-votes.ravel()[peaks])[:_LINES]], votes.shape[1])
    lines = np.stack([slopes[angle], middle - width // 2 - slopes[angle] * (width / 2)], 1).astype(np.float64)

    support = np.full((len(lines) + 2, width + 1), _BORDER_SUPPORT, np.float32)
    _trace(dx, dy, lines, support)
    support[:, 0] = 0
    return np.concatenate([lines, [(0, -0.5), (0, height - 0.5)]]), support.cumsum(1)


@fast_kernel
def _vote(dx: np.ndarray, dy: np.ndarray, slopes: np.ndarray, votes: np.ndarray) -> None:
    """Each edge pixel votes for lines near its own direction, by the height at which they pass the middle."""
    height, width = dx.shape
    for y in range(1, height - 1):
        for x in range(width):
            rise = abs(dy[y, x])
            if rise < 1.5 or rise <= abs(dx[y, x]) or rise < abs(dy[y - 1, x]) or rise <= abs(dy[y + 1, x]):
                continue
            own = int((math.atan(-dx[y, x] / dy[y, x]) / math.pi + 0.25) * _ANGLES)
            weight = min(rise, np.float32(8)) / np.float32(8)
            for angle in range(max(own - _VOTE_SPREAD, 0), min(own + _VOTE_SPREAD + 1, len(slopes))):
                votes[angle, np.uint32(y + width // 2 + 0.5 + slopes[angle] * (width / 2 - x))] += weight


@fast_kernel
def _trace(dx: np.ndarray, dy: np.ndarray, lines: np.ndarray, support: np.ndarray) -> None:
    """Mark where each line lies on an edge of its own direction, then fit the line to those places."""
    height, width = dx.shape
    for line in range(len(lines)):
        slope, offset = lines[line, 0], lines[line, 1]
        count = sum_x = sum_xx = sum_miss = sum_x_miss = 0.0
        for x in range(width):
            support[line, x + 1] = 0
            y = int(slope * x + offset + 0.5)
            if not 2 <= y < height - 2:
                continue
            y += (
                -1
                if abs(dy[y - 1, x]) > max(abs(dy[y, x]), abs(dy[y + 1, x]))
                else abs(dy[y + 1, x]) > abs(dy[y, x])
            )
            above, rise, below = abs(dy[y - 1, x]), abs(dy[y, x]), abs(dy[y + 1, x])
            if rise >= max(above, below, 2.0) and abs(dx[y, x] + slope * dy[y, x]) < 0.5 * rise:
                support[line, x + 1] = 1
                miss = y + (below - above) / (2 * (2 * rise - above - below) + 1e-6) - slope * x - offset
                count += 1
                sum_x += x
                sum_xx += x * x
                sum_miss += miss
                sum_x_miss += x * miss
        if count > 20:
            tilt = (count * sum_x_miss - sum_x * sum_miss) / (count * sum_xx - sum_x * sum_x)
            lines[line, 0] += tilt
            lines[line, 1] += (sum_miss - tilt * sum_x) / count


@fast_kernel
def _best_sides(
    along: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    min_side: float,
    best: np.ndarray,
    sides: np.ndarray,
) -> None:
    """For each top and bottom line, find the left and right lines that close the best supported outline.

    along [4, across, down] holds each crossing's x, the support up to it on its line across, its y, and the
    support up to it on its line down.
    """
    x, support_x, y, support_y = along[0], along[1], along[2], along[3]
    posts = np.empty(len(down), np.int64)
    worth = np.empty(len(down), np.float32)
    for top in range(len(across)):
        for bottom in range(len(across)):
            if abs(across[top] - across[bottom]) > _MAX_CONVERGENCE:
                continue
            found = 0
            for post in range(len(down)):
                length, held = y[bottom, post] - y[top, post], support_y[bottom, post] - support_y[top, post]
                if length > min_side and held > _WEAKEST_SIDE * length:
                    posts[found], worth[found] = post, held - _CHANCE_SUPPORT * length
                    found += 1
            for i in range(found):
                for j in range(found):
                    left, right = posts[i], posts[j]
                    score = worth[i] + worth[j] if abs(down[left] - down[right]) < _MAX_CONVERGENCE else -1e9
                    for rail in (top, bottom):
                        length, held = (
                            x[rail, right] - x[rail, left],
                            support_x[rail, right] - support_x[rail, left],
                        )
                        sound = length > min_side and held > _WEAKEST_SIDE * length
                        score += held - _CHANCE_SUPPORT * length if sound else -1e9
                    if score > best[top, bottom]:
                        best[top, bottom] = score
                        sides[top, bottom, 0], sides[top, bottom, 1] = left, right

"""Finding the outline of a print, a screen or a pasted picture within a larger frame.

Tiles, shelves and blinds close many quadrilaterals too, but their edges run on past the corners. A print's stop.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.read.edges import find_curves
from lumamark.marking.read.thresholds import (
    BORDER_SUPPORT,
    CHANCE_SUPPORT,
    MAX_CONVERGENCE,
    MIN_OUTLINE_SIDE,
    OUTLINE_POSTS,
    OVERRUN_COST,
    OVERRUN_PIXELS,
    RIVAL_OUTLINE,
    SAME_OUTLINE,
    WEAKEST_SIDE,
)


class Outline(NamedTuple):
    corners: np.ndarray  # [4, 2]: (x, y), clockwise from the top left
    middles: np.ndarray  # [4, 2]: of the top, right, bottom and left sides, which may be bowed
    clarity: float  # its score for each pixel of its sides


def find_outlines(grid: np.ndarray, count: int) -> list[Outline]:
    """Return up to `count` outlines in an HxW luma grid, the clearest first."""
    # Any more smoothing than Sobel's own would turn a row of text into an edge.
    dx, dy = (cv2.Sobel(grid, cv2.CV_32F, *order, scale=0.125) for order in ((1, 0), (0, 1)))
    across, across_support = _with_borders(dx, dy)
    down, down_support = _with_borders(cv2.transpose(dy), cv2.transpose(dx))

    x = np.full((len(across), len(down)), grid.shape[1] / 2)  # where each pair crosses, by Newton's method
    for _ in range(3):
        y, slope_across = _follow(across[:, None], x)
        reached, slope_down = _follow(down, y)
        x = (x + (reached - x) / np.maximum(1 - slope_across * slope_down, 0.1)).clip(-1e4, 1e4)
    y = _follow(across[:, None], x)[0]
    rails = _crossings(x, slope_across, across_support)
    posts = _crossings(y.T, slope_down.T, down_support).transpose(0, 2, 1).copy()
    best = np.zeros((len(across), len(across)), np.float32)
    sides = np.zeros((len(across), len(across), 2), np.int64)
    _best_sides(rails, posts, MIN_OUTLINE_SIDE * math.sqrt(grid.size), best, sides)

    outlines: list[Outline] = []
    for index in np.argsort(-best, axis=None)[: 20 * count]:
        top, bottom = divmod(int(index), len(best))
        if best[top, bottom] <= RIVAL_OUTLINE * best.max() or len(outlines) == count:
            break
        left, right = sides[top, bottom]
        rows, columns = [top, top, bottom, bottom], [left, right, right, left]
        corners = np.stack([x[rows, columns], y[rows, columns]], 1)
        if all(np.abs(corners - other.corners).max() > SAME_OUTLINE for other in outlines):
            middles = (corners + np.roll(corners, -1, 0)) / 2
            middles[::2, 1] = _follow(across[[top, bottom]], middles[::2, 0])[0]
            middles[1::2, 0] = _follow(down[[right, left]], middles[1::2, 1])[0]
            outlines.append(
                Outline(corners, middles, best[top, bottom] / (2 * np.ptp(corners, axis=0).sum()))
            )
    return outlines


def _with_borders(dx: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the curves across a grid and their support, and its two borders, since a picture may run past them."""
    curves, support = find_curves(dx, dy)
    borders = [(-0.5, 0, 0), (len(dx) - 0.5, 0, 0)]
    return np.vstack([curves, borders]), np.pad(support, ((0, 2), (0, 0)), constant_values=BORDER_SUPPORT)


def _follow(curves: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and slopes of parabolas, [..., 3]."""
    a, b, c = np.moveaxis(curves, -1, 0)
    return a + places * (b + places * c), b + 2 * places * c


def _crossings(places: np.ndarray, slopes: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Describe each curve where others cross it, [5, curves, others].

    That is the place, the slope, the support up to there, and the share of the curve that is still an edge just
    before and just after. Out of sight, an edge is taken to run on.
    """

    def up_to(flags: np.ndarray, *offsets: int) -> np.ndarray:
        totals = np.pad(flags.cumsum(1), ((0, 0), (1, 0)))
        ends = (np.rint(places).astype(int) + np.reshape(offsets, (-1, 1, 1))).clip(0, flags.shape[1])
        return np.take_along_axis(totals[None], ends, 2)

    near, far = OVERRUN_PIXELS
    bare = up_to(support == 0, -far, -near, near, far) / (far - near)
    held = up_to(np.maximum(support, 0), 0)[0]
    return np.stack([places, slopes, held, 1 - bare[1] + bare[0], 1 - bare[3] + bare[2]]).astype(np.float32)


@fast_kernel
def _worth(length: float, held: float, overruns: float, min_side: float) -> float:
    """Return what a side adds to an outline's score, or far below 0 if it cannot be one."""
    excess = held - CHANCE_SUPPORT * length
    is_sound = (length >= min_side) & (held >= WEAKEST_SIDE * length)
    return min(excess, excess * (1 - OVERRUN_COST * overruns / 2)) if is_sound else -1e9


@fast_kernel
def _best_sides(
    rails: np.ndarray, posts: np.ndarray, min_side: float, best: np.ndarray, sides: np.ndarray
) -> None:
    """For each top and bottom rail, find the left and right posts that close the best outline.

    Both are as `_crossings` describes them, [5, rails, posts].
    """
    standing, worths = np.empty(OUTLINE_POSTS, np.int64), np.empty(rails.shape[2], np.float32)
    x, slope_x, held_x, before_x, after_x = rails[0], rails[1], rails[2], rails[3], rails[4]
    y, slope_y, held_y, before_y, after_y = posts[0], posts[1], posts[2], posts[3], posts[4]
    for top in range(len(x)):
        for bottom in range(len(x)):
            for post in range(len(worths)):
                length, held = y[bottom, post] - y[top, post], held_y[bottom, post] - held_y[top, post]
                worth = _worth(length, held, before_y[top, post] + after_y[bottom, post], min_side)
                worths[post] = (
                    worth if abs(slope_x[top, post] - slope_x[bottom, post]) < MAX_CONVERGENCE else -1e9
                )
            found = 0
            for post in range(len(worths)):  # an insertion sort of the best few
                if worths[post] > (worths[standing[-1]] if found == OUTLINE_POSTS else -1e8):
                    found = min(found + 1, OUTLINE_POSTS)
                    rank = found - 1
                    while rank and worths[standing[rank - 1]] < worths[post]:
                        standing[rank] = standing[rank - 1]
                        rank -= 1
                    standing[rank] = post
            for i in range(found):
                for j in range(i):
                    left, right = standing[i], standing[j]
                    if x[top, left] > x[top, right]:
                        left, right = right, left
                    score = worths[left] + worths[right]
                    for rail in (top, bottom):
                        length, held = (
                            x[rail, right] - x[rail, left],
                            held_x[rail, right] - held_x[rail, left],
                        )
                        score += _worth(length, held, before_x[rail, left] + after_x[rail, right], min_side)
                    if (
                        score > best[top, bottom]
                        and abs(slope_y[top, left] - slope_y[top, right]) < MAX_CONVERGENCE
                    ):
                        best[top, bottom] = score
                        sides[top, bottom, 0], sides[top, bottom, 1] = left, right

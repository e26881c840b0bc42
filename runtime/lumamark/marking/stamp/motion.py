"""Global motion estimation, by block matching: how far the camera has moved the scene.

A codec predicts each frame from a shifted earlier one. A mark that stays put while the scene moves must be coded
again in every frame, or is smeared away; one that travels with the scene is coded once, as the scene is.
"""

from __future__ import annotations

import math

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.format.grid import nominal_zoom
from lumamark.pixels.luma import Luma, Shape

Shift = tuple[int, int]  # pixels down and to the right

_BLOCKS = (3, 8)
_SIDE = 24  # samples
_REACH = 8  # samples, from where the last frame's speed would have taken the scene
_WINDOW = _SIDE + 2 * _REACH
_ZOOM_PER_STEP = 1.25  # a sample is then at most 0.8 of a working pixel
_NOISE = 0.5  # grey levels squared: smaller differences count for little
_CLEAR_RATIO = 1.2  # by which a block's error must fall to speak for a move
_QUORUM = 7  # blocks, since one thing that crosses a plain background is not the camera's move
_RESTING_FRAMES = 16  # with no move, after which a camera is taken to stand still
_RESTING_PERIOD = 4  # frames from one look to the next while it does


class Motion:
    """Follows frames of one size, by the blocks of a key frame. `shift` is the scene's since the last `reset`."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._step = shape, max(int(nominal_zoom(shape) / _ZOOM_PER_STEP), 1)
        within = self._step * (np.arange(_WINDOW) - _WINDOW // 2)
        self._places = [
            (side * (np.arange(count)[:, None] + 1) // (count + 1) + within).ravel()
            for side, count in zip(shape, _BLOCKS, strict=True)
        ]
        self._key = np.zeros((_BLOCKS[0] * _WINDOW, _BLOCKS[1] * _WINDOW), np.float32)
        self._errors = np.zeros(1, np.float32)
        self.reset()

    @property
    def shift(self) -> Shift:
        down, right = (self._to_key + self._since_key) * self._step
        return int(down), int(right)

    def reset(self) -> None:
        self._to_key, self._since_key, self._speed = np.zeros((3, 2), np.int64)
        self._resting, self._has_moved = 0, False

    @property
    def is_moving(self) -> bool:
        return self._has_moved and self._resting < _RESTING_FRAMES

    def is_due(self) -> bool:
        """Count a frame, and say whether to `follow` it."""
        self._resting += 1
        return self._resting < _RESTING_FRAMES or not self._resting % _RESTING_PERIOD

    def take_key(self, luma: Luma) -> None:
        """Measure from this frame from now on. Steps are whole samples, so rarer key frames round less often."""
        self._to_key, self._since_key = self._to_key + self._since_key, np.zeros(2, np.int64)
        self._key = self._windows(luma, self._since_key)

    def follow(self, luma: Luma) -> None:
        """Take the next frame."""
        expected = self._since_key + self._speed
        rest = (-self._speed).clip(-_REACH, _REACH)
        down, right, self._errors = _match(self._key, self._windows(luma, expected), rest[0], rest[1])
        self._speed = self._speed + np.array((down, right))
        self._since_key = self._since_key + self._speed
        if self._speed.any():
            self._speed //= 1 if self._resting < _RESTING_FRAMES else _RESTING_PERIOD
            self._resting, self._has_moved = 0, True

    def is_lost(self) -> bool:
        """Say whether the latest frame is unlike the key frame, even when shifted."""
        return 2 * self._errors.sum() > _errors(self._key, np.zeros_like(self._key), 0, 0).sum()

    def _windows(self, luma: Luma, offset: np.ndarray) -> np.ndarray:
        rows, columns = (
            np.minimum(np.maximum(places + self._step * each, 0), side - 1).astype(np.uint32)
            for places, each, side in zip(self._places, offset, self._shape, strict=True)
        )
        return luma.picked(rows, columns)


@fast_kernel
def _match(
    key: np.ndarray, windows: np.ndarray, rest_down: int, rest_right: int
) -> tuple[int, int, np.ndarray]:
    """Return the offset at which the key's blocks lie in the windows, or `rest` if in doubt, and their errors there.

    Summing the logs of the blocks' errors passes over plain blocks, and those that move by themselves.
    """
    at_rest = _errors(key, windows, rest_down, rest_right)
    best, down, right = at_rest, rest_down, rest_right
    for spacing in (0, 4, 2, 1, 1):  # 0 tries the expected place
        middle_down, middle_right = down * min(spacing, 1), right * min(spacing, 1)
        for place in range(9 if spacing else 1):
            y, x = middle_down + spacing * (place // 3 - 1), middle_right + spacing * (place % 3 - 1)
            if -_REACH <= y <= _REACH and -_REACH <= x <= _REACH and (y != down or x != right):
                errors = _errors(key, windows, y, x)
                if _log_ratio(errors, best) < 0:
                    best, down, right = errors, y, x
        if spacing == 1 and down == middle_down and right == middle_right:
            break
    agreeing = opposed = 0
    for block in range(len(best)):
        agreeing += _CLEAR_RATIO * best[block] < at_rest[block]
        opposed += _CLEAR_RATIO * at_rest[block] < best[block]
    if agreeing < _QUORUM or agreeing < 2 * opposed:
        best, down, right = at_rest, rest_down, rest_right
    return down, right, best


@fast_kernel
def _log_ratio(errors: np.ndarray, others: np.ndarray) -> float:
    ratio = 1.0
    for block in range(len(errors)):
        ratio *= errors[block] / others[block]
    return math.log(ratio)


@fast_kernel
def _errors(key: np.ndarray, windows: np.ndarray, down: int, right: int) -> np.ndarray:
    """Return the variance of each block's difference, which a change of exposure does not raise."""
    errors = np.empty(_BLOCKS[0] * _BLOCKS[1], np.float32)
    length = key.shape[1] - 2 * _REACH
    sums, squares = np.empty(length, np.float32), np.empty(length, np.float32)
    for band in range(_BLOCKS[0]):
        sums[:], squares[:] = 0, 0
        for y in range(band * _WINDOW + _REACH, band * _WINDOW + _REACH + _SIDE):
            old, new = key[y, _REACH:], windows[y + down, _REACH + right :]
            for x in range(length):
                difference = new[x] - old[x]
                sums[x] += difference
                squares[x] += difference * difference
        for block in range(_BLOCKS[1]):
            total = power = np.float32(0)
            for x in range(_SIDE):
                total += sums[np.uint64(block * _WINDOW + x)]
                power += squares[np.uint64(block * _WINDOW + x)]
            errors[band * _BLOCKS[1] + block] = power / _SIDE**2 - (total / _SIDE**2) ** 2 + _NOISE
    return errors

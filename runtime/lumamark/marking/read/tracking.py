"""Laying the frames of a hand-held print over each other, so that the camera's noise averages out.

The picture itself shows how it moved, long after the mark is too faint to show it.
"""

from __future__ import annotations

import cv2
import numpy as np

from lumamark.marking.read.pooling import MeanPicture
from lumamark.marking.read.views import Views
from lumamark.pixels.luma import Shape
from lumamark.pixels.plane import resize_matrix

_FEATURES = 150
_MIN_MATCHES = 16
_MARGIN = 0.2  # of each side; a print is held in the middle, and the background moves differently
_TOLERANCE_PIXELS = 1.0


class Stack:
    """The mean of frames, each warped to the pose of the first. One that does not match starts it again."""

    def __init__(self) -> None:
        self._mean = MeanPicture()
        self._shape: Shape = (0, 0)
        self._first: np.ndarray = np.empty((0, 0), np.uint8)
        self._features = np.empty((0, 1, 2), np.float32)
        self._to_latest = np.eye(3)  # from the first frame's tracking grid to the latest's

    @property
    def frames(self) -> int:
        return self._mean.frames

    def add(self, views: Views) -> None:
        coarse = cv2.convertScaleAbs(cv2.GaussianBlur(views.grid(views.working_zoom), (0, 0), 1.0))
        fine = views.finest_grid()
        if views.shape == self._shape and self._follow(coarse):
            fine = _warp(fine, self._motion((fine.shape[0], fine.shape[1])), cv2.INTER_CUBIC)
        else:
            self._mean, self._to_latest = MeanPicture(), np.eye(3)
            self._shape, self._first, self._features = views.shape, coarse, _features_of(coarse)
        self._mean.add(fine)

    def picture(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean as a luma grid, and the map from the first frame's pixels to the latest's."""
        return self._mean.grid, self._motion(self._shape)

    def _motion(self, shape: Shape) -> np.ndarray:
        to_grid = resize_matrix(shape, (self._first.shape[0], self._first.shape[1]))
        return np.linalg.inv(to_grid) @ self._to_latest @ to_grid

    def _follow(self, coarse: np.ndarray) -> bool:
        """Find where the features went. Optical flow sees only shifts, so a second pass refines."""
        for levels in (4, 1):
            if len(self._features) < _MIN_MATCHES:
                return False
            guess = _warp(coarse, self._to_latest, cv2.INTER_LINEAR)
            moved, status, _ = cv2.calcOpticalFlowPyrLK(
                self._first, guess, self._features, self._features.copy(), maxLevel=levels
            )
            seen = status.ravel() == 1
            if seen.sum() < _MIN_MATCHES:
                return False
            tolerance = _TOLERANCE_PIXELS * min(levels, 2)
            step, agree = cv2.findHomography(self._features[seen], moved[seen], cv2.RANSAC, tolerance)
            if step is None or agree.sum() < max(_MIN_MATCHES, len(self._features) / 4):
                return False
            self._to_latest = self._to_latest @ step
        return True


def _features_of(coarse: np.ndarray) -> np.ndarray:
    top, left = (round(_MARGIN * side) for side in coarse.shape)
    corners = cv2.goodFeaturesToTrack(coarse[top:-top, left:-left], _FEATURES, 0.01, 8, blockSize=7)
    return np.empty((0, 1, 2), np.float32) if corners is None else corners + np.array([left, top], np.float32)


def _warp(grid: np.ndarray, to_grid: np.ndarray, interpolation: int) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | interpolation
    return cv2.warpPerspective(grid, to_grid, grid.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

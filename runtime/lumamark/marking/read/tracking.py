"""Laying the frames of a hand-held print over each other, so that the camera's noise averages out.

The picture itself shows how it moved, long after the mark is too faint to show it. Optical flow finds that
motion roughly, and the enhanced correlation coefficient, on every pixel of the print, finds it closely.
"""

from __future__ import annotations

import cv2
import numpy as np

from lumamark.marking.read.pooling import MeanPicture
from lumamark.marking.read.thresholds import (
    HELD_MARGIN,
    TRACKED_CORRELATION,
    TRACKED_FEATURES,
    TRACKED_PIXELS,
)
from lumamark.marking.read.views import Views
from lumamark.pixels.luma import Shape
from lumamark.pixels.plane import apply, corners_of, resize_matrix, translation

_FLOW_WINDOW = 21  # OpenCV's default
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-4)


class Stack:
    """The mean of frames, each warped to the pose of the first. One that does not match starts it again."""

    def __init__(self) -> None:
        self._mean, self._coarse_mean = MeanPicture(), MeanPicture()
        self._shape: Shape = (0, 0)
        self._mask: np.ndarray = np.empty(
            (0, 0), np.uint8
        )  # of the print, on the first frame's tracking grid
        self._features: np.ndarray | None = None
        self._to_latest = np.eye(3)  # from the first frame's tracking grid to the latest's

    @property
    def frames(self) -> int:
        return self._mean.frames

    def add(self, views: Views) -> None:
        coarse, fine = cv2.GaussianBlur(views.grid(views.working_zoom), (0, 0), 1.0), views.finest_grid()
        if views.shape == self._shape and self._follow(coarse):
            coarse = _warp(coarse, self._to_latest, cv2.INTER_LINEAR)
            fine = _warp(fine, self._motion((fine.shape[0], fine.shape[1])), cv2.INTER_CUBIC)
        else:
            self._mean, self._coarse_mean, self._to_latest = MeanPicture(), MeanPicture(), np.eye(3)
            self._shape, self._mask = views.shape, _print_mask(views, (coarse.shape[0], coarse.shape[1]))
            inner = cv2.erode(self._mask, np.ones((_FLOW_WINDOW, _FLOW_WINDOW), np.uint8))
            self._features = cv2.goodFeaturesToTrack(
                coarse, TRACKED_FEATURES[1], 0.003, 8, mask=inner, blockSize=7
            )
        self._coarse_mean.add(coarse)
        self._mean.add(fine)

    def picture(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean as a luma grid, and the map from the first frame's pixels to the latest's."""
        return self._mean.grid, self._motion(self._shape)

    def _motion(self, shape: Shape) -> np.ndarray:
        to_grid = resize_matrix(shape, (self._mask.shape[0], self._mask.shape[1]))
        return np.linalg.inv(to_grid) @ self._to_latest @ to_grid

    def _follow(self, coarse: np.ndarray) -> bool:
        for find_step in (self._by_flow, self._by_correlation):
            step = find_step(_warp(coarse, self._to_latest, cv2.INTER_LINEAR))
            if step is None:
                return False
            self._to_latest = self._to_latest @ step
        return True

    def _by_flow(self, guess: np.ndarray) -> np.ndarray | None:
        features, fewest = self._features, TRACKED_FEATURES[0]
        if features is None:
            return None
        before, after = (cv2.convertScaleAbs(each) for each in (self._coarse_mean.grid, guess))
        moved, status, _ = cv2.calcOpticalFlowPyrLK(before, after, features, features.copy(), maxLevel=3)
        seen = status.ravel() == 1
        if seen.sum() < fewest:
            return None
        step, agree = cv2.findHomography(features[seen], moved[seen], cv2.RANSAC, TRACKED_PIXELS)
        return step if step is not None and agree.sum() >= max(fewest, len(features) / 4) else None

    def _by_correlation(self, guess: np.ndarray) -> np.ndarray | None:
        left, top, width, height = cv2.boundingRect(self._mask)
        box = np.s_[top : top + height, left : left + width]
        # Without its slow changes, a picture is the same under any light.
        mean, latest = (each[box] - cv2.blur(each[box], (15, 15)) for each in (self._coarse_mean.grid, guess))
        try:  # it takes the gradients of the second picture, which should be the less noisy
            correlation, step = cv2.findTransformECC(
                latest,
                mean,
                np.eye(3, dtype=np.float32),
                cv2.MOTION_HOMOGRAPHY,
                _REFINING,
                self._mask[box],
                1,
            )
        except cv2.error:  # its way to say that the two have nothing in common
            return None
        corner = translation((left, top))
        return corner @ np.linalg.inv(corner @ step) if correlation > TRACKED_CORRELATION else None


def _print_mask(views: Views, shape: Shape) -> np.ndarray:
    """Mark the print on a grid of this shape, since the background moves differently. Without an outline, guess."""
    held = views.held_outline()
    if held is None:
        held = corners_of(views.shape) * (1 - 2 * HELD_MARGIN) + HELD_MARGIN * np.array(views.shape[::-1])
    polygon = np.rint(apply(resize_matrix(views.shape, shape), held)).astype(np.int32)
    return cv2.erode(cv2.fillConvexPoly(np.zeros(shape, np.uint8), polygon, (1,)), np.ones((9, 9), np.uint8))


def _warp(grid: np.ndarray, to_grid: np.ndarray, interpolation: int) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | interpolation
    return cv2.warpPerspective(grid, to_grid, grid.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

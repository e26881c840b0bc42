"""Finding where a copy lies on its original, with no help from the ID.

Guesses come in rising order of cost, and each is refined until one is beyond doubt:

    whole frame ─ large crops ─ SIFT features ─ small crops ─ within a page ─ turns, stretches ─ small crops, finely

Features find any turn, a screenshot or a camera's view. Sweeps of a template find what has no features: a small
crop, or a smooth picture, in which film grain and the mark's own pilots are all that there is to match.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lumamark.pixels import plane
from lumamark.tracing.registration import Pyramid, detail, local_mean, outline, refine

_CERTAIN = 25.0  # a likeness that ends the search
_SMALL_SIDE = 120

_FEATURE_PIXELS = 300_000
_MAX_FEATURES = 4000
_MIN_INLIERS = 5
_GUESSES = 3  # from each sweep
_SLIP_PX = 0.7  # at a template's edge, midway between two sizes of a sweep


def _turn(degrees: float) -> np.ndarray:
    return cv2.getRotationMatrix2D((0, 0), degrees, 1.0)[:, :2]


_UPRIGHT, _MIRROR = np.eye(2), np.diag([-1.0, 1.0])
_QUARTERS = [_turn(degrees) @ side for degrees in (90, 180, 270) for side in (_UPRIGHT, _MIRROR)]
_STRETCHES = [np.diag([1.05**step, 1.05**-step]) for step in range(-8, 9) if step]
_TURNS = [_turn(degrees) for degrees in range(5, 360, 5)]


def locate(copy: Pyramid, original: Pyramid) -> np.ndarray | None:
    """Return the likeliest map from the copy's pixels to the original's, however unlike the two are."""
    best, best_score = None, 0.0
    for guess in _guesses(copy, original):
        matrix, score = refine(copy, original, guess, max(best_score, _CERTAIN / 2))
        if score > best_score:
            best, best_score = matrix, score
        if _is_certain(score, outline(matrix, copy.shape, original.shape)):
            break
    return best


def _is_certain(likeness: float, corners: np.ndarray) -> bool:
    """A large copy must be liker, since a map that fits only one corner of it may reach `_CERTAIN`."""
    if likeness < _CERTAIN:
        return False
    side = math.sqrt(cv2.contourArea(corners.astype(np.float32)))
    return likeness >= _CERTAIN * min(side / _SMALL_SIDE, 3)


def _guesses(copy: Pyramid, original: Pyramid) -> Iterator[np.ndarray]:
    yield plane.resize_matrix(copy.shape, original.shape)
    yield from _sweep(copy, original, [_UPRIGHT, _MIRROR], 1200, (1.2, 0.08))[:1]
    yield from _by_features(copy, original)
    yield from _sweep(copy, original, [_UPRIGHT, _MIRROR], 1200, (1.2, 0.005))
    yield from map(np.linalg.inv, _sweep(original, copy, [_UPRIGHT], 1200, (0.9, 0.01)))
    yield from _sweep(copy, original, _QUARTERS + _STRETCHES, 800, (1.2, 0.15))
    yield from _sweep(copy, original, _TURNS, 600, (1.0, 0.45))
    yield from _sweep(copy, original, [_UPRIGHT], 5000, (1.0, 0.012))


def _sweep(
    copy: Pyramid, original: Pyramid, poses: Sequence[np.ndarray], pixels: int, shares: tuple[float, float]
) -> list[np.ndarray]:
    """Slide the copy over the original in each pose, at each size at which it covers these shares of the area.

    It is shrunk to between `pixels` and twice as many, so that one spectrum of the original serves several sizes.
    """
    copy_area, area = math.prod(copy.shape), math.prod(original.shape)
    step = 1 + 4 * _SLIP_PX / (max(copy.shape) * math.sqrt(1.5 * pixels / copy_area))
    spectra, found = {}, []
    for share in np.exp(np.arange(math.log(shares[0]), math.log(shares[1]), -2 * math.log(step))):
        factor = 2 ** (max(0, math.floor(math.log2(share * area / pixels))) / 2)
        level, to_original = original.shrunk(factor)
        if factor not in spectra:
            size = [cv2.getOptimalDFTSize(side + 8) for side in level.shape]
            spectra[factor] = cv2.dft(
                np.pad(detail(level), [(0, a - b) for a, b in zip(size, level.shape, strict=True)])
            )
        spectrum = spectra[factor]
        shrink = math.sqrt(copy_area / (share * level.size))
        small, from_small = copy.shrunk(2 ** (math.floor(2 * math.log2(shrink)) / 2))
        sizing = plane.affine(np.eye(2) / shrink) @ from_small
        template = detail(
            cv2.warpAffine(
                small,
                sizing[:2],
                [max(1, int(side / shrink)) for side in copy.shape[::-1]],
                borderMode=cv2.BORDER_REPLICATE,
            )
        )
        corners, norm = plane.corners_of(template.shape), float(np.linalg.norm(template)) + 1
        for pose in poses:
            turned = corners @ pose.T
            placing = plane.affine(pose, -0.5 - turned.min(0))
            width, height = np.minimum(np.ceil(np.ptp(turned, axis=0)).astype(int), spectrum.shape[::-1])
            canvas = np.zeros_like(spectrum)
            canvas[:height, :width] = cv2.warpAffine(template, placing[:2], (width, height))
            product = cv2.mulSpectrums(spectrum, cv2.dft(canvas, nonzeroRows=height), 0, conjB=True)
            _, peak, _, place = cv2.minMaxLoc(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))
            # The correlation wraps around: the template's middle is what must lie on the original.
            middle = np.array([width, height]) // 2
            shift = (place + middle) % spectrum.shape[::-1] - middle
            matrix = to_original @ plane.translation(shift) @ placing @ plane.affine(np.eye(2) / shrink)
            found.append((peak / spectrum.size / norm, matrix))
    return _distinct([matrix for _, matrix in sorted(found, key=lambda each: -each[0])], copy)


def _distinct(matrices: Sequence[np.ndarray], copy: Pyramid) -> list[np.ndarray]:
    """Return the first few maps that put the copy in different places."""
    kept: list[tuple[np.ndarray, np.ndarray]] = []
    for matrix in matrices:
        corners = plane.apply(matrix, plane.corners_of(copy.shape))
        if all(np.abs(corners - other).max() > 0.06 * np.ptp(corners, axis=0).max() for _, other in kept):
            kept.append((matrix, corners))
        if len(kept) == _GUESSES:
            break
    return [matrix for matrix, _ in kept]


def _by_features(copy: Pyramid, original: Pyramid) -> Iterator[np.ndarray]:
    ours, our_descriptors = _features(original)
    theirs, descriptors = _features(copy)
    if min(len(ours), len(theirs)) < _MIN_INLIERS:
        return
    # A mirror reverses a descriptor's rows of cells, and the directions in each cell.
    mirrored = np.roll(descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, ::-1], 1, 3).reshape(-1, 128)
    for each in (descriptors, mirrored):
        distances = 1 - each @ our_descriptors.T
        rows, nearest = np.arange(len(each)), distances.argmin(1)
        first = distances[rows, nearest]
        distances[rows, nearest] = np.inf
        clear = np.flatnonzero(first < 0.7 * distances.min(1))
        clear = clear[np.argsort(first[clear])]
        # One match for each place, or a page of text collapses onto one point.
        clear = clear[np.unique(nearest[clear], return_index=True)[1]]
        if len(clear) < _MIN_INLIERS:
            continue
        source, target, slack_px = theirs[clear], ours[nearest[clear]], 0.005 * max(original.shape)
        flat, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=slack_px)
        if flat is None or inliers.sum() < _MIN_INLIERS:
            continue
        tilted, more = cv2.findHomography(source, target, cv2.RANSAC, slack_px, maxIters=500)
        if tilted is not None and more.sum() > 1.1 * inliers.sum() + 3:
            yield tilted
        yield np.vstack([flat, (0, 0, 1)])


def _features(picture: Pyramid) -> tuple[np.ndarray, np.ndarray]:
    """Return places at the picture's full size, [N, 2], and their RootSIFT descriptors, [N, 128]."""
    luma, to_full = picture.shrunk(math.sqrt(math.prod(picture.shape) / _FEATURE_PIXELS))
    # With contrast evened out, a dim or smooth picture has features too, and a page's text does not get them all.
    band = luma - local_mean(luma, 25)
    even = 128 + 40 * band / (local_mean(np.abs(band), 25) + 2)
    sift = cv2.SIFT.create(_MAX_FEATURES, contrastThreshold=0.03, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(even.clip(0, 255).astype(np.uint8), None)
    if not points:
        return np.empty((0, 2)), np.empty((0, 128))
    places = plane.apply(to_full, np.array([point.pt for point in points]))
    return places, np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6))

"""Growing a guess that holds in one part of a view into a map of the whole print, tilted or curled.

The map is a homography and a polynomial bend, with a Gaussian posterior over their parameters. Each round
weighs every pilot of every block by how well the posterior predicts its phase, and takes a Newton step. The
weights so spread outwards from the seed, slow pilots first, as fast as the evidence allows and no faster.
Blocks that go on disagreeing are taken for background. `decoding` calls this, and straightens what it returns.
"""

from __future__ import annotations

import copy
from typing import NamedTuple

import cv2
import numpy as np

from lumamark.marking.bend import monomials
from lumamark.marking.format.tile import PILOTS, TILE, Carrier
from lumamark.marking.read import thresholds
from lumamark.marking.read.alignment import BLOCK, block_centres, in_blocks
from lumamark.marking.read.scoring import best_rectangle
from lumamark.pixels.plane import apply, stretch_of

_UNIT = 256.0  # view pixels from the seed at which each parameter moves a point by one pixel
_FLAT = 8  # parameters of the homography, which come first
_STENCIL = np.array([(0, 0), (1, 0), (0, 1)])


class Surface(NamedTuple):
    """Points of a view that show the mark, and where on the tiled plane they lie."""

    in_view: np.ndarray  # [N, 2]
    on_plane: np.ndarray  # [N, 2]
    is_bent: bool
    gain: float  # the natural log of the odds of a mark, given the seed, less what the map's freedom costs


def _moves(points: np.ndarray) -> np.ndarray:
    """Return how each parameter moves points [..., 2] of the unbent, untilted map, [..., 2, parameters].

    A curl shifts a point along its ray, so its cubic terms are mostly radial, as perspective's squares are.
    """
    terms = monomials(points)
    free = np.eye(2)[:, None] * terms[..., None, :, None]
    free = free.reshape(*points.shape, -1)  # x then y, for each monomial
    radial = points[..., None] * terms[..., None, 1:6]
    return np.concatenate([free[..., :6], -radial, free[..., 6:]], -1)


def _prior(across: float, down: float) -> np.ndarray:
    """Return each parameter's precision, for a print that may curl by these shares of the most, along each axis."""
    squares = np.array([across, np.sqrt(across * down), down])  # x², xy, y²
    radial, square, cube, fourth = thresholds.BEND_SPREADS
    cubes, fourths = [across, *[squares[1]] * 6, down], [across, across, *[squares[1]] * 6, down, down]
    bends = [
        radial * squares,
        square * np.repeat(squares, 2),
        cube * np.array(cubes),
        fourth * np.array(fourths),
    ]
    return np.concatenate([[50.0] * 6, [thresholds.TILT_SPREAD] * 2, *bends]) ** -2.0


class _Growth:
    def __init__(
        self, estimate: np.ndarray, to_view: np.ndarray, patch: np.ndarray, carrier: Carrier
    ) -> None:
        self._blocks, self._pilots = in_blocks(estimate).transpose(0, 2, 1, 3), carrier.pilots.conj()
        self.centres = block_centres(self._blocks.shape[:2])
        seed, to_plane = patch.mean(0), np.linalg.inv(to_view)
        self._origin, self._linear = apply(to_plane, seed), stretch_of(to_plane, seed)
        self._bins = 2 * np.pi / TILE * carrier.pilot_bins
        self._rates = (self._bins @ self._linear).astype(np.float32)  # [PILOTS, 2], radians a pixel
        self._squares = (self._rates[:, :, None] * self._rates[:, None]).reshape(PILOTS, 4)
        self._points = (self.centres[:, None] + _STENCIL - seed) / _UNIT  # [blocks, 3, 2]
        self._moves = _moves(self._points)

        held = _moves((patch - seed) / _UNIT * 0.6).reshape(8, -1) / thresholds.SEED_ERROR
        self.amounts = np.zeros(held.shape[1])
        self._seed_precision = held.T @ held
        self._covariance = np.linalg.inv(np.diag(_prior(1, 1)) + self._seed_precision)
        self._phasors = np.zeros((len(self.centres), PILOTS), np.complex64)
        self._slopes = np.full((len(self.centres), 2, 2), np.inf)  # of the map when each block was measured
        self.presence = np.ones(len(self.centres), np.float32)
        self.agreement, self.power = np.zeros((2, len(self.centres)), np.float32)

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where the map takes each block's stencil, in the seed's own axes, and its depth there."""
        depth = np.maximum(1 + self._points @ self.amounts[6:_FLAT] / _UNIT, 0.3)[..., None]
        flat = (_UNIT * self._points + self._moves[..., :6] @ self.amounts[:6]) / depth
        return flat + self._moves[..., _FLAT:] @ self.amounts[_FLAT:], depth[:, 0]

    def on_plane(self, places: np.ndarray) -> np.ndarray:
        return self._origin + places @ self._linear.T

    def step(self, prior: np.ndarray) -> float:
        """Weigh the pilots by the posterior and update it. Return the gain as it stood."""
        places, depth = self.places()
        flow = self._moves[:, 0].copy()  # [blocks, 2, parameters]
        flow[..., 6:_FLAT] = -places[:, 0, :, None] / _UNIT * self._points[:, :1]
        flow[..., :_FLAT] /= depth[..., None]
        spread = np.einsum(
            "bip,bjp->bij", (flow.reshape(-1, len(self.amounts)) @ self._covariance).reshape(flow.shape), flow
        )
        reached = np.flatnonzero(spread[:, 0, 0] + spread[:, 1, 1] < thresholds.GROWTH_REACH**2)
        places, flow = places[reached], flow[reached]
        self._measure(reached, places[:, 1:] - places[:, :1])

        trust = np.exp(-0.5 * (spread[reached].reshape(-1, 4).astype(np.float32) @ self._squares.T))
        phases = (self.on_plane(places[:, 0]) % TILE @ self._bins.T).astype(np.float32)
        seen = self._phasors[reached] * trust * _turned(-phases)
        powers = seen.real**2 + seen.imag**2
        self.agreement, self.power = np.zeros((2, len(self.centres)), np.float32)
        self.agreement[reached], self.power[reached] = seen.real.sum(1), powers.sum(1)

        # The filter's output is a log likelihood but for one factor, which the blocks that hold the mark give.
        strength = max(self.presence @ self.agreement, 0) / (self.presence @ self.power + 1e-20)
        odds = strength * (2 * self.agreement - strength * self.power)
        around = cv2.GaussianBlur(
            odds.reshape(self._blocks.shape[:2]), (7, 7), 1.4, borderType=cv2.BORDER_CONSTANT
        )
        self.presence = 1 / (1 + np.exp(-(12 * around.ravel() + 1).clip(-30, 30)))

        weights = 2 * strength * self.presence[reached, None]
        curvature = (strength * weights * powers @ self._squares).reshape(-1, 2, 2) @ flow
        flow = flow.reshape(-1, len(self.amounts))
        information = flow.T @ curvature.reshape(flow.shape)
        slope = flow.T @ (weights * seen.imag @ self._rates).ravel() - prior * self.amounts
        cost = np.linalg.slogdet(np.eye(len(prior) - 6) + _conditional(information + np.diag(prior), prior))[
            1
        ]
        gain = self.presence @ odds - (cost + prior @ self.amounts**2) / 2
        precision = information + np.diag(prior) + 0.05 * self._seed_precision
        self.amounts = self.amounts + np.linalg.solve(precision, slope)
        self._covariance = np.linalg.inv(precision - (1 - thresholds.GROWTH_CAUTION) * information)
        return float(gain)

    def _measure(self, blocks: np.ndarray, slopes: np.ndarray) -> None:
        """Take the pilots' phasors anew in the blocks where the map's slope, [N, x or y, 2], has changed."""
        stale = np.abs(slopes - self._slopes[blocks]).max((1, 2)) > 0.015
        blocks, slopes = blocks[stale], slopes[stale]
        self._slopes[blocks] = slopes
        within = np.arange(BLOCK, dtype=np.float32)[:, None] - (BLOCK - 1) / 2
        waves = _turned(
            -within * (slopes.astype(np.float32) @ self._rates.T)[:, :, None]
        )  # [N, 2, BLOCK, PILOTS]
        pixels = self._blocks[np.unravel_index(blocks, self._blocks.shape[:2])]
        along_x = (pixels @ waves[:, 0].view(np.float32)).view(np.complex64)
        self._phasors[blocks] = (along_x * waves[:, 1]).sum(1) * self._pilots

    def surface(self, is_bent: bool, gain: float) -> Surface:
        """Keep the rectangle of the tiled plane in which the pilots agree, since a print is one."""
        on_plane = self.on_plane(self.places()[0][:, 0])
        reached = np.flatnonzero(self.power > 0)
        cells = ((on_plane[reached] - on_plane[reached].min(0)) // (BLOCK // 2)).astype(int).clip(0, 127)
        strength = max(self.presence @ self.agreement, 0) / (self.presence @ self.power + 1e-20)
        worth = np.zeros(cells.max(0)[::-1] + 1, np.float32)
        np.add.at(worth, (cells[:, 1], cells[:, 0]), (self.agreement - 0.35 * strength * self.power)[reached])
        top, bottom, left, right = best_rectangle(worth)
        kept = reached[((cells >= (left, top)) & (cells < (right, bottom))).all(1)]
        return Surface(self.centres[kept], on_plane[kept], is_bent, gain)


def _conditional(precision: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return what the data say of the tilt and the bend, whatever the affine part, in units of their prior."""
    rest = precision[6:, 6:] - precision[6:, :6] @ np.linalg.solve(precision[:6, :6], precision[:6, 6:])
    return rest / np.sqrt(np.outer(prior[6:], prior[6:])) - np.eye(len(rest))


def _turned(angles: np.ndarray) -> np.ndarray:
    """Return exp(i angles) for float32 angles, several times sooner than `np.exp`."""
    turned = np.empty(angles.shape, np.complex64)
    turned.real, turned.imag = np.cos(angles), np.sin(angles)
    return turned


def grow(estimate: np.ndarray, to_view: np.ndarray, patch: np.ndarray, carrier: Carrier) -> Surface | None:
    """Follow the mark outwards from a patch of a view, [4, 2] corners, in which an affine `to_view` holds.

    Return None as soon as the pilots around the patch show that it matched by chance.
    """
    growth, gains, settled = _Growth(estimate, to_view, patch, carrier), [], 0.0
    loose = _prior(1, 1)
    for done in range(thresholds.GROWTH_ROUNDS):
        gains.append(growth.step(loose))
        power = float(growth.presence @ growth.power)
        if not power > 0 or (done >= 4 and gains[-1] < thresholds.GROWING_GAIN):
            return None
        if done >= 4 and power < 1.01 * settled and gains[-1] < gains[-2] + 0.3:
            break
        settled = power
    # Each parameter also fits noise, and paper curls along one axis or not at all.
    surfaces = [growth.surface(True, gains[-1])]
    for across, down in ((1, 0.02), (0.02, 1), (1e-3, 1e-3)):
        trial, prior = copy.copy(growth), _prior(across, down)
        gain = [trial.step(prior) for _ in range(3)][-1]
        surfaces.append(trial.surface(max(across, down) == 1, gain))
    surface = max(surfaces, key=lambda each: each.gain)
    is_wide = len(surface.in_view) >= 9 and np.linalg.matrix_rank(surface.in_view - surface.in_view[0]) == 2
    return surface if is_wide else None

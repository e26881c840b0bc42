"""Fitting a guessed geometry to the pilots' local phases, and folding a view onto one tile."""

from __future__ import annotations

import enum

import numpy as np

from lumamark.jit import fast_kernel
from lumamark.marking.format.tile import TILE, Carrier
from lumamark.marking.read.thresholds import SETTLED_SCORE
from lumamark.pixels.plane import affine, apply

BLOCK = 32
_OVERSAMPLING = 2
_SETTLED_RADIANS = 0.1  # a step that turns no pilot by more is the last


class Freedom(enum.Enum):
    """What a fit may change beside the shift. Each further parameter also fits a little of the noise."""

    SHIFT = enum.auto()
    SCALE = enum.auto()
    SIMILARITY = enum.auto()
    STRETCH = enum.auto()
    AFFINE = enum.auto()


def _moves(freedom: Freedom) -> np.ndarray:
    """Return the changes to a 3x3 matrix that the fit combines, [parameters, 3, 3]."""
    unit = np.eye(9).reshape(3, 3, 3, 3)
    linear = [unit[0, 0], unit[1, 1], unit[0, 1], unit[1, 0]]
    extra = {
        Freedom.SHIFT: [],
        Freedom.SCALE: [unit[0, 0] + unit[1, 1]],
        Freedom.SIMILARITY: [unit[0, 0] + unit[1, 1], unit[0, 1] - unit[1, 0]],
        Freedom.STRETCH: linear[:2],
        Freedom.AFFINE: linear,
    }
    return np.array([unit[0, 2], unit[1, 2], *extra[freedom]])


def in_blocks(estimate: np.ndarray) -> np.ndarray:
    """Pad a view with zeros to whole blocks, [rows, BLOCK, columns, BLOCK]."""
    padded = np.pad(estimate, [(0, -side % BLOCK) for side in estimate.shape])
    return padded.reshape(len(padded) // BLOCK, BLOCK, -1, BLOCK)


def block_centres(counts: tuple[int, ...]) -> np.ndarray:
    """Return the (x, y) centres of so many rows and columns of blocks, [blocks, 2]."""
    return (np.indices(counts)[::-1].reshape(2, -1).T + 0.5) * BLOCK - 0.5


class Fit:
    """The pilots' phase in each block of a view, against an affine guess at where the tile lies."""

    def __init__(self, estimate: np.ndarray, to_view: np.ndarray, carrier: Carrier) -> None:
        self._guess = to_view
        to_tile = np.linalg.inv(to_view)
        # [PILOTS, 2], in radians a view pixel
        self._rates = (2 * np.pi / TILE * carrier.pilot_bins @ to_tile[:2, :2]).astype(np.float32)
        padded = in_blocks(estimate)
        rows, _, columns, _ = padded.shape

        within = np.arange(BLOCK) - (BLOCK - 1) / 2
        waves = np.ascontiguousarray(np.exp(-1j * within[:, None] * self._rates.T[:, None]), np.complex64)
        along_x = (padded.reshape(-1, BLOCK) @ waves[0].view(np.float32)).view(np.complex64)
        along_x = along_x.reshape(rows, BLOCK, columns, -1)
        along_x *= waves[1][:, None]
        sums = along_x.sum(1)

        centres = block_centres((rows, columns))
        expected = (2 * np.pi / TILE * apply(to_tile, centres) @ carrier.pilot_bins.T) % (2 * np.pi)
        phasors = sums.reshape(len(centres), -1) * carrier.pilots.conj()  # [blocks, PILOTS]
        self._sizes = np.abs(phasors)
        self._errors = (np.angle(phasors) - expected).astype(np.float32)
        self._chance = float(np.sqrt(np.square(self._sizes).sum() / 2)) + 1e-20
        self._half_side = max(estimate.shape) / 2
        middle = np.array(estimate.shape[::-1]) / 2
        self._normaliser = affine(np.eye(2) / self._half_side, -middle / self._half_side)
        self._places = apply(self._normaliser, centres)

    def refined(self, freedom: Freedom) -> tuple[np.ndarray, float]:
        """Return the best map from the tiled plane to the view, and its score in standard deviations of chance."""
        moves = _moves(freedom)
        points = np.column_stack([self._places, np.ones(len(self._places))])
        moved = np.einsum("mij,bj->bmi", moves, points)
        flow = moved[..., :2] * self._half_side
        flow = np.ascontiguousarray(flow.transpose(1, 0, 2), np.float32)  # [moves, blocks, 2] in view pixels

        # Slow pilots pull from further off, but alone they are noisy, so a start with them must prove better.
        fits = []
        for schedule in ((np.pi,), (0.8, np.pi)):
            amounts = np.zeros(len(moves), np.float32)
            for fastest in schedule:
                amounts = self._climb(flow, amounts, fastest)
            phases = self._errors - np.tensordot(amounts, flow, 1) @ self._rates.T
            fits.append(((self._sizes * np.cos(phases)).sum() / self._chance, amounts))
            if fits[0][0] > SETTLED_SCORE:
                break
        score, amounts = max(fits, key=lambda fit: fit[0])
        correction = (
            np.linalg.inv(self._normaliser) @ (np.eye(3) + np.tensordot(amounts, moves, 1)) @ self._normaliser
        )
        return np.linalg.inv(correction) @ self._guess, float(score)

    def _climb(self, flow: np.ndarray, amounts: np.ndarray, fastest: float) -> np.ndarray:
        """Take damped Newton steps on the agreement of the pilots that turn by under `fastest` radians a pixel."""
        speeds = np.hypot(*self._rates.T)
        used = speeds < fastest
        if not used.any():
            return amounts
        sizes, errors, rates = self._sizes[:, used], self._errors[:, used], self._rates[used]
        share = np.square(sizes).sum(1, keepdims=True)
        flat_flow = flow.reshape(len(flow), -1)
        shared_flow = (flow * (share / (share.sum() + 1e-20))).reshape(len(flow), -1)
        for _ in range(4):
            phases = errors - (amounts @ flat_flow).reshape(-1, 2) @ rates.T
            slope = flat_flow @ (sizes * np.sin(phases) @ rates).ravel()
            # The curvature is too noisy block by block, so each block gets its share of the total.
            total = rates.T * np.maximum((sizes * np.cos(phases)).sum(0), 0) @ rates
            curvature = (flow.reshape(-1, 2) @ total).reshape(len(flow), -1) @ shared_flow.T
            step = np.linalg.solve(curvature + 1e-6 * (np.trace(curvature) + 1) * np.eye(len(flow)), slope)
            reach = np.abs(step @ flat_flow).max() * speeds[used].max()
            amounts = (amounts + 0.8 * step * min(1.0, 1.5 / (reach + 1e-9))).astype(np.float32)
            if reach < _SETTLED_RADIANS:
                break
        return amounts


def fold_aligned(estimate: np.ndarray) -> np.ndarray:
    """Sum a view whose top left pixel is the tile's, and return that tile's spectrum."""
    tile = np.zeros((TILE, TILE), np.float32)
    for top in range(0, estimate.shape[0], TILE):
        for left in range(0, estimate.shape[1], TILE):
            part = estimate[top : top + TILE, left : left + TILE]
            tile[: part.shape[0], : part.shape[1]] += part
    return np.fft.rfft2(tile)


def fold(estimate: np.ndarray, to_view: np.ndarray) -> np.ndarray:
    """Sum a view onto one tile, given the map from the tiled plane to the view, and return its spectrum."""
    size = _OVERSAMPLING * TILE
    tile = np.zeros((size + 1, size + 1), np.float32)
    _scatter(np.ascontiguousarray(estimate), affine(_OVERSAMPLING * np.eye(2)) @ np.linalg.inv(to_view), tile)
    tile[0] += tile[size]
    tile[:, 0] += tile[:, size]
    columns = np.fft.fft(np.fft.rfft(tile[:size, :size])[:, : TILE // 2 + 1], axis=0)
    return np.concatenate([columns[: TILE // 2], columns[-TILE // 2 :]])


@fast_kernel
def _scatter(estimate: np.ndarray, to_tile: np.ndarray, tile: np.ndarray) -> None:
    """Share each pixel among the four nearest places of the tile, whose last row and column wrap around."""
    width, mask = estimate.shape[1], len(tile) - 2
    flat, stride = tile.reshape(-1), np.uint32(len(tile))
    places = np.empty(width, np.uint32)
    across, down = np.empty(width, np.float32), np.empty(width, np.float32)
    du, dv, dw = np.float32(to_tile[0, 0]), np.float32(to_tile[1, 0]), np.float32(to_tile[2, 0])
    for y in range(estimate.shape[0]):
        u0 = np.float32(to_tile[0, 1] * y + to_tile[0, 2])
        v0 = np.float32(to_tile[1, 1] * y + to_tile[1, 2])
        w0 = np.float32(to_tile[2, 1] * y + to_tile[2, 2])
        for x in range(width):
            column = np.float32(np.int32(x))
            depth = np.float32(1) / (w0 + dw * column)
            u, v = (u0 + du * column) * depth, (v0 + dv * column) * depth
            left, top = np.floor(u), np.floor(v)
            across[x], down[x] = u - left, v - top
            places[x] = (np.int32(top) & mask) * stride + (np.int32(left) & mask)
        right, below, diagonal = flat[1:], flat[stride:], flat[stride + 1 :]
        for x in range(width):
            lower = estimate[y, x] * down[x]
            upper = estimate[y, x] - lower
            place = places[x]
            flat[place] += upper - upper * across[x]
            right[place] += upper * across[x]
            below[place] += lower - lower * across[x]
            diagonal[place] += lower * across[x]

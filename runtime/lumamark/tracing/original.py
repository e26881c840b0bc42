"""An original, made ready to read its copies: where the stamper put the mark in it, and how strongly."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lumamark.errors import InputError
from lumamark.marking.format.coarse import STEPS, coefficients
from lumamark.marking.format.grid import scaled, working_shape
from lumamark.marking.format.polar import CODE_BITS
from lumamark.marking.format.tile import TILE, carrier_of
from lumamark.marking.inputs import MIN_EMBED_SIDE, check_size
from lumamark.marking.stamp import Stamper
from lumamark.marking.stamp.coarse import coarse_residual
from lumamark.marking.stamp.embedder import Embedder, weave
from lumamark.pixels import plane
from lumamark.pixels.luma import Luma, Shape
from lumamark.tracing import blocks
from lumamark.tracing.registration import Pyramid, Window, coverage, likeness, outline, zoom_of
from lumamark.tracing.search import locate
from lumamark.tracing.subtraction import weighted_residual

MIN_LIKENESS = 9.0  # the best place on a wrong original scores 4 to 7
MIN_COPY_SIDE = 32
USED_PIXELS = 2_100_000  # of either picture, which is six times the working grid

_MAX_UNSHRUNK_PIXELS = 450_000  # a larger copy has mark to spare, and is read at the working grid's size
_STRENGTHS = STEPS / STEPS[2]  # one for each of the coarse layer's steps
_USUAL_LEAD = 2.5  # in standard deviations: how much better than the default another strength must fit


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where a copy lies on its original."""

    matrix: np.ndarray  # from the copy's pixels to the original's
    corners: np.ndarray  # of the part that they share, [N, 2], in the copy's pixels
    likeness: float  # in standard deviations of the likeness of unrelated pictures


def _bounded(shape: Shape) -> Shape:
    return scaled(shape, max(1.0, math.sqrt(math.prod(shape) / USED_PIXELS)))


class Copy:
    """A copy's luma."""

    def __init__(self, image: np.ndarray) -> None:
        luma = check_size(Luma.of_image(image), MIN_COPY_SIDE)
        self.shape = luma.shape
        self.luma = Pyramid(luma.grid(_bounded(luma.shape)))
        self.to_full = plane.resize_matrix(self.luma.shape, self.shape)


class Original:
    """The upright picture that was stamped, as HxW, HxWx3 (RGB) or HxWx4, and the stamper's key and model."""

    def __init__(self, stamper: Stamper, image: np.ndarray) -> None:
        if not isinstance(embedder := stamper.embedder, Embedder):
            raise InputError(f"only marks of the model lattice can be traced, not {stamper.card.model}")
        luma = check_size(Luma.of_image(image), MIN_EMBED_SIDE)
        self.shape, self._carrier = luma.shape, carrier_of(stamper.key)
        self._grid = luma.grid(working_shape(luma.shape))
        self._gains = embedder.gains(luma)
        self._filters = np.fft.rfft2(embedder.colourings(np.ones((TILE, TILE // 2 + 1), np.complex64))).real
        shape = _bounded(luma.shape)
        self._plain = Pyramid(plain := luma.grid(shape))
        # Every recipient's copy has the same pilots. They help to align a smooth picture, and are no evidence.
        pilots = weave(self._gains, embedder.layers(np.zeros(CODE_BITS, np.float32)), self._grid.shape)
        self._piloted = Pyramid(plain + cv2.resize(pilots, shape[::-1]))
        self._colours = Pyramid(_colour_differences(image, plain))
        self._to_full = plane.resize_matrix(shape, self.shape)

    def align(self, copy: Copy) -> Alignment | None:
        """Return the likeliest place of a copy. It is a match only from `MIN_LIKENESS` up."""
        if (matrix := locate(copy.luma, self._piloted)) is None:
            return None
        # Without the pilots, which another picture of the fleet has too.
        score = likeness(copy.luma, self._plain, matrix)
        corners = plane.apply(copy.to_full, outline(matrix, copy.luma.shape, self._plain.shape))
        return Alignment(self._to_full @ matrix @ np.linalg.inv(copy.to_full), corners, score)

    def soft_bits(self, copy: Copy, alignment: Alignment) -> dict[str, np.ndarray]:
        """Return the evidence on each coded bit, positive for a 0: that of the whole mark, and of the coarse layer.

        Whoever subtracts an estimate of the tile makes it mislead, and leaves the coarse layer as it was.
        """
        matrix, shape = np.linalg.inv(self._to_full) @ alignment.matrix @ copy.to_full, self._plain.shape
        to_grid = plane.resize_matrix(shape, self._grid.shape)
        middle = np.linalg.inv(copy.to_full) @ plane.translation(alignment.corners.mean(0))
        factor = 1 / zoom_of(to_grid @ matrix @ middle, (0, 0))
        is_small = cv2.contourArea(alignment.corners.astype(np.float32)) <= _MAX_UNSHRUNK_PIXELS
        window = Window.of(copy.luma, shape, matrix, 1.0 if is_small else factor, blocks.SIDE)
        if not window.pixels.size:
            return {}
        placed = matrix @ window.to_copy
        inside = coverage(placed, window.pixels.shape, shape)
        residual = weighted_residual(window.pixels, self._colours, self._piloted, placed, inside)
        back = np.linalg.inv(to_grid @ placed)
        residual = Pyramid(residual).seen(back, self._grid.shape, cv2.INTER_CUBIC)
        residual *= coverage(back, self._grid.shape, inside.shape)
        coarse = self._coarse_bits(residual)
        return {"whole": self._tile_bits(residual) + coarse, "coarse": coarse}

    def _tile_bits(self, residual: np.ndarray) -> np.ndarray:
        """Run `weave` backwards: weigh by each layer's gain, fold onto one tile, and filter as that layer is."""
        height, width = residual.shape
        spectrum = np.zeros((TILE, TILE // 2 + 1), complex)
        for gain, colouring in zip(self._gains, self._filters, strict=True):
            weighted = residual * cv2.resize(gain, None, fx=4, fy=4)[:height, :width]
            tiles = np.pad(weighted, ((0, -height % TILE), (0, -width % TILE)))
            spectrum += colouring * np.fft.rfft2(
                tiles.reshape(len(tiles) // TILE, TILE, -1, TILE).sum((0, 2))
            )
        return self._carrier.soft_bits(spectrum) * math.sqrt(2) / TILE**2

    def _coarse_bits(self, residual: np.ndarray) -> np.ndarray:
        """With the original, the two changes that each coefficient may have had are known, given the strength."""
        seen = self._entries(residual) * residual.size
        fits = [
            shared @ seen / (np.linalg.norm(shared) * seen.std() + 1e-9) for shared, _ in self._coarse_changes
        ]
        shared, signed = self._coarse_changes[np.argmax(fits + _USUAL_LEAD * (_STRENGTHS == 1))]
        return ((seen - shared * (shared @ seen) / (shared @ shared + 1e-12)) * signed)[:CODE_BITS]

    @cached_property
    def _coarse_changes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each strength: the change that every ID makes to the entries, and what a 0 adds to it."""
        changes = []
        for strength in _STRENGTHS:
            zeros, ones = (
                self._entries(
                    coarse_residual(self._carrier.coarse, self._grid, np.full(CODE_BITS, sign), strength)
                )
                for sign in (1, -1)
            )
            changes.append(((zeros + ones) / 2, (zeros - ones) / 2 / strength))
        return changes

    def _entries(self, grid: np.ndarray) -> np.ndarray:
        return coefficients(grid)[0, self._carrier.coarse.v, self._carrier.coarse.u]


def _colour_differences(image: np.ndarray, luma: np.ndarray) -> np.ndarray:
    """Return blue and red less luma, [H, W, 2] at the luma's size, of about unit range."""
    if image.ndim == 2:
        return np.zeros((*luma.shape, 2), np.float32)
    channels = (Luma.of_plane(image[..., channel]).grid(luma.shape) for channel in (2, 0))
    return cv2.merge([(channel - luma) / 128 for channel in channels])

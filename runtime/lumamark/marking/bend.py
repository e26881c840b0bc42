"""`Bend`: what a homography leaves over when a print is curled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lumamark.pixels.plane import affine, apply

_POWERS = [(degree - y, y) for degree in range(5) for y in range(degree + 1)]


def monomials(points: np.ndarray) -> np.ndarray:
    """Return 1, x, y, x², xy, y² and so on to the fourth degree, [..., 15], at points [..., 2]."""
    powers = [np.ones_like(points)]
    for _ in range(4):
        powers.append(powers[-1] * points)
    return np.stack([powers[x][..., 0] * powers[y][..., 1] for x, y in _POWERS], -1)


@dataclass(frozen=True, eq=False)
class Bend:
    """A smooth displacement of the plane: a polynomial within a box, and beyond the box as at its edge."""

    to_box: np.ndarray  # 3x3, affine: from the plane to the box, which runs from -1 to 1
    coefficients: np.ndarray  # [15, 2]

    @classmethod
    def between(cls, source: np.ndarray, target: np.ndarray, margin: float) -> Bend:
        """Fit the bend that takes points [N, 2] to others, and holds up to `margin` beyond them."""
        centre, reach = (source.max(0) + source.min(0)) / 2, np.ptp(source, axis=0) / 2 + margin
        to_box = affine(np.diag(1 / reach), -centre / reach)
        return cls(to_box, np.linalg.lstsq(monomials(apply(to_box, source)), target - source, rcond=1e-3)[0])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Move points, [..., 2]."""
        return points + monomials(apply(self.to_box, points).clip(-1, 1)) @ self.coefficients

    def before(self, matrix: np.ndarray) -> Bend:
        """Return the same bend in another plane, which the affine `matrix` maps to this one."""
        return Bend(self.to_box @ matrix, self.coefficients @ np.linalg.inv(matrix[:2, :2]).T)

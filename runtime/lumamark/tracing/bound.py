"""How often an ID that has nothing to do with a copy would fit it as well as one does.

Code words are far from orthogonal, so no bell curve describes an innocent's score. But an innocent's tag is 40 bits
that the copy knows nothing of. So we ask what share of the 2^40 tags would score as high with that same ID. This
assumes nothing about the picture, its damage, or the other marks in it.

The tag fills the last rows of the polar code, and so multiplies the code word by a word of a (64, 40) code, repeated
16 times. Chernoff's bound on the share is a sum over that code's words. They are (u + v | v), where u is one of at
most 512 words and v is any 32 bits, or any of even parity. So for each u, the sum over v is a product.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from lumamark.marking.format import polar
from lumamark.marking.format.payload import TAG_BITS

PERIOD = 64

_HALF = PERIOD // 2
_TILTS = np.geomspace(
    0.2, 5.0, 16
)  # Chernoff's parameter, for sums of unit mean square. Any value gives a bound


def folded(agreement: np.ndarray) -> np.ndarray:
    """Sum [..., CODE_BITS] over the coded bits that a tag flips together, to [..., PERIOD]."""
    return agreement.reshape(*agreement.shape[:-1], -1, PERIOD).sum(-2)


def chance(agreement: np.ndarray, message_bits: int) -> float:
    """Bound the share of tags that score as high. `agreement` is the soft bits times the ID's code signs."""
    sums = folded(agreement.astype(np.float64))
    if sums.sum() <= 0:
        return 1.0
    left, right = np.exp(-2 * np.outer(sums / np.sqrt(np.mean(sums**2)), _TILTS)).reshape(2, _HALF, -1)
    words, is_even = _halves(message_bits)
    kept, flipped = np.where(words, left, 1), np.where(words, 1, left) * right  # [u, bit of v, tilt]
    total = (kept + flipped).prod(1)
    if is_even:
        total = (total + (kept - flipped).prod(1)) / 2
    return min(1.0, float(total.sum(0).min()) / 2**TAG_BITS)


@cache
def _halves(message_bits: int) -> tuple[np.ndarray, bool]:
    """Return every u, [count, _HALF, 1], and whether v's parity is even."""
    rows = np.array([polar.encode(row)[:PERIOD] for row in np.eye(message_bits, dtype=np.uint8)[-TAG_BITS:]])
    own = rows[~rows[:, _HALF:].any(1), :_HALF]
    choices = np.arange(1 << len(own))[:, None] >> np.arange(len(own)) & 1
    return (choices @ own % 2 == 1)[..., None], TAG_BITS - len(own) < _HALF

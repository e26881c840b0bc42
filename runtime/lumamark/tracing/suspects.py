"""Judging each recipient's code word against a copy's soft bits.

Marks that were averaged hide each other, so each ID is judged with the others' marks taken out. Those others are
found as if that ID were not on the list. What is left then owes nothing to its tag, which `bound.chance` needs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lumamark.keys import Key
from lumamark.marking.format.payload import MESSAGE_BITS, TAG_BITS, encode
from lumamark.marking.format.polar import CODE_BITS
from lumamark.tracing.bound import chance, folded

_MAX_MARKS = 32  # that are taken out of one copy
_TRIED_SCORE = 3.3  # about the best of 1,000 innocents
# How far a word must stand out to be taken out. Innocents that stand in for a left-out ID reach about 4, and faint
# marks little more, so several are tried.
_KEPT_STANDINGS = (4.0, 4.6, 5.5, np.inf)
_HOPELESS_STANDING = 2.5  # saves computing a chance that no bound would pass
_RUNNERS_UP = 4


@dataclass(frozen=True)
class Evidence:
    """How well one ID's mark fits a copy."""

    payload: bytes
    layer: str  # "whole" for the whole mark, or "coarse" for the coarse layer alone
    score: float  # the mark's amplitude, in standard deviations of the noise
    chance: float  # a bound on that of any innocent ID's fitting as well


class Suspects:
    """The code words of the IDs that one picture was given."""

    def __init__(self, key: Key, payloads: Sequence[bytes]) -> None:
        self.payloads = list(dict.fromkeys(payloads))
        self._words = np.array([encode(payload, key).astype(np.int8) for payload in self.payloads])

    def named(self, layers: Mapping[str, np.ndarray], bound: float, among: int) -> list[Evidence]:
        """Return the marks in these soft bits. `bound` is on naming any of `among` innocent IDs."""
        tests = among * len(layers)
        found = [
            Evidence(payload, layer, score, tests * single)
            for layer, soft_bits in layers.items()
            if soft_bits.any()
            for payload, score, single in self._fits(soft_bits, bound / tests)
        ]
        return list({each.payload: each for each in sorted(found, key=lambda each: each.score)}.values())

    def _fits(self, soft_bits: np.ndarray, worst_chance: float) -> Iterator[tuple[bytes, float, float]]:
        """Yield the ID, score and chance of each mark that passes."""
        pursuit = _Pursuit(self._words, soft_bits / np.sqrt(np.mean(soft_bits**2)))
        marks = pursuit.marks()[0]
        others = np.argsort(-pursuit.project(pursuit.without(marks)), kind="stable")[:_RUNNERS_UP]
        for index in dict.fromkeys([*marks, *others.tolist()]):
            payload, fits = self.payloads[index], []
            message_bits = next(bits for bits in MESSAGE_BITS if bits > 8 * len(payload) + TAG_BITS)
            # Each guess at the other marks is a test, with its share of the chance. Most often they all agree.
            for guess, count in Counter(map(tuple, pursuit.marks(index))).items():
                agreement = pursuit.without(list(guess)) * self._words[index]
                if _standing(agreement) > _HOPELESS_STANDING:
                    score = agreement.mean() / (agreement.std() + 1e-9) * np.sqrt(CODE_BITS)
                    fits.append(
                        (float(score), chance(agreement, message_bits) * len(_KEPT_STANDINGS) / count)
                    )
            if passed := [fit for fit in fits if fit[1] <= worst_chance]:
                yield payload, *max(passed)


def _standing(agreement: np.ndarray) -> np.ndarray:
    """Return Student's t of the sums that a tag flips, which a related code word does not inflate."""
    sums = folded(agreement)
    return sums.mean(-1) / (sums.std(-1) + 1e-9) * np.sqrt(sums.shape[-1])


class _Pursuit:
    """Non-negative orthogonal matching pursuit, which overshoots and then drops the words that do not stand out."""

    def __init__(self, words: np.ndarray, soft_bits: np.ndarray) -> None:
        self._words, self._soft_bits = words, soft_bits
        self._scores = self.project(soft_bits)
        self._overlaps: dict[int, np.ndarray] = {}

    def project(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("ij,j->i", self._words, values.astype(np.float32)) / CODE_BITS

    def without(self, marks: list[int]) -> np.ndarray:
        """Return the soft bits with these words taken out."""
        return self._soft_bits - self._amplitudes(marks) @ self._words[marks]

    def marks(self, left_out: int | None = None) -> list[list[int]]:
        """Return the words that are in the soft bits, by each of `_KEPT_STANDINGS`."""
        chosen = self._grown([] if left_out is None else [left_out])
        return [list(chosen := self._pruned(chosen, least)) for least in _KEPT_STANDINGS]

    def _grown(self, barred: list[int]) -> list[int]:
        chosen: list[int] = []
        for _ in range(2 * _MAX_MARKS):
            # No mark is negative. A word that turns so was a stand-in for others that have since been found.
            while (amplitudes := self._amplitudes(chosen)).min(initial=0) < 0:
                del chosen[amplitudes.argmin()]
            scores = self._scores - amplitudes @ self._gram(chosen)
            scores[barred + chosen] = -np.inf
            noise = np.sqrt(max(1 - amplitudes @ self._scores[chosen], 1e-5) / CODE_BITS)
            if scores.max() < _TRIED_SCORE * noise or len(chosen) == _MAX_MARKS:
                break
            chosen.append(int(scores.argmax()))
        return chosen

    def _pruned(self, chosen: list[int], least: float) -> list[int]:
        while chosen:
            words, amplitudes = self._words[chosen], self._amplitudes(chosen)
            standing = _standing((self._soft_bits - amplitudes @ words) * words + amplitudes[:, None])
            # Each word that was fitted has taken some of the noise with it.
            if standing.min() >= least * (1 + len(chosen) / _MAX_MARKS):
                break
            del chosen[standing.argmin()]
        return chosen

    def _gram(self, marks: list[int]) -> np.ndarray:
        for index in marks:
            if index not in self._overlaps:
                self._overlaps[index] = self.project(self._words[index])
        return np.array([self._overlaps[index] for index in marks]).reshape(len(marks), len(self._words))

    def _amplitudes(self, marks: list[int]) -> np.ndarray:
        return np.linalg.solve(self._gram(marks)[:, marks] + 1e-6 * np.eye(len(marks)), self._scores[marks])

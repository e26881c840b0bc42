"""From soft bits to a payload whose tag checks, within one verdict's allowance of checks."""

from __future__ import annotations

import hmac
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lumamark.keys import Key
from lumamark.marking.format import payload as payload_code
from lumamark.marking.format import polar
from lumamark.marking.read import thresholds
from lumamark.marking.result import Trace

# Takes a key, a payload and its claimed tag. None means that it cannot judge that payload, and spends no check.
Checker = Callable[[Key, bytes, bytes], bool | None]


def check_tag(key: Key, payload: bytes, claimed: bytes) -> bool | None:
    """The checker of a key that can compute tags."""
    tag = payload_code.tag(payload, key)
    return None if tag is None else hmac.compare_digest(tag, claimed)


def usable(checker: Checker, keys: Iterable[Key]) -> Checker:
    """Refuse to search with a reader key that could accept nothing."""
    if checker is check_tag:
        for key in keys:
            key.check_reads_alone()
    return checker


class Decoded(NamedTuple):
    """A payload whose tag checked."""

    payload: bytes
    tag: bytes
    key: Key
    margin_db: float


class Lead(NamedTuple):
    """The best guess that a search followed up."""

    evidence: float = -math.inf
    zoom: float = 1.0  # picture pixels to each of the tile's


class Checks:
    """One verdict's allowance of tag checks and its trace, shared by every key and guess that it tries."""

    def __init__(self, checker: Checker = check_tag, trace: Trace | None = None) -> None:
        self._checker, self.trace = checker, trace or Trace()
        self._refuted: set[tuple[Key, bytes, bytes]] = set()
        self.spent, self.lead = 0, Lead()
        # Of a coarse layer that was seen, but is too weak to read alone.
        self.coarse_bits: dict[Key, np.ndarray] = {}
        # Set for a frame of a run: adds what earlier frames saw to a guess's soft bits, if they agree.
        self.with_earlier: Callable[[np.ndarray, Key], np.ndarray | None] | None = None

    def note(self, evidence: float, guess: np.ndarray | None = None) -> None:
        """Record a guess in the trace."""
        if evidence > self.trace.stage.evidence:
            self.trace.stage.evidence, self.trace.stage.guess = evidence, guess

    def decode(self, soft_bits: np.ndarray, key: Key, thorough: bool = True) -> Decoded | None:
        """Read 1,024 soft bits (positive for a 0). Long lists are tried only if `thorough`."""
        pooled = self.with_earlier(soft_bits, key) if self.with_earlier else None
        both = self._with_coarse(soft_bits, key)
        decoded = self._decode(soft_bits, key, thorough and pooled is None and both is None)
        if decoded is None and both is not None:
            decoded = self._decode(both, key, thorough)
        if decoded is None and pooled is not None:
            decoded = self._decode(pooled, key, thorough)
            # The answer is about this frame, so it must not come from the earlier ones alone.
            if decoded and agreement(soft_bits, decoded.payload, decoded.tag) < thresholds.OWN_AGREEMENT:
                return None
        self.trace.stage.read |= decoded is not None
        return decoded

    def _with_coarse(self, soft_bits: np.ndarray, key: Key) -> np.ndarray | None:
        """Add the coarse layer's soft bits to the tile's, if they agree. In a thumbnail both may fall just short."""
        if key not in self.coarse_bits:
            return None
        tile, coarse = unit(soft_bits), unit(self.coarse_bits[key])
        return tile + coarse if tile @ coarse * math.sqrt(len(tile)) > thresholds.POOLING_AGREEMENT else None

    def _decode(self, soft_bits: np.ndarray, key: Key, thorough: bool) -> Decoded | None:
        spare = thresholds.MAX_TAG_CHECKS - thresholds.RESERVED_CHECKS - self.spent
        thorough = thorough and sum(thresholds.LONG_LISTS) <= spare
        for list_sizes in (thresholds.SHORT_LISTS, thresholds.LONG_LISTS)[: 1 + thorough]:
            for bits, list_size in zip(payload_code.MESSAGE_BITS, list_sizes, strict=True):
                if self.spent >= thresholds.MAX_TAG_CHECKS:
                    return None
                claims = list(filter(None, map(payload_code.parse, polar.decode(soft_bits, bits, list_size))))
                for claim in claims:
                    if self._accepts(key, *claim):
                        snr = _snr(soft_bits, *claim) / (thresholds.SNR_PER_BIT * bits)
                        return Decoded(*claim, key, round(10 * math.log10(snr), 1))
                # Noise fits the best of 2^bits code words only so well, whatever its tag.
                if (
                    claims
                    and _log_odds(soft_bits, *claims[0]) - bits * math.log(2) > thresholds.SEEN_CODE_EVIDENCE
                ):
                    self.trace.key_seen, self.trace.unchecked = key.id, self.trace.unchecked or claims[0][0]
        return None

    def _accepts(self, key: Key, payload: bytes, tag: bytes) -> bool:
        if self.spent >= thresholds.MAX_TAG_CHECKS or (key, payload, tag) in self._refuted:
            return False
        passed = self._checker(key, payload, tag)
        self.spent += passed is not None
        self.trace.stage.tag_checks += passed is not None
        if not passed:
            self._refuted.add((key, payload, tag))
        return bool(passed)


def unit(soft_bits: np.ndarray) -> np.ndarray:
    """Scale soft bits so that their product with unrelated signs has a standard deviation of 1."""
    return (soft_bits / (np.linalg.norm(soft_bits) + 1e-20)).astype(np.float32)


def agreement(soft_bits: np.ndarray, payload: bytes, tag: bytes) -> float:
    """Return how well soft bits match a message's code word, in standard deviations of chance."""
    return float(unit(soft_bits) @ payload_code.code_signs(payload, tag))


def _snr(soft_bits: np.ndarray, payload: bytes, tag: bytes) -> float:
    squared = agreement(soft_bits, payload, tag) ** 2
    return max(squared / max(1 - squared / polar.CODE_BITS, 1e-9), 1.0)


def _log_odds(soft_bits: np.ndarray, payload: bytes, tag: bytes) -> float:
    """Hoeffding's bound, which holds for any picture, since the key chooses each bit's sign."""
    return agreement(soft_bits, payload, tag) ** 2 / 2

"""Finding a clip in an indexed catalogue. The index only proposes; each verdict is that of a plain comparison."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from lumamark.audio.alignment import PROMISING_SCORE, Aligner
from lumamark.audio.basis import Basis
from lumamark.audio.certificate import Certificate
from lumamark.audio.index import Candidate, Guess, Postings, Probes
from lumamark.audio.matching import NO_CERTIFICATE, Clip, Match, Trail, best_first
from lumamark.audio.stream import Chunks
from lumamark.audio.window import PITCH_STEP, PITCHES, Window
from lumamark.blas import one_blas_thread

# Each round's guesses, and the BER of a match that makes the later rounds needless.
_ROUNDS = (
    # A fair copy, at any speed and pitch. If it is clean, no other recording lies under it.
    ([Guess(pitch, speed, 56) for pitch in PITCHES for speed in (0.9, 0.95, 1.0, 1.05, 1.1)], 0.015),
    # A copy in a room, in noise or under a louder sound.
    ([Guess(0, 1.0, 1800), Guess(0, 1.0, 700, by_contrast=True)], 0.5),
    # The same, played too fast or too slow.
    ([Guess(pitch, PITCH_STEP**pitch, 220) for pitch in PITCHES if pitch], 0.5),
)
_PATIENCE = 20  # candidates in a row that come to nothing, before a round ends
_GLANCE_FRAMES = 12  # on each side of a candidate
_NEAR_FRAMES = 20_000  # ten minutes each way: a repeat that fits better is looked for this far


class Entry(NamedTuple):
    first_frame: int  # of the catalogue, in which recordings lie end to end
    certificate: Certificate


class Index(Protocol):
    """A catalogue, as one lookup sees it."""

    frames: int
    bases: list[Basis]

    def postings(self, keys: np.ndarray) -> Postings:
        """Say where keys occur. They are in order, each once. The commonest may be passed over."""

    def entry_at(self, frame: int) -> Entry | None:
        """Return the recording around a frame, unless it is damaged or its signer is not trusted."""


@one_blas_thread
def look_up(chunks: Chunks, index: Index) -> list[Match]:
    """Return the matches, best first, or else one miss that says why."""
    lookup, clip = _Lookup(index), Clip(chunks)
    for start, samples in clip:
        for basis in index.bases:
            lookup.visit(Aligner(Window(start, samples, basis)), basis)
    reason = clip.problem or NO_CERTIFICATE
    matches = [trail.verdict(reason) for trail in lookup.trails.values()]
    nearest = max(
        matches, key=lambda match: match.score, default=Match(False, lookup.best_glance, None, reason)
    )
    return best_first(matches) or [Match(False, nearest.score, None, nearest.reason)]


class _Lookup:
    def __init__(self, index: Index) -> None:
        self._index = index
        self.trails: dict[int, Trail] = {}  # by first frame
        self.best_glance = 0.0
        self._playing: dict[Basis, set[int]] = {}  # the trails that the last window was found in

    def visit(self, aligner: Aligner, basis: Basis) -> None:
        """Look for one window."""
        found = set()
        for first_frame in self._playing.get(basis, ()):
            trail = self.trails[first_frame]
            if trail.follow(aligner, _around(trail.hits[-1].place // 2, _NEAR_FRAMES)).found:
                found.add(first_frame)
        tried: set[tuple[int, int]] = set()
        for guesses, enough_ber in _ROUNDS:
            probes = Probes(aligner.window, guesses)
            misses = 0
            for candidate in probes.candidates(self._index.postings(probes.keys), self._index.frames):
                if (place := (candidate.frame // _GLANCE_FRAMES, candidate.pitch)) in tried:
                    continue
                tried.add(place)
                misses = self._try(candidate, aligner, basis, found, misses)
                if misses == _PATIENCE:
                    break
            if any(self.trails[each].hits[-1].ber <= enough_ber for each in found):
                break
        self._playing[basis] = found

    def _try(self, candidate: Candidate, aligner: Aligner, basis: Basis, found: set[int], misses: int) -> int:
        """Compare the window with a candidate, add it to `found` if it matches, and return the misses in a row."""
        entry = self._index.entry_at(candidate.frame)
        if entry is None or entry.certificate.basis_sha256 != basis.sha256 or entry.first_frame in found:
            return misses
        trail = self.trails.get(entry.first_frame) or Trail(entry.certificate)
        frame = candidate.frame - entry.first_frame
        glances = aligner.search(trail.cells, (candidate.pitch,), _around(frame, _GLANCE_FRAMES))
        score = max(glance.score for glance in glances)
        self.best_glance = max(self.best_glance, score)
        if score >= PROMISING_SCORE:
            self.trails[entry.first_frame] = trail
            if trail.follow(aligner, _around(frame, _NEAR_FRAMES)).found:
                found.add(entry.first_frame)
                return 0
        return misses + 1


def _around(frame: int, reach: int) -> range:
    return range(frame - reach, frame + reach + 1)

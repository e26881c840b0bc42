"""Verdicts: each window of a clip against each certificate, joined into one Match for each certificate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lumamark.audio.alignment import MIN_WINDOW, TICK, Alignment, Window
from lumamark.audio.basis import LAG, Basis, shipped_basis
from lumamark.audio.certificate import Certificate, CertificateError, Mark
from lumamark.audio.spectrum import FRAME, HOP
from lumamark.audio.stream import RATE, Chunks, windows
from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.signing import PublicKey

# Any 4 s of a clip lie whole in one window. Longer windows would need finer guesses of speed.
_WINDOW, _WINDOW_HOP = 12 * RATE, 8 * RATE
_CENTRE = (FRAME + LAG) // 2  # a change describes the sound this many samples after its tick
_SLACK_TICKS, _SLACK_SPEED = 6, 0.003  # how far two windows of one stretch may disagree
_UNREAD = 128


@dataclass(frozen=True, eq=False)
class Match:
    """What a clip and a certificate have in common. It is true only if `found`."""

    found: bool
    score: float  # of the clip's best window; a match needs 11, and a clean copy of 10 s has about 29
    certificate: Certificate = field(repr=False)
    reason: str | None = None  # why not, if not found; the fields below are then None
    mark: Mark | None = None  # as signed: bytes, or a 32x32 bool logo
    signer: PublicKey | None = None
    offset_s: float | None = None  # the original's time at the clip's start, which may be negative
    start_s: float | None = None  # the stretch of the original that was compared
    end_s: float | None = None
    speed: float | None = None  # 1.04 for a copy that plays 4% fast
    ber: float | None = None  # the share of wrong bits in that stretch
    extracted: np.ndarray | None = field(default=None, repr=False)  # a logo as read from the clip, uint8

    def __bool__(self) -> bool:
        return self.found


@dataclass
class _Trail:
    """What the windows so far have shown of one certificate."""

    certificate: Certificate
    basis: Basis | None  # None if the signer is not trusted, and nothing is compared
    hits: list[Alignment] = field(default_factory=list)
    best_score: float = 0.0


def basis_for(certificate: Certificate, custom: Basis | None) -> Basis:
    """Return the basis that a certificate names: the caller's, or the shipped one."""
    for basis in (custom, shipped_basis()):
        if basis is not None and basis.sha256 == certificate.basis_sha256:
            return basis
    raise CertificateError(
        f"the certificate needs the basis that it was made with, whose SHA-256 is {certificate.basis_sha256}"
    )


@one_blas_thread
def match_chunks(
    chunks: Chunks, certificates: Sequence[Certificate], public_key: PublicKey, basis: Basis | None
) -> list[Match]:
    """Return a Match for each certificate, in their order, from one pass over a stream of 8 kHz chunks."""
    if not isinstance(public_key, PublicKey):
        raise InputError(f"verifying takes the trusted signer's PublicKey, not {type(public_key).__name__}")
    for certificate in certificates:
        if not isinstance(certificate, Certificate):
            raise InputError(
                f"expected a Certificate, as from Certificate.load, not {type(certificate).__name__}"
            )
    trails = [
        _Trail(one, basis_for(one, basis) if one.signer == public_key else None) for one in certificates
    ]
    reason = "the clip does not match the registered recording"
    for start, samples in windows(chunks, _WINDOW, _WINDOW_HOP):
        if len(samples) < MIN_WINDOW:
            reason = f"a clip of {len(samples) / RATE:.2f} s is too short to recognise"
            break
        analysed: dict[Basis, Window] = {}
        for trail in trails:
            if trail.basis is None:
                continue
            if trail.basis not in analysed:
                analysed[trail.basis] = Window(start, samples, trail.basis)
            alignment = analysed[trail.basis].align(
                trail.certificate.cells, trail.hits[-1] if trail.hits else None
            )
            trail.best_score = max(trail.best_score, alignment.score)
            if alignment.found:
                trail.hits.append(alignment)
    return [_verdict(trail, reason) for trail in trails]


def _verdict(trail: _Trail, reason: str) -> Match:
    certificate = trail.certificate
    if trail.basis is None:
        reason = f"the certificate is signed by {certificate.signer.id}, which is not the trusted key"
    if not trail.hits:
        return Match(False, trail.best_score, certificate, reason)
    stretch = _best_stretch(trail.hits)
    first, last = stretch[0], stretch[-1]
    speed = first.speed if first is last else (last.place - first.place) / (last.middle - first.middle)
    cells = certificate.cells
    votes = np.zeros(len(cells.signs), np.int8)
    compared = np.zeros(len(cells.signs), bool)
    for hit in stretch:
        covered = slice(cells.starts[hit.frames.start], cells.starts[hit.frames.stop])
        votes[covered], compared[covered] = hit.votes, True
    mark = certificate.mark
    return Match(
        found=True,
        score=max(hit.score for hit in stretch),
        certificate=certificate,
        mark=mark,
        signer=certificate.signer,
        offset_s=(first.place * TICK + _CENTRE - speed * (first.middle * TICK + _CENTRE)) / RATE,
        start_s=first.frames[0] * HOP / RATE,
        end_s=(last.frames[-1] * HOP + FRAME + LAG) / RATE,
        speed=speed,
        ber=0.5 - 0.5 * int(votes.sum()) / int(np.count_nonzero(compared)),
        extracted=None if isinstance(mark, bytes) else _extract(mark, votes),
    )


def _best_stretch(hits: list[Alignment]) -> list[Alignment]:
    """Return the best-scoring set of windows that lie on one line, as in an unedited run of the original."""
    middles, places, scores = np.array([(hit.middle, hit.place, hit.score) for hit in hits]).T

    def in_line(anchor: Alignment) -> np.ndarray:
        elapsed = middles - anchor.middle
        drift = np.abs(places - anchor.place - anchor.speed * elapsed)
        return drift <= _SLACK_TICKS + _SLACK_SPEED * np.abs(elapsed)

    chosen = max(map(in_line, hits), key=lambda members: scores[members].sum())
    return [hits[index] for index in np.flatnonzero(chosen)]


def _extract(logo: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return the clip's bits XOR the key, by majority over the logo's repeats; grey where there is none."""
    lead = np.pad(votes, (0, -len(votes) % logo.size)).reshape(-1, *logo.shape).sum(axis=0)
    return np.where(lead == 0, _UNREAD, 255 * (logo ^ (lead < 0))).astype(np.uint8)

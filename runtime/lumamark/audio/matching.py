"""Verdicts: each window of a clip against each certificate, joined into one Match for each certificate."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from lumamark.audio.alignment import Aligner, Alignment
from lumamark.audio.basis import LAG, Basis, shipped_basis
from lumamark.audio.certificate import Cells, Certificate, CertificateError, Mark
from lumamark.audio.evidence import MIN_WINDOW
from lumamark.audio.spectrum import FRAME, HOP
from lumamark.audio.stream import RATE, Chunks, windows
from lumamark.audio.window import PITCH_STEP, TICK, Window
from lumamark.blas import one_blas_thread
from lumamark.errors import InputError
from lumamark.ids import as_text
from lumamark.signing import PublicKey

# Any 4 s of a clip lie whole in one window. Longer windows would need finer guesses of speed.
_WINDOW, _WINDOW_HOP = 12 * RATE, 8 * RATE
_CENTRE = (FRAME + LAG) // 2  # a change describes the sound this many samples after its tick
_SLACK_TICKS, _SLACK_SPEED = 6, 0.003  # how far two windows of one stretch may disagree
_OWN_BER = 0.001  # the recording that was registered has no wrong bits, but for rounding
_UNREAD = 128
_FIGURES = ("score", "ber", "offset_s", "start_s", "end_s", "speed", "semitones")

NO_CERTIFICATE = "the clip matches no certificate"


@dataclass(frozen=True)
class AudioRecord:
    """What a registry keeps beside a certificate."""

    registered: str  # when it arrived, in UTC, by the registry's clock
    fields: dict[str, str]  # signed by the certificate's signer. Only `title` and `author` are public
    path: str | None  # of the file that was registered; private


@dataclass(frozen=True, eq=False)
class Match:
    """What a clip and a certificate have in common. It is true only if `found`."""

    found: bool
    score: float  # of the best 12 s or so. A match needs 11 and further checks; a clean copy of 10 s has about 29
    certificate: Certificate | None = field(repr=False)  # None only for a miss in a registry
    reason: str | None = (
        None  # why not, if not found, with the check that failed; the fields below are then None
    )
    mark: Mark | None = None  # as signed: bytes, or a 32x32 bool logo
    signer: PublicKey | None = None
    offset_s: float | None = (
        None  # the original's time at the clip's start; negative if the clip starts first
    )
    start_s: float | None = (
        None  # the stretch of the original that was compared: of an edited clip, its best run
    )
    end_s: float | None = None
    speed: float | None = None  # 1.04 for a copy that plays 4% fast
    semitones: float | None = None  # how much higher the copy sounds, to about a quarter of a semitone
    ber: float | None = None  # the share of wrong bits in that stretch
    # A logo as read from the clip: 32x32 uint8, with 128 where the clip held no bit.
    extracted: np.ndarray | None = field(default=None, repr=False)
    record: AudioRecord | None = None  # from a registry

    def __bool__(self) -> bool:
        return self.found

    def as_json(self) -> dict[str, object]:
        """Return what the command line and the server say of it."""
        payload = self.mark if isinstance(self.mark, bytes) else None
        figures = {name: getattr(self, name) for name in _FIGURES}
        return {
            "found": self.found,
            "signer": self.signer and self.signer.id,
            "payload": payload and payload.hex(),
            "text": as_text(payload),
            "logo": self.extracted is not None,
            **{name: None if value is None else round(value, 4) for name, value in figures.items()},
            "reason": self.reason,
            "record": self.record and vars(self.record),
        }


class Clip:
    """A stream of 8 kHz chunks, as windows. Afterwards, `problem` says why it had none."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self.problem: str | None = None

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        for start, samples in windows(self._chunks, _WINDOW, _WINDOW_HOP):
            if len(samples) < MIN_WINDOW:
                self.problem = f"a clip of {len(samples) / RATE:.2f} s is too short to recognise"
                return
            yield start, samples


class Trail:
    """What the windows so far have shown of one certificate."""

    def __init__(self, certificate: Certificate) -> None:
        self.certificate = certificate
        self.hits: list[Alignment] = []
        self._cells: Cells | None = None  # three times the certificate's size, so kept only after a hit
        self._best_score = 0.0
        self._doubt: str | None = None

    @property
    def cells(self) -> Cells:
        return self._cells or self.certificate.cells

    def follow(self, aligner: Aligner, near: range | None = None) -> Alignment:
        """Look for one more window."""
        cells = self.cells
        alignment = aligner.align(cells, self.hits[-1] if self.hits else None, near)
        if alignment.score > self._best_score:
            self._best_score, self._doubt = alignment.score, alignment.doubt
        if alignment.found:
            self._cells = cells
            self.hits.append(alignment)
        return alignment

    def verdict(self, otherwise: str) -> Match:
        """Join the windows. `otherwise` is the reason for a miss that never reached the threshold."""
        if not self.hits:
            return Match(False, self._best_score, self.certificate, self._doubt or otherwise)
        return _joined(self.certificate, self.cells, _best_stretch(self.hits))


def check_public_key(public_key: object) -> None:
    if not isinstance(public_key, PublicKey):
        raise InputError(f"verifying takes the trusted signer's PublicKey, not {type(public_key).__name__}")


def check_certificate(certificate: object) -> None:
    if not isinstance(certificate, Certificate):
        raise InputError(
            f"expected a Certificate, as from Certificate.load, not {type(certificate).__name__}"
        )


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
    check_public_key(public_key)
    for certificate in certificates:
        check_certificate(certificate)
    trails, clip = list(map(Trail, certificates)), Clip(chunks)
    trusted: dict[Basis, list[Trail]] = {}
    for trail in trails:
        if trail.certificate.signer == public_key:
            trusted.setdefault(basis_for(trail.certificate, basis), []).append(trail)
    for start, samples in clip:
        for its_basis, group in trusted.items():
            aligner = Aligner(Window(start, samples, its_basis))
            for trail in group:
                trail.follow(aligner)

    def reason(signer: PublicKey) -> str:
        if signer != public_key:
            return f"the certificate is signed by {signer.id}, which is not the trusted key"
        return clip.problem or (
            NO_CERTIFICATE if len(trails) > 1 else "the clip does not match the registered recording"
        )

    return [trail.verdict(reason(trail.certificate.signer)) for trail in trails]


def fits_whole(chunks: Chunks, certificate: Certificate, basis: Basis) -> bool:
    """Tell whether a recording has a certificate's length and opening, without analysing the rest."""
    opening, length = np.zeros(0, np.float32), 0
    for start, samples in Clip(chunks):
        opening, length = opening if start else samples, start + len(samples)
    if length / RATE != certificate.duration_s:
        return False
    [match] = match_chunks([opening], [certificate], certificate.signer, basis)
    return match.ber is not None and match.ber <= _OWN_BER


def best_first(matches: Sequence[Match]) -> list[Match]:
    """Return the matches that were found, in order of score."""
    return sorted((match for match in matches if match.found), key=lambda match: -match.score)


def _joined(certificate: Certificate, cells: Cells, stretch: list[Alignment]) -> Match:
    first, last = stretch[0], stretch[-1]
    speed = first.speed if first is last else (last.place - first.place) / (last.middle - first.middle)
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
        semitones=12 * math.log2(PITCH_STEP) * float(np.median([hit.pitch for hit in stretch])),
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
